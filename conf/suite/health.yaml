# A quick test of every part of a card, for `rackbench fleet`: rackbench run suite=health nodes=each gpus=each
sweeps:
  - workload=ceilings
  - workload=minibude,stencil,zgemm variant=base
  # With no faults injected, a checksum that fails is a hardware alarm. One tile, so that all cards run the same code.
  - workload=ft_sgemm variant=base workload.tile=large
