"""Run the burner for as long as was asked, watch the card meanwhile, and report progress."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from workloads.burn_in.burner import ROUND_S, Batch, Burner
from workloads.burn_in.tally import COLD_S, WINDOW_S, Moment, Tally, Work
from workloads.card_watch import CardWatch, Sensors
from workloads.contract import RunFailed

BATCH_S = 0.25
FITTING_BATCHES = 5
FIRST_REPORT_S, REPORT_EVERY_S = 1.0, 30.0
LOOK_EVERY_S = 1.0  # at the driver's counters
RENEW_ROUNDS = 4  # a shorter batch would end before the host has drawn new problems
PAUSE_S = 0.5  # a host that is away for longer, as when its job is suspended, has left the card idle
MOST_UNTIMED = 0.1  # of the run


@dataclass
class Window:
    """The last few seconds of load."""

    load_s: float = 0.0
    sms: dict[str, frozenset[int]] = field(default_factory=dict)  # on which each unit ran
    work: Work = field(default_factory=Work)
    is_timed: bool = True
    slowed_s: float = 0.0
    slowdowns: set[str] = field(default_factory=set)

    def add(self, batch: Batch, seconds: float, sensors: Sensors, *, is_timed: bool) -> None:
        self.load_s += seconds
        self.sms = {name: sms | self.sms.get(name, frozenset()) for name, sms in batch.sms.items()}
        self.work.add(batch)
        self.is_timed &= is_timed
        self.slowed_s += seconds * bool(sensors.slowdowns)
        self.slowdowns.update(sensors.slowdowns)


@dataclass
class Soak:
    burner: Burner
    watch: CardWatch
    tally: Tally
    report: Callable[[], None]  # stores the tally

    def __post_init__(self) -> None:
        self._sensors, self._read_at_s = Sensors(), time.monotonic()
        self._troubles: Counter[str] = Counter()
        self._window = Window()
        self._is_shared = self._queued_late = self._was_paused = False
        self._looked_s, self._report_at_s = -math.inf, self.tally.elapsed_s + FIRST_REPORT_S
        self._warm_at_s = self.tally.elapsed_s + COLD_S
        self._reported_findings = self._findings()

    def run(self, duration_s: float, step_s: float | None) -> None:
        """With `step_s`, load and rest take turns by the wall clock, so that a cluster's cards step together."""
        try:
            for _ in range(FITTING_BATCHES):
                self.burner.fit(self._load(1))
            last_s = time.monotonic()
            while (left_s := duration_s - self.tally.elapsed_s) > 0:
                steps, into_step_s = divmod(time.time(), step_s) if step_s else (0, 0)
                seconds = min(BATCH_S, left_s, step_s - into_step_s if step_s else math.inf)
                earlier, batch = (self._sensors, self._read_at_s), None
                if steps % 2:
                    self._rest(seconds)
                else:
                    batch = self._load(max(round(seconds / ROUND_S), 1))
                now_s = time.monotonic()
                self._count(batch, seconds, now_s - last_s, *earlier)
                last_s = now_s
                self._require_the_card(duration_s)
                if self._is_report_due():
                    self.report()
        except Exception:  # a card that fails takes its CUDA context with it, and the driver knows why
            self._look()
            self.report()
            raise
        self._look()
        self._close_window()

    def _load(self, rounds: int) -> Batch:
        began_s = time.monotonic()
        self.burner.start(rounds)
        self._queued_late = time.monotonic() - began_s > PAUSE_S  # the card's timers ran on meanwhile
        self._read_card()
        batch = self.burner.finish(renew=rounds >= RENEW_ROUNDS)
        self.tally.add_checks(batch, self._moment())
        return batch

    def _rest(self, seconds: float) -> None:
        wake_s = time.monotonic() + seconds
        time.sleep(seconds / 2)
        self._read_card()
        time.sleep(max(wake_s - time.monotonic(), 0))

    def _count(self, batch: Batch | None, planned_s: float, wall_s: float, before: Sensors, before_s: float) -> None:
        """Add a batch or a rest to the tally, without any pause in it. `before` is the reading ahead of its own."""
        busy_s = sum(batch.seconds.values()) if batch and not self._queued_late else planned_s
        is_paused = wall_s - busy_s > PAUSE_S
        seconds = busy_s if is_paused else wall_s
        is_timed = not (self._is_shared or self._queued_late)
        self.tally.paused_s += wall_s - seconds
        self.tally.add_time(seconds, self._sensors, batch if is_timed else None)
        if not (is_paused or self._was_paused) and (self._sensors.energy_j or 0) >= (before.energy_j or math.inf):
            self.tally.joules += (self._sensors.energy_j or 0) - (before.energy_j or 0)
            self.tally.metered_s += self._read_at_s - before_s
        self._was_paused = is_paused
        if batch:
            self.tally.untimed_s += 0 if is_timed else seconds
            self._window.add(batch, busy_s, self._sensors, is_timed=is_timed)
            if self._window.load_s >= WINDOW_S:
                self._close_window()

    def _require_the_card(self, duration_s: float) -> None:
        if self.tally.untimed_s > MOST_UNTIMED * duration_s:
            why = "another process was on the card" if self._is_shared else "the host could not keep the card busy"
            raise RunFailed(f"{why} for over {MOST_UNTIMED:.0%} of the run, so the card cannot be judged")

    def _read_card(self) -> None:
        self._sensors, self._read_at_s = self.watch.sensors(), time.monotonic()
        if self.tally.elapsed_s - self._looked_s >= LOOK_EVERY_S:
            self._look()

    def _look(self) -> None:
        troubles = Counter(self.watch.troubles())
        self.tally.add_troubles(troubles - self._troubles, self._moment())
        self._troubles, self._looked_s, self._is_shared = troubles, self.tally.elapsed_s, self.watch.is_shared()

    def _close_window(self) -> None:
        window, self._window = self._window, Window()
        self.tally.add_coverage(window.sms, self.burner.sm_count)
        self.tally.add_slowdown(window.slowed_s, window.slowdowns, self._moment())
        if window.is_timed and window.load_s >= WINDOW_S:
            is_cold = self.tally.elapsed_s < self._warm_at_s
            self.tally.add_window_speed(window.work.speed(), self._moment(), is_cold=is_cold)

    def _is_report_due(self) -> bool:
        """A new kind of finding is stored at once, since the card may be about to take the node down."""
        if self._findings() == self._reported_findings and self.tally.elapsed_s < self._report_at_s:
            return False
        self._reported_findings, self._report_at_s = self._findings(), self.tally.elapsed_s + REPORT_EVERY_S
        return True

    def _findings(self) -> int:
        return len(self.tally.wrong) + len(self.tally.troubles) + bool(self.tally.fade) + bool(self.tally.slowdown)

    def _moment(self) -> Moment:
        return Moment(self.tally.elapsed_s, time.time(), self._sensors.temperature_c)
