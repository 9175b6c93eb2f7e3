import html
import re
from pathlib import Path

import pytest
from msgspec.structs import replace
from report.study import write_study
from support import rackbench
from synthetic import A100, program, record, write_sweep

from orchestrator.analysis.table.results import load
from orchestrator.importers.sweep import import_logs
from orchestrator.records.plan import Plan
from orchestrator.records.schema import Metric, Origin
from orchestrator.records.store import SweepFolder
from orchestrator.report import render, render_results

LOGS = Path(__file__).parent.parent / "importers" / "logs"


def sections(page):
    """The text of each section, in order."""
    found = re.findall(r'<section id="([^"]+)">(.*?)</section>', page, re.DOTALL)
    return {name: " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split()) for name, body in found}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("runs"))
    return folder


@pytest.fixture(scope="module")
def page(runs):
    return render_results(load(["partition=a100,h100"], runs))


def test_the_comparison_and_findings_come_first_and_the_disclosure_last(page):
    found = sections(page)
    assert " ".join(found) == (
        "Summary Findings Scores Runs Speed-ups Rates Roofline Power Fleet Validation Disclosure Repeat"
    )
    assert found["Summary"].startswith("H100 80GB HBM3 against A100-SXM4-80GB")
    assert "Memory bandwidth accounts for" in found["Findings"]
    assert "1 result of gemm on h001 failed validation: 3 cells are wrong" in found["Summary"]
    assert "Host list: h003" in found["Fleet"]
    assert "rackbench run 'workload.n=range(128,385,128)' partition=a100,h100" in found["Repeat"]


def test_only_what_differs_between_systems_is_marked(page):
    marked = re.findall(r'<tr class="differs"><th>([^<]+)', page)
    assert marked == ["Model", "Compute capability", "Multiprocessors", "Highest SM clock, MHz", "Product", "Kernel"]
    assert "h100 · 8 nodes" in sections(page)["Disclosure"]


def test_a_node_that_is_set_up_otherwise_gets_its_own_column(tmp_path):
    odd = record(node="n3")
    records = [record(node="n1"), record(node="n2"), replace(odd, gpu=replace(odd.gpu, power_limit_w=400.0))]
    page = render(write_sweep(tmp_path, records))
    assert re.findall(r'<tr class="differs"><th>([^<]+)</th><td>(\d+)</td><td>(\d+)', page) == [
        ("Power limit, W", "700", "400")
    ]


def test_the_first_value_is_the_baseline_and_the_figure_is_the_ratio(tmp_path):
    write_sweep(tmp_path, [record(3e-3, model=A100, partition="old"), record(1e-3, partition="new")])
    assert "Speed-up 3.00×" in sections(render_results(load(["partition=old,new"], tmp_path)))["Summary"]
    assert "Speed-up 0.333×" in sections(render_results(load(["partition=new,old"], tmp_path)))["Summary"]


def test_a_cpu_run_never_passes_for_the_card_of_its_partition(tmp_path):
    on_cpu = {"device": "CPU: Made-up", "gpu": None, "telemetry": None, "executed": {}, "ceilings": {}}
    page = render(write_sweep(tmp_path, [record(partition=name, **on_cpu) for name in ("a100", "h100")]))
    assert sections(page)["Summary"].startswith("partition h100 against a100 on CPU: Made-up")


def test_an_invalid_result_is_in_no_chart(tmp_path):
    records = [record(1e-3, n=n) for n in (128, 256, 512)] + [record(1e-6, n=1024, status="invalid")]
    tips = re.findall(r"<title>([^<]*n=\d+[^<]*)", render(write_sweep(tmp_path, records)))
    assert [tip for tip in tips if "n=512" in tip] and not [tip for tip in tips if "n=1024" in tip]


def test_a_comparison_that_finds_no_pair_says_why(tmp_path):
    write_sweep(tmp_path, [record(partition="a", n=1), record(partition="b", n=2)])
    assert "No comparison: nothing pairs" in sections(render_results(load(["partition=a,b"], tmp_path)))["Summary"]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (
            [replace(record(status="failed", message="it crashed", device="", gpu=None, metrics={}), seconds=None)],
            "it crashed",
        ),
        ([record(alarms=("a fault was detected",))], "Hardware alarm on n1: a fault was detected"),
        ([record(model="Unheard-of Card", ceilings={}, executed={"fp32": 1e9})], "Results on Unheard-of Card"),
        ([record(origin=Origin(system="lost"))], "Power limit"),
        ([program({"delay": Metric(value=v, unit="us", better="lower")}, n=v + 9) for v in (-1, 0, 3, 5)], "lower is"),
        ([program({})], "mine"),
    ],
)
def test_odd_selections_still_give_a_page(tmp_path, records, expected):
    assert expected in " ".join(sections(render(write_sweep(tmp_path, records))).values())


def test_a_sweep_that_has_not_started_gives_a_page(tmp_path):
    folder = SweepFolder(tmp_path / "1")
    folder.write_plan(Plan(sweep="1", created_at=0, points=[record().point]))
    assert "Valid results 0 of 1 1 pending" in sections(render(folder))["Summary"]


def test_imported_logs_are_reported_with_their_systems(tmp_path):
    import_logs(sorted(LOGS.glob("*.log")), "Tesla T4", tmp_path)
    found = sections(render_results(load(runs=tmp_path)))
    assert "CPU reference is the likely culprit" in found["Validation"]
    assert "Made-up Linux 1" in found["Disclosure"] and "-O3 -acc" in found["Disclosure"]
    assert "H100 PCIe 2.00 8.00" in found["Scores"]


def test_the_command_writes_one_file_or_one_line_of_error(runs, tmp_path):
    done = rackbench("report", "workload=heat", "--runs", runs, "--title", "For Friday", cwd=tmp_path)
    assert (done.stdout, [path.name for path in tmp_path.iterdir()]) == ("report.html\n", ["report.html"])
    assert "<h1>For Friday</h1>" in (tmp_path / "report.html").read_text()
    refused = rackbench("report", "workload=heat", "--runs", runs, "-o", "report.html/x.html", cwd=tmp_path, status=2)
    assert refused.stderr.startswith("error: cannot write") and refused.stderr.count("\n") == 1
