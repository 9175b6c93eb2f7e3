"""The product on the host, in three ways that share no arithmetic. Each overwrites `c`."""

import numpy as np

from workloads.zgemm.gemm import Array, Gemm, Op


def numpy_product(gemm: Gemm, a: Array, b: Array, c: Array) -> None:
    """The host reference: the complex product of NumPy's BLAS."""
    a, b = _apply(gemm.op_a, a), _apply(gemm.op_b, b)
    if gemm.alpha == 1 and gemm.beta == 0:
        np.matmul(a, b, out=c)
    else:
        _blend(gemm, a @ b, c)


def real_products(gemm: Gemm, a: Array, b: Array, c: Array) -> None:
    """Four products of real matrices, a few megabytes at a time."""
    count = max(2**18 // max(a[0].size, b[0].size, c[0].size), 1)
    for first in range(0, len(c), count):
        some = slice(first, first + count)
        left, right = _apply(gemm.op_a, a[some]), _apply(gemm.op_b, b[some])
        ar, ai, br, bi = (np.ascontiguousarray(part) for part in (left.real, left.imag, right.real, right.imag))
        _blend(gemm, ar @ br - ai @ bi + 1j * (ar @ bi + ai @ br), c[some])


def plain_loops(gemm: Gemm, a: Array, b: Array, c: Array) -> None:
    """NumPy's own loops, which call no BLAS."""
    _blend(gemm, np.einsum("bik,bkj->bij", _apply(gemm.op_a, a), _apply(gemm.op_b, b), optimize=False), c)


def _apply(op: Op, matrices: Array) -> Array:
    if op == "N":
        return matrices
    return (matrices.conj() if op == "C" else matrices).swapaxes(1, 2)


def _blend(gemm: Gemm, product: Array, c: Array) -> None:
    product *= gemm.alpha
    if gemm.beta:
        c *= gemm.beta
        c += product
    else:
        c[...] = product
