"""What `run` says of the points that failed."""

from support import rackbench
from synthetic import record, write_sweep

from orchestrator.schedule.status import status_of
from orchestrator.views.running.failures import troubles

ABORT = """--------------------------------------------------------------------------
MPI_ABORT was invoked on rank {0} in communicator MPI_COMM_WORLD
with errorcode -1.

NOTE: invoking MPI_ABORT causes Open MPI to kill all MPI processes.
You may or may not see output from other processes, depending on
exactly when Open MPI kills them.
--------------------------------------------------------------------------
srun: error: n{0}: task {0}: Exited with exit code 255
"""
OUTPUT = "ranks must be a cube\x1b\n" + "".join(map(ABORT.format, range(4))) + "srun: Job step aborted: Waiting.\n"


def aborted(task, how="Exited with exit code 255", output=OUTPUT):
    message = f"the program ended with exit status 255; task {task} on n{task}: {how}"
    return record(status="failed", message=message, output=output, repeat=task)


def said(runs, *records):
    folder = write_sweep(runs, records, "s")
    return "\n".join(troubles("s", folder.plan(), status_of(folder, folder.plan()).points))


def test_mpi_runs_that_failed_alike_share_a_block_with_the_programs_own_words(tmp_path):
    text = said(tmp_path / "runs", *map(aborted, range(3)))
    assert text.count("failed: ") == text.count("MPI_ABORT") == 1 and "srun" not in text
    assert "| ranks must be a cube\n" in text and "(first in task 1 on n1)" in text
    assert "`rackbench status s --output 2` shows all that it printed." in text
    assert rackbench("status", "s", "--output", "2", cwd=tmp_path).stdout == OUTPUT.replace("\x1b", "")
    assert "no finished point 3" in rackbench("status", "--output", "3", cwd=tmp_path, status=2).stderr


def test_what_slurm_knows_of_the_cause_is_kept(tmp_path):
    output = "slurmstepd: error: Detected 1 oom_kill event\nsrun: error: n1: task 1: Out Of Memory"
    text = said(tmp_path, aborted(0), aborted(1, "Out Of Memory", output))
    assert text.count("failed: ") == 2 and text.endswith("\n".join(f"    | {line}" for line in output.split("\n")))


def test_status_gives_each_time_in_a_unit_that_suits_it(tmp_path):
    write_sweep(tmp_path / "runs", [record(seconds, repeat=n) for n, seconds in enumerate((600.077, 2.5e-6))], "s")
    shown = rackbench("status", cwd=tmp_path).stdout
    assert "600.1 s" in shown and "2.500 µs" in shown
