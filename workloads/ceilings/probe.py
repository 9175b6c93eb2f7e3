"""A loop that saturates one unit of the card: how it is timed, and how its output is checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.gpu.stopwatch import stopwatch

SAMPLE_S = 0.003  # long enough to hide a launch, too short for the power cap to lower the clock
SAMPLES = 5
MAX_REPEATS = 4095  # keeps every sum exact in FP32
CHECKED_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Probe:
    run: Callable[[int], object]  # queues this many repeats
    amount: float  # bytes, flops, instructions or results in one repeat
    output: Any  # a flat CuPy array
    expected: Callable[[int, slice], NDArray[Any]]  # a part of the output, after this many repeats from zeros
    tolerance: float = 0.0  # relative


def repeats_for(seconds_of: Callable[[int], float]) -> int:
    """How many repeats fill a sample, on a unit of any speed. Odd, so that no rotation ends where it began."""
    repeats = 1
    while (seconds := seconds_of(repeats)) < SAMPLE_S / 8 and repeats < MAX_REPEATS:
        repeats *= 4
    return min(int(repeats * SAMPLE_S / seconds), MAX_REPEATS) | 1


def best_rate(probe: Probe) -> tuple[float, int]:
    """The amount per second, and the repeats of a sample. Interference only slows, so a ceiling is the best sample."""

    def seconds_of(repeats: int) -> float:
        return stopwatch().sample(lambda: probe.run(repeats), cold=False)

    probe.run(1)
    repeats = repeats_for(seconds_of)
    return probe.amount * repeats / min(seconds_of(repeats) for _ in range(SAMPLES)), repeats


def wrong_outputs(probe: Probe, repeats: int) -> int:
    """Run once more from a cleared output, and count the values that differ from NumPy's."""
    probe.output.data.memset_async(0, probe.output.nbytes)
    probe.run(repeats)
    wrong = 0
    for start in range(0, probe.output.size, CHECKED_AT_ONCE):
        part = slice(start, start + CHECKED_AT_ONCE)
        found, expected = probe.output[part].get(), probe.expected(repeats, part)
        right = np.isclose(found, expected, rtol=probe.tolerance, atol=0) if probe.tolerance else found == expected
        wrong += found.size - int(np.count_nonzero(right))
    return wrong
