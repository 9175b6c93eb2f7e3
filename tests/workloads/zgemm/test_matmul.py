from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from workloads.contract import BadInput
from workloads.zgemm import matmul

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=(*shape, 2)).view(complex)[..., 0]


def assert_close(result, expected):
    assert result.shape == expected.shape
    np.testing.assert_allclose(result.get(), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("method", ["4m", "3m"])
@pytest.mark.parametrize(
    ("a_batch", "b_batch"), [((), ()), ((6,), (6,)), ((2, 3), (2, 3)), ((6,), ()), ((1,), (2, 3)), ((2, 1), (3,))]
)
def test_batches_broadcast_as_in_numpy(cupy, method, a_batch, b_batch):
    a, b = normal(*a_batch, 40, 48), normal(*b_batch, 48, 24)
    assert_close(matmul(cupy.asarray(a), cupy.asarray(b), method=method), a @ b)


def test_views_are_read_as_they_appear(cupy):
    a, b = normal(6, 48, 40), normal(12, 48, 24)
    result = matmul(cupy.asarray(a).swapaxes(1, 2), cupy.asarray(b)[::2])
    assert_close(result, a.swapaxes(1, 2) @ b[::2])


def test_ops_and_scalars_update_out_in_place(cupy):
    a, b, c = normal(6, 48, 40), normal(6, 48, 24), normal(6, 40, 24)
    out = cupy.asarray(c)
    assert matmul(cupy.asarray(a), cupy.asarray(b), op_a="C", alpha=2j, beta=-1, out=out) is out
    assert_close(out, 2j * a.conj().swapaxes(1, 2) @ b - c)


@pytest.mark.parametrize(("a_shape", "b_shape"), [((0, 3, 4), (0, 4, 5)), ((2, 3, 0), (2, 0, 5)), ((0, 4), (4, 5))])
def test_empty_axes_give_what_numpy_gives(cupy, a_shape, b_shape):
    a, b = normal(*a_shape), normal(*b_shape)
    assert_close(matmul(cupy.asarray(a), cupy.asarray(b)), a @ b)


def test_calls_on_several_streams_do_not_disturb_each_other(cupy):
    a, b = normal(900, 40, 48), normal(900, 48, 24)
    on_card = cupy.asarray(a), cupy.asarray(b)
    cupy.cuda.Device().synchronize()
    streams, results = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)], []
    for stream in streams:
        with stream:
            results.append(matmul(*on_card))
    cupy.cuda.Device().synchronize()
    for result in results:
        assert_close(result, a @ b)


def test_it_works_from_a_thread_that_has_not_used_the_card(cupy):
    a, b = normal(900, 40, 48), normal(900, 48, 24)
    matmul(cupy.asarray(a), cupy.asarray(b))
    shifted = cupy.asarray(np.concatenate([a[:1], a]))[1:]  # an address that no earlier call has seen
    with ThreadPoolExecutor() as pool:
        assert_close(pool.submit(matmul, shifted, cupy.asarray(b)).result(), a @ b)


def test_only_3m_loses_the_digits_of_a_small_imaginary_part(cupy):
    a, b = (np.abs(z.real) + 1e-8j * np.abs(z.imag) for z in (normal(6, 40, 48), normal(6, 48, 24)))
    exact = a.real @ b.imag + a.imag @ b.real

    def error(**options):
        return np.abs(matmul(cupy.asarray(a), cupy.asarray(b), **options).get().imag / exact - 1).max()

    assert error() < 1e-14
    assert 1e-10 < error(method="3m") < 1e-6


def test_bad_arguments_are_refused_by_name(cupy):
    a = cupy.zeros((2, 4, 4), complex)
    for b, options, complaint in [
        (a.get(), {}, "b is a numpy.ndarray, not a CuPy array"),
        (cupy.zeros((2, 4, 4), np.complex64), {}, "b is complex64"),
        (a[0, 0], {}, "needs two axes"),
        (a[:, :3], {}, r"op\(a\) of 4 × 4 by op\(b\) of 3 × 4"),
        (cupy.zeros((3, 4, 4), complex), {}, "do not broadcast"),
        (a, {"method": "2m"}, "method is"),
        (a, {"op_b": "H"}, "op_b is"),
        (a, {"beta": 1}, "needs one"),
        (a, {"out": a}, "overlaps"),
        (a, {"out": a[:1]}, "out has shape"),
        (a, {"out": cupy.zeros_like(a).swapaxes(1, 2)}, "C-contiguous"),
    ]:
        with pytest.raises(BadInput, match=complaint):
            matmul(a, b, **options)
