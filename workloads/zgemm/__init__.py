"""Batched complex FP64 matrix products: a benchmark, and `matmul` for use on its own."""

from workloads.zgemm.library import matmul
from workloads.zgemm.workload import Zgemm

__all__ = ["Zgemm", "matmul"]
