"""The shape and type of a grid, and what follows from them."""

import math
from dataclasses import dataclass

import numpy as np

from workloads.contract import BadInput

VECTOR_BYTES = 16
MAX_EXTENT = 1 << 30  # kernels keep coordinates in 32 bits, and cell indices in 64
# The weights sum to one and none is negative, so the field neither dies nor grows.
C0, C1 = -1 / 4, 1 / 8
INTERIOR = (slice(1, -1),) * 3


@dataclass(frozen=True)
class Grid:
    nx: int
    ny: int
    nz: int
    itemsize: int

    def __post_init__(self) -> None:
        if max(self.shape) > MAX_EXTENT:
            raise BadInput(f"{self} is too long: the limit for an axis is {MAX_EXTENT:,} cells")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.nz, self.ny, self.nx

    @property
    def extents(self) -> tuple[np.int32, ...]:
        """As the kernels take them."""
        return np.int32(self.nx), np.int32(self.ny), np.int32(self.nz)

    @property
    def real(self) -> type[np.float32 | np.float64]:
        return np.float32 if self.itemsize == 4 else np.float64

    @property
    def c_type(self) -> str:
        return "float" if self.itemsize == 4 else "double"

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def interior_cells(self) -> int:
        return math.prod(max(extent - 2, 0) for extent in self.shape)

    @property
    def nbytes(self) -> int:
        return self.cells * self.itemsize

    @property
    def vector_cells(self) -> int:
        return VECTOR_BYTES // self.itemsize

    @property
    def aligned_cells(self) -> int:
        """The most cells that one instruction can load at the start of any row."""
        return math.gcd(self.nx, self.vector_cells)

    @property
    def is_aligned(self) -> bool:
        return self.aligned_cells == self.vector_cells

    def __str__(self) -> str:
        return f"a grid of {self.nx} × {self.ny} × {self.nz} FP{8 * self.itemsize} cells"
