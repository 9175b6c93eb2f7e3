# Batched complex FP64 products, C = alpha op(A) op(B) + beta C. See docs/workloads/zgemm.md.
_target_: workloads.zgemm.Zgemm
name: zgemm

batch: 300
n: null      # columns of C
m: ${.n}     # rows of C
k: ${.n}     # terms of each sum
alpha: 1.0   # a number, or a complex one such as 0.29-0.86i
beta: 0.0
op_a: N      # N: none, T: transpose, C: conjugate transpose
op_b: N

sizes:
  test: {n: 16}
  ref: {n: 256}
  large: {n: 512}
estimate_s: 3
timeout_s: 600
