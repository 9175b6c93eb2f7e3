"""All that a burn-in has found so far. It is bounded in size, and is the state from which another job goes on."""

import statistics
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from msgspec import Struct, field

from workloads.burn_in.burner import Batch
from workloads.burn_in.curves import Curves
from workloads.card_watch import Sensors

WINDOW_S = 5.0  # of load, in which every unit must have run on every SM
FADE_WINDOWS = 3  # a level is the median of this many, so one slow window is no fade
# A card has faded when it is this much slower than it was. As a healthy card warms up it leaks more power, and under
# its limit that costs it some speed, so it may fall further from a level that it had while it was cold.
FADE, FADE_FROM_COLD = 0.10, 0.15
COLD_S = 120.0  # from the start of each job
# Of a window. The driver may also report a slowdown for an instant, while the clock changes.
SLOWED_S = 1.0
MOST_FINDINGS = 20


class Moment(Struct, frozen=True):
    elapsed_s: float
    unix_time: float
    temperature_c: float | None

    def __str__(self) -> str:
        clock = datetime.fromtimestamp(self.unix_time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        temperature = "" if self.temperature_c is None else f", at {self.temperature_c:.0f} °C"
        return f"{clock}, {self.elapsed_s / 60:.1f} min into the run{temperature}"


class Finding(Struct):
    """Events of one kind, and the first of them."""

    count: int
    first: Moment
    example: str = ""


class Fade(Struct, frozen=True):
    loss: float
    moment: Moment


class Slowdown(Struct):
    """The time in which the card held its clocks down to protect itself."""

    seconds: float
    reasons: list[str]
    first: Moment


class Work(Struct):
    """By the name of the unit."""

    amounts: dict[str, float] = {}
    seconds: dict[str, float] = {}

    def add(self, batch: Batch) -> None:
        for name, amount in batch.work.items():
            self.amounts[name] = self.amounts.get(name, 0) + amount
            self.seconds[name] = self.seconds.get(name, 0) + batch.seconds[name]

    def rates(self) -> dict[str, float]:
        return {name: amount / self.seconds[name] for name, amount in self.amounts.items()}

    def speed(self) -> float:
        """The geometric mean of the rates, which is the same however a round is shared out."""
        return statistics.geometric_mean(self.rates().values())


class Tally(Struct):
    elapsed_s: float = 0.0
    untimed_s: float = 0.0  # of that, in which the card's speed was not its own
    paused_s: float = 0.0  # on top of it
    jobs: int = 0
    errors: int = 0
    wrong: dict[str, Finding] = {}  # by unit and place, for the first `MOST_FINDINGS` of those
    troubles: dict[str, Finding] = {}  # what the driver reported
    flips_caught: int = 0
    flips_missed: dict[str, int] = {}
    uncovered: dict[str, int] = {}  # unit → the fewest SMs that it ran on in a window, where that was not all
    memory_passes: int = 0
    work: Work = field(default_factory=Work)
    first_speed: float | None = None
    recent_speeds: list[float] = []  # of the last windows
    best_level: float = 0.0
    least_level: float = 0.0  # under which the card has faded
    fade: Fade | None = None  # the deepest
    slowdown: Slowdown | None = None
    hottest_c: float | None = None
    joules: float = 0.0
    metered_s: float = 0.0  # in which the card used them
    curves: Curves = field(default_factory=Curves)

    def add_checks(self, batch: Batch, moment: Moment) -> None:
        self.errors += batch.errors
        self.flips_caught += batch.flips_caught
        self.memory_passes += batch.memory_passes
        for name, count in batch.flips_missed.items():
            self.flips_missed[name] = self.flips_missed.get(name, 0) + count
        for fault in batch.faults:
            place = f"{fault.unit} {fault.where}"
            if place in self.wrong:
                self.wrong[place].count += 1
            elif len(self.wrong) < MOST_FINDINGS:
                self.wrong[place] = Finding(1, moment, fault.what)

    def add_time(self, seconds: float, sensors: Sensors, batch: Batch | None) -> None:
        """Count a stretch of load, or with no batch one whose speed says nothing."""
        relative_speed = None
        if batch:
            self.work.add(batch)
            speed = Work(dict(batch.work), dict(batch.seconds)).speed()
            self.first_speed = self.first_speed or speed
            relative_speed = speed / self.first_speed
        if sensors.temperature_c is not None:
            self.hottest_c = max(self.hottest_c or 0, sensors.temperature_c)
        values = {"sm_mhz": sensors.sm_mhz, "power_w": sensors.power_w, "temperature_c": sensors.temperature_c}
        self.curves.add(self.elapsed_s + seconds / 2, seconds, {"speed": relative_speed, **values})
        self.elapsed_s += seconds

    def mean_power_w(self) -> float | None:
        """The curve is the second choice: the driver's own mean lags a second behind the start of the load."""
        return round(self.joules / self.metered_s, 1) if self.joules else self.curves.mean("power_w")

    def add_slowdown(self, seconds: float, reasons: Collection[str], moment: Moment) -> None:
        """Take a window's."""
        if seconds >= SLOWED_S:
            found = self.slowdown or Slowdown(0, [], moment)
            self.slowdown = Slowdown(found.seconds + seconds, sorted({*found.reasons, *reasons}), found.first)

    def add_troubles(self, rises: Mapping[str, int], moment: Moment) -> None:
        for name, rise in rises.items():
            self.troubles.setdefault(name, Finding(0, moment)).count += rise

    def add_coverage(self, sms: Mapping[str, frozenset[int]], sm_count: int) -> None:
        for name, visited in sms.items():
            if len(visited) < sm_count:
                self.uncovered[name] = min(len(visited), self.uncovered.get(name, sm_count))

    def add_window_speed(self, speed: float, moment: Moment, *, is_cold: bool) -> None:
        self.recent_speeds = [*self.recent_speeds, speed][-FADE_WINDOWS:]
        if len(self.recent_speeds) < FADE_WINDOWS:
            return
        level = statistics.median(self.recent_speeds)
        self.best_level = max(self.best_level, level)
        self.least_level = max(self.least_level, level * (1 - (FADE_FROM_COLD if is_cold else FADE)))
        loss = 1 - level / self.best_level
        if level < self.least_level and loss > (self.fade.loss if self.fade else 0):
            self.fade = Fade(loss, moment)
