"""A node or card that never ran a rule's test does not pass, and the user learns what is still to run."""

import pytest
from checking import FLOOR, checked, criteria, whys
from fleets import crashed, group, loaded, rate
from synthetic import A100, card

from orchestrator.analysis.criteria.check import check
from orchestrator.errors import UserError
from orchestrator.report import render_results
from orchestrator.views.check import check_sheets, drain_lines, standings
from orchestrator.views.html.criteria import answer

NEW, NAMED = ["h1", "h2", "h3", "h4"], "nodes: h[1-4]\n"
PAIRS = "  - {select: workload=pairs, metric: busbw, min: 30 GB/s}\n"
SOAK = "  - {select: workload=soak, check: valid, name: burn-in}\n"
CPU = {"gpu": None, "device": "CPU: EPYC", "point": {"device": "cpu"}}


def runs(names=NEW, **changes):
    return [rate(3300, name, **{"partition": "new"} | changes) for name in names]


def old_pair():
    return [group(("a1", "a2"), 90, partition="old")]


def not_passed(found):
    table = standings(found).query("not group and verdict != 'pass'")
    return dict(table[["node", "verdict"]].to_numpy())


@pytest.mark.parametrize("words", [[], ["nodes=h[1-4]"], ["node=h1"], ["node=h*"]], ids=str)
@pytest.mark.parametrize("named", ["", NAMED])
def test_another_partitions_test_does_not_stand_in(tmp_path, named, words):
    found = checked(tmp_path, named + FLOOR + PAIRS, runs(), old_pair(), words=words)
    assert (found.verdict.exit_status, found.hosts, drain_lines(found)) == (3, "", [])
    assert "h1: still to run: workload=pairs" in whys(found)


def test_the_report_says_what_is_still_to_run(tmp_path):
    results = loaded(tmp_path, runs(), old_pair())
    page = render_results(results, check=check(results, criteria(tmp_path, NAMED + FLOOR + PAIRS)))
    assert "every rule holds" not in page and "h[1-4]: still to run: workload=pairs" in page


def test_only_the_nodes_that_the_file_names_owe_every_test(tmp_path):
    ring = [group(pair, 90, partition="new") for pair in zip(NEW, [*NEW[1:], NEW[0]], strict=True)]
    assert checked(tmp_path, NAMED + FLOOR + PAIRS, runs() + ring, old_pair()).verdict.answer == "pass"
    assert not_passed(checked(tmp_path, FLOOR + PAIRS)) == {"a1": "undecided", "a2": "undecided"}
    assert checked(tmp_path, FLOOR.replace("=stream", "=stream partition=new") + PAIRS).verdict.answer == "pass"


@pytest.mark.parametrize("rule", ["check: valid", "check: alarms", "check: peers", "metric: busbw, min: 30 GB/s"])
def test_a_node_that_took_part_in_no_group_fails(tmp_path, rule):
    pairs = [group(pair, 90, partition="new") for pair in (("h1", "h2"), ("h2", "h3"), ("h1", "h3"))]
    found = checked(tmp_path, f"{FLOOR}  - {{select: workload=pairs, {rule}}}", runs() + pairs)
    assert (found.hosts, drain_lines(found)) == ("h4", [])


def test_a_node_that_missed_the_burn_in_fails(tmp_path):
    found = checked(tmp_path, FLOOR + SOAK, runs(), runs(NEW[:3], workload="soak"))
    assert whys(found) == ["h4: it lacks a result for burn-in"]


def test_a_new_card_must_run_the_tests_that_the_old_one_ran(tmp_path):
    def cards(second, **changes):
        return [rate(9000, "h1", slot, uuid=uuid, **changes) for slot, uuid in enumerate(("kept", second))]

    found = checked(tmp_path, FLOOR + SOAK, cards("old") + cards("old", workload="soak"), cards("new"))
    assert (whys(found), drain_lines(found)) == (["h1 GPU 1: it lacks a result for burn-in"], [])
    assert checked(tmp_path, FLOOR + SOAK, cards("new", workload="soak")).verdict.answer == "pass"


def test_a_rule_for_a_model_is_about_a_node_that_has_shown_no_gpu_yet(tmp_path):
    text = "rules: [{select: device=H100, check: valid}, {check: valid}]"
    others = [*runs(["a1"], gpu=card(A100), device=A100), *runs(["c1"], partition="cpu", **CPU)]
    assert not_passed(checked(tmp_path, text, runs(NEW[:3]) + runs(["h4"], **CPU) + others)) == {"h4": "fail"}
    assert not_passed(checked(tmp_path, text, words=["node=c1"])) == {"c1": "undecided"}


@pytest.mark.parametrize("named", ["", NAMED])
def test_a_node_seen_only_in_an_overlapping_partition_still_owes_the_test(tmp_path, named):
    text = named + FLOOR.replace("=stream", "=stream partition=new") + SOAK
    others = runs(["a1"], workload="soak", partition="long", gpu=card(A100), device=A100)
    found = checked(tmp_path, text, runs(workload="soak", partition="long") + others, runs(NEW[:3]))
    assert whys(found) == ["h4: still to run: workload=stream partition=new"]
    assert checked(tmp_path, text, runs(["h4"], partition="other")).verdict.answer == "pass"


def test_a_rule_that_lists_several_tests_needs_each(tmp_path):
    text = "rules: [{select: 'workload=stream,soak', check: valid}]"
    found = checked(tmp_path, text, runs(["h1", "h2"]) + runs(["h1"], workload="soak"))
    assert whys(found) == ["h2: still to run: workload=soak"]
    assert checked(tmp_path, text, words=["workload=stream"]).verdict.answer == "pass"


def test_a_node_that_a_rule_names_must_have_a_result(tmp_path):
    found = checked(tmp_path, FLOOR.replace("workload=stream", "'nodes=h[1-5]'"), runs())
    assert not_passed(found) == {"h5": "undecided"}


def test_a_node_whose_results_do_not_show_what_a_rule_asks_is_undecided(tmp_path):
    found = checked(tmp_path, "rules: [{check: links}]", runs(NEW[:3]) + runs(["h4"], **CPU))
    assert whys(found) == ["h4: its results do not show links; that takes a run on its GPUs"]
    found = checked(tmp_path, "rules: [{check: alarms}]", [crashed("h5", partition="new")])
    assert not_passed(found) == {"h5": "undecided"}


@pytest.mark.parametrize(("words", "status"), [([], 0), (["node=*1"], 3), (["partition=new,old"], 3)], ids=str)
def test_a_node_that_was_asked_for_does_not_pass_without_a_rule(tmp_path, words, status):
    text = FLOOR.replace("workload=stream", "partition=new")
    found = checked(tmp_path, text, runs() + runs(["a1"], partition="old"), words=words)
    assert (found.verdict.exit_status, found.uncovered) == (status, ["a1"])


def test_half_way_through_an_acceptance_the_rest_is_judged(tmp_path):
    soak = SOAK.replace("=soak", "=soak workload.minutes=720")
    found = checked(tmp_path, NAMED + FLOOR + soak + PAIRS, runs())
    undecided = check_sheets(found)[1].notes
    assert found.verdict.exit_status == 3 and "h[1-4]: still to run: workload=soak workload.minutes=720" in undecided
    assert any("rule 3: it matches nothing: no result has workload=pairs; they have: stream" in n for n in undecided)
    assert checked(tmp_path, NAMED + FLOOR + soak, [rate(2000, "h2", partition="new")]).hosts == "h2"


def test_a_misspelt_place_or_key_does_not_pass_the_nodes_that_the_file_names(tmp_path):
    assert checked(tmp_path, NAMED + FLOOR + SOAK.replace("workload=soak", "partition=nwe"), runs()).verdict.reasons
    with pytest.raises(UserError, match='no column "partiton"'):
        checked(tmp_path, NAMED + FLOOR + SOAK.replace("workload=soak", "partiton=new"))


def test_the_error_names_every_rule_that_matches_nothing(tmp_path):
    with pytest.raises(UserError, match=r"(?s)rule 2 .*workload=soak.*rule 3 .*workload=pairs.*still to run"):
        checked(tmp_path, FLOOR + SOAK + PAIRS, runs())


@pytest.mark.parametrize(
    ("word", "error"),
    [
        ("partition=new", r"your selection \(partition=new\) leaves out every result with workload=pairs"),
        ("since=2027-01-02", r"no result within your selection \(since=2027-01-02\) has workload=pairs"),
        ("sweep=latest", r"no result within your selection \(sweep=night-001\) has workload=pairs"),
    ],
)
def test_results_that_a_filter_hides_are_not_denied(tmp_path, word, error):
    with pytest.raises(UserError, match=error):
        checked(tmp_path, FLOOR + PAIRS, old_pair(), runs(), words=[word])
    assert checked(tmp_path, NAMED + FLOOR + PAIRS, words=[word]).verdict.exit_status == 3


def test_a_pass_does_not_claim_the_rules_that_were_left_out(tmp_path):
    found = checked(tmp_path, FLOOR + PAIRS, runs(), old_pair(), words=["workload=stream"])
    assert "every rule that your selection leaves in holds" in answer(found).sentence
