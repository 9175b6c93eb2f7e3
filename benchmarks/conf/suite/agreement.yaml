# The kernels that load the card most, which are the least steady.
sweeps:
  - workload=minibude variant=peak workload.poses=10240,65536
  - workload=zgemm,ft_sgemm,stencil variant=peak
