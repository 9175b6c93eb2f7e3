from pathlib import Path

import pytest
from support import sample

from orchestrator.errors import UserError
from orchestrator.importers.formats import parse_log, read_log

LOGS = Path(__file__).with_name("logs")


def fixture(name, *changes):
    text = (LOGS / f"{name}.log").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return parse_log(text.encode())


def results(log):
    return [result for run in log.runs for result in run.results]


def test_minibude_takes_the_median_after_the_warm_up_and_the_poses_that_ran():
    log = fixture("minibude")
    good, bad = results(log)
    assert good.problem == {"deck": "tiny", "protein": 100, "ligand": 10, "poses": 1000}
    assert (good.settings, good.seconds, good.fault) == ({"ppwi": 1, "block": 50}, 0.002, "")
    assert good.metrics["ginteractions_per_s"].value == pytest.approx(0.5)
    assert good.metrics["nominal_gflops"].value == pytest.approx(13.4 * 3 / 2)
    assert (bad.validation.error, bool(bad.fault)) == (0.5, True)
    assert (log.runs[0].gpu.model, log.runs[0].gpu.capability, log.notes) == ("NVIDIA H100 80GB HBM3", 90, [])


def test_minibude_reads_an_invalid_result_whose_times_are_the_largest_double():
    largest = f"{1.7976931348623157e308:.3f}"
    changes = [(f"{key}_ms:              0.500", f"{key}_ms: {largest}") for key in ("avg", "min", "max")]
    log = fixture("minibude", ("1.500", largest), ("50.000 }", "inf }"), *changes)
    assert [result.validation.error for result in results(log)] == [1e-4, None]


def test_minibude_programs_with_other_flags_are_other_code():
    assert fixture("minibude").runs[0].build != fixture("minibude", ("-O3", "-O0")).runs[0].build
    assert fixture("minibude").runs[0].build == fixture("minibude", ("someone/bude", "other/place")).runs[0].build


def test_ft_sgemm_keeps_a_failed_kernel_invalid_though_the_log_then_calls_it_verified():
    log = fixture("ft_sgemm")
    assert [(r.variant, r.settings.get("tile"), r.problem["n"], r.seconds, bool(r.fault)) for r in results(log)] == [
        ("unfused", None, 1000, 0.002, False),
        ("unfused", None, 2000, 0.004, False),
        ("base", "small", 1000, 0.001, False),
        ("base", "small", 2000, 0.002, False),
        ("base", "medium", 1000, 2 / 9000, True),
        ("base", "medium", 2000, 16 / 9500, True),
    ]
    assert log.notes == []


def test_ft_sgemm_verdicts_belong_to_the_table_below_them():
    text = (LOGS / "ft_sgemm.log").read_text()
    first, second = parse_log((text + text.replace("kernel 12 failed", "")).encode()).runs
    assert [sum(bool(result.fault) for result in run.results) for run in (first, second)] == [2, 0]


def test_ft_sgemm_without_its_verification_says_so():
    log = fixture("ft_sgemm", ("kernel 1", "# "))
    assert any("no lines about verification" in note for note in log.notes)
    assert not any(result.validation for result in results(log))


def test_magma_names_the_odd_one_out():
    faults = {(r.problem["n"], r.variant): r.fault for r in results(fixture("magma")) if r.fault}
    assert set(faults) == {(100, "magma"), (100, "vendor"), (100, "reference"), (200, "magma"), (300, "vendor")}
    assert "CPU reference is the likely culprit" in faults[100, "magma"]
    assert faults[200, "magma"].startswith("MAGMA is the odd one out")
    assert faults[300, "vendor"].startswith("the vendor's library is the odd one out")


def test_magma_blames_nobody_when_the_errors_differ():
    log = fixture("magma", ("2.00e-02      2.00e-02", "2.00e-02      7.00e-01"))
    assert all("no culprit" in result.fault for result in results(log) if result.problem["n"] == 100)


def test_magma_takes_the_time_from_the_figure_with_more_digits():
    found = results(fixture("magma"))
    assert found[0].seconds == pytest.approx(0.1 / 3000)
    assert [result.variant for result in found if result.problem["n"] == 400] == ["magma", "vendor"]


def test_magma_in_another_precision_or_transposed_is_another_problem():
    real = results(fixture("magma", ("testing_zgemm", "testing_sgemm")))[0]
    assert (real.workload, real.validation.tolerance) == ("sgemm", 3 * 2**-24)
    transposed = results(fixture("magma", ("transB = No transpose", "transB = Conjugate transpose")))[0]
    assert transposed.problem != results(fixture("magma"))[0].problem


def test_magma_without_its_precision_is_refused():
    with pytest.raises(UserError, match="precision"):
        fixture("magma", ("% Usage", "% "))


def test_magma_on_a_node_of_mixed_cards_names_none():
    assert fixture("magma").runs[0].gpu.model == "NVIDIA A100-SXM4-80GB"
    assert fixture("magma", ("1: NVIDIA A100-SXM4-80GB", "1: Tesla T4")).runs[0].gpu is None


def test_specaccel_gives_every_run_and_the_reference_times():
    [run] = fixture("specaccel").runs
    stencil = [(result.variant, result.seconds) for result in run.results if result.workload == "403.stencil"]
    assert stencil == [("base", 100), ("base", 200), ("base", 400), ("peak", 50), ("peak", 80), ("peak", 40)]
    assert list(run.suite.reference_seconds.values()) == [400] * 12
    assert (run.gpu.model, run.gpu.sms, run.gpu.ecc, run.node) == ("NVIDIA H100 PCIe", 114, False, "gpu07")
    assert (run.system["cpu"]["cores"], run.system["flags"]) == (16, {"base optimization flags": "-O3 -acc"})


def test_specaccel_with_base_runs_only():
    log = fixture("specaccel", ("\tACC\t50.0\t8.00\t80.0\t5.00\t40.0\t10.0", ""))
    assert ({result.variant for result in results(log)}, log.notes) == ({"base"}, [])


@pytest.mark.parametrize("content", [b"", b"name,seconds\na,1\n", bytes(range(256)), "miniBUDE:".encode("utf-16")])
def test_anything_else_is_refused_naming_the_formats(content):
    with pytest.raises(UserError, match=r"miniBUDE.*FT-SGEMM.*MAGMA.*SPECaccel"):
        parse_log(content)


def test_a_file_that_is_missing_too_large_or_of_two_programs_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(33 * 2**20)
    (tmp_path / "two").write_bytes((LOGS / "magma.log").read_bytes() + (LOGS / "minibude.log").read_bytes())
    for name, cause in {"none": "No such file", "large": "32 MiB", "two": "a file of its own"}.items():
        with pytest.raises(UserError, match=f"{name}: .*{cause}"):
            read_log(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "count", "invalid"),
    [
        ("minibude-a100.log", 48, 0),
        ("minibude-failed-validation.log", 8, 2),
        ("minibude-unnamed-device.log", 8, 0),
        ("ft-sgemm.txt", 154, 0),
        ("magma-zgemm-v100.txt", 92 * 3, 75 * 3),
        ("specaccel-a100.txt", 12 * 2 * 2, 0),
    ],
)
def test_real_logs_come_out_whole(name, count, invalid):
    log = read_log(sample(f"logs/{name}"))
    assert (len(results(log)), sum(bool(result.fault) for result in results(log)), log.notes) == (count, invalid, [])


def test_real_logs_agree_with_their_own_summaries():
    best = min(results(read_log(sample("logs/minibude-a100.log"))), key=lambda result: result.seconds)
    assert (round(best.seconds * 1e3, 2), best.settings) == (10.52, {"ppwi": 4, "block": 32})
    faults = {result.fault for result in results(read_log(sample("logs/magma-zgemm-v100.txt"))) if result.fault}
    assert len(faults) == 1 and "CPU reference is the likely culprit" in faults.pop()
    system = read_log(sample("logs/specaccel-a100.txt")).runs[0].system
    assert (system["cpu"]["cores"], system["cpu"]["governor"], len(system["numa"])) == (128, "performance", 8)
    assert (system["os"], system["compilers"]["nvc"]) == (
        {"name": "Ubuntu 22.04.3 LTS", "kernel": "5.15.0-1031-nvidia"},
        "23.11-0",
    )
