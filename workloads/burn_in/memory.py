"""Device memory, L2 and shared memory. kernels/memory.cu gives the patterns."""

from typing import Any

import numpy as np

from workloads.burn_in.faults import KERNELS, Fault
from workloads.burn_in.unit import DEFINES, THREADS, Gauge, Step, Unit
from workloads.contract import RunFailed
from workloads.gpu.compiler import Compiler
from workloads.gpu.sizing import multiprocessors

SOURCE = KERNELS / "memory.cu"
PAIR_BYTES = 16
ALIGNED_PAIRS = 4096  # a launch that starts inside a cache line is slower, so the rate would vary by chance
WORD_BITS = 64
SHARED_THREADS = 1024
L2_SHARE = 0.3  # some cards keep a copy of each line in both halves of their L2
MOST_LOST = 0.1  # of the card's memory, that may go untested because another process holds it
OWN_BYTES = 1.5e9  # for our context and the other units
DEVICE_MEMORY, ON_CHIP = Gauge("GB/s", 1e9, "memory"), Gauge("GB/s", 1e9, "other")


def _difference(expected: int, found: int) -> str:
    return f"it held {found:#018x}, not {expected:#018x}"


def bytes_to_test(share_of_free: float, free: int, total: int) -> int:
    """A share of what another process has left over would pass much of the memory unseen."""
    if share_of_free * (total - free - OWN_BYTES) > MOST_LOST * total:
        raise RunFailed(
            f"only {free / 1e9:.1f} of the card's {total / 1e9:.1f} GB are free, so the rest could not be tested; "
            "end the process that holds them"
        )
    return int(share_of_free * free)


class Buffer(Unit):
    """An allocation whose words go through the patterns."""

    def __init__(self, name: str, gauge: Gauge, size_bytes: int, compiler: Compiler, seed: int) -> None:
        import cupy

        self.name, self.gauge = name, gauge
        self._sweep, self._flip = (compiler.kernel(SOURCE, kernel, **DEFINES) for kernel in ("sweep", "flip_in_memory"))
        self.blocks = multiprocessors() * self._sweep.blocks_per_sm(THREADS)
        self.pairs = max(size_bytes // PAIR_BYTES, 1)
        self.words = cupy.empty(2 * self.pairs, np.uint64)
        self.passes = 0  # that all of it has been through
        self._seed = np.uint64(seed)
        write = compiler.kernel(SOURCE, "write_first_pass", **DEFINES)
        write(self.blocks, THREADS, self.words, np.uint64(self.pairs), self._seed)

    def queue(self, job: Any, step: Step) -> None:
        first, last = step.places.start // 2, step.places.stop // 2
        self._flip(1, 1, job, self.words)
        self._sweep(
            self.blocks, THREADS, job, self.words, np.uint64(first), np.uint64(last), self._seed, np.uint64(self.passes)
        )
        if last == self.pairs:
            self.passes += step.repeats

    def describe(self, sm: int, place: int, expected: int, found: int) -> Fault:
        address = self.words.data.ptr + 8 * place
        return Fault(self.name, f"at address {address:#x}", f"when SM {sm} read it, {_difference(expected, found)}")


class DeviceMemory(Buffer):
    """A launch takes the next `amount` pairs of words, so each word waits for a whole pass before it is read."""

    first_amount = 1 << 22

    def __init__(self, share_of_free: float, compiler: Compiler, seed: int) -> None:
        import cupy

        size_bytes = bytes_to_test(share_of_free, *cupy.cuda.runtime.memGetInfo())
        super().__init__("memory", DEVICE_MEMORY, size_bytes, compiler, seed)
        self._next_pair = 0

    def step(self, amount: int) -> Step:
        amount, left = max(amount - amount % ALIGNED_PAIRS, ALIGNED_PAIRS), self.pairs - self._next_pair
        count = left if left < 1.5 * amount else amount  # so that no sliver is left for the last launch
        return Step(1, range(2 * self._next_pair, 2 * (self._next_pair + count)), WORD_BITS, 2 * PAIR_BYTES * count)

    def queue(self, job: Any, step: Step) -> None:
        super().queue(job, step)
        self._next_pair = step.places.stop // 2 % self.pairs


class L2(Buffer):
    """A launch takes a buffer that fits the cache through `amount` passes."""

    def __init__(self, compiler: Compiler, seed: int) -> None:
        import cupy

        super().__init__("l2", ON_CHIP, int(L2_SHARE * cupy.cuda.Device().attributes["L2CacheSize"]), compiler, seed)

    def step(self, amount: int) -> Step:
        return Step(amount, range(2 * self.pairs), WORD_BITS, 2 * PAIR_BYTES * self.pairs * amount)


class SharedMemory(Unit):
    name, gauge = "shared_memory", ON_CHIP

    def __init__(self, compiler: Compiler, seed: int) -> None:
        import cupy

        self._kernel = compiler.kernel(SOURCE, "shared_memory", **DEFINES)
        self.blocks = multiprocessors()
        self._pairs = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] // PAIR_BYTES
        self._seed, self._passes = np.uint64(seed), 0

    def step(self, amount: int) -> Step:
        pairs = self.blocks * self._pairs
        return Step(amount, range(2 * pairs), WORD_BITS, 2 * PAIR_BYTES * pairs * amount)

    def queue(self, job: Any, step: Step) -> None:
        arguments = job, np.uint32(self._pairs), self._seed, np.uint64(self._passes)
        self._kernel(self.blocks, SHARED_THREADS, *arguments, shared_bytes=PAIR_BYTES * self._pairs)
        self._passes += step.repeats

    def describe(self, sm: int, place: int, expected: int, found: int) -> Fault:
        offset = 8 * (place % (2 * self._pairs))
        return Fault(self.name, f"on SM {sm}", f"at byte {offset} {_difference(expected, found)}")
