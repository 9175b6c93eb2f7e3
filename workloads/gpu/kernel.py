"""Launch a compiled kernel, and describe the launches of one run for its record."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Extent = int | tuple[int, ...]
_Shape = tuple["Kernel", tuple[int, ...], tuple[int, ...], int]
_seen: ContextVar[Counter[_Shape] | None] = ContextVar("launches", default=None)


class LaunchError(RuntimeError):
    """The card cannot run a kernel in the shape that was asked for."""


@dataclass(frozen=True)
class Launch:
    """One kernel in one shape, and how many times a run launches it so."""

    name: str
    count: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int
    shared_bytes: int
    local_bytes: int  # per thread: spills and stack
    blocks_per_sm: int
    occupancy: float
    options: tuple[str, ...]
    source_hash: str


class Kernel:
    def __init__(self, binary: Path, name: str, options: tuple[str, ...], source_hash: str) -> None:
        import cupy

        self.name = name
        self.options = options
        self.source_hash = source_hash
        self.raw = cupy.RawModule(path=str(binary)).get_function(name)
        self.max_threads = int(self.raw.max_threads_per_block)
        self._shared_limit = int(self.raw.max_dynamic_shared_size_bytes)

    def __call__(self, grid: Extent, block: Extent, *args: Any, shared_bytes: int = 0) -> None:
        """Queue a launch on the current stream. Scalars are NumPy scalars of the parameter's exact type."""
        grid = grid if isinstance(grid, tuple) else (grid,)
        block = block if isinstance(block, tuple) else (block,)
        if math.prod(block) > self.max_threads:
            raise LaunchError(
                f"{self.name} cannot run with {math.prod(block)} threads a block: "
                f"with {self.raw.num_regs} registers a thread, its limit is {self.max_threads}"
            )
        self._allow_shared(shared_bytes)
        if (seen := _seen.get()) is not None:
            seen[self, grid, block, shared_bytes] += 1
        self.raw(grid, block, args, shared_mem=shared_bytes)

    def blocks_per_sm(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks of this size fit on one multiprocessor at once."""
        from cupy.cuda import driver

        self._allow_shared(shared_bytes)
        return int(driver.occupancyMaxActiveBlocksPerMultiprocessor(self.raw.kernel.ptr, threads, shared_bytes))

    def _allow_shared(self, shared_bytes: int) -> None:
        if shared_bytes <= self._shared_limit:
            return
        import cupy

        limit = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] - self.raw.shared_size_bytes
        if shared_bytes > limit:
            raise LaunchError(f"{self.name} needs {shared_bytes} bytes of shared memory a block; the card has {limit}")
        self.raw.max_dynamic_shared_size_bytes = self._shared_limit = shared_bytes


def launches_of(run: Callable[[], object]) -> Sequence[Launch]:
    """Call `run`, and describe the kernels that it launched through `Kernel`."""
    import cupy

    seen: Counter[_Shape] = Counter()
    token = _seen.set(seen)
    try:
        run()
    finally:
        _seen.reset(token)
    warps_per_sm = cupy.cuda.Device().attributes["MaxThreadsPerMultiProcessor"] // 32
    launches = []
    for (kernel, grid, block, shared_bytes), count in seen.items():
        blocks = kernel.blocks_per_sm(math.prod(block), shared_bytes)
        launches.append(
            Launch(
                name=kernel.name,
                count=count,
                grid=tuple(map(int, grid)),
                block=tuple(map(int, block)),
                registers=kernel.raw.num_regs,
                shared_bytes=int(kernel.raw.shared_size_bytes + shared_bytes),
                local_bytes=kernel.raw.local_size_bytes,
                blocks_per_sm=blocks,
                occupancy=blocks * math.ceil(math.prod(block) / 32) / warps_per_sm,
                options=kernel.options,
                source_hash=kernel.source_hash,
            )
        )
    return launches
