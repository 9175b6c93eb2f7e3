"""The textbook method in NumPy: sum along k in panels, and repair where a bad row crosses a bad column."""

from collections import Counter

import numpy as np

from workloads.ft_sgemm.faults import FaultCounts, Faults, strike
from workloads.ft_sgemm.product import UNIT_ROUNDOFF, Array
from workloads.ft_sgemm.tiled import allowance

PANEL_K = 256


class ReferenceProduct:
    def __init__(self, protected: bool, faults: Faults | None) -> None:
        self._protected, self._faults = protected, faults
        self._counts: Counter[str] = Counter()

    def counts(self) -> FaultCounts:
        return FaultCounts(**self._counts)

    @np.errstate(all="ignore")  # faults make NaN and infinity
    def __call__(self, a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
        sums = np.zeros(c.shape, np.float32)
        for panel, start in enumerate(range(0, len(b), PANEL_K)):
            sums += a[:, start : start + PANEL_K] @ b[start : start + PANEL_K]
            if self._faults is not None:
                due = self._faults[self._faults["k"] // PANEL_K == panel]
                strike(sums, due)
                self._counts["injected"] += len(due)
        if self._protected:
            self._repair(a, b, sums)
        c[...] = alpha * sums + beta * c if beta else alpha * sums

    def _repair(self, a: Array, b: Array, sums: Array) -> None:
        rows, columns = _bad_rows(a, b, sums), _bad_rows(b.T, a.T, sums.T)
        crossings = np.ix_(rows, columns)
        left, right = a[rows].astype(np.float64), b[:, columns].astype(np.float64)
        exact, worst_rounding = left @ right, 2 * len(b) * UNIT_ROUNDOFF * (abs(left) @ abs(right))
        wrong = int(np.count_nonzero(np.isfinite(exact) & ~(abs(sums[crossings] - exact) <= worst_rounding)))
        sums[crossings] = exact
        self._counts.update(detected=wrong, corrected=wrong, rechecked=exact.size)


def _bad_rows(a: Array, b: Array, sums: Array) -> Array:
    wide = sums.astype(np.float64)
    difference = wide.sum(axis=1) - a @ b.sum(axis=1, dtype=np.float64)
    threshold = allowance(len(b)) * np.linalg.norm(wide, axis=1)
    return np.flatnonzero(~((abs(difference) <= threshold) & np.isfinite(threshold)))
