"""Describe and time the kernels of one run, for its record."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workloads.gpu.kernel import Shape, launcher
from workloads.gpu.sizing import ceil_div
from workloads.gpu.stopwatch import stopwatch


@dataclass(frozen=True)
class Launch:
    """One kernel in one shape, and how many times a run launches it so."""

    name: str
    count: int
    seconds: float  # of the first of them
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int
    shared_bytes: int
    local_bytes: int  # per thread: spills and stack
    blocks_per_sm: int
    occupancy: float
    options: tuple[str, ...]
    source_hash: str


def launches_of(run: Callable[[], object]) -> Sequence[Launch]:
    """Sample `run` once, and describe what it launched through `Kernel`. It must have been called before."""
    import cupy

    counts: Counter[Shape] = Counter()
    events: dict[Shape, tuple[Any, Any]] = {}

    def launch(shape: Shape, queue: Callable[[], None]) -> None:
        counts[shape] += 1
        if shape in events:
            return queue()
        start, stop = events[shape] = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        queue()
        stop.record()

    def observed() -> None:
        token = launcher.set(launch)
        try:
            run()
        finally:
            launcher.reset(token)

    stopwatch().sample(observed)
    return [_describe(shape, counts[shape], cupy.cuda.get_elapsed_time(*pair) / 1e3) for shape, pair in events.items()]


def _describe(shape: Shape, count: int, seconds: float) -> Launch:
    import cupy

    kernel, grid, block, shared_bytes = shape
    blocks = kernel.blocks_per_sm(math.prod(block), shared_bytes)
    warps_per_sm = cupy.cuda.Device().attributes["MaxThreadsPerMultiProcessor"] // 32
    return Launch(
        name=kernel.name,
        count=count,
        seconds=seconds,
        grid=tuple(map(int, grid)),
        block=tuple(map(int, block)),
        registers=kernel.raw.num_regs,
        shared_bytes=int(kernel.raw.shared_size_bytes + shared_bytes),
        local_bytes=kernel.raw.local_size_bytes,
        blocks_per_sm=blocks,
        occupancy=blocks * ceil_div(math.prod(block), 32) / warps_per_sm,
        options=kernel.options,
        source_hash=kernel.source_hash,
    )
