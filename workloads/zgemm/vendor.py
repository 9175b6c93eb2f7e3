"""The same product by cuBLAS."""

import numpy as np

from workloads.zgemm.gemm import Array, Gemm


def cublas_product(gemm: Gemm, a: Array, b: Array, c: Array) -> None:
    """Queue the strided batched product on the current stream."""
    import cupy
    from cupy_backends.cuda.libs import cublas

    ops = {"N": cublas.CUBLAS_OP_N, "T": cublas.CUBLAS_OP_T, "C": cublas.CUBLAS_OP_C}
    alpha, beta = np.array(gemm.alpha, np.complex128), np.array(gemm.beta, np.complex128)

    def strided(array: Array) -> tuple[int, int, int]:
        return array.data.ptr, array.shape[2], array.shape[1] * array.shape[2]

    # cuBLAS is column-major, so it is asked for the transpose: op(B)ᵀ op(A)ᵀ.
    cublas.zgemmStridedBatched(
        cupy.cuda.device.get_cublas_handle(),
        *(ops[gemm.op_b], ops[gemm.op_a], gemm.n, gemm.m, gemm.k),
        *(alpha.ctypes.data, *strided(b), *strided(a), beta.ctypes.data, *strided(c)),
        gemm.batch,
    )
