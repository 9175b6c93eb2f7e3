# The four workloads at sizes that fill a large card, three times each, under loads long enough to warm it.
# See docs/score.md.
# Raise `version` whenever a sweep or a reference time changes, since scores of two versions do not compare.
version: 1
sweeps:
  - workload=minibude,ft_sgemm,zgemm,stencil variant=base,peak size=large repeats=3 measure.sustain_s=4
