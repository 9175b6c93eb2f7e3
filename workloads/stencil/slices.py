"""The stencil in array expressions, as a user would first write it. NumPy and CuPy both run it."""

from typing import Any

from workloads.stencil.grid import INTERIOR

TEMPORARY_GRIDS = 3
GRID_TRANSFERS_PER_STEP = 23  # the reads and writes of its eight operations and its assignment


def run_slices(out: Any, scratch: Any, source: Any, steps: int, c0: float, c1: float) -> None:
    """Take `steps` steps from `source`, which stays as it is, so that the last one writes `out`."""
    now, following = (scratch, out) if steps % 2 else (out, scratch)
    now[...] = source
    following[...] = source
    for _ in range(steps):
        following[INTERIOR] = next_interior(now, c0, c1)
        now, following = following, now


def next_interior(a: Any, c0: float, c1: float) -> Any:
    return c1 * _neighbours(a) - c0 * a[INTERIOR]


def _neighbours(a: Any) -> Any:
    return (
        a[1:-1, 1:-1, :-2]
        + a[1:-1, 1:-1, 2:]
        + a[1:-1, :-2, 1:-1]
        + a[1:-1, 2:, 1:-1]
        + a[:-2, 1:-1, 1:-1]
        + a[2:, 1:-1, 1:-1]
    )
