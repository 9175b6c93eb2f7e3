"""What a GPU variant hands back, and how the host passes data to its kernels."""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from workloads.contract import Ceiling, Scalar
from workloads.gpu.kernel import by_value
from workloads.minibude.deck import Array

WARP = 32


@dataclass(frozen=True)
class Scorer:
    run: Callable[[], object]
    energies: Any  # on the GPU: one float32 per pose
    executed: Mapping[Ceiling, float]
    details: Mapping[str, Scalar] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    """What one turn of a loop asks of a thread, counted in its SASS for sm_90 and checked with Nsight Compute."""

    instructions: float
    flops: float
    special: float = 0
    tensor_flops: float = 0


def executed(*loops: tuple[float, Cost]) -> Mapping[Ceiling, float]:
    """The work of loops that each turn so many times."""
    totals = sum(turns * np.array(astuple(cost), float) for turns, cost in loops)
    units: tuple[Ceiling, ...] = ("issue", "fp32", "sfu", "fp16_tensor")
    return {unit: float(total) for unit, total in zip(units, np.asarray(totals), strict=True) if total}


def upload(array: Array, dtype: Any = None) -> Any:
    """A copy on the GPU, as bytes, so that records travel too."""
    import cupy

    return cupy.asarray(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8))


def floats(*vectors: Array) -> Any:
    """A kernel's argument that is a float3, or a struct of them."""
    return by_value(np.concatenate(vectors).astype(np.float32).tobytes())
