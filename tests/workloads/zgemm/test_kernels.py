from dataclasses import replace

import numpy as np
import pytest
from support import validated

from workloads.contract import Context
from workloads.gpu.compiler import Compiler
from workloads.zgemm import Zgemm, reference
from workloads.zgemm.gemm import Gemm
from workloads.zgemm.launch import load
from workloads.zgemm.matrices import distances, random_operands
from workloads.zgemm.tilings import PIPELINED, STAGED, WITHOUT_TENSOR_CORES, Tiling, has_tensor_cores
from workloads.zgemm.validation import TOLERANCE, Method, error_scales
from workloads.zgemm.vendor import cublas_product

pytestmark = pytest.mark.gpu

ALPHA, BETA = 0.29 - 0.86j, -0.48 + 0.38j
RAGGED = Gemm(40, 133, 101, 77)  # tiles of all four sizes, and more of them than blocks
DIRECT = Tiling("direct", 1, 1, 1, 2, depth=32, step=4)
OPERATIONS = [
    (replace(RAGGED, op_a="C", alpha=ALPHA), 3),
    (replace(RAGGED, op_b="C", beta=BETA), 4),
    (Gemm(9, 136, 104, 24, "T", "C", ALPHA, BETA), 3),  # whole runs of 8, which take other boxes
    (Gemm(9, 1, 3, 1, "C", "T"), 4),
]
CASES = [(RAGGED, replace(tiling, products=3)) for tiling in (*PIPELINED, *STAGED)] + [
    (gemm, replace(tiling, products=products))
    for tiling in (PIPELINED[0], STAGED[0], DIRECT, WITHOUT_TENSOR_CORES)
    for gemm, products in OPERATIONS
]
WORKLOADS = [
    (Zgemm(300, 64, 64, 64), "vendor", Compiler()),
    (Zgemm(7, 50, 30, 70, "0.29-0.86i", "-0.48+0.38i", "C", "T"), "vendor", Compiler()),
    (Zgemm(300, 64, 64, 64), "base", Compiler()),
    (Zgemm(70_000, 3, 3, 3), "base", Compiler()),
    (Zgemm(70_000, 16, 16, 16), "peak", Compiler()),
    (Zgemm(20, 96, 96, 96), "base", Compiler(max_registers=48)),
    (Zgemm(20, 96, 96, 96), "peak", Compiler("compute_80")),
    (Zgemm(20, 96, 96, 96), "peak", Compiler("compute_75")),
]


@pytest.mark.parametrize(("gemm", "tiling"), CASES, ids=str)
def test_every_kernel_matches_numpy_and_writes_only_its_output(gemm, tiling):
    import cupy

    compiler = Compiler()
    if tiling.uses_tensor_cores and not has_tensor_cores(compiler):
        pytest.skip("no FP64 tensor cores")
    if tiling.kernel == "pipelined" and compiler.capability != 90:
        pytest.skip("not a Hopper card")
    host = random_operands(gemm, "cpu", seed=1)
    margin = np.full((1, gemm.m, gemm.n), 7 + 7j)
    a, b, padded = map(cupy.asarray, (host.a, host.b, np.concatenate([margin, host.new_output(), margin])))

    load(gemm, tiling.fitted(gemm), compiler).bind(a, b, padded[1:-1])()

    result, expected = padded.get(), Method("NumPy", reference.numpy_product).output(host)
    assert (distances(result[1:-1], expected) / error_scales(host)).max() < TOLERANCE
    assert (result[[0, -1]] == margin).all()


@pytest.mark.parametrize(("workload", "variant", "compiler"), WORKLOADS, ids=str)
def test_the_variants_validate(workload, variant, compiler):
    if compiler.capability > Compiler().capability:
        pytest.skip("the card is older than the target")
    check = validated(workload.prepare(variant, Context(compiler=compiler)))
    assert check.passed
    assert check.details["culprit"] == "none"


def test_a_stage_is_not_refilled_while_it_is_read():
    """Reading C clogs the path of the warps' loads, so that a stage freed too soon spoils an odd run."""
    workload = Zgemm(300, 256, 256, 256, beta=1)
    if Compiler().capability != 90:
        pytest.skip("not a Hopper card")
    operands = random_operands(workload.gemm, "gpu", seed=0)
    expected, c = Method("cuBLAS", cublas_product).output(operands), operands.new_output()
    run = load(workload.gemm, replace(PIPELINED[0], products=3), Compiler()).bind(operands.a, operands.b, c)
    scales = error_scales(operands)
    for _ in range(300):
        operands.reset(c)
        run()
        assert (distances(c, expected) / scales).max() < TOLERANCE


def test_inputs_and_norms_on_the_card_agree_with_numpy():
    operands = random_operands(Gemm(5, 100, 100, 100), "gpu", seed=3)
    a, b = operands.a.get(), operands.b.get()
    assert np.allclose(np.quantile(a.view(float), [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.01)
    assert np.allclose(distances(operands.a, operands.b), np.linalg.norm(a - b, axis=(1, 2)), rtol=1e-12)
    assert not np.isin(a, b).any()
