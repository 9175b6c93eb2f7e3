"""Refuse a problem that does not fit the card, before allocating any of it."""

from workloads.contract import RunFailed


def require_memory(needed_bytes: int, what: str) -> None:
    import cupy

    free_bytes = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    if needed_bytes > free_bytes:
        raise RunFailed(f"{what} needs {needed_bytes:,} bytes of GPU memory, and {free_bytes:,} bytes are free")
