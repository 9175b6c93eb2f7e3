"""What the driver reports of a card while a long point runs."""

from types import SimpleNamespace

import pynvml
import pytest
from msgspec.structs import replace

from orchestrator.node import links
from orchestrator.node.gpu.card import Card
from orchestrator.node.gpu.troubles import TroubleWatch
from orchestrator.records.schema import Link


@pytest.fixture
def card(machine, fake_gpu, monkeypatch):
    """A card with a history, which is not this run's."""
    state = SimpleNamespace(ecc=[7, 1], xids=[], link=Link(kind="nvlink", name="4", up=True, errors_before={"crc": 9}))
    state.answers = {
        "nvmlDeviceGetTotalEccErrors": lambda kind, counter: state.ecc[kind],
        "nvmlDeviceGetRemappedRows": (2, 0, 0, 0),
        "nvmlDeviceGetPcieReplayCounter": 100,
        "nvmlDeviceGetCurrentClocksEventReasons": 0x4,
    }
    gpu = fake_gpu(0, answers=state.answers)
    nvml = machine(gpu).nvml

    def next_event(events, timeout_ms):
        if not state.xids:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)
        return SimpleNamespace(eventData=state.xids.pop())

    nvml.nvmlEventSetCreate, nvml.nvmlEventSetWait_v2 = object, next_event
    monkeypatch.setattr(pynvml, "nvmlDeviceRegisterEvents", lambda *_: None)
    monkeypatch.setattr(links, "nvlinks", lambda board: [state.link])
    state.watch = TroubleWatch(Card(gpu.uuid))
    return state


def test_what_happened_before_the_run_is_not_its_trouble(card):
    assert (card.watch.troubles(), card.watch.unwatched) == ({}, [])


def test_each_kind_of_trouble_is_counted_and_outlasts_a_card_that_stops_answering(card):
    card.ecc, card.xids = [10, 2], [79, 63, 63]
    card.answers.update(nvmlDeviceGetRemappedRows=(2, 1, 1, 1), nvmlDeviceGetPcieReplayCounter=104)
    card.link = replace(card.link, up=False, errors_before={"crc": 14})
    expected = {
        "corrected ECC errors": 3,
        "uncorrected ECC errors": 1,
        "remapped memory rows": 1,
        "pending row remaps": 1,
        "failed row remaps": 1,
        "PCIe replays": 4,
        "crc errors on NVLink 4": 5,
        "losses of NVLink 4": 1,
        "Xid 63 events": 2,
        "Xid 79 events": 1,
    }
    assert card.watch.troubles() == expected
    card.answers.clear()
    assert card.watch.troubles() == expected


def test_what_the_driver_does_not_report_is_named(machine, fake_gpu):
    gpu = fake_gpu(0)
    machine(gpu)
    watch = TroubleWatch(Card(gpu.uuid))
    assert watch.troubles() == {}
    assert {"corrected ECC errors", "PCIe replays", "NVLink errors", "Xid events", "slowdowns"} <= set(watch.unwatched)


def test_a_slowdown_is_told_from_the_power_limit(card):
    assert card.watch.sensors().slowdowns == []
    card.answers["nvmlDeviceGetCurrentClocksEventReasons"] = 0x4 | 0x20 | 0x8
    assert card.watch.sensors().slowdowns == ["sw_thermal", "hw_slowdown"]
