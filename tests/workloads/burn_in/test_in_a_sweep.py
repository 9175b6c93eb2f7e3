"""How a burn-in is planned, and how it shows while it runs."""

import pytest
from msgspec.structs import replace
from synthetic import card, record

from orchestrator.analysis.criteria.check import check
from orchestrator.analysis.criteria.rules import BUILT_IN, read_criteria
from orchestrator.analysis.fleet.health import fleet
from orchestrator.analysis.table.results import load
from orchestrator.cli.status import verdict_on
from orchestrator.config.compose import Composer
from orchestrator.errors import UserError
from orchestrator.plan.planning import Machine, plan_sweep
from orchestrator.records.checkpoints import Checkpoint, write_checkpoint
from orchestrator.records.jobs import Activity, Job, JobFiles, Request
from orchestrator.records.store import SweepFolder
from orchestrator.schedule import status
from orchestrator.schedule.scheduler import Standing


def plan_of(here, *words):
    return plan_sweep([["workload=burn_in", *words]], "s", Composer(here.path), Machine(lambda: True, lambda: 4)).plan


def test_it_runs_on_all_gpus_at_once_for_as_long_as_a_week(here):
    points = plan_of(here, "workload.minutes=10080").points
    assert [(point.gpu_slot, point.all_gpus) for point in points] == [(slot, True) for slot in range(4)]
    assert len({point.wave for point in points}) == 1
    assert points[0].estimate_s > 7 * 86400


def test_without_a_gpu_it_is_refused_and_no_cpu_variant_is_offered(here):
    with pytest.raises(UserError, match=r"\(device=cpu\); run it on a GPU, without device=cpu$"):
        plan_of(here, "device=cpu")


def begun(here, monkeypatch, alarmed=None):
    plan, folder = plan_of(here), SweepFolder(here.path / "runs" / "s")
    folder.write_plan(plan)
    job = Job(name="1", request=Request(partition="local"), points=(0, 1, 2, 3), created_at=0, host="n1", id="7")
    JobFiles(folder, "1").write_job(job)
    JobFiles(folder, "1").write_activity(Activity(pid=1, started_at=0, point=3, note="card 3"))
    monkeypatch.setattr(status, "_look", lambda *_: {job: Standing("RUNNING", "n1")})
    for point in plan.points:
        so_far = replace(
            record(gpu=card(node=f"g{point.index}")),
            point=point,
            message=f"card {point.index}",
            finished_at=0,
            alarms=("bad",) * (point.index == alarmed),
        )
        write_checkpoint(folder, Checkpoint(record=so_far, state={}))
    return folder, plan


def test_a_rule_about_alarms_is_undecided_while_it_runs_and_tells_of_a_long_silence(here, monkeypatch):
    folder, _ = begun(here, monkeypatch)
    (here.path / "c.yaml").write_text("rules: [{check: alarms}]")
    verdict = check(load(runs=folder.path.parent), read_criteria(str(here.path / "c.yaml"))).verdict
    assert verdict.answer == "undecided"
    assert any("no progress for" in reason.why and "rackbench status" in reason.why for reason in verdict.reasons)


def test_status_shows_each_cards_own_progress_and_fails_on_an_alarm_before_the_end(here, monkeypatch):
    folder, plan = begun(here, monkeypatch, alarmed=1)
    found = status.status_of(folder, plan)
    assert [(row.status, row.message) for row in found.points] == [("running", f"card {slot}") for slot in range(4)]
    assert verdict_on(found).answer == "fail"
    results = load(runs=folder.path.parent)
    assert list(check(results, BUILT_IN).failing.values()) == [["GPU 1: burn_in: hardware alarm: bad"]]
    assert fleet(results).verdict.answer == "fail"
