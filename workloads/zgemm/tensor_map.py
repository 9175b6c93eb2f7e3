"""Describe a batch of matrices to Hopper's copy engine. CuPy does not wrap the driver call that does it."""

import ctypes
import functools
from typing import Any

from workloads.contract import RunFailed
from workloads.gpu.kernel import by_value
from workloads.zgemm.gemm import ELEMENT_BYTES

MAP_BYTES, MAP_ALIGNMENT, AXES = 128, 64, 4
# Members of the driver's CUtensorMap* enumerations.
FLOAT64, NO_INTERLEAVE, SWIZZLE_128B, PROMOTE_128B, FILL_WITH_ZEROS = 8, 0, 3, 2, 0
RUN_ELEMENTS = 8  # the width of the swizzle

_Buffer = ctypes.c_char * (MAP_BYTES + MAP_ALIGNMENT)


def has_whole_runs(shape: tuple[int, int, int]) -> bool:
    return shape[2] % RUN_ELEMENTS == 0


@functools.lru_cache(maxsize=256)
def tensor_map(address: int, shape: tuple[int, int, int], box_rows: int, box_columns: int) -> Any:
    """A kernel argument for copying boxes out of a contiguous complex128 array, in runs of 8 elements.

    Its axes are the doubles of a run, rows, runs and matrices. Where a row ends within a run, only the first axis can
    stop there: it then spans the row, and a box is one run wide.
    """
    buffer = _Buffer()
    start = -ctypes.addressof(buffer) % MAP_ALIGNMENT
    status = _driver().cuTensorMapEncodeTiled(
        *(ctypes.byref(buffer, start), FLOAT64, AXES, ctypes.c_void_p(address)),
        *_geometry(shape, box_rows, box_columns),
        *(NO_INTERLEAVE, SWIZZLE_128B, PROMOTE_128B, FILL_WITH_ZEROS),
    )
    if status:
        raise RunFailed(f"the driver refused a tensor map for an array of shape {shape}: CUDA error {status}")
    return by_value(buffer.raw[start : start + MAP_BYTES])


@functools.lru_cache(maxsize=256)
def _geometry(shape: tuple[int, int, int], box_rows: int, box_columns: int) -> tuple[Any, ...]:
    """The lengths of the axes, the strides of all but the first, the box, and the steps within it."""
    batch, rows, columns = shape
    width, box_runs = (RUN_ELEMENTS, box_columns // RUN_ELEMENTS) if has_whole_runs(shape) else (columns, 1)
    return (
        (ctypes.c_uint64 * AXES)(2 * width, rows, columns // width, batch),
        (ctypes.c_uint64 * (AXES - 1))(ELEMENT_BYTES * columns, ELEMENT_BYTES * width, ELEMENT_BYTES * columns * rows),
        (ctypes.c_uint32 * AXES)(2 * RUN_ELEMENTS, box_rows, box_runs, 1),
        (ctypes.c_uint32 * AXES)(1, 1, 1, 1),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
