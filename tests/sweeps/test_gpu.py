"""The worker on a real card."""

import pytest

pytestmark = pytest.mark.gpu
ON_GPU = ("device=gpu", "measure.sustain_s=0", "measure.budget_s=0.05")


def test_a_point_that_spoils_or_exhausts_cuda_fails_alone(here):
    here.run(*ON_GPU, "workload.act=poison_cuda,exhaust_cuda,ok", status=1)
    poisoned, exhausted, fine = here.outcomes()
    assert "llegal" in poisoned.message
    assert "memory" in exhausted.message
    assert fine.status == "ok"


def test_two_local_sweeps_never_share_the_card(here):
    words = "run", "workload=toy", "tracking=none", "workload.sleep_s=1", *ON_GPU
    here.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert [sweep.wait(120) for sweep in [here.spawn(*words), here.spawn(*words)]] == [0, 0]
    (_, _, first), (_, _, second) = here.starts()
    assert second - first > 1


def test_a_record_holds_telemetry_energy_and_ceilings_with_no_writable_home(here):
    here.run("workload=minibude", "variant=base", "device=gpu", env={"HOME": "/proc/none", "CUPY_CACHE_DIR": ""})
    (record,) = here.outcomes()
    assert record.gpu.uuid.startswith(("GPU-", "MIG-"))
    assert record.gpu.other_processes == 0
    assert record.timing.held
    assert record.timing.joules > 0
    assert record.timing.sustained_seconds > 0
    assert record.telemetry.sm_mhz > 0
    assert record.launches[0].registers > 0
    assert all(0 < amount / record.seconds <= record.ceilings[name] for name, amount in record.executed.items())


def test_a_card_of_another_model_fails_the_point(here):
    here.run(*ON_GPU, "partition.gpu_model=K80", status=1)
    assert 'declares gpu_model "K80"' in here.outcomes()[0].message
