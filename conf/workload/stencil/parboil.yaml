# The setting of Parboil's stencil: workload=stencil/parboil
defaults: [stencil, _self_]
c0: 0.16666666666666666
c1: 0.027777777777777776
sizes:
  ref: {nx: 512, ny: 512, nz: 64, steps: 100}
