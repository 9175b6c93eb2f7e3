"""Launch a compiled kernel."""

import ctypes
import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Extent = int | tuple[int, ...]
Shape = tuple["Kernel", tuple[int, ...], tuple[int, ...], int]  # with its grid, block and dynamic shared bytes
# While set, it is handed each launch to queue.
launcher: ContextVar[Callable[[Shape, Callable[[], None]], None] | None] = ContextVar("launcher", default=None)


class LaunchError(RuntimeError):
    """The card cannot run a kernel in the shape that was asked for."""


class Kernel:
    def __init__(self, binary: Path, name: str, options: tuple[str, ...], source_hash: str) -> None:
        import cupy

        self.name = name
        self.options = options
        self.source_hash = source_hash
        self.raw = cupy.RawModule(path=str(binary)).get_function(name)
        self._function = self.raw.kernel  # `raw` would look it up on every call
        self.max_threads = int(self.raw.max_threads_per_block)
        self._shared_limit = int(self.raw.max_dynamic_shared_size_bytes)

    def __call__(self, grid: Extent, block: Extent, *args: Any, shared_bytes: int = 0) -> None:
        """Queue a launch on the current stream. Scalars are NumPy scalars of the parameter's exact type."""
        grid, block = _axes(grid), _axes(block)
        if math.prod(block) > self.max_threads:
            raise LaunchError(
                f"{self.name} cannot run with {math.prod(block)} threads a block: "
                f"with {self.raw.num_regs} registers a thread, its limit is {self.max_threads}"
            )
        if shared_bytes > self._shared_limit:
            self._allow_shared(shared_bytes)
        if launch := launcher.get():
            launch((self, grid, block, shared_bytes), partial(self._function, grid, block, args, shared_bytes))
        else:
            self._function(grid, block, args, shared_bytes)

    def packed(self, grid: Extent, block: Extent, *args: Any, shared_bytes: int = 0) -> Callable[[], None]:
        """For a launch that is made many times on the current stream: with its arguments packed once, it takes the
        host half as long. They are CuPy arrays and NumPy scalars, and the shape must have been launched before."""
        import cupy

        if launcher.get():
            return partial(self, grid, block, *args, shared_bytes=shared_bytes)
        values = [
            arg.data.ptr.to_bytes(8, "little") if isinstance(arg, cupy.ndarray) else arg.data.tobytes() for arg in args
        ]
        pointers = (ctypes.c_char_p * len(values))(*values)  # which keeps the values alive
        extents = [size for extent in (grid, block) for size in (*_axes(extent), 1, 1)[:3]]
        fixed = self._function.ptr, *extents, shared_bytes, cupy.cuda.get_current_stream().ptr
        queue = cupy.cuda.driver.launchKernel
        return lambda: queue(*fixed, ctypes.addressof(pointers), 0)

    def blocks_per_sm(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks of this size fit on one multiprocessor at once."""
        from cupy.cuda import driver

        if shared_bytes > self._shared_limit:
            self._allow_shared(shared_bytes)
        return int(driver.occupancyMaxActiveBlocksPerMultiprocessor(self._function.ptr, threads, shared_bytes))

    def _allow_shared(self, shared_bytes: int) -> None:
        import cupy

        limit = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] - self.raw.shared_size_bytes
        if shared_bytes > limit:
            raise LaunchError(f"{self.name} needs {shared_bytes} bytes of shared memory a block; the card has {limit}")
        self.raw.max_dynamic_shared_size_bytes = self._shared_limit = shared_bytes


def by_value(content: bytes) -> Any:
    """`content` in the form that CuPy passes to a kernel as one struct."""
    return np.frombuffer(content, f"V{len(content)}")


def _axes(extent: Extent) -> tuple[int, ...]:
    return extent if isinstance(extent, tuple) else (extent,)
