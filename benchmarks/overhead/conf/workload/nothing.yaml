_target_: nothing.py:Nothing
name: nothing
n: 0
estimate_s: 0.01
