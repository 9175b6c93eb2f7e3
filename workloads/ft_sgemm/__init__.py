"""FT-SGEMM: an FP32 matrix product that finds and repairs its own silent errors."""

from workloads.ft_sgemm.library import fault_counts, matmul
from workloads.ft_sgemm.workload import FtSgemm

__all__ = ["FtSgemm", "fault_counts", "matmul"]
