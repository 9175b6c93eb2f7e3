"""Folders of logs as sites keep them: one for each night or node, appended to, undated, nameless or cut short."""

import os
from datetime import UTC, datetime

import pytest
from checking import criteria
from fleets import DAY_S, NEW_YEAR

from orchestrator.analysis.criteria.check import check
from orchestrator.analysis.history.gate import gate
from orchestrator.analysis.history.trends import history
from orchestrator.analysis.table.results import load
from orchestrator.errors import UserError
from orchestrator.importers.dates import timestamp
from orchestrator.importers.definitions import Readers
from orchestrator.importers.sweep import import_logs
from orchestrator.report import render_results
from orchestrator.views.check import remarks

READERS = Readers()
HEADER = "HPLinpack 2.3 -- benchmark\nN      :   10000\nNB     :     128\nP      :       1\nQ      :       2\n"


def stamp(night, form="%a %b %d %H:%M:%S UTC %Y"):
    return datetime.fromtimestamp(NEW_YEAR + night * DAY_S, UTC).strftime(form)


def hpl(gflops, night=None, node=None, verdict="PASSED"):
    text = HEADER + (f"{node} : Column=000128 Fraction=0.005 Kernel=0.00 Mflops=1.0\n" if node else "")
    if gflops is None:
        return text
    text += f"WR11C2R4       10000   128     1     2              13.34             {gflops:.6e}\n"
    text += "" if night is None else f"HPL_pdgesv() end time   {stamp(night)}\n"
    return f"{text}||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= 2.5e-03 ...... {verdict}\n"


@pytest.fixture
def site(tmp_path):
    class Site:
        def add(self, *texts, name=None, written=None, device="CPU: Xeon", **options):
            paths = []
            for text in texts:
                paths.append(tmp_path / (name or f"{len(list(tmp_path.glob('*.log')))}.log"))
                paths[-1].write_text(text)
                if written is not None:
                    os.utime(paths[-1], (NEW_YEAR + written * DAY_S,) * 2)
            return import_logs(paths, device, tmp_path / "runs", READERS, **options)

        def results(self):
            return load(runs=tmp_path / "runs")

        def checked(self):
            return check(self.results(), criteria(tmp_path, "rules: [{metric: gflops, min: 80 GFLOP/s}]"))

        def gated(self):
            return gate(results := self.results(), history(results), 5)

    return Site()


@pytest.mark.parametrize(
    "run",
    [
        lambda gflops, night: hpl(gflops, night, "n1"),
        lambda gflops, night: f"{stamp(night)}\n{hpl(gflops, None, 'n1')}",
        lambda gflops, night: f"{hpl(gflops, None, 'n1')}{stamp(night, '%a %b %d %I:%M:%S %p UTC %Y')}\n",
        lambda gflops, night: f"=== Job started at: {stamp(night, '%FT%TZ')} ===\n{hpl(gflops, None, 'n1')}",
        lambda gflops, night: f"{stamp(night, '%a %d %b %Y %I:%M:%S %p UTC')}\n{hpl(gflops, None, 'n1')}",
        lambda gflops, night: f"{stamp(night + 3 / 24, '%a, %d %b %Y %T +0300')}\n{hpl(gflops, None, 'n1')}",
        lambda gflops, night: f"Date: {stamp(night + 3 / 24, '%a %b %d %T +03 %Y')}\n{hpl(gflops, None, 'n1')}",
    ],
    ids=["its own dates", "date before", "date after", "ISO", "en_US", "date -R", "a zone with no name"],
)
def test_a_log_that_grows_each_night_is_judged_by_its_last_night(site, run):
    [found] = site.add("".join(run(100 + night / 10 if night < 7 else 50 + night / 10, night) for night in range(10)))
    assert [folder.birth.created_at for folder in found.folders] == [NEW_YEAR + night * DAY_S for night in range(10)]
    assert (site.checked().verdict.answer, site.gated().answer) == ("fail", "fail")


def test_what_an_undated_log_has_gained_since_its_last_import_is_a_new_sweep(site):
    text = ""
    for night, gflops in enumerate([100, 101, 102, 50]):
        [found] = site.add(text := text + hpl(gflops, None, "n1"), name="all.log", written=night)
    assert (len(found.folders), found.added, site.checked().verdict.answer) == (4, 1, "fail")


def test_runs_that_follow_one_another_are_repeats(site):
    [found] = site.add(hpl(100, 0) + hpl(101, 0.002) + hpl(102, 0.004))
    assert [record.point.repeat for record in found.folder.records()] == [0, 1, 2]


@pytest.mark.parametrize("text", ["2027-01-01T11:00:00Z", "20270101T110000Z", "2027-01-01T12+01:00"])
def test_a_definitions_date_may_have_any_form_of_iso_8601(text):
    assert timestamp(text) == NEW_YEAR


def test_hourly_runs_do_not_chain_into_one_sweep(site):
    site.add("".join(hpl((100 if hour < 20 else 50) + hour / 100, hour / 24, "n1") for hour in range(24)))
    assert site.checked().hosts == "n1"


def test_the_median_of_undated_runs_does_not_hide_the_slow_ones(site):
    [found] = site.add("".join(hpl((100 if night < 28 else 50) + night / 100) for night in range(30)), node="n1")
    assert "30 of them count as repeats" in found.notes[0]
    [reason] = site.checked().verdict.reasons
    assert reason.answer == "undecided" and "may be from different days" in reason.why


@pytest.mark.parametrize(
    "crash",
    [
        "srun: error: n1: task 0: Segmentation fault\n",
        "xhpl: error while loading shared libraries: libmpi.so.40\n",
        hpl(None, node="n1"),
        hpl(None, node="n1") + "slurmstepd: error: *** JOB 1 CANCELLED AT 2027 DUE TO TIME LIMIT ***\n",
    ],
    ids=["before its banner", "no library", "cut short", "cancelled"],
)
def test_each_night_of_a_growing_log_has_its_own_outcome(site, crash):
    text, outcomes = "", ["ok", "failed", "ok", "ok", "failed", "failed", "ok"]
    for night, outcome in enumerate(outcomes):
        run = hpl(100 + night / 10, night, "n1") if outcome == "ok" else crash
        site.add(text := f"{text}{stamp(night)}\n{run}{stamp(night + 0.001)}\n", name="all.log")
        assert site.checked().hosts == ("" if outcome == "ok" else "n1")
    rows = site.results().rows
    assert list(rows["status"]) == outcomes
    assert list(rows["created_at"]) == [NEW_YEAR + night * DAY_S for night in range(7)]


def test_an_error_between_the_dates_of_a_good_run_is_no_run_of_its_own(site):
    text = "".join(f"{stamp(n)}\nmodule: not found\n{stamp(n + 0.001)}\n{hpl(100 + n, None, 'n1')}" for n in range(3))
    assert [record.status for record in site.add(text)[0].records] == ["ok"] * 3


def test_a_list_of_nodes_makes_a_run_on_all_of_them(site):
    site.add(hpl(100, 0), node="n[1-2]")
    site.add(hpl(100, 0), device="CPU: EPYC")
    assert site.results().rows[["nodes", "ranks"]].to_numpy().tolist() == [["n1,n2", 2]]


def test_undated_logs_are_in_the_order_of_their_files_and_stay_so(site):
    site.add(hpl(50, None, "n1"), name="new.log", written=9)
    site.add(hpl(100, None, "n1"), name="old.log", written=1)
    site.add(hpl(100, None, "n1"), name="copy.log", written=20, node="n1")
    assert site.checked().verdict.answer == "fail"


@pytest.mark.parametrize("bad", [hpl(50, 0), hpl(100, 0, verdict="FAILED")], ids=["slow", "wrong"])
def test_a_good_log_does_not_clear_a_bad_one_unless_both_are_known_to_be_of_one_node(site, bad):
    [first, _] = site.add(bad, hpl(100, 0.1))
    found = site.checked()
    assert [(each.answer, each.subject) for each in found.verdict.reasons] == [("fail", f"({first.folder.name})")]
    assert not found.hosts and "import --node" in " ".join(remarks(found))
    site.add(bad, node="n1"), site.add(hpl(100, 0.1), node="n2")
    assert site.checked().hosts == "n1"
    site.add(bad, device="CPU: EPYC")
    assert site.checked().hosts == "n1"
    site.add(hpl(100, 0.1), node="n1", device="CPU: EPYC")
    assert site.checked().verdict.answer == "pass"


def test_the_gate_counts_each_of_tonights_nameless_logs(site):
    site.add(*(hpl(100 + night / 10, night) for night in range(6)), hpl(100, 4.9, verdict="FAILED"))
    assert site.gated().answer == "fail"


def test_a_log_that_names_its_node_keeps_it_and_a_bad_name_is_refused(site):
    [found] = site.add(hpl(100, 0, "n1"), node="n2")
    assert found.records[0].origin.node == "n1" and "--node is not used" in found.notes[0]
    with pytest.raises(UserError, match="is not a Slurm host list"):
        site.add(hpl(100, 0), node="n[1")


def test_a_run_that_was_cut_short_fails_its_node_until_a_whole_one_follows(site):
    site.add(hpl(100, 0, "n1"), hpl(None, node="n1"), written=1)
    assert site.checked().hosts == "n1"
    site.add(hpl(100.1, 2, "n1"))
    assert site.checked().verdict.answer == "pass"


def test_logs_of_one_node_make_one_series_although_its_processor_is_unknown(site):
    found = site.add(*(hpl(100 + night / 10, night, "n1") for night in range(4)), hpl(99, 3, "n2"), device=None)
    assert all("names no processor" in each.notes[0] for each in found)
    assert sorted(history(site.results()).series["sweeps"]) == [1, 4]
    assert site.results().rows["device"].nunique() == 2


def nights(gflops, count=12, nodes=("n1", "n2", "n3", "n4", "n5", "n6")):
    values = ((gflops(night, node), night + at / 100, node) for night in range(count) for at, node in enumerate(nodes))
    return [hpl(value + time / 1000, time, node) for value, time, node in values if value]


def test_a_node_whose_logs_have_stopped_fails_the_gate_and_is_named_by_check(site):
    site.add(*nights(lambda night, node: 100 * (node != "n2" or night < 8)))
    assert [(each.subject, each.why) for each in site.gated().reasons] == [
        ("hpl base gflops on n2", "no log since 2027-01-08")
    ]
    assert "Those of n2 are over two days older" in " ".join(remarks(site.checked()))


def test_a_step_on_all_nodes_is_one_change_and_leads_the_report(site):
    site.add(*nights(lambda night, node: 100 if night < 7 else 85))
    assert list(history(site.results()).changes["scope"]) == ["all"]
    assert "It slowed down on 2027-01-08" in render_results(site.results())


def test_the_report_names_the_node_of_a_wrong_answer_when_no_result_is_sound(site):
    site.add(hpl(100, 0, "n1"), hpl(101, 0, "n2"), hpl(102, 0, "n3", "FAILED"))
    assert "1 result of hpl on n3 failed validation" in render_results(site.results())
