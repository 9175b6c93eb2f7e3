"""Helpers that tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SAMPLES = Path(os.environ.get("RACKBENCH_SAMPLES") or ROOT.parent / "shared" / "samples")
RACKBENCH = [sys.executable, "-P", "-m", "orchestrator"]


def sample(name):
    """A real input that the project does not carry. Skips the test where there are none."""
    if not (SAMPLES / name).exists():
        pytest.skip(f"no sample {name}")
    return SAMPLES / name


def missing(what):
    """Skip for want of a program. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("RACKBENCH_REQUIRE_ALL") else pytest.skip)(what)


def rackbench(*words, cwd, env=None, status=0, timeout_s=180):
    """Run the command as a user would, and check its exit status."""
    done = subprocess.run(
        [*RACKBENCH, *map(str, words)],
        cwd=cwd,
        env={**os.environ, "COLUMNS": "200", **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def validated(case):
    """Run a case as the orchestrator does after timing it, and return its check."""
    case.run()
    case.reset()
    case.run()
    return case.check()
