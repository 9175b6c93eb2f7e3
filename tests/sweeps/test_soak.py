"""Kill children, workers, jobs and the submitter at random moments. Every point still gets exactly one outcome."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from folders import until

from orchestrator.records.jobs import jobs_of

pytestmark = pytest.mark.slurm
KILLS = 120
POINTS = 300
COMMANDS = {"child": "orchestrator.node.child", "worker": "submitit.core._submit", "copy": "orchestrator.cli.tracking"}


def ours(site, role):
    """Processes of this test alone: they work inside its folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if COMMANDS[role] in words and "python" in words[0] and process.cwd().startswith(str(site.path)):
                found.append(process)
    return found


def test_every_point_has_exactly_one_outcome(site):
    chance = random.Random(20270102)
    words = [f"workload.n=range({POINTS // 3})", "partition=local,a100,h100", "workload.act=dawdle"]
    words += ["workload.estimate_s=40", "measure.budget_s=0"]
    submitter = site.spawn("run", "workload=toy", "device=cpu", *words)
    until(lambda: list(site.path.glob("runs/*/plan.json")))
    kills = Counter()
    while kills.total() < KILLS and len(site.outcomes()) < POINTS:
        time.sleep(chance.expovariate(4))
        target = chance.choice(["child", "child", "worker", "worker", "job", "submitter", "copy"])
        if submitter.poll() is not None:
            submitter.communicate()
            submitter = site.spawn("resume")
        elif target == "submitter":
            os.killpg(submitter.pid, signal.SIGKILL)
            kills[target] += 1
        elif target == "job":
            if ids := site.slurm("squeue", "-h", "-r", "-o%i").split():
                site.slurm("scancel", "--quiet", chance.choice(ids))
                kills[target] += 1
        elif victims := ours(site, target):
            with suppress(psutil.Error):
                chance.choice(victims).kill()
                kills[target] += 1
    assert kills.total() == KILLS, kills
    assert len(kills) == 5, kills
    site.write("open", "")
    submitter.communicate(timeout=300)
    site.spawn("resume").communicate(timeout=300)
    records = site.sweep.records()
    assert sorted(record.point.index for record in records) == list(range(POINTS))
    assert sum(record.status != "ok" for record in records) <= kills["child"] + kills["worker"]
    assert [record_id for record_id, _ in site.mlflow_runs()] == sorted(record.id for record in records)
    assert "RUNNING" not in {status for _, status in site.mlflow_runs()}
    assert jobs_of(site.sweep, only_open=True) == []
