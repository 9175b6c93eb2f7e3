import os

import pytest
from folders import running_cluster, until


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
    if drained := here.slurm("sinfo", "-h", "--states=drain", "--format=%N").strip():
        here.slurm("scontrol", "update", f"NodeName={drained}", "State=RESUME")
        here.slurm("scontrol", "reconfigure")  # a resumed node counts as not responding until it next reports
    until(lambda: set(here.slurm("sinfo", "-hN", "--format=%T").split()) == {"idle"})
