"""A user's program, or Python class, as a workload."""

import json
import shutil

import psutil
import pytest
from support import ROOT


def program(here, script, more=""):
    here.write("prog.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    head = "defaults: [command, _self_]\nname: prog\nparams: {x: 1}\nargv: [./prog.sh, '${workload.params.x}']\n"
    here.write("conf/workload/prog.yaml", head + more)


RATE = "expect: PASSED\nmetrics:\n  rate: {pattern: 'Triad\\s+(\\S+)', unit: GB/s}\n"


def test_only_a_right_run_is_ok_and_every_output_is_kept(here):
    script = """echo "run $1" >&2
    case $1 in
      1) echo Triad 1; printf 'Triad 12.5\\r\\nPASSED \\377\\n';;
      2) echo Triad 12.5; echo PASSED; exit 3;;
      3) echo Triad 12.5;;
      4) echo PASSED;;
      5) echo Triad nan; echo PASSED;;
      6) echo Triad 1,234; echo PASSED;;
      7) kill -SEGV $$;;
      8) sleep 600 & echo $! > pid; wait;;
    esac"""
    program(here, script, RATE)
    here.run("workload=prog", "workload.params.x=range(1,9)", "workload.timeout_s=4", status=1)
    records = here.outcomes()
    assert [record.status for record in records] == ["ok", "failed", "invalid", *["failed"] * 5]
    assert [bool(record.metrics) for record in records] == [True] + [False] * 7
    assert records[0].metrics["rate"].value == 12.5
    causes = ["", "exit status 3", "PASSED", "nothing matches", '"nan"', '"1,234"', "SIGSEGV", "after 4 s"]
    for number, (record, cause) in enumerate(zip(records, causes, strict=True), 1):
        assert cause in record.message
        assert f"run {number}" in record.output
    left = int((here.path / "pid").read_text())
    assert not psutil.pid_exists(left) or psutil.Process(left).status() == psutil.STATUS_ZOMBIE


def test_arguments_never_pass_through_a_shell(here):
    program(here, 'printf "[%s]" "$@" "$THREADS"', "env: {THREADS: 4}\n")
    here.run("workload=prog", "workload.params.x='a b; touch hacked $(id) *'")
    assert here.outcomes()[0].output == "[a b; touch hacked $(id) *][4]"
    assert not (here.path / "hacked").exists()


def test_a_long_output_is_searched_whole_and_kept_at_both_ends(here):
    program(here, "echo first; seq 100000; echo Triad 7 PASSED; seq 100000; echo last", RATE)
    here.run("workload=prog")
    (record,) = here.outcomes()
    assert record.metrics["rate"].value == 7
    assert (record.output[:5], record.output[-5:], len(record.output) < 70_000) == ("first", "last\n", True)


def test_a_missing_program_fails_and_a_bad_pattern_is_refused(here):
    program(here, "", "metrics: {rate: {pattern: 'Triad'}}\n")
    assert "needs a group" in here.refusal("workload=prog")
    assert "not a regular expression" in here.refusal("workload=prog", "workload.expect='('")
    assert 'did you mean "higher"' in here.refusal("workload=prog", "+workload.metrics.rate.better=high")
    program(here, "")
    assert "not an executable" in here.run("workload=prog", "workload.argv=[./absent]", status=1).stderr


def test_tuning_is_a_sweep_and_best_ignores_a_faster_wrong_run(here):
    program(here, 'echo Triad $1; [ "$1" = 9 ] || echo PASSED', RATE + "tuning: [x]\n")
    here.run("workload=prog", "workload.params.x=2,5,9", status=1)
    (best,) = json.loads(here.cli("results", "--best", "--format", "json").stdout)
    assert (best["workload.params.x"], best["rate"]) == (5, 5)


@pytest.mark.parametrize(
    ("example", "workload", "device"),
    [
        ("command", "stream", "cpu"),
        ("python", "saxpy", "cpu"),
        pytest.param("command", "stream", "gpu", marks=pytest.mark.gpu),
        pytest.param("python", "saxpy", "gpu", marks=pytest.mark.gpu),
    ],
)
def test_the_examples_run(here, example, workload, device):
    shutil.copytree(ROOT / "examples" / example, here.path, dirs_exist_ok=True)
    here.run(f"workload={workload}", f"device={device}")
    (record,) = here.outcomes()
    assert next(iter(record.metrics.values())).value > 0
    assert bool(record.ceilings) == bool(record.telemetry) == (device == "gpu")
