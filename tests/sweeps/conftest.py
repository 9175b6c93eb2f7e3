import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest
from support import ROOT


@contextmanager
def running_cluster(*options):
    with tempfile.TemporaryDirectory(dir="/tmp") as root:  # short, for its sockets
        command = [sys.executable, ROOT / "slurm" / "cluster"]
        subprocess.run([*command, "up", "--dir", f"{root}/c", *options], check=True, stdout=subprocess.DEVNULL)
        try:
            yield {"SLURM_CONF": f"{root}/c/slurm.conf"}
        finally:
            subprocess.run([*command, "down", "--dir", f"{root}/c"], check=True)


@pytest.fixture(scope="module", params=["no accounting", "accounting"])
def cluster(request):
    accounting = ["--accounting"] if request.param == "accounting" else []
    with running_cluster("--set", "MaxArraySize=4", *accounting) as env:
        yield env


@pytest.fixture
def site(here, cluster):
    """The same, on a login node of the throw-away cluster."""
    here.env.update(cluster)
    yield here
    here.slurm("scancel", f"--user={os.getuid()}")
    for node in here.slurm("sinfo", "-hN", "--states=drain,down", "--format=%N").split():
        here.slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")
