# High-Performance Linpack: netlib's, Intel's or AMD's. Each point gets its own HPL.dat.
defaults: [command, _self_]
name: hpl
program: xhpl
runs_on: cpu
ranks_per_node: 1
params:
  n: 10000
  nb: 192
  p: 1
  q: ${calc:${workload.nodes} * ${workload.ranks_per_node} / ${workload.params.p}}
tuning: [nb, p, q]
argv: ["${workload.program}"]
files:
  HPL.dat: |
    Written by rackbench
    for one point
    HPL.out  unused
    6        print to standard output
    1        size
    ${workload.params.n}
    1        block size
    ${workload.params.nb}
    0        ranks by rows
    1        grid
    ${workload.params.p}
    ${workload.params.q}
    16.0     largest residual
    1        panel factorisation
    2
    1        recursion stop
    4
    1        panels in recursion
    2
    1        recursive factorisation
    1
    1        broadcast
    1
    1        look-ahead
    1
    2        mixed swapping
    64       its threshold
    0        L1 transposed
    0        U transposed
    1        equilibrate
    8        alignment
expect: '\.\.\. PASSED'
reject: '\.\.\. FAILED'
strip_ranks: true
metrics:
  gflops: {pattern: '^ *W[RC]\w+(?: +\d+){4} +\S+ +(\S+)', unit: GFLOP/s, kind: compute, ceiling: fp64_tensor}
log:
  title: HPL
  sign: '^HPLinpack \d'
  begins: '^(HPL-NVIDIA|HPLinpack) \d[\s\S]*?(?:^W[RC]\w+ \d|(?=^(?:\1|HPL-NVIDIA) \d)|\Z)|^W[RC]\w+(?: \d+){4} '
  ends: '\.\.\. (?:PASSED|FAILED)'
  params: # from the line of the result, or from the header of a run that has none
    n: '^W[RC]\w+ +(\d+) |^N : (\d+)\n(?![\s\S]*^W[RC]\w+ \d)'
    nb: '^W[RC]\w+ +\d+ +(\d+) |^NB : (\d+)\n(?![\s\S]*^W[RC]\w+ \d)'
    p: '^W[RC]\w+(?: +\d+){2} +(\d+) |^P : (\d+)\n(?![\s\S]*^W[RC]\w+ \d)'
    q: '^W[RC]\w+(?: +\d+){3} +(\d+) |^Q : (\d+)\n(?![\s\S]*^W[RC]\w+ \d)'
  ranks: '^W[RC]\w+(?: +\d+){2} +(\d+) +(\d+) |^P : (\d+)\nQ : (\d+)\n(?![\s\S]*^W[RC]\w+ \d)'
  seconds: '^W[RC]\w+(?: +\d+){4} +(\S+)'
  date: '^HPL_pdgesv\(\) (?:start|end) time (.+)'
  build: '^W[RC]\w+(?= \d)'
  participants: ['^(?P<node>[\w-]+)\S* ?: Column=', '\[rank \d+, host (?P<node>[\w-]+)']
