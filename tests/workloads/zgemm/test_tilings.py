from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workloads.gpu.compiler import Compiler
from workloads.gpu.sizing import ceil_div
from workloads.zgemm import launch, matrices
from workloads.zgemm.gemm import Gemm
from workloads.zgemm.tilings import candidates

SIDES = st.integers(1, 700)
ARCHS = ("sm_75", "sm_80", "sm_86", "sm_90")


def build(gemm, tiling, compiler):
    pytest.importorskip("cupy")
    return compiler.build(launch.source(tiling), **launch.defines(gemm, tiling, compiler))


@given(st.builds(Gemm, st.integers(1, 10**5), SIDES, SIDES, SIDES), st.sampled_from([3, 4]), st.sampled_from(ARCHS))
def test_every_candidate_covers_the_matrix_with_tiles_of_two_sizes(gemm, products, arch):
    for tiling in candidates(gemm, products, Compiler(arch), sms=132):
        for side, patch, most in ((gemm.m, tiling.patch_m, tiling.atoms_m), (gemm.n, tiling.patch_n, tiling.atoms_n)):
            spans = ceil_div(side, patch * most)
            assert spans * (most - 1) < ceil_div(side, patch) <= spans * most
        assert products <= tiling.products <= 4
        assert tiling.executed_flops(gemm) >= gemm.flops * tiling.products / 4


@pytest.mark.parametrize(
    ("arch", "n", "kernel", "tensor_cores"),
    [
        ("sm_90", 256, "pipelined", True),
        ("sm_90", 8, "direct", True),
        ("compute_90", 256, "staged", True),
        ("sm_80", 256, "staged", True),
        ("sm_89", 256, "direct", False),
        ("sm_70", 256, "direct", False),
    ],
)
def test_the_kernel_suits_the_card_and_the_size(arch, n, kernel, tensor_cores):
    tiling = candidates(Gemm(300, n, n, n), 3, Compiler(arch), sms=132)[0]
    assert (tiling.kernel, tiling.uses_tensor_cores) == (kernel, tensor_cores)


def test_three_products_are_declared_as_three_quarters_of_the_flops():
    gemm = Gemm(300, 256, 256, 256)
    assert candidates(gemm, 3, Compiler("sm_90"), sms=132)[0].executed_flops(gemm) == gemm.flops * 3 // 4


def test_short_sums_keep_four_products():
    assert {tiling.products for tiling in candidates(Gemm(300, 64, 64, 2), 3, Compiler("sm_90"), sms=132)} == {4}


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize(
    ("gemm", "products"),
    [(Gemm(300, 384, 384, 384), 3), (Gemm(300, 333, 333, 333, "C", "T", 2, 1j), 4), (Gemm(10**5, 12, 12, 12), 4)],
)
def test_the_kernels_compile_without_spills(arch, gemm, products):
    compiler = Compiler(arch)
    log = build(gemm, candidates(gemm, products, compiler, sms=132)[0], compiler).log
    assert " 0 bytes spill stores" in log


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("cap", [32, 64])
def test_a_register_cap_is_honoured(arch, cap):
    gemm, compiler = Gemm(300, 384, 384, 384), Compiler(arch)
    log = build(gemm, candidates(gemm, 4, compiler, sms=132)[0], replace(compiler, max_registers=cap)).log
    assert f"Used {cap} registers" in log


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_helper_kernels_compile(arch):
    pytest.importorskip("cupy")
    log = Compiler(arch).build(matrices.SOURCE).log
    assert "fill_uniform" in log
    assert "add_squared_distances" in log
