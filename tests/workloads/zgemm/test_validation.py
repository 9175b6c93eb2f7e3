"""The jury, with host computations standing in for the kernel and the vendor library."""

import numpy as np
import pytest
from support import validated

from workloads.contract import Context
from workloads.zgemm import Zgemm, reference, validation
from workloads.zgemm.gemm import Gemm
from workloads.zgemm.matrices import Operands, random_operands
from workloads.zgemm.validation import TOLERANCE, Method, error_scales, validate

GEMM = Gemm(40, 35, 6, 9, "C", "N", 0.29 - 0.86j, -0.48 + 0.38j)


@pytest.fixture(params=[2**29, 5 * 8 * 35 * 6 * 9, 1], ids=["whole batch", "five matrices", "some rows"])
def any_part_size(request, monkeypatch):
    monkeypatch.setattr(validation, "PART_FLOPS", request.param)


def broken(compute, where=..., by=1e-9):
    def faulty(gemm, a, b, c):
        compute(gemm, a, b, c)
        c[where] += by

    return faulty


def judge(kernel=reference.plain_loops, vendor=reference.real_products, host=reference.numpy_product):
    operands = random_operands(GEMM, "cpu", seed=0)
    output = Method("kernel", kernel).output(operands)
    return validate(operands, "kernel", output, Method("vendor library", vendor), Method("host reference", host))


def test_the_measure_is_magmas():
    gemm = Gemm(1, 1, 1, 2, alpha=3j, beta=-0.5)
    operands = Operands(gemm, np.array([[[3, 4j]]]), np.array([[[0j], [2]]]), np.array([[[6 + 8j]]]))
    assert error_scales(operands).item() == 2 * 3 * 5 * 2 + 2 * 0.5 * 10


def test_three_that_agree_blame_nobody(any_part_size):
    check = judge()
    assert 0 < check.error < TOLERANCE
    assert (check.details["culprit"], check.message) == ("none", "")


def test_a_broken_host_reference_is_blamed_and_the_kernel_cleared(any_part_size):
    check = judge(host=broken(reference.numpy_product))
    assert check.passed
    assert check.details["culprit"] == "host reference"
    assert "the host reference is the odd one out" in check.message
    assert "the kernel and the vendor library agree" in check.message


@pytest.mark.parametrize("by", [1e-12, np.nan, np.inf])
@pytest.mark.parametrize("matrix", [0, 22, 39])
def test_one_wrong_element_in_any_matrix_convicts_the_kernel(any_part_size, matrix, by):
    check = judge(kernel=broken(reference.plain_loops, (matrix, 34, 5), by))
    assert not check.passed
    assert check.details["culprit"] == "kernel"
    assert f"on matrix {matrix}," in check.message


@pytest.mark.parametrize("by", [1e-9, np.nan])
def test_a_broken_vendor_library_is_blamed_and_the_kernel_cleared(any_part_size, by):
    check = judge(vendor=broken(reference.real_products, slice(7, 30), by))
    assert check.passed
    assert check.details["culprit"] == "vendor library"


def test_a_broken_vendor_library_does_not_hide_a_fault_of_the_kernel(any_part_size):
    check = judge(kernel=broken(reference.plain_loops, 38), vendor=broken(reference.real_products, slice(30)))
    assert not check.passed
    assert check.details["culprit"] == "kernel"


def test_three_different_answers_clear_nobody(any_part_size):
    check = judge(kernel=broken(reference.plain_loops), host=broken(reference.numpy_product, by=1))
    assert not check.passed
    assert check.details["culprit"] == "undecided"


def test_the_reference_variant_is_not_its_own_judge(monkeypatch):
    monkeypatch.setattr(reference, "numpy_product", broken(reference.numpy_product))
    check = validated(Zgemm(4, 8, 8, 8).prepare("reference", Context(device="cpu")))
    assert not check.passed
    assert check.details["culprit"] == "host reference"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("target", "variant", "culprit", "passed"),
    [
        ("reference.numpy_product", "peak", "host reference", True),
        ("workload.cublas_product", "peak", "vendor library", True),
        ("workload.cublas_product", "vendor", "vendor library", False),
    ],
)
def test_on_a_gpu_the_broken_party_is_named(monkeypatch, target, variant, culprit, passed):
    monkeypatch.setattr(f"workloads.zgemm.{target}", lambda gemm, a, b, c: None)
    check = validated(Zgemm(300, 64, 64, 64).prepare(variant, Context()))
    assert (check.details["culprit"], check.passed) == (culprit, passed)


@pytest.mark.gpu
def test_on_a_gpu_a_kernel_that_did_not_run_is_named():
    case = Zgemm(300, 64, 64, 64).prepare("peak", Context())
    case.reset()
    check = case.check()
    assert (check.details["culprit"], check.passed) == ("kernel", False)
