# The table of Wu et al. (arXiv:2305.01024), with `peak` added. Their program times beta = -1.5.
sweeps:
  - workload=ft_sgemm workload.n=range(1024,6145,512) workload.beta=-1.5 variant=vendor
  - workload=ft_sgemm workload.n=range(1024,6145,512) workload.beta=-1.5 variant=plain workload.tile=small,medium,large,tall,wide,huge
  - workload=ft_sgemm workload.n=range(1024,6145,512) workload.beta=-1.5 variant=unfused
  - workload=ft_sgemm workload.n=range(1024,6145,512) workload.beta=-1.5 variant=base workload.tile=small,medium,large,tall,wide,huge
  - workload=ft_sgemm workload.n=range(1024,6145,512) workload.beta=-1.5 variant=peak
tables:
  - title: FT-SGEMM, GFLOP/s
    rows: [variant, workload.tile]
    columns: [workload.n]
    values: [gflops]
  - title: The cost of fused protection, as extra time over the same tile unprotected
    rows: [workload.tile]
    columns: [workload.n]
    values: [seconds]
    where: [variant=base]
    slowdown_against: plain
  - title: The cost of separate checksum passes, as extra time over cuBLAS
    rows: [variant]
    columns: [workload.n]
    values: [seconds]
    where: [variant=unfused]
    slowdown_against: vendor
