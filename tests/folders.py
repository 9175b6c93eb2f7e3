"""A user's working folder, as tests drive and inspect it."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from support import RACKBENCH, ROOT, rackbench

from orchestrator.records.store import find_sweep

TOY = """\
_target_: toy.py:Toy
name: toy
n: 1
act: ok
sleep_s: 0
note: ""
block: 32
estimate_s: 0.01
timeout_s: 600
"""


class Folder:
    def __init__(self, path, env=None):
        self.path, self.env = path, dict(env or {})
        self.write("conf/workload/toy.yaml", TOY)
        shutil.copy(Path(__file__).with_name("toy.py"), path)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text, encoding="utf-8")
        return self.path / name

    def cli(self, *words, status=0, env=None):
        return rackbench(*words, cwd=self.path, env={**self.env, **(env or {})}, status=status)

    def run(self, *words, **options):
        """The toy, on the CPU and untracked, unless the words say otherwise."""
        return self.cli("run", "workload=toy", "device=cpu", "tracking=none", *words, **options)

    def spawn(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = {**os.environ, **self.env}
        return subprocess.Popen([*RACKBENCH, *words], cwd=self.path, env=env, start_new_session=True, **pipes)

    def refusal(self, *words):
        """The one line of a command that is refused with nothing submitted."""
        lines = self.run(*words, status=2).stderr.splitlines()
        assert len(lines) == 1, lines
        assert not list(self.path.glob("runs/*"))
        return lines[0]

    def slurm(self, *argv):
        return subprocess.run(argv, env={**os.environ, **self.env}, check=True, capture_output=True, text=True).stdout

    @property
    def sweep(self):
        return find_sweep(None, self.path / "runs")

    def outcomes(self):
        return [record for _, record in sorted(self.sweep.outcomes().items())]

    def statuses(self, status=0):
        return json.loads(self.cli("status", "--format", "json", status=status).stdout)

    def starts(self):
        """The toy's n, its process and the time, for each point that began."""
        log = self.path / "started.txt"
        rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [(int(n), int(pid), float(at)) for n, pid, at in rows]

    def mlflow_runs(self, store="mlflow.db"):
        """Record id and status of each run, straight from the database."""
        query = """SELECT value, status FROM runs JOIN tags USING (run_uuid)
                   WHERE key = 'rackbench.record' AND lifecycle_stage = 'active' ORDER BY value"""
        with closing(sqlite3.connect(self.path / store, timeout=30)) as database:
            return database.execute(query).fetchall()


@contextmanager
def running_cluster(*options):
    with tempfile.TemporaryDirectory(dir="/tmp") as root:  # short, for its sockets
        command = [sys.executable, ROOT / "slurm" / "cluster"]
        subprocess.run([*command, "up", "--dir", f"{root}/c", *options], check=True, stdout=subprocess.DEVNULL)
        try:
            yield {"SLURM_CONF": f"{root}/c/slurm.conf"}
        finally:
            subprocess.run([*command, "down", "--dir", f"{root}/c"], check=True)


def until(condition, timeout_s=90):
    give_up_at = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.05)
    return value
