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
    for node in here.slurm("sinfo", "-hN", "--states=drain", "--format=%N").split():
        here.slurm("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")  # RESUME would mark it as not responding
    until(lambda: set(here.slurm("sinfo", "-hN", "--format=%T").split()) == {"idle"})
