"""What NumPy reaches on the host: one thread's copy bandwidth, and the matrix rates of its BLAS."""

import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.ceilings.probe import SAMPLES
from workloads.ceilings.readings import BYTES, FLOPS, verdict
from workloads.contract import Readings

MIN_SAMPLING_S = 0.05


def survey(buffer_mib: int, order: int, seed: int) -> Readings:
    rng = np.random.default_rng(seed)
    rate, wrong_words = _copy(buffer_mib << 20)
    metrics, wrong = BYTES.metric("copy", rate), {"copy": wrong_words}
    for name, dtype in (("fp32", np.float32), ("fp64", np.float64)):
        rate, wrong[name] = _multiply(order, dtype, rng)
        metrics |= FLOPS.metric(name, rate)
    return Readings(metrics, verdict(wrong, "count of wrong words in the copy, and of wrong rows by Freivalds' test"))


def wrong_rows(a: NDArray[Any], b: NDArray[Any], product: NDArray[Any], rng: np.random.Generator) -> int:
    """Compare product·v with a·(b·v) for matrices of whole numbers: exact in FP64, and einsum uses no BLAS."""

    def times(matrix: NDArray[Any], vector: NDArray[Any]) -> Any:
        return np.einsum("ij,j->i", matrix, vector)

    vector = rng.integers(1, 1000, len(a)).astype(np.float64)
    return int(np.count_nonzero(times(product, vector) != times(a, times(b, vector))))


def _copy(nbytes: int) -> tuple[float, int]:
    source = np.arange(1, nbytes // 8 + 1, dtype=np.int64)
    out = np.zeros_like(source)
    return 2 * nbytes / _best_s(lambda: np.copyto(out, source)), int(np.count_nonzero(out != source))


def _multiply(order: int, dtype: type[np.floating[Any]], rng: np.random.Generator) -> tuple[float, int]:
    a, b = rng.integers(-4, 5, (2, order, order), dtype=np.int8).astype(dtype)
    product = np.full_like(a, np.nan)
    return 2 * order**3 / _best_s(lambda: np.matmul(a, b, out=product)), wrong_rows(a, b, product, rng)


def _best_s(run: Callable[[], object]) -> float:
    """Short runs are sampled more often, since a BLAS can take a while to spread its threads over the cores."""
    samples: list[float] = []
    deadline = time.perf_counter() + MIN_SAMPLING_S
    while len(samples) < SAMPLES or time.perf_counter() < deadline:
        samples.append(timeit.timeit(run, number=1))
    return min(samples)
