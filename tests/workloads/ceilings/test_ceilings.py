import dataclasses
from typing import get_args

import numpy as np
import pytest

from workloads.ceilings import Ceilings, arithmetic, bandwidth, card, host, measure, probe
from workloads.ceilings.readings import verdict
from workloads.contract import Ceiling, Context
from workloads.gpu.compiler import Compiler

ALWAYS_MEASURED = {
    "copy_gbytes_per_s",
    "triad_gbytes_per_s",
    "read_gbytes_per_s",
    "l2_gbytes_per_s",
    "fp32_gflops",
    "fp64_gflops",
    "fp16_tensor_gflops",
    "issue_ginstructions_per_s",
    "sfu_gresults_per_s",
    "host_to_device_gbytes_per_s",
    "device_to_host_gbytes_per_s",
    "launch_latency_us",
}


def host_readings():
    return Ceilings(host_buffer_mib=2, host_matrix_order=48).prepare("reference", Context("cpu")).run()


def test_the_host_reports_its_copy_bandwidth_first_and_its_matrix_rates():
    readings = host_readings()
    assert list(readings.metrics) == ["copy_gbytes_per_s", "fp32_gflops", "fp64_gflops"]
    assert all(metric.value > 0 for metric in readings.metrics.values())
    assert readings.check.passed


@pytest.mark.parametrize(("operation", "probe_name"), [("copyto", "from copy"), ("matmul", "from fp32")])
def test_a_host_probe_that_does_no_work_is_invalid(monkeypatch, operation, probe_name):
    real = getattr(np, operation)
    monkeypatch.setattr(np, operation, lambda a, *rest, **options: None if a.size > 1 else real(a, *rest, **options))
    check = host_readings().check
    assert not check.passed
    assert probe_name in check.message


def test_one_wrong_element_of_a_product_is_found():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (2, 64, 64)).astype(np.float32)
    product = a @ b
    assert host.wrong_rows(a, b, product, rng) == 0
    product[17, 40] += 1
    assert host.wrong_rows(a, b, product, rng) == 1


def test_the_verdict_names_only_the_probes_at_fault():
    assert verdict({"copy": 0, "sfu": 1200}, "method").message == "wrong outputs: 1,200 from sfu"


@pytest.mark.parametrize("repeat_s", [2e-6, 4e-5, 3e-4])
def test_a_sample_has_the_same_length_on_fast_and_slow_units(repeat_s):
    repeats = probe.repeats_for(lambda count: 3e-6 + count * repeat_s)
    assert repeats * repeat_s == pytest.approx(probe.SAMPLE_S, rel=0.15)
    assert repeats % 2


@pytest.mark.parametrize(("repeat_s", "repeats"), [(1.0, 1), (1e-10, probe.MAX_REPEATS)])
def test_repeats_stay_within_what_can_be_checked(repeat_s, repeats):
    assert probe.repeats_for(lambda count: count * repeat_s) == repeats


@pytest.mark.parametrize(
    ("arch", "lacks"),
    [("sm_75", {"fp64_tensor", "tf32_tensor"}), ("sm_80", set()), ("sm_89", {"fp64_tensor"}), ("sm_90", set())],
)
def test_every_ceiling_has_a_probe_unless_the_card_lacks_the_unit(arch, lacks):
    assert set(get_args(Ceiling)) - set(card.units_of(Compiler(arch))) == lacks


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
def test_the_probes_compile_without_spills(arch):
    pytest.importorskip("cupy")
    for source, defines in [
        (bandwidth.SOURCE, {"READS": bandwidth.READS}),
        (arithmetic.SCALAR_SOURCE, arithmetic.SCALAR_DEFINES),
        (arithmetic.TENSOR_SOURCE, arithmetic.TENSOR_DEFINES),
    ]:
        log = Compiler(arch).build(source, **defines).log
        assert log.count(" 0 bytes spill stores") == log.count("spill stores") > 0
        assert "serialized" not in log  # ptxas says so of wgmma that it cannot overlap


def test_hopper_measures_its_tensor_cores_with_wgmma():
    pytest.importorskip("cupy")
    ptx = Compiler("compute_90a").build(arithmetic.TENSOR_SOURCE, **arithmetic.TENSOR_DEFINES).path.read_text()
    assert "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16" in ptx
    assert "wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32" in ptx


@pytest.mark.gpu
def test_the_survey_passes_its_checks_and_reports_every_metric():
    readings = Ceilings().prepare("base", Context()).run()
    assert readings.check.passed, readings.check.message
    assert next(iter(readings.metrics)) == "copy_gbytes_per_s"
    assert set(readings.metrics) >= ALWAYS_MEASURED


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp16_tensor", "tf32_tensor", "fp64_tensor"])
def test_amperes_tensor_probes_are_right(name):
    if Compiler().capability < 80:
        pytest.skip("the card is older than Ampere")
    assert probe.wrong_outputs(arithmetic.tensor(name, Compiler("compute_80")), 7) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["l2", "fp32", "fp64", "issue", "sfu", "fp16_tensor", "device_to_host"])
def test_a_probe_that_skips_a_repeat_is_caught(name):
    honest = card.UNITS[name].probe(Compiler())
    repeats = 1 if name == "device_to_host" else 101
    lazy = dataclasses.replace(honest, run=lambda count: honest.run(count - 1))
    assert probe.wrong_outputs(lazy, repeats) > 0.99 * honest.output.size


@pytest.mark.gpu
def test_measure_answers_what_was_asked_and_keeps_no_buffer():
    import cupy

    measure(["fp32"])
    pool = cupy.get_default_memory_pool()
    held_bytes = pool.total_bytes()
    found = measure(["fp32", "copy", "fp32"])
    assert set(found) == {"copy", "fp32"}
    assert min(found.values()) > 1e9
    assert pool.total_bytes() <= held_bytes
