_target_: saxpy.py:Saxpy
name: saxpy
n: null # from `sizes`, unless given
block: 256
sizes:
  test: {n: 100_000}
  ref: {n: 100_000_000}
  large: {n: 1_000_000_000}
