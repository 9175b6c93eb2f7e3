"""Steps, drifts and the gate on today's level."""

import json

import msgspec
import numpy as np
import pytest
from fleets import NEW_YEAR, crashed, group, loaded, night, rate
from support import rackbench
from synthetic import card

from orchestrator.analysis.history.accepted import accept, read_accepted
from orchestrator.analysis.history.changes import shape
from orchestrator.analysis.history.gate import accepting_helps, gate, to_accept
from orchestrator.analysis.history.trends import history
from orchestrator.plan.groups import cover
from orchestrator.records.schema import Build, CompilerOptions, Metric, Origin
from orchestrator.views.history import history_sheets, sparkline
from orchestrator.views.verdict import verdict_lines

NIGHTS = np.arange(365)


def shifts(levels, spikes=0.0, series=100):
    rng = np.random.default_rng(0)
    noisy = (levels + rng.normal(0, 0.01, 365) + np.log(0.8) * (rng.random(365) < spikes) for _ in range(series))
    return [shape(values, 0.005).shifts for values in noisy]


@pytest.mark.parametrize("spikes", [0, 0.02])
def test_steady_series_are_left_alone_and_a_late_step_is_placed(spikes):
    assert sum(map(bool, shifts(0, spikes))) <= 5
    found = shifts(np.log(0.97) * (NIGHTS >= 355), spikes)
    assert sum(any(each.kind == "step" and abs(each.first - 355) <= 2 for each in own) for own in found) >= 95


def test_a_slow_drift_is_one_change_and_a_dip_is_two():
    for [drift] in shifts(-0.05 * NIGHTS / 365, 0.02, 10):
        assert (drift.kind, drift.gain) == ("drift", pytest.approx(-0.05, abs=0.012))
    for down, up in shifts(-0.05 * ((NIGHTS >= 100) & (NIGHTS < 110)), series=10):
        assert (down.first, up.first) == pytest.approx((100, 110), abs=1)


def test_a_figure_that_is_rounded_does_not_step_with_its_last_digit():
    assert not shape(np.log(np.round(np.random.default_rng(0).normal(20.3, 0.3, 200))), 0.02).shifts


def traced(runs, *sweeps, **options):
    results = loaded(runs, *sweeps, brief=True, **options)
    found = history(results, read_accepted(runs))
    assert history_sheets(found)
    return results, found


def gated(runs, *values, percent=3, **options):
    sweeps = ([rate(each)] if isinstance(each, int) else each for each in values)
    return gate(*traced(runs, *sweeps, **options), percent)


def accept_all(runs, *words):
    accept(runs, to_accept(*traced(runs, words=words)), "meant")


def test_a_change_has_its_date_its_size_and_what_else_changed(tmp_path):
    old, new = (
        {"gpu": card(node=name, driver=name), "build": Build(modules=(f"cuda/{name}",))} for name in ("570", "580")
    )
    _, found = traced(tmp_path, *([rate(v, slot=0, **(old if v == 100 else new))] for v in [100] * 5 + [80] * 4))
    [change] = found.changes.to_dict("records")
    assert (change["workload"], change["metric"], change["sweep"], change["date"]) == (
        "stream",
        "triad",
        "night-005",
        "2027-01-06",
    )
    assert change["low"] < change["speedup"] == pytest.approx(0.8) and change["high"] < 0.85
    assert change["changed"].split("; ") == [
        "driver 570 → 580",
        "the card was replaced: GPU-synthetic-570 → GPU-synthetic-580",
        "the modules changed from cuda/570 to cuda/580",
    ]


def test_firmware_and_the_kernel_come_from_the_snapshots(tmp_path):
    for number, (value, version) in enumerate([(100, "1")] * 3 + [(80, "2")] * 3):
        folder = night(tmp_path, number, [rate(value, origin=Origin(node="n1", system="n1"))])
        folder.write_system(
            "n1", {"os": {"kernel": f"6.{version}"}, "nvidia_smi": {"gpus": [{"vbios": f"96.0{version}"}]}}
        )
    assert traced(tmp_path)[1].changes["changed"].tolist() == ["os.kernel 6.1 → 6.2; vbios 96.01 → 96.02"]


def test_a_change_on_one_node_is_told_from_one_on_all(tmp_path):
    def sweep(night):
        return [
            rate(100 * (0.8 if night >= 4 else 1) * (0.7 if night >= 8 and n == 2 else 1), f"n{n}") for n in range(4)
        ]

    _, found = traced(tmp_path, *map(sweep, range(12)))
    assert found.changes[["sweep", "scope", "nodes"]].to_numpy().tolist() == [
        ["night-004", "all", "n[0-3]"],
        ["night-008", "one", "n2"],
    ]


def test_a_series_follows_a_task_over_the_nodes_that_slurm_chose(tmp_path):
    _, found = traced(tmp_path, *([rate(100, f"n{night}", point={"node": None})] for night in range(4)))
    assert found.series["sweeps"].tolist() == [4]


def test_builds_that_run_side_by_side_are_series_of_their_own(tmp_path):
    def sweep(_):
        return [rate(v, point={"compiler": CompilerOptions(flags=(flag,))}) for flag, v in (("-O0", 10), ("-O3", 90))]

    _, found = traced(tmp_path, *map(sweep, range(3)))
    assert found.series["case"].tolist() == ["compiler.flags=-O0", "compiler.flags=-O3"]


def test_in_groups_that_change_each_night_a_series_follows_each_node(tmp_path):
    def sweep(night):
        groups = [own for groups in cover([f"n{n}" for n in range(8)], 2, night) for own in groups]
        return [group(own, 20 if "n3" in own and night >= 4 else 40) for own in groups]

    assert traced(tmp_path, *map(sweep, range(8)))[1].changes["nodes"].tolist() == ["n3"]


def test_a_single_bad_night_is_no_step_and_holds_the_gate_only_until_the_next(tmp_path):
    assert gated(tmp_path, *[100] * 6, 70).answer == "undecided"
    assert gated(tmp_path, 100).answer == "pass"
    assert traced(tmp_path)[1].changes.empty


def test_the_gate_fails_until_the_level_is_back(tmp_path):
    verdict = gated(tmp_path, *[100] * 4, *[80] * 20)
    assert [(each.answer, each.why) for each in verdict.reasons] == [
        ("fail", "25% slower (0.800× the speed) than its best level")
    ]
    assert gated(tmp_path, percent=30).answer == "pass"
    assert gated(tmp_path, 100, 100, 100).answer == "pass"


def test_after_a_repair_the_gate_waits_for_two_more_sweeps_and_calls_nothing_slower(tmp_path):
    gated(tmp_path, *[100] * 6, *[50] * 3)
    for more in ("2 more such sweeps", "1 more such sweep"):
        verdict = gated(tmp_path, 100)
        assert [(each.answer, each.why) for each in verdict.reasons] == [
            ("undecided", f"its last sweep was back within the limit; {more} will confirm that")
        ]
        assert not accepting_helps(verdict)
    assert gated(tmp_path, 100).answer == "pass"


@pytest.mark.parametrize(
    ("later", "why"),
    [
        ([80], "25% slower (0.800× the speed) than its best level in its last sweep, after being 100% slower"),
        ([100, 50], "100% slower (0.500× the speed) than its best level"),
    ],
)
def test_a_repair_that_is_partial_or_does_not_hold_fails(tmp_path, later, why):
    assert [(each.answer, each.why) for each in gated(tmp_path, *[100] * 6, *[50] * 4, *later).reasons] == [
        ("fail", why)
    ]


def test_a_time_of_zero_is_no_repair(tmp_path):
    sweeps = ([rate(each, unit="s", better="lower", kind="time")] for each in [10] * 4 + [20] * 4 + [0])
    assert gated(tmp_path, *sweeps).answer == "fail"


def test_the_gate_fails_until_the_change_is_accepted_and_then_guards_the_new_level(tmp_path):
    assert gated(tmp_path, *[100] * 4, *[80] * 3).answer == "fail"
    accept_all(tmp_path)
    (tmp_path / "night-006").rename(tmp_path / "night-renamed")
    assert gated(tmp_path, 80).answer == "pass"
    assert traced(tmp_path)[1].changes["accepted"].tolist() == [True]
    assert (
        gated(tmp_path, 70, 70, 70).reasons[0].why
        == "14% slower (0.875× the speed) than its best level since it was accepted"
    )


def test_a_change_can_be_accepted_on_its_first_night(tmp_path):
    gated(tmp_path, *[100] * 6, 80)
    accept_all(tmp_path)
    assert [gated(tmp_path, *nights).answer for nights in ([], [80], [80])] == ["pass"] * 3


@pytest.mark.parametrize(
    ("last", "answer"),
    [
        ([crashed("n1")], "fail"),
        ([rate(100, alarms=("Xid 79",))], "fail"),
        ([rate(100, "n2")], "fail"),
        ([rate(100, metrics={})], "fail"),
        ([rate(100), rate(100, repeat=1, metrics={"copy": Metric(value=1, unit="GB/s")})], "fail"),
        ([rate(0)], "undecided"),
    ],
    ids=["crashed", "alarm", "missing", "no metric", "no metric in a repeat", "zero"],
)
def test_what_is_broken_or_missing_does_not_pass(tmp_path, last, answer):
    assert gated(tmp_path, *[100] * 5, last).answer == answer


def test_a_failure_stands_while_later_nights_run_another_problem(tmp_path):
    gated(tmp_path, 100, 100, 100, [rate(100, status="invalid")])
    for number in range(4, 8):
        night(tmp_path, number, [rate(100, n=2)], words=("workload.n=2",))
    assert gated(tmp_path).answer == "fail"
    assert gated(tmp_path, 100).answer == "pass"


def test_series_with_the_same_doubt_share_a_line(tmp_path):
    verdict = gated(tmp_path, [rate(100, f"n{n}") for n in range(16)])
    assert "on n0, and 15 more: it has run in 1 sweep" in verdict_lines(verdict, "Gate")[0]
    assert [len(verdict_lines(verdict, "Gate", most=most)) for most in (20, None)] == [2, 17]


def test_a_node_that_is_gone_can_be_accepted(tmp_path):
    assert gated(tmp_path, *([rate(100), rate(100, "n2")] for _ in range(3)), 100).answer == "fail"
    accept_all(tmp_path)
    assert gated(tmp_path, 100).answer == "pass"


def three_nights_on_two_nodes(runs, command=()):
    for number in range(3):
        night(runs, number, [rate(100), rate(100, "n2")], words=command)


@pytest.mark.parametrize(
    ("command", "left_out", "answer"),
    [
        ("nodes=each workload=stream", {}, "fail"),
        ("workload=stream nodes=each tracking=none repeats=3", {}, "fail"),
        ("suite=mine nodes=each", {"n2": "drained: fan"}, "fail"),
        ("workload=stream nodes=n1", {}, "pass"),
    ],
)
def test_a_missing_node_fails_however_the_command_was_typed(tmp_path, command, left_out, answer):
    three_nights_on_two_nodes(tmp_path, ("workload=stream", "nodes=each"))
    night(tmp_path, 3, [rate(100)], words=tuple(command.split()), left_out=left_out)
    assert gated(tmp_path).answer == answer
    night(tmp_path, 4, [rate(100, "n2")], words=("workload=stream", "nodes=n2"))
    assert gated(tmp_path).answer == "pass"


@pytest.mark.parametrize("left_out", [{}, {"n2": "drained: fan"}])
def test_a_missing_node_fails_and_is_accepted_under_its_own_name(tmp_path, left_out):
    three_nights_on_two_nodes(tmp_path)
    assert gated(tmp_path, 100, words=["node=n2"], left_out=left_out).answer == "fail"
    assert gated(tmp_path, words=["node=n1"]).answer == "pass"
    accept_all(tmp_path, "node=n2")
    assert gated(tmp_path, 100, left_out=left_out).answer == "pass"


def test_a_node_that_slurm_did_not_choose_again_is_not_missing(tmp_path):
    sweeps = ([rate(100, node, point={"node": None})] for node in ("n1", "n1", "n1", "n2"))
    assert gated(tmp_path, *sweeps, words=["node=n1"]).answer == "pass"


def test_accepting_a_loss_does_not_excuse_a_later_absence(tmp_path):
    loaded(tmp_path, *([rate(100), rate(value, "n2")] for value in [100] * 4 + [80] * 3))
    night(tmp_path, 7, [rate(100)], words=("nodes=n1",))
    accept_all(tmp_path)
    assert gated(tmp_path).answer == "pass"
    assert gated(tmp_path, 100).answer == "fail"


@pytest.mark.parametrize("values", [(100,), (100, 50), (100, 50, 50), (100, 50, 50, 50), (100, 80, 115, 90, 120, 85)])
def test_a_series_that_is_too_short_or_too_noisy_is_undecided(tmp_path, values):
    assert gated(tmp_path, *values).answer == "undecided"


def test_a_rate_that_falls_to_zero_and_errors_that_rise_from_it_fail(tmp_path):
    assert gated(tmp_path / "a", 100, 100, 100, 0, 0, 0).answer == "fail"
    assert gated(tmp_path / "b", *([rate(n, unit="", better="lower")] for n in (0, 0, 0, 9, 9, 9))).answer == "fail"
    assert history_sheets(traced(tmp_path / "b")[1])[0].columns[-1].cells == ["0×"]


def test_a_word_about_the_cards_state_still_selects(tmp_path):
    sweeps = ([rate(100, gpu=card(driver=name))] for name in ("570", "580", "580"))
    assert traced(tmp_path, *sweeps, words=["driver=580"])[1].series["sweeps"].tolist() == [2]


def test_imported_logs_of_different_pairs_are_different_series(tmp_path):
    def logs(nodes, value, times):
        origin = Origin(node=nodes[0], imported_from="nccl")
        return [[msgspec.structs.replace(group(nodes, value), origin=origin)] for _ in range(times)]

    results, found = traced(tmp_path, *logs("ba", 100, 1), *logs("ac", 80, 3), *logs("ab", 100, 3), *logs("ac", 80, 1))
    assert found.series[["node", "sweeps"]].to_numpy().tolist() == [["a,b", 4], ["a,c", 4]]
    assert found.changes.empty and gate(results, found, 10).answer == "pass"
    verdict = gate(*traced(tmp_path, *logs("ab", 50, 4), *logs("ac", 80, 1)), 10)
    assert [reason.subject[-3:] for reason in verdict.reasons if reason.answer == "fail"] == ["a,b"]


@pytest.mark.parametrize(("last", "helps"), [([[crashed("n1")]], False), ([[rate(80)] for _ in range(4)], True)])
def test_accepting_is_suggested_for_a_loss_but_not_for_a_failed_point(tmp_path, last, helps):
    results, found = traced(tmp_path, *([rate(100)] for _ in range(4)), *last)
    verdict = gate(results, found, 3)
    assert (verdict.answer, accepting_helps(verdict)) == ("fail", helps)


def test_a_sparkline_shows_a_step_and_hides_noise():
    assert sparkline(np.array([100.0, 100, 50, 50])) == "██▁▁"
    assert set(sparkline(np.random.default_rng(0).normal(100, 0.2, 365))) <= set("▃▄▅▆")


@pytest.mark.slow
def test_the_command(tmp_path):
    assert loaded(tmp_path / "runs", *([rate(v)] for v in [100] * 4 + [80] * 4)).rows["created_at"].min() == NEW_YEAR
    done = rackbench("history", "--fail-slower", "3", "-f", "json", cwd=tmp_path, status=1)
    assert {"workload", "metric", "sweep", "speedup", "changed"} < json.loads(done.stdout)[0].keys()
    rackbench("history", "until=2027-01-04", "--fail-slower", "3%", cwd=tmp_path)
    assert "would accept every loss" in rackbench("history", "--accept", cwd=tmp_path, status=2).stderr
    assert "Accepted 1 series" in rackbench("history", "--accept", "--note", "new power cap", cwd=tmp_path).stdout
    assert "step, accepted" in rackbench("history", "--fail-slower", "3", cwd=tmp_path).stdout


def test_accepting_one_bad_night_does_not_excuse_a_later_loss(tmp_path):
    gated(tmp_path, *[100] * 8, 70)
    accept_all(tmp_path)
    assert gated(tmp_path, 70).answer == "pass"
    assert gated(tmp_path, *[100] * 6).answer == "pass"
    assert gated(tmp_path, *[80] * 4).answer == "fail"


def test_a_slow_last_sweep_stays_undecided_while_only_other_things_run(tmp_path):
    both = [[rate(value, workload="other"), rate(100)] for value in [100] * 8 + [70]]
    gated(tmp_path, *both)
    later = gated(tmp_path, 100, 100, 100)
    assert [(each.answer, each.kind) for each in later.reasons] == [("undecided", "slipping")]
    accept_all(tmp_path)
    assert gated(tmp_path).answer == "pass"


def test_a_drift_that_goes_on_after_it_was_accepted_is_not_called_accepted(tmp_path):
    falling = [[rate(100 - max(night - 5, 0) * 0.7)] for night in range(45)]
    traced(tmp_path, *falling[:25])
    accept_all(tmp_path)
    assert list(traced(tmp_path)[1].changes["accepted"]) == [True]
    assert list(traced(tmp_path, *falling[25:])[1].changes["accepted"]) == [False]


@pytest.mark.parametrize(("values", "words"), [([100, 100, 70], "too few sweeps"), ([100] * 8 + [70], "far slower")])
def test_what_is_not_yet_a_change_does_not_pass_for_steady(tmp_path, values, words):
    _, found = traced(tmp_path, *([rate(each)] for each in values))
    assert words in history_sheets(found)[-1].notes[0]
