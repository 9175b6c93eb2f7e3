# NVIDIA's mixed-precision HPL, through its hpl-mxp.sh, with one GPU for each rank.
defaults: [command, _self_]
name: hpl_mxp
program: hpl-mxp.sh
runs_on: gpu
ranks_per_node: 1
params:
  n: 61440
  nb: 1024
  p: 1
  q: ${calc:${workload.nodes} * ${workload.ranks_per_node} / ${workload.params.p}}
  gpus: "0:1:2:3:4:5:6:7" # the GPU of each rank on a node
tuning: [nb, p, q, gpus]
argv: ["${workload.program}", --n, "${workload.params.n}", --nb, "${workload.params.nb}", --nporder, row,
       --nprow, "${workload.params.p}", --npcol, "${workload.params.q}", --gpu-affinity, "${workload.params.gpus}"]
expect: '\.\.\. PASSED'
reject: '\.\.\. FAILED'
strip_ranks: true
metrics:
  gflops: {pattern: '^ *GFLOPS = ([^\s,]+),', unit: GFLOP/s, kind: compute}
  lu_gflops: {pattern: '^ *LU GFLOPS = ([^\s,]+),', unit: GFLOP/s, kind: compute, optional: true}
log:
  title: NVIDIA's HPL-MxP
  begins: '^HPL-MxP-NVIDIA \d[\s\S]*?(?:MxP Settings|(?=^HPL-MxP-NVIDIA \d)|\Z)|\* HPL MxP Settings'
  ends: '^ *GFLOPS = \S+,'
  params: {n: '--n += +(\d+)', nb: '--nb += +(\d+)', p: '--nprow += +(\d+)', q: '--npcol += +(\d+)'}
  ranks: 'NPROW = (\d+), NPCOL = (\d+)'
  build: '^HPL-MxP-NVIDIA \S+|SLOPPY-TYPE = \S+'
  participants: ['\(\d+->(?P<node>[\w-]+)']
