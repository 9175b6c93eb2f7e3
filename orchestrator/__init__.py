"""Run GPU benchmarks across a Slurm cluster, check their answers, and explain how nodes differ."""
