"""Turn a tally into a burn-in's result: its speeds, its verdict and its alarms."""

from collections.abc import Iterator, Mapping

from workloads.burn_in.tally import Tally
from workloads.burn_in.unit import Gauge
from workloads.contract import Check, Metric, Readings, Scalar

METHOD = "every result of every unit on every SM, bit for bit"


def readings_of(
    tally: Tally, minutes: float, step_s: float | None, gauges: Mapping[str, Gauge], about: Mapping[str, Scalar]
) -> Readings:
    """`about` holds the details that stay the same throughout."""
    metrics = {
        name: Metric(rate / gauges[name].scale, gauges[name].unit, kind=gauges[name].kind)
        for name, rate in tally.work.rates().items()
    }
    missed = sum(tally.flips_missed.values())
    details = {
        "minutes_done": round(tally.elapsed_s / 60, 2),
        "errors": tally.errors,
        "flips_injected": tally.flips_caught + missed,
        "flips_caught": tally.flips_caught,
        "memory_passes": tally.memory_passes,
        "mean_power_w": tally.mean_power_w(),
        "hottest_c": tally.hottest_c,
        "jobs": tally.jobs,
        **about,
    }
    alarms = list(_alarms(tally))
    message = ", ".join(_summary(tally, minutes, step_s, len(alarms)))
    error = tally.errors + missed + len(tally.uncovered)
    return Readings(metrics, Check(error, 0, METHOD, message, details, alarms, tally.curves.table()))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{f'{count:,}' if count else 'no'} {noun}s"


def _summary(tally: Tally, minutes: float, step_s: float | None, alarms: int) -> Iterator[str]:
    yield f"{min(round(tally.elapsed_s / 60, 1), minutes):g} of {minutes:g} min"
    if step_s:
        yield f"half of it at rest, in steps of {step_s:g} s"
    if tally.paused_s >= 1:
        yield f"paused for {tally.paused_s:,.0f} s"
    if tally.untimed_s >= 1:
        yield f"disturbed for {tally.untimed_s:,.0f} s"
    if power_w := tally.mean_power_w():
        yield f"{power_w:.0f} W"
    if tally.hottest_c is not None:
        yield f"up to {tally.hottest_c:.0f} °C"
    yield _counted(tally.errors, "wrong result")
    if alarms:
        yield _counted(alarms, "alarm")
    for name, count in tally.flips_missed.items():
        yield f"the check of {name} missed {_counted(count, 'injected flip')}"
    for name, count in tally.uncovered.items():
        yield f"{name} ran on only {_counted(count, 'SM')} for a while"


def _alarms(tally: Tally) -> Iterator[str]:
    for place, finding in tally.wrong.items():
        yield f"{_counted(finding.count, 'wrong result')} from {place}, first at {finding.first}: {finding.example}"
    if others := tally.errors - sum(finding.count for finding in tally.wrong.values()):
        yield f"{_counted(others, 'further wrong result')}, too many to list"
    for name, finding in tally.troubles.items():
        yield f"{name}: {finding.count:,} during the run, first at {finding.first}"
    if slowed := tally.slowdown:
        cause = "heat" if any("thermal" in reason for reason in slowed.reasons) else "its power supply or heat"
        yield (
            f"the card held its clocks down for {slowed.seconds:,.0f} s because of {cause} "
            f"({', '.join(slowed.reasons)}), first at {slowed.first}"
        )
    if tally.fade:
        yield f"the card faded: it was {tally.fade.loss:.0%} slower than at its best at {tally.fade.moment}"
