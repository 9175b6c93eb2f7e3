"""Which results `check` counts, whom it holds them against, and the limits that it will not take."""

from xml.etree import ElementTree

import pytest
from checking import FLOOR, checked, nodes, whys
from fleets import crashed, group, loaded, rate
from msgspec.structs import replace

from orchestrator.analysis.fleet.health import fleet
from orchestrator.errors import UserError
from orchestrator.plan.groups import all_pairs
from orchestrator.records.schema import Metric
from orchestrator.views.check import check_sheets, drain_lines, remarks, standings
from orchestrator.views.junit import junit
from orchestrator.views.prometheus import prometheus

VALID, BUS = "rules: [{check: valid}]", "rules: [{metric: busbw, min: 30 GB/s}]"
GOOD = (3300, 3310, 3290, 3305, 3295)
PAIRS = [pair for pairs in all_pairs([f"n{n}" for n in range(6)]) for pair in pairs]


def verdicts(found):
    return dict(standings(found).query("not group")[["node", "verdict"]].to_numpy())


@pytest.mark.parametrize(
    "fault", [{"status": "invalid"}, {"status": "failed"}, {"alarms": ("Xid 79",)}, {"value": 1500}], ids=str
)
def test_a_fault_stands_until_the_same_problem_passes_there(tmp_path, fault):
    large = [*nodes(*GOOD, n=9), rate(**{"value": 3300, "node": "n5", "n": 9} | fault)]
    found = checked(tmp_path, FLOOR, large, nodes(*GOOD, 3300, n=1))
    assert (found.hosts, fleet(loaded(tmp_path)).hosts) == ("n5", "n5")
    assert "still count, because later ones ran other problems: night-000" in remarks(found)[1]
    assert checked(tmp_path, FLOOR, words=["since=2027-01-02"]).verdict.answer == "pass"
    assert remarks(checked(tmp_path, FLOOR, nodes(*GOOD, 3300, n=9))) == [
        "The results are from 2027-01-02 to 2027-01-03."
    ]


@pytest.mark.parametrize("other", [{"params": {"tile": 2}}, {"device": "cpu"}], ids=str)
def test_other_settings_or_the_cpu_do_not_clear_a_failure(tmp_path, other):
    point = {"params": {"tile": 1}, "settings": ("tile",), "problem": {}}
    assert checked(tmp_path, VALID, [crashed("n1", point=point)], [rate(3300, point=point | other)]).hosts == "n1"
    assert checked(tmp_path, VALID, [rate(3300, point=point)]).verdict.answer == "pass"


def test_good_pairs_of_another_problem_do_not_clear_the_nodes_of_wrong_ones(tmp_path):
    wrong = [group(pair, 40, status="invalid", n=1) for pair in PAIRS[:6]]
    found = checked(tmp_path, VALID, wrong, [group(pair, 40, n=2) for pair in PAIRS[6:12]])
    assert (found.verdict.answer, set(verdicts(found).values())) == ("fail", {"undecided"})


def test_a_metric_that_some_repeats_lack_fails(tmp_path):
    silent = [rate(0, "n0", repeat=at, metrics={"copy": Metric(value=1, unit="GB/s")}) for at in (1, 2)]
    assert whys(checked(tmp_path, FLOOR, nodes(*GOOD) + silent)) == ["n0: 2 of its runs had no triad"]


def test_a_problem_that_never_has_the_metric_is_excused_only_beside_one_that_has(tmp_path):
    latency = {"metrics": {"latency": Metric(value=2, unit="us", better="lower")}, "n": 1}
    others = [group(pair, 1, **latency) for pair in PAIRS[:6]]
    assert checked(tmp_path, BUS, others, [group(pair, 40) for pair in PAIRS[6:12]]).verdict.answer == "pass"
    assert checked(tmp_path, BUS, [group(("n0", "n9"), 1, **latency)]).hosts == "n9"


@pytest.mark.parametrize("text", [VALID, BUS, None])
def test_where_every_pair_fails_no_node_passes_and_none_is_drained(tmp_path, text):
    found = checked(tmp_path, text, [*(group(pair, None) for pair in PAIRS), *nodes(*GOOD, 3300)])
    assert (found.hosts, set(verdicts(found).values()), drain_lines(found)) == ("n[0-5]", {"fail"}, [])


@pytest.mark.parametrize("text", [VALID, BUS, None])
def test_a_node_whose_pairs_fail_is_named_in_every_form(tmp_path, text):
    found = checked(tmp_path, text, [group(pair, None if "n2" in pair else 40) for pair in PAIRS])
    assert [node for node, verdict in verdicts(found).items() if verdict != "pass"] == ["n2"] == [found.hosts]
    assert [line.split()[2] for line in drain_lines(found)] == ["NodeName=n2"]
    failure = ElementTree.fromstring(junit(found)).find("testsuite/testcase[@classname='n2']/failure")
    assert "5 of its 5 groups failed" in failure.get("message")
    assert f'node_status{{criteria="{found.criteria.name}",node="n2"}} 1' in prometheus(found)


def test_a_pair_that_fails_under_two_rules_is_listed_once(tmp_path):
    found = checked(tmp_path, None, [group(pair, None if {*pair} == {"n1", "n2"} else 40) for pair in PAIRS])
    assert check_sheets(found)[1].notes == ["n[1-2]: pairs failed"]


def test_a_node_that_was_not_tested_fails_but_is_not_drained(tmp_path):
    text = FLOOR + "nodes: n[0-6]"
    found = checked(tmp_path, text, [*nodes(*GOOD), rate(3300, "n5", workload="other")])
    assert (found.hosts, drain_lines(found)) == ("n[5-6]", [])


def test_a_limit_that_no_node_meets_drains_none(tmp_path):
    found = checked(tmp_path, FLOOR.replace("2900", "29000"), nodes(*GOOD))
    assert (found.hosts, drain_lines(found)) == ("n[0-4]", [])


def test_a_repeat_that_is_far_off_is_shown(tmp_path):
    runs = [rate(value, "n0", repeat=at) for at, value in enumerate((3300, 900, 3310))]
    assert "triad is 3,300 GB/s (but 900 GB/s in its worst run)" in whys(checked(tmp_path, FLOOR, runs))[0]


def test_a_rule_can_hold_a_detail_against_a_limit(tmp_path):
    runs = [
        rate(1, f"n{at}", details=each) for at, each in enumerate([{"minutes_done": 60}, {"minutes_done": 59.9}, {}])
    ]
    found = checked(tmp_path, "rules: [{metric: minutes_done, min: 60}]", runs)
    assert whys(found) == [
        "n1: minutes_done is 59.90, under the limit of 60",
        "n2: its latest results have no minutes_done",
    ]
    with pytest.raises(UserError, match=r"has no unit in the records, where it is about 59\.95; write min as a plain"):
        checked(tmp_path, "rules: [{metric: minutes_done, min: 60 min}]")


def test_seconds_are_a_programs_wall_time(tmp_path):
    runs = [*(replace(each, seconds=1.0) for each in nodes(*GOOD)), replace(rate(3300, "n5"), seconds=9.0)]
    assert checked(tmp_path, "rules: [{metric: seconds, max: 5 s}]", runs).hosts == "n5"
    assert checked(tmp_path, "rules: [{metric: seconds, within: 10%}]").hosts == "n5"


@pytest.mark.parametrize(
    ("slip", "error"),
    [
        ("within: 95%", "such as 5% for at least 95% of the median"),
        ("min: 2.900 GB/s", "the point may separate thousands; write 2900 or 2.9"),
        ("max: 9000 GB/s", "higher is better for triad, so the worst node would pass"),
        ("min: 2900 Gb/s", "that is in bits"),
        ("min: -2900 GB/s", "a rate is never negative"),
        ("min: 2900 GB/s}]\nnodes:\n#", "needs a host list"),
        ("min: 2900 GB/s}]\nnodes: []\n#", "needs a host list"),
        ("min: 2900 GB/s, min: 1 GB/s", '"min" is given twice$'),
        ("min: 2900 GB/s}]\n---\nrules: [{check: valid", "starts a second document"),
    ],
)
def test_a_slip_that_would_pass_any_node_is_refused(tmp_path, slip, error):
    with pytest.raises(UserError, match=error):
        checked(tmp_path, f"rules: [{{metric: triad, {slip}}}]", nodes(*GOOD))


@pytest.mark.parametrize("limit", ["min: 2.900 TB/s", "min: 2900 GB/s, max: 9000 GB/s", "min: 1 GB/s"])
def test_limits_that_only_look_like_slips_hold(tmp_path, limit):
    assert checked(tmp_path, f"rules: [{{metric: triad, {limit}}}]", nodes(*GOOD)).verdict.answer == "pass"


def test_the_rate_of_a_network_may_be_in_bits(tmp_path):
    found = checked(tmp_path, "rules: [{metric: triad, min: 380 Gb/s}]", nodes(49, 49, 49, 49, 40, kind="network"))
    assert found.hosts == "n4"


def test_a_selection_does_not_hide_a_rule_that_matches_nothing(tmp_path):
    text = FLOOR + "  - {select: workload=straem, check: valid}"
    found = checked(tmp_path, text, nodes(*GOOD), words=["workload=stream"])
    assert found.verdict.answer == "undecided" and "no result has workload=straem" in whys(found)[0]


def test_a_rule_can_ask_for_recent_results(tmp_path):
    text = "rules: [{select: since=2027-01-02, metric: triad, min: 2900 GB/s}]"
    with pytest.raises(UserError, match="matches nothing: no result has since=2027-01-02"):
        checked(tmp_path, text, nodes(*GOOD))
    assert checked(tmp_path, text, nodes(*GOOD[:4])).hosts == "n4"


def repeated(*shares):
    steady = [rate(value + 9 * at, f"n{n}", repeat=at) for n, value in enumerate(GOOD) for at in range(len(shares))]
    return steady + [rate(3300 * share, "odd", repeat=at) for at, share in enumerate(shares)]


@pytest.mark.parametrize("limit", ["min: 2500 GB/s", "min: 1100 GB/s", "within: 5%"])
@pytest.mark.parametrize("shares", [(1, 1, 0.3, 1, 0.3), (*[1] * 19, 0.3)], ids=len)
def test_an_erratic_node_does_not_pass_and_needs_no_more_repeats(tmp_path, shares, limit):
    found = checked(tmp_path, f"rules: [{{metric: triad, {limit}}}]", repeated(*shares))
    [why] = whys(found)
    assert (found.verdict.answer, found.verdict.repeats) == ("undecided", None)
    assert why.startswith("odd: triad is 3,300 GB/s (but 990 GB/s in its worst run)") and "within noise" not in why
    assert why.endswith("its runs vary far more than those of its peers, so look at the node")


def test_an_erratic_node_passes_a_limit_that_each_of_its_runs_meets(tmp_path):
    assert checked(tmp_path, FLOOR.replace("2900", "1500"), repeated(1, 1, 0.7, 1, 1)).verdict.answer == "pass"


def test_hundreds_of_repeats_are_not_advised(tmp_path):
    runs = [rate(3300 * share, repeat=at) for at, share in enumerate((1, 1, 0.3, 1, 0.3))]
    found = checked(tmp_path, FLOOR.replace("2900", "3100"), runs)
    assert found.verdict.repeats is None and "100 repeats would decide it, so look at the node" in whys(found)[0]


def test_a_share_of_the_peers_speed_does_not_read_as_a_margin(tmp_path):
    table = check_sheets(checked(tmp_path, None, nodes(*GOOD, 1320)))[0]
    assert {column.name: column.cells[0] for column in table.columns}["peers"] == "fail 40% of peers"


def test_a_pair_that_no_node_explains_comes_with_the_words_that_run_it_again(tmp_path):
    found = checked(tmp_path, BUS, [group(pair, 10 if {*pair} == {"n1", "n4"} else 40) for pair in PAIRS])
    assert found.hosts == "" and "again on the group itself, as in `nodes='n[1,4]'`" in remarks(found)[1]
    assert checked(tmp_path, BUS, [group(("n1", "n4"), 40)]).verdict.answer == "pass"
    assert not checked(tmp_path, BUS, [group(pair, 10 if "n1" in pair else 40) for pair in PAIRS]).unexplained
