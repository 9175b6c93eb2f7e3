"""The problem: C = α op(A) op(B) + β C for each matrix of a batch, row-major and complex128."""

from dataclasses import dataclass
from typing import Any, Literal

from workloads.contract import BadInput
from workloads.gpu.sizing import ceil_div

Op = Literal["N", "T", "C"]  # none, transpose, conjugate transpose
Array = Any  # of NumPy or of CuPy

ELEMENT_BYTES = 16
ATOM_M, ATOM_N = 16, 8  # the smallest part of C that a warp computes
MAX_SIDE, MAX_ATOMS = 2**28, 2**31 - 1  # the kernels count both in 32 bits


@dataclass(frozen=True)
class Gemm:
    batch: int
    m: int
    n: int
    k: int
    op_a: Op = "N"
    op_b: Op = "N"
    alpha: complex = 1
    beta: complex = 0

    def __post_init__(self) -> None:
        if max(self.m, self.n, self.k) > MAX_SIDE:
            raise BadInput(f"zgemm takes sides of up to {MAX_SIDE:,}, not m={self.m}, n={self.n}, k={self.k}")
        if self.batch * ceil_div(self.m, ATOM_M) * ceil_div(self.n, ATOM_N) > MAX_ATOMS:
            raise BadInput(
                f"{self.batch:,} matrices of {self.m} × {self.n} are more than zgemm's limit of "
                f"{MAX_ATOMS:,} blocks of {ATOM_M} × {ATOM_N}: split the batch"
            )

    @property
    def a_shape(self) -> tuple[int, int, int]:
        return (self.batch, self.m, self.k) if self.op_a == "N" else (self.batch, self.k, self.m)

    @property
    def b_shape(self) -> tuple[int, int, int]:
        return (self.batch, self.k, self.n) if self.op_b == "N" else (self.batch, self.n, self.k)

    @property
    def c_shape(self) -> tuple[int, int, int]:
        return self.batch, self.m, self.n

    @property
    def flops(self) -> int:
        """By convention, those of four real products."""
        return 8 * self.batch * self.m * self.n * self.k

    @property
    def c_bytes(self) -> int:
        return ELEMENT_BYTES * self.batch * self.m * self.n

    @property
    def moved_bytes(self) -> int:
        """A and B read once and C written once, and read too unless β is 0."""
        return ELEMENT_BYTES * self.batch * self.k * (self.m + self.n) + self.c_bytes * (2 if self.beta else 1)
