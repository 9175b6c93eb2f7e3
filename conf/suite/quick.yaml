# The four workloads at their reference sizes, twice each: a score in under a minute on an H100. See docs/score.md.
# Raise `version` whenever a sweep or a reference time changes, since scores of two versions do not compare.
# The variants are the default ones: `base` and `peak` on a GPU; `reference` on the CPU, which earns no score.
version: 1
sweeps:
  - workload=minibude,ft_sgemm,zgemm,stencil repeats=2 measure.sustain_s=0.5
