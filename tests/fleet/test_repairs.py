"""A bad result stands until the same thing has passed, in `fleet` and in `check` alike."""

import itertools

import numpy as np
import pytest
from checking import checked
from fleets import group, loaded, rate
from report.test_answers import answer
from report.test_page import sections

from orchestrator import hostlist
from orchestrator.analysis.fleet.health import fleet
from orchestrator.analysis.table.selection import parse
from orchestrator.plan.groups import all_pairs, cover
from orchestrator.records.plan import Suite
from orchestrator.report import render_results
from orchestrator.views.fleet import fleet_sheets
from orchestrator.views.html import fleet as page

NODES = [f"n{number}" for number in range(8)]
RULES = [None, "rules: [{metric: busbw, min: 30 GB/s}]", "rules: [{metric: busbw, within: 10%}]"]
COVERED = {pair for pairs in cover(NODES, 2) for pair in pairs}
ROUTE, OTHER_ROUTE, *_ = (pair for pair in itertools.combinations(NODES, 2) if pair not in COVERED and "n0" in pair)


def sweep(rounds, bad=(), value=12.0, good=40.0, **changes):
    """`bad` has nodes and pairs."""
    return [
        group(own, value if {own, *own} & {*bad} else good, number, **changes)
        for number, groups in enumerate(rounds)
        for own in groups
    ]


def verdict(runs, *sweeps, **plan):
    """The answer and the host list, on which `fleet`, the report and each kind of rule must agree."""
    found = fleet(loaded(runs, *sweeps, **plan))
    assert fleet_sheets(found)
    assert (page.answer(found).tone == "good") == (found.verdict.answer == "pass")
    for text in RULES:
        by_rule = checked(runs, text)
        assert (by_rule.verdict.answer, by_rule.hosts) == (found.verdict.answer, found.hosts), text
    return found.verdict.answer, found.hosts


@pytest.mark.parametrize("value", [12.0, None])
def test_a_bad_node_is_cleared_only_by_its_own_passes(tmp_path, value):
    others = [node for node in NODES if node != "n3"]
    assert verdict(tmp_path, sweep(all_pairs(NODES), ["n3"], value), sweep(cover(others, 2))) == ("fail", "n3")
    assert fleet(loaded(tmp_path), parse(["node=n3"])).hosts == "n3"
    assert verdict(tmp_path, [group(("n0", "n3"), 40)]) == ("fail", "n3")
    assert verdict(tmp_path, [group(("n1", "n3"), 40)]) == ("pass", "")


@pytest.mark.parametrize("value", [12.0, None])
def test_a_bad_pair_is_cleared_only_by_that_pair(tmp_path, value):
    assert verdict(tmp_path, sweep(all_pairs(NODES), [ROUTE], value), sweep(cover(NODES, 2))) == ("fail", "")
    assert verdict(tmp_path, [group(ROUTE, value, 0)], sweep(cover(NODES, 2))) == ("fail", "")
    assert verdict(tmp_path, [group(ROUTE, 40, 0)]) == ("pass", "")


def test_the_report_does_not_bring_up_crashes_that_a_repair_has_cleared(tmp_path):
    sweeps = sweep(all_pairs(NODES), ["n3"], None), sweep(cover(NODES, 2))
    results = loaded(tmp_path, *sweeps, suite=Suite(name="fabric"))
    report = render_results(results)
    assert answer(report) == page.answer(fleet(results)).sentence and "Verdict pass" in sections(report)["Summary"]
    assert fleet(results).verdict.answer == "pass"


def test_a_pair_that_only_misses_a_limit_stands_too(tmp_path):
    sweeps = sweep(all_pairs(NODES), [ROUTE], 36.5), sweep(cover(NODES, 2))
    assert checked(tmp_path, "rules: [{metric: busbw, min: 0.0385 TB/s}]", *sweeps).verdict.answer == "fail"
    assert fleet(loaded(tmp_path)).verdict.answer == "pass"


def test_a_repaired_node_does_not_take_another_fault_with_it(tmp_path):
    first, second, third = sweep(all_pairs(NODES), [ROUTE]), sweep(all_pairs(NODES), ["n0"]), sweep(cover(NODES, 2))
    assert verdict(tmp_path, first, second, third) == ("fail", "")
    assert fleet(loaded(tmp_path)).outliers["nodes"].tolist() == [",".join(ROUTE)]


def test_a_pair_that_is_still_bad_after_its_nodes_repair_stands_by_itself(tmp_path):
    sweeps = sweep(all_pairs(NODES), ["n0"]), sweep(all_pairs(NODES), [ROUTE]), sweep(cover(NODES, 2))
    assert verdict(tmp_path, *sweeps) == ("fail", "")


def test_two_bad_routes_that_run_again_do_not_become_a_node_that_others_clear(tmp_path):
    routes = [ROUTE, OTHER_ROUTE]
    sweeps = sweep(all_pairs(NODES), routes), sweep([routes], routes), sweep(cover(NODES, 2))
    assert verdict(tmp_path, *sweeps) == ("fail", "")


def test_of_two_bad_nodes_the_one_that_was_not_repaired_stays(tmp_path):
    sweeps = sweep(all_pairs(NODES), ["n1", "n2"]), sweep(all_pairs(["n2", "n5", "n6"]))
    assert verdict(tmp_path, *sweeps) == ("fail", "n1")


def test_old_passes_do_not_hide_a_node_that_has_gone_bad(tmp_path):
    assert verdict(tmp_path, sweep(all_pairs(NODES)), sweep(cover(NODES, 2), ["n3"])) == ("fail", "n3")


def test_a_node_that_the_last_sweep_left_out_keeps_its_results(tmp_path):
    assert verdict(tmp_path, sweep(cover(NODES, 2)), sweep(cover(NODES[1:], 2))) == ("pass", "")
    assert len(fleet(loaded(tmp_path), parse(["node=n0"])).fabric.groups) == 3


def test_a_node_that_ran_only_beside_a_bad_one_is_not_cleared_by_its_repair(tmp_path):
    first = [*sweep(all_pairs(NODES), ["n3"]), group(("n3", "n9"), 12.0, 7)]
    found = fleet(loaded(tmp_path, first, sweep(cover(NODES, 2))))
    assert (found.verdict.answer, list(found.unjudged)) == ("undecided", ["n9"])
    for text in RULES:
        assert {reason.subject for reason in checked(tmp_path, text).verdict.reasons} == {"n9"}


@pytest.mark.parametrize("value", [12.0, None])
def test_a_fabric_that_was_bad_everywhere_is_cleared_when_every_node_has_passed(tmp_path, value):
    assert verdict(tmp_path, sweep(all_pairs(NODES), NODES, value), sweep(cover(NODES, 2))) == ("pass", "")


def test_a_crash_that_was_traced_to_a_node_is_cleared_by_that_node(tmp_path):
    crash = group(ROUTE, None, 3, failed_on=("n0",))
    others = sweep(cover(NODES[1:], 2))
    assert fleet(loaded(tmp_path, [*sweep(cover(NODES, 2)), crash], others)).hosts == "n0"
    assert verdict(tmp_path, sweep(cover(NODES, 2))) == ("pass", "")


def test_a_switch_is_cleared_by_traffic_that_leaves_it(tmp_path):
    nodes = [f"n{number:02}" for number in range(16)]
    switches = {node: f"leaf{place // 4}" for place, node in enumerate(nodes)}
    leaving = [pair for pair in itertools.combinations(nodes, 2) if sum(node in nodes[:4] for node in pair) == 1]
    sweeps = sweep(all_pairs(nodes), leaving), sweep(all_pairs(nodes[:4])), sweep(cover(nodes[4:], 2))
    assert fleet(loaded(tmp_path, *sweeps, switches=switches)).outliers["switch"].tolist() == ["leaf0"]
    assert verdict(tmp_path, sweep(cover(nodes, 2, 0, switches)), switches=switches) == ("pass", "")


@pytest.mark.parametrize("again", [{"code": "c2", "value": 12.0}, {"status": "cancelled", "value": None}], ids=str)
def test_a_rerun_that_cannot_be_judged_clears_no_pair(tmp_path, again):
    assert fleet(loaded(tmp_path, sweep(all_pairs(NODES), [ROUTE]), [group(ROUTE, **again)])).verdict.answer != "pass"
    assert fleet(loaded(tmp_path, sweep(cover(NODES, 2)))).verdict.answer != "pass"
    assert fleet(loaded(tmp_path, sweep(all_pairs(NODES), code="c2"))).verdict.answer == "pass"


def test_pairs_that_come_one_at_a_time_clear_nothing_until_a_pair_runs_again(tmp_path):
    bad = [("n1", "n7"), ("n2", "n7"), ("n3", "n7")]
    pairs = sorted(itertools.combinations(NODES, 2), key=lambda pair: ("n7" in pair, pair not in bad))
    assert verdict(tmp_path / "a", *(sweep([[pair]], bad) for pair in pairs))[0] == "fail"
    assert verdict(tmp_path / "b", *(sweep([[pair]], ["n7"]) for pair in pairs)) == ("fail", "n7")
    assert verdict(tmp_path / "b", *(sweep([[pair]]) for pair in bad[:2])) == ("pass", "")


def test_noise_leaves_no_slow_pairs_behind(tmp_path):
    rng, nodes = np.random.default_rng(0), [f"n{number:02}" for number in range(40)]
    nights = [
        [group(own, 40 * rng.lognormal(0, 0.03), at) for at, pairs in enumerate(cover(nodes, 2, seed)) for own in pairs]
        for seed in range(10)
    ]
    found = fleet(loaded(tmp_path, *nights))
    assert found.verdict.answer == "pass" and len(found.fabric.groups) < 63  # one night has 60


def test_an_old_bad_pair_shows_in_the_matrix_with_the_way_to_run_it_again(tmp_path):
    sheets = fleet_sheets(fleet(loaded(tmp_path, sweep(all_pairs(NODES), [ROUTE]), sweep(cover(NODES, 2)))))
    assert sum("30*" in cell for column in sheets[0].columns for cell in column.cells) == 2
    assert f"'nodes={hostlist.compress(ROUTE)}' groups=all" in sheets[1].notes[-1]


def test_a_node_that_is_asked_for_and_has_nothing_to_judge_does_not_pass(tmp_path):
    loaded(tmp_path, [rate(100, node) for node in NODES[:4]], suite=Suite(name="health"))
    found = fleet(loaded(tmp_path, [rate(100, "n7", workload="own")]), parse(["node=n7"]))
    assert (found.verdict.answer, list(found.unjudged)) == ("undecided", ["n7"])
