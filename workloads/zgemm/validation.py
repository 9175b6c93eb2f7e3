"""Check a batch against a second computation, and let a third name the odd one out.

The witness computes every matrix. The arbiter, on the host, computes a seeded part of the batch, and every matrix on
which the other two differ.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from workloads.contract import Check
from workloads.zgemm.gemm import Array, Gemm
from workloads.zgemm.matrices import Operands, distances, on_host

TOLERANCE = 3 * 2.0**-53
PART_FLOPS, PART_ELEMENTS = 2**29, 2**18  # what the arbiter takes on at a time
NOBODY, UNDECIDED = "none", "undecided"


@dataclass(frozen=True)
class Method:
    name: str
    compute: Callable[[Gemm, Array, Array, Array], None]

    def output(self, operands: Operands) -> Array:
        c = operands.new_output()
        self.compute(operands.gemm, operands.a, operands.b, c)
        return c


@dataclass(frozen=True)
class Part:
    """Some rows of some matrices of C: a smaller product of its own."""

    matrices: slice
    rows: slice

    def of(self, c: Array) -> Array:
        return on_host(c[self.matrices, self.rows])

    def operands(self, whole: Operands) -> Operands:
        gemm = whole.gemm
        a = self.of(whole.a) if gemm.op_a == "N" else on_host(whole.a[self.matrices, :, self.rows])
        smaller = replace(gemm, batch=len(a), m=len(range(gemm.m)[self.rows]))
        return Operands(smaller, a, on_host(whole.b[self.matrices]), None if whole.c is None else self.of(whole.c))


def error_scales(operands: Operands) -> Array:
    """The denominator of MAGMA's measure, for each matrix."""
    gemm = operands.gemm
    scales = math.sqrt(gemm.k + 2) * abs(gemm.alpha) * distances(operands.a) * distances(operands.b)
    return scales if operands.c is None else scales + 2 * abs(gemm.beta) * distances(operands.c)


def validate(operands: Operands, name: str, output: Array, witness: Method, arbiter: Method, seed: int = 0) -> Check:
    """The verdict on `output`, which `name` computed. It passes if the odd one out is one of the others."""
    witnessed = witness.output(operands)
    errors = distances(output, witnessed) / error_scales(operands)
    disputed = ~(errors <= TOLERANCE)

    def verdict(error: float, culprit: str = NOBODY, message: str = "") -> Check:
        method = f"MAGMA's measure: every matrix against the {witness.name}, and a part against the {arbiter.name}"
        return Check(float(error), TOLERANCE, method, message, {"culprit": culprit})

    def arbitrate(part: Part) -> tuple[Array, Array]:
        """The errors of the output and of the witness against the arbiter."""
        inputs = part.operands(operands)
        third, scales = arbiter.output(inputs), error_scales(inputs)
        return distances(part.of(output), third) / scales, distances(part.of(witnessed), third) / scales

    def convict(matrix: int, error: float, witness_error: float) -> Check:
        if witness_error <= TOLERANCE:
            return verdict(error, name, _odd_one_out(name, witness.name, arbiter.name, matrix, error))
        names = f"the {name}, the {witness.name} and the {arbiter.name}"
        return verdict(error, UNDECIDED, f"{names} all differ on matrix {matrix}, so none can be trusted")

    if not disputed.any():
        part = _seeded_part(operands.gemm, seed)
        ours, theirs = arbitrate(part)
        worst = int(np.argmax(ours))  # a NaN, if there is one
        matrix = part.matrices.start + worst
        if ours[worst] <= TOLERANCE:
            return verdict(max(errors.max(), ours[worst]))
        if theirs[worst] <= TOLERANCE:
            return convict(matrix, ours[worst], theirs[worst])
        return verdict(errors.max(), arbiter.name, _odd_one_out(arbiter.name, name, witness.name, matrix, ours[worst]))

    error = errors[~disputed].max(initial=0)
    for part in _parts_with(disputed, operands.gemm):
        ours, theirs = arbitrate(part)
        ours[~disputed[part.matrices]] = 0
        worst = int(np.argmax(ours))
        if not ours[worst] <= TOLERANCE:
            return convict(part.matrices.start + worst, ours[worst], theirs[worst])
        error = max(error, ours[worst])
    matrix = int(np.argmax(errors))
    return verdict(error, witness.name, _odd_one_out(witness.name, name, arbiter.name, matrix, errors[matrix]))


def _odd_one_out(culprit: str, first: str, second: str, matrix: int, error: float) -> str:
    return (
        f"the {culprit} is the odd one out: it is off by {error:.2g} on matrix {matrix}, "
        f"where the {first} and the {second} agree"
    )


def _part_size(gemm: Gemm) -> tuple[int, int]:
    """The matrices and rows of a part."""
    row_flops = 8 * gemm.n * gemm.k
    elements = max(gemm.m * gemm.k, gemm.k * gemm.n, gemm.m * gemm.n)
    matrices = min(PART_FLOPS // (gemm.m * row_flops), PART_ELEMENTS // elements, gemm.batch)
    return max(matrices, 1), min(max(PART_FLOPS // row_flops, 16), gemm.m)


def _seeded_part(gemm: Gemm, seed: int) -> Part:
    matrices, rows = _part_size(gemm)
    matrix, row = map(int, np.random.default_rng(seed).integers((gemm.batch - matrices + 1, gemm.m - rows + 1)))
    return Part(slice(matrix, matrix + matrices), slice(row, row + rows))


def _parts_with(chosen: Array, gemm: Gemm) -> Iterator[Part]:
    """Parts that cover every matrix whose flag in `chosen` is set."""
    matrices, rows = _part_size(gemm)
    for matrix in range(0, gemm.batch, matrices):
        if chosen[matrix : matrix + matrices].any():
            for row in range(0, gemm.m, rows):
                yield Part(slice(matrix, matrix + matrices), slice(row, row + rows))
