"""cuBLAS SGEMM, with TF32 off."""

import numpy as np

from workloads.ft_sgemm.product import Array


def cublas_sgemm(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    import cupy
    from cupy_backends.cuda.libs import cublas

    handle = cupy.cuda.device.get_cublas_handle()
    mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, cublas.CUBLAS_DEFAULT_MATH)
    try:
        # cuBLAS is column-major, where the same bytes read as the transposed product.
        (m, k), n = a.shape, b.shape[1]
        scalars = np.array([alpha, beta], np.float32)
        alpha_at, beta_at, plain = scalars.ctypes.data, scalars[1:].ctypes.data, cublas.CUBLAS_OP_N
        cublas.sgemm(handle, plain, plain, n, m, k, alpha_at, b.data.ptr, n, a.data.ptr, k, beta_at, c.data.ptr, n)
    finally:
        cublas.setMathMode(handle, mode)
