"""Whole runs against a made-up card and clock."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from workloads.burn_in import BurnIn, soak, workload
from workloads.burn_in.burner import ROUND_S, Batch, Launched, sort_out
from workloads.burn_in.curves import MOST_POINTS, Curves
from workloads.burn_in.faults import FAULT, Fault
from workloads.burn_in.memory import bytes_to_test
from workloads.burn_in.unit import TFLOPS
from workloads.card_watch import CardWatch, Sensors
from workloads.contract import BadInput, Context, RunFailed

START = 1_800_000_000  # 2027-01-15 08:00 UTC
UNITS = "fp16_tensor", "fp32"
SMS = frozenset(range(4))


class Killed(BaseException):
    pass


@dataclass
class Card(CardWatch):
    """The burner, the driver and the clock in one. `changes` tells how a batch differs from a healthy card's."""

    changes: object = lambda seconds: {}
    speed: object = lambda seconds: 1
    reported: object = lambda seconds: {}
    slowdowns: object = lambda seconds: ()
    shared: object = lambda seconds: False
    away_s: object = lambda seconds, queueing: 0  # for how long the host is stopped
    seconds: float = 0
    loads: list = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    busy_s: float = 0
    units = [SimpleNamespace(name=name, gauge=TFLOPS) for name in UNITS]
    sm_count, unwatched = len(SMS), ()

    def start(self, rounds):
        self.busy_s = rounds * ROUND_S
        self.loads.append((self.seconds, self.seconds + self.busy_s))
        self.late_s = self.away_s(self.seconds, True)
        self.seconds += self.late_s

    def finish(self, renew):
        took_s, self.busy_s = self.busy_s, 0
        self.seconds += took_s + self.away_s(self.seconds, False)
        work = dict.fromkeys(UNITS, 5e12 * took_s / 2 * float(self.speed(self.seconds)))
        timed = dict.fromkeys(UNITS, (took_s + self.late_s) / 2)
        healthy = {"seconds": timed, "work": work, "sms": dict.fromkeys(UNITS, SMS)}
        return Batch(**{**healthy, "flips_caught": 2, **self.changes(self.seconds)})

    def fit(self, batch):
        pass

    def sleep(self, seconds):
        self.seconds += seconds + 1e-4

    def sensors(self):
        power_w = 700 if self.busy_s else 100
        return Sensors(1500, power_w, 60 + self.seconds // 60, slowdowns=self.slowdowns(self.seconds))

    def is_shared(self):
        return self.shared(self.seconds)

    def troubles(self):
        return self.reported(self.seconds)


@pytest.fixture
def burn(monkeypatch):
    def run(card, minutes=2, resumed=None, **parameters):
        clock = SimpleNamespace(monotonic=lambda: card.seconds, time=lambda: START + card.seconds, sleep=card.sleep)
        monkeypatch.setattr(soak, "time", clock)
        monkeypatch.setattr(workload, "units_of_card", lambda *_: None)
        monkeypatch.setattr(workload, "Burner", lambda *_: card)

        def checkpoint(readings, state):
            card.checkpoints.append(SimpleNamespace(at=card.seconds, check=readings.check, state=json.dumps(state)))

        context = Context(checkpoint=checkpoint, resumed=resumed and json.loads(resumed), watch_card=lambda: card)
        return BurnIn(minutes, **parameters).prepare("base", context).run()

    return run


def once(at_s, **fields):
    return lambda seconds: fields if at_s <= seconds < at_s + 12 * ROUND_S else {}


def wrong_at(at_s):
    return once(at_s, errors=1, faults=[Fault("fp32", "on SM 3", "lane 7 was wrong")])


def test_ten_minutes_on_a_healthy_card_that_warms_up_raise_no_alarm(burn):
    noise = np.random.default_rng(0)
    card = Card(speed=lambda seconds: (0.94 + 0.06 * np.exp(-seconds / 60)) * noise.normal(1, 0.03))
    readings = burn(card, minutes=10)
    assert (readings.check.passed, readings.check.alarms) == (True, [])
    assert readings.check.message == "10 of 10 min, 700 W, up to 69 °C, no wrong results"
    assert readings.metrics["fp32"].value == pytest.approx(5 * 0.946, rel=0.01)
    assert max(np.diff([0, *(checkpoint.at for checkpoint in card.checkpoints), card.seconds])) < 60


def test_a_wrong_result_names_its_unit_sm_time_and_temperature_and_is_stored_at_once(burn):
    card = Card(wrong_at(72))
    check = burn(card).check
    assert not check.passed
    assert check.alarms == [
        "1 wrong result from fp32 on SM 3, first at 2027-01-15 08:01:12 UTC, 1.2 min into the run, at 61 °C: "
        "lane 7 was wrong"
    ]
    assert next(checkpoint.at for checkpoint in card.checkpoints if checkpoint.check.alarms) < 73


def test_a_killed_run_goes_on_from_its_last_checkpoint_and_keeps_its_findings(burn):
    def die(seconds):
        if seconds > 200:
            raise Killed
        return wrong_at(20)(seconds)

    first, second = Card(die), Card()
    with pytest.raises(Killed):
        burn(first, minutes=5)
    check = burn(second, minutes=5, resumed=first.checkpoints[-1].state).check
    assert 100 <= second.seconds < 160
    assert (check.passed, check.details["jobs"], check.details["errors"], len(check.alarms)) == (False, 2, 1, 1)
    assert check.curves["time_s"][-1] == pytest.approx(300, abs=2) and None not in check.curves["power_w"]


def test_a_card_that_falls_off_the_bus_leaves_the_drivers_reason(burn):
    def fall_off(seconds):
        if seconds > 10:
            raise RuntimeError("cudaErrorLaunchFailure")
        return {}

    card = Card(fall_off, reported=lambda seconds: {"Xid 79 events": 1} if seconds > 10 else {})
    with pytest.raises(RuntimeError):
        burn(card)
    assert card.checkpoints[-1].check.alarms[0].startswith("Xid 79 events: 1 during the run")


def test_what_the_driver_reports_is_an_alarm_with_its_count(burn):
    check = burn(Card(reported=lambda seconds: {"corrected ECC errors": int(seconds // 50)})).check
    assert check.passed and len(check.alarms) == 1
    assert check.alarms[0].startswith("corrected ECC errors: 2 during the run, first at 2027-01-15 08:00:5")


@pytest.mark.parametrize(
    ("speed", "fades"),
    [
        (lambda seconds: min(1, 1 - 0.12 * (seconds - 150) / 150), True),
        (lambda seconds: max(0.88, 1 - seconds / 800), False),
        (lambda seconds: 0.8 if 100 < seconds < 130 else 1, True),
        (lambda seconds: 0.3 if 100 < seconds < 101 else 1, False),
    ],
    ids=["slowly", "while warming up", "for a while", "one hiccup"],
)
def test_a_card_that_fades_raises_an_alarm(burn, speed, fades):
    alarms = burn(Card(speed=speed), minutes=5).check.alarms
    assert ["the card faded" in alarm for alarm in alarms] == [True] * fades


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (once(9, flips_missed={"fp32": 1}), "the check of fp32 missed 1 injected flip"),
        (lambda seconds: {"sms": {"fp32": SMS - {2}}} if 10 < seconds < 20 else {}, "fp32 ran on only 3 SMs"),
    ],
)
def test_a_run_that_did_not_check_everything_is_invalid(burn, changes, words):
    check = burn(Card(changes), minutes=0.5).check
    assert not check.passed and words in check.message


@pytest.mark.parametrize(
    ("slowdowns", "words"),
    [
        (lambda seconds: ["sw_thermal"], "for 30 s because of heat (sw_thermal), first at"),
        (lambda seconds: ["power_brake"] * (26 < seconds < 29), "for 3 s because of its power supply"),
        (lambda seconds: ["hw_slowdown"] * (seconds % 5 < 0.25), None),
    ],
    ids=["from the start", "at the very end", "for instants"],
)
def test_a_card_that_slows_itself_down_raises_an_alarm_although_its_speed_is_steady(burn, slowdowns, words):
    alarms = burn(Card(slowdowns=slowdowns), minutes=0.5).check.alarms
    assert [words in alarm for alarm in alarms] == [True] * bool(words)


def visited(first_s, last_s):
    def there(seconds):
        return first_s < seconds < last_s

    return Card(shared=there, speed=lambda seconds: 0.5 if there(seconds - 1) and there(seconds) else 1)


def test_a_short_visit_by_another_process_is_no_fade_and_leaves_the_rates_alone(burn):
    readings = burn(visited(100, 120), minutes=5)
    assert (readings.check.passed, readings.check.alarms) == (True, [])
    assert "disturbed for 19 s" in readings.check.message
    assert readings.metrics["fp32"].value == pytest.approx(5, rel=0.001)


def test_a_run_that_shares_its_card_for_long_fails_with_that_reason_and_no_alarm(burn):
    card = visited(100, 1000)
    with pytest.raises(RunFailed, match="another process was on the card for over 10% of the run"):
        burn(card, minutes=5)
    assert card.seconds < 135 and not card.checkpoints[-1].check.alarms


def test_a_card_whose_memory_is_taken_is_not_tested_in_part():
    assert bytes_to_test(0.9, 84e9, 85e9) == 75.6e9 and bytes_to_test(0.5, 3e9, 4e9) == 1.5e9
    assert bytes_to_test(0.01, 20e9, 85e9) == 0.2e9
    with pytest.raises(RunFailed, match=r"only 60\.0 of the card's 85\.0 GB are free"):
        bytes_to_test(0.9, 60e9, 85e9)


@pytest.mark.parametrize("while_queueing", [True, False])
def test_a_pause_is_made_up_for_and_slows_no_rate(burn, while_queueing):
    card = Card(away_s=lambda seconds, queueing: 13 * (10 < seconds < 11 and queueing == while_queueing))
    readings = burn(card, minutes=0.5)
    assert sum(end - start for start, end in card.loads) == pytest.approx(30, abs=0.3)
    assert readings.check.message.startswith("0.5 of 0.5 min, paused for 13 s, 700 W") and not readings.check.alarms
    assert readings.metrics["fp32"].value == pytest.approx(5)


def test_the_mean_power_comes_from_the_energy_counter_since_the_drivers_mean_lags(burn):
    class Lagging(Card):
        def sensors(self):
            energy_j = 690 * sum(min(end, self.seconds) - start for start, end in self.loads)
            return Sensors(1500, min(100 + 590 * self.seconds, 690), 60, 1e6 + energy_j)

    card = Lagging(away_s=lambda seconds, queueing: 13 * (10 < seconds < 11 and not queueing))
    assert burn(card, minutes=0.5).check.details["mean_power_w"] == 690


def test_stepping_follows_the_wall_clock_so_that_cards_step_together(burn):
    card = Card(seconds=3.3)
    check = burn(card, minutes=1, step_s=5).check
    assert all(start % 10 < 5 and end % 10 < 5 + ROUND_S for start, end in card.loads)
    assert sum(end - start for start, end in card.loads) == pytest.approx(30, abs=0.5)
    assert check.passed and check.details["mean_power_w"] == pytest.approx(400, abs=5)
    assert "half of it at rest, in steps of 5 s" in check.message


def test_a_flood_of_errors_leaves_the_state_small(burn):
    def flood(seconds):
        return {"errors": 10**6, "faults": [Fault("memory", f"at address {seconds + i}", "") for i in range(30)]}

    card = Card(flood)
    check = burn(card, minutes=1).check
    assert len(check.alarms) == 21 and "further wrong results" in check.alarms[-1]
    assert len(card.checkpoints) < 5 and len(card.checkpoints[-1].state) < 20_000


def test_the_curves_of_a_week_are_bounded_and_keep_their_shape():
    curves, week_s = Curves(), 7 * 86400
    for time_s in range(30, week_s, 60):
        curves.add(time_s, 60, {"power_w": 700 if time_s < week_s / 2 else 500, "sm_mhz": None})
    table = curves.table()
    assert MOST_POINTS / 2 <= len(table["time_s"]) == len(table["power_w"]) <= MOST_POINTS
    assert (table["power_w"][0], table["power_w"][-1], curves.mean("power_w")) == (700, 500, 600)
    assert set(table["sm_mhz"]) == {None}


def test_injected_flips_are_told_from_real_errors():
    unit = SimpleNamespace(name="l2", describe=lambda sm, place, *_: Fault("l2", str(place), ""))
    launched = [Launched(unit, flip_place, 0) for flip_place in (10, 11, 12)]
    logged = np.array([(10, 0, 1, 0, 0), (10, 0, 1, 0, 0), (10, 0, 1, 1, 0), (12, 0, 1, 2, 0)], FAULT)
    assert sort_out(launched, 4, logged) == (2, [Fault("l2", "10", "")] * 2, 2, {"l2": 1})
    assert sort_out(launched, 1003, logged)[0] == 1000


@pytest.mark.parametrize("parameters", [{"minutes": 0.4}, {"minutes": 10081}, {"minutes": 1, "step_s": 31}])
def test_impossible_lengths_are_refused(parameters):
    with pytest.raises((BadInput, msgspec.ValidationError), match="minutes"):
        msgspec.convert(parameters, BurnIn)
