"""The first screen answers the reader's question, and the charts hold the figures behind the answer."""

import html
import re

import pytest
from fleets import loaded, rate
from report.study import write_burn_in, write_fleet, write_scaling
from report.test_page import sections
from synthetic import A100, program, record, write_sweep

from orchestrator.analysis.criteria.check import check
from orchestrator.analysis.criteria.rules import read_criteria
from orchestrator.analysis.table.examples import load_example
from orchestrator.analysis.table.results import load
from orchestrator.records.checkpoints import Checkpoint, write_checkpoint
from orchestrator.records.schema import Metric, Origin, Validation
from orchestrator.report import render, render_results


def answer(page):
    return html.unescape(re.sub(r"<[^>]+>", "", re.search(r'<div class="answer[^>]*>\s*<p>(.*?)</p>', page)[1]))


def tips(page):
    return [html.unescape(tip) for tip in re.findall(r'<title>([^<]*)|title="([^"]*)', page) for tip in tip if tip]


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (1e-3, "H100 80GB HBM3 is faster than A100-SXM4-80GB: it runs 2.00× as fast."),
        (4e-3, "H100 80GB HBM3 is slower than A100-SXM4-80GB: it runs 0.500× as fast."),
        (2.002e-3, "H100 80GB HBM3 is as fast as A100-SXM4-80GB, to within 1%."),
        (2.02e-3, "These runs show no clear difference between H100 80GB HBM3 and A100-SXM4-80GB."),
    ],
)
def test_a_comparison_says_which_side_is_faster(tmp_path, seconds, said):
    folder = write_sweep(tmp_path, [record(2e-3, model=A100, partition="old"), record(seconds, partition="new")])
    page = render(folder)
    assert answer(page).startswith(said) and ("ran 0.990× as fast, but noise" in page) == ("no clear" in said)


def test_a_fleet_opens_with_its_culprits_and_gives_no_advice_on_kernels(tmp_path):
    write_fleet(tmp_path, 8)
    page = render_results(load(runs=tmp_path))
    found = sections(page)
    assert answer(page) == "The fleet does not pass: n0002 and n0003 stand out from their peers."
    assert list(found)[:2] == ["Summary", "Fleet"] and "Findings" not in found and "Verdict fail" in found["Summary"]
    assert re.search(r"n0002 1 GPU-synthetic-n0002-1 stream triad 2,\d{3} GB/s -(19|20)\.\d%", found["Fleet"])
    assert len(re.findall(r"n000\d [-+]\d+\.\d% [23],\d{3} GB/s", found["Fleet"])) == 8
    matrix = re.findall(r"<tr><th>(n\d+)</th>(.*?)</tr>", page)
    slow = {(node, other) for node, cells in matrix for other in re.findall(r'"bad" title="with (\w+)', cells)}
    assert len(matrix) == 8 and len(slow) >= 4 and all("n0003" in pair for pair in slow)


def test_a_node_that_was_down_is_named_and_the_fleet_does_not_pass(tmp_path):
    write_fleet(tmp_path, 4, slow=(), bad_link=None, left_out={"n0009": "down: no response"})
    page = render_results(load(runs=tmp_path))
    assert answer(page) == "Whether the fleet passes is undecided: n0009 could not be judged."
    assert "Valid results 8 of 8 1 node not measured Verdict undecided" in sections(page)["Summary"]


def test_the_sentence_and_the_tile_agree_on_a_fleet_with_a_cancelled_run(tmp_path):
    runs = [*(rate(3000, f"n{number}", 0) for number in range(4)), rate(None, "n4", 0, status="cancelled", metrics={})]
    page = render_results(loaded(tmp_path, runs))
    assert "is undecided" in answer(page) and "1 cancelled Verdict undecided" in sections(page)["Summary"]


@pytest.mark.parametrize(
    ("least", "said"),
    [
        (2000, "The cluster passes the criteria “deal”: every rule holds on all 4 nodes."),
        (2700, "The cluster does not pass the criteria “deal”. 1 of 4 nodes fails: n0002."),
    ],
)
def test_criteria_have_the_first_word(tmp_path, least, said):
    write_fleet(tmp_path, 4, bad_link=None)
    (tmp_path / "deal.yaml").write_text(f"rules: [{{metric: triad, min: {least} GB/s}}]")
    results = load(runs=tmp_path)
    page = render_results(results, check=check(results, read_criteria(str(tmp_path / "deal.yaml"))))
    assert answer(page) == said and list(sections(page))[1] == "Criteria"


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (
            2700,
            "stream triad on n1 is 11% slower (0.900× the speed) than its best level. It slowed down on 2027-01-07.",
        ),
        (3000, "As of 2027-01-12, no result is more than 5% slower than its best level."),
    ],
)
def test_a_history_says_what_changed_and_when(tmp_path, later, said):
    page = render_results(loaded(tmp_path, *([rate(value)] for value in [3000] * 6 + [later] * 6)))
    assert answer(page) == said and f"2027-01-12 n1: {later:,} GB/s" in tips(page)


def test_logs_of_one_day_are_no_history(tmp_path, monkeypatch):
    monkeypatch.setattr("fleets.DAY_S", 60)
    logs = [[rate(value, origin=Origin(node="n1", imported_from="stream"))] for value in [3000] * 6 + [2700] * 6]
    assert "History" not in sections(render_results(loaded(tmp_path, *logs)))


def test_a_scaling_study_draws_speed_up_and_efficiency(tmp_path):
    page = render(write_scaling(tmp_path, {1: 80, 2: 40, 8: 20}))
    assert answer(page) == "On 8 ranks, mine runs 4.00× as fast as on 1: a parallel efficiency of 50% (strong scaling)."
    assert {"mine, 8 ranks: 4×", "mine, 8 ranks: 50%", "mine, 2 ranks: 100%"} <= set(tips(page))


def test_a_labelled_metric_is_a_curve_for_each_side_and_other_label(tmp_path):
    def table(floor):
        rows = [(op, size) for op in ("get", "put") for size in (8, 64, 512)]
        made = [Metric(name="lag", labels={"op": op, "bytes": n}, value=floor + n, unit="us") for op, n in rows]
        return {each.key: each for each in made}

    page = render(write_sweep(tmp_path, [program(table(1), partition="a"), program(table(5), partition="b")]))
    assert {"partition=a op=get bytes=8: 9.000 us", "partition=b op=put bytes=512: 517.0 us"} <= set(tips(page))


def test_the_parts_of_a_profile_fill_its_bar():
    page = render_results(load_example(["workload.params.block=4,16"]))
    widths = re.findall(r'class="part" style="left: [\d.]+%; width: ([\d.]+)%[^>]*title="([a-z ]+)', page)
    assert [name for _, name in widths[:2]] == ["kernels", "idle after synchronising"]
    assert sum(float(width) for width, _ in widths[:2]) == pytest.approx(100, abs=0.02)


def test_an_exit_status_is_no_error_and_a_name_is_no_verdict(tmp_path):
    checked = Validation(error=0, tolerance=0, method="exit status")
    page = render(write_sweep(tmp_path, [program({}, validation=checked, variant=name) for name in ("ok", "fail")]))
    assert "tolerance" not in sections(page)["Validation"] and "exit status" in sections(page)["Validation"]
    assert set(re.findall(r'class="(?:good|bad)[^>]*data-name="(\w+)', page)) == {"status", "outcome"}


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({}, "The burn-in passes: 4 GPUs ran for 10 min without a fault."),
        ({"faulty": [(1, 0)]}, "The burn-in does not pass: 1 of 4 GPUs had a fault, in n0001."),
        ({"crashed": [(0, 0), (0, 1)]}, "The burn-in does not pass: 2 of 4 GPUs had a fault, in n0000."),
    ],
)
def test_a_burn_in_says_whether_every_card_lasted_and_draws_its_course(tmp_path, trouble, said):
    page = render(write_burn_in(tmp_path, 2, **trouble))
    assert answer(page) == said and "Temperature" in sections(page)["Burn-in"]


@pytest.mark.parametrize("word", ["status=ok", "device=H100"])
def test_no_filter_hides_a_card_that_died_in_a_burn_in(tmp_path, word):
    write_burn_in(tmp_path, 2, crashed=[(0, 0)])
    assert "burn-in passes" not in render_results(load([word], tmp_path))


def test_a_burn_in_gives_the_hottest_reading_and_not_the_top_of_its_smoothed_curve(tmp_path):
    assert "The highest temperature was 91 °C, on n0001 GPU 0." in render(write_burn_in(tmp_path, 2))


def test_a_burn_in_that_a_card_has_yet_to_run_does_not_pass(tmp_path):
    folder = write_burn_in(tmp_path, 2)
    [path] = folder.record_files()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert answer(render(folder)).startswith("The burn-in is undecided: 3 GPUs passed")


def test_an_alarm_of_a_burn_in_that_has_not_ended_counts(tmp_path):
    folder = write_burn_in(tmp_path, 2, faulty=[(1, 1)])
    write_checkpoint(folder, Checkpoint(record=folder.outcomes()[3], state={}))
    [path] = folder.record_files()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert answer(render(folder)) == "The burn-in does not pass: 1 of 4 GPUs had a fault, in n0001."


def test_several_workloads_on_one_card_are_held_against_its_limits():
    page = render_results(load_example(["sweep=h100"]))
    assert answer(page) == "All 42 results are valid. They reach 44% to 98% of the card's measured limits."
    assert "stencil base 369.5 Gcells/s, 98% of memory bandwidth" in sections(page)["Summary"]


def test_a_scaling_study_is_one_table_with_no_findings_that_repeat_it(tmp_path):
    found = sections(render(write_scaling(tmp_path, {1: 80, 2: 40, 8: 20})))
    assert found["Speed-ups"].count("efficiency") == 1 and "Findings" not in found


def test_a_time_on_a_larger_problem_is_not_called_slower(tmp_path):
    page = render(write_scaling(tmp_path, {1: 80, 4: 100}, weak=True))
    assert "grows with them, mine takes 1.25× as long as on 1: a parallel efficiency of 80%" in answer(page)
    assert 'data-name="speedup"' not in page and 'data-name="verdict"' not in page


def test_repeats_that_landed_on_several_nodes_ask_nothing_about_a_fleet(tmp_path):
    page = render(write_sweep(tmp_path, [record(node=f"n{number}", repeat=number) for number in range(4)]))
    assert answer(page).startswith("heat base: 1.000 ms") and "stand out" not in sections(page)["Summary"]
