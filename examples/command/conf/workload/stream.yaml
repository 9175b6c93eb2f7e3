defaults: [command, _self_]
name: stream
params: {size_mb: 64, chunk_kb: 256} # swept as workload.params.size_mb
tuning: [chunk_kb] # changes the speed, and not the problem
probe: {chunk_kb: [4, 64, 1024]} # for `explain --probe`
argv: [./stream.py, --size, "${workload.params.size_mb}", --chunk, "${workload.params.chunk_kb}"]
expect: PASSED
estimate_s: 2
metrics:
  bandwidth: {pattern: 'Copy\s+(\S+)', unit: GB/s, better: higher}
