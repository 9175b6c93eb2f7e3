# The base of a workload that runs a program: begin yours with `defaults: [command, _self_]`.
_target_: workloads.command.Command
name: ???
argv: ??? # the program and its arguments; no shell sees them
params: {} # values to use in argv and env, and to sweep
tuning: [] # the params that only tune, so that `results --best` can choose among them
probe: {} # param -> values for `explain --probe` to try
env: {}
cwd: .
expect: null # a pattern that a right run prints
metrics: {} # name: {pattern, unit, better, pick}; the first is the headline
nodes: 1
ranks_per_node: null # if set, or with several nodes, the program starts through srun
timeout_s: 600
estimate_s: 60
