"""Judge every cell of a result, relative to the size of the result's interior."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.contract import Check
from workloads.stencil.field import Comparison, Field
from workloads.stencil.grid import INTERIOR
from workloads.stencil.problem import Problem

SPOT_RUNS, SPOT_CELLS = 8, 4096


def rounding_tolerance(problem: Problem) -> float:
    """For a variant that adds in another order than its check."""
    return float(np.finfo(problem.grid.real).eps) * (8 + problem.steps / 2)


def check_on_host(problem: Problem, found: NDArray[Any], source: NDArray[Any]) -> Check:
    """Against SciPy's correlation, in FP64."""
    from scipy import ndimage

    weights = np.zeros((3, 3, 3))
    weights[:, 1, 1] = weights[1, :, 1] = weights[1, 1, :] = problem.grid.real(problem.c1)
    weights[1, 1, 1] = -problem.grid.real(problem.c0)
    # ndimage drops weights under its own epsilon, so it is given them with the largest scaled to about one.
    scale = 2.0 ** math.frexp(np.abs(weights).max())[1]
    expected = source.astype(np.float64)
    with np.errstate(all="ignore"):
        for _ in range(problem.steps):
            expected[INTERIOR] = ndimage.correlate(expected, weights / scale)[INTERIOR] * scale
        difference = np.abs(found - expected)
    comparison = Comparison(
        float(difference.max()),
        float(np.abs(expected[INTERIOR]).max()),
        int(np.count_nonzero(difference)),
        int(difference.argmax()),
    )
    return _verdict(problem, comparison, rounding_tolerance(problem), "every cell against SciPy's correlation in FP64")


@dataclass(frozen=True)
class CardChecker:
    """Checks on the GPU, in the memory that the run already has."""

    problem: Problem
    field: Field
    source: Any  # overwritten, then filled again
    scratch: Any

    def check(self, found: Any, tolerance: float) -> Check:
        problem = self.problem
        before, expected = self.scratch, self.source
        self.field.fill(expected, problem.seed)
        for _ in range(problem.steps):
            before, expected = expected, before
            self.field.step(expected, before, problem.c0, problem.c1)
        comparison = self.field.compare(found, expected)
        method = "every cell against a plain kernel, whose last step NumPy checks at seeded cells"
        verdict = _verdict(problem, comparison, tolerance, method)
        if verdict.passed and not is_a_step(problem, before, expected):
            verdict = replace(verdict, error=math.inf, message="the checking kernel disagrees with NumPy")
        self.field.fill(self.source, problem.seed)
        return verdict


def is_a_step(problem: Problem, before: Any, after: Any) -> bool:
    """Whether `after` is one step on from `before`, in FP64, over the first, the last and seeded runs of cells."""
    grid, info = problem.grid, np.finfo(problem.grid.real)
    c0, c1 = float(grid.real(problem.c0)), float(grid.real(problem.c1))
    plane = grid.nx * grid.ny
    count = min(SPOT_CELLS, grid.cells - 2 * plane)
    first, last = plane, grid.cells - plane - count
    seeded = np.random.default_rng(problem.seed % 2**64).integers(first, last, SPOT_RUNS, endpoint=True)

    def cells(array: Any, start: int) -> NDArray[np.float64]:
        part = array.reshape(-1)[start : start + count]
        return np.asarray(part if isinstance(part, np.ndarray) else part.get(), np.float64)

    for start in {first, last, *seeded.tolist()}:
        _, y, x = np.unravel_index(np.arange(start, start + count), grid.shape)
        is_interior = (y % (grid.ny - 1) != 0) & (x % (grid.nx - 1) != 0)
        centre = cells(before, start)
        offsets = (-plane, -grid.nx, -1, 1, grid.nx, plane)
        terms = np.array([-c0 * centre, *(c1 * cells(before, start + offset) for offset in offsets)])
        error = np.abs(cells(after, start) - np.where(is_interior, terms.sum(axis=0), centre))
        if not np.all(error <= 8 * info.eps * np.abs(terms).sum(axis=0) + 8 * info.smallest_normal):
            return False
    return True


def _verdict(problem: Problem, comparison: Comparison, tolerance: float, method: str) -> Check:
    info = np.finfo(problem.grid.real)
    if not comparison.largest_interior <= float(info.max):
        message = "the field overflows with these weights: keep 6·|c1| + |c0| at 1 or less, or take fewer steps"
        return Check(math.inf, tolerance, method, message)
    # Near underflow numbers lose digits, so the scale stops short of it.
    error = comparison.largest_difference / max(comparison.largest_interior, float(info.smallest_normal / info.eps))
    if comparison.differing_cells:
        error = max(error, math.ulp(0))  # the division may have underflowed
    if error <= tolerance:
        return Check(error, tolerance, method)
    z, y, x = np.unravel_index(comparison.example, problem.grid.shape)
    message = f"{comparison.differing_cells:,} of {problem.grid.cells:,} cells differ, among them x={x} y={y} z={z}"
    return Check(error, tolerance, method, message)
