"""Each series with its changes, and where it stands today."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.level import Floats
from orchestrator.analysis.fleet.scores import CPU_SPREAD, KERNEL_SPREAD, PROGRAM_SPREAD, ZERO
from orchestrator.analysis.history.accepted import Acceptance
from orchestrator.analysis.history.changes import SHORTEST, Shape, shape
from orchestrator.analysis.history.events import events
from orchestrator.analysis.history.series import TASK, Sorted, sort_into_series
from orchestrator.analysis.table.results import Results
from orchestrator.errors import UserError

RECENT = (1, 2, 3, 5, 10)  # numbers of sweeps whose mean may show a loss that is not yet a step
DESCRIBED = [*TASK, "case", "device", "node", "gpu_slot", "metric", "unit", "better"]


class Standing(NamedTuple):
    """Where a series stands against its reference: its best level, or its best since it was last accepted."""

    sweeps: int
    noise: float
    gain: float  # the logarithm of today's level over the reference
    error: float  # the standard error of that
    recent_gain: float  # the same for the latest few sweeps, spikes and all, where they are surest to be slow
    recent_error: float
    recent_sweeps: int
    better_sweeps: int  # how many of the latest lie far above today's level, and are still too few to be a step
    last_gain: float  # as `gain`, for the last sweep's own value
    accepted_through: float  # a time, or NaN


@dataclass(frozen=True)
class History:
    # A row for each series, by its number: `DESCRIBED`, the fields of `Standing`, and its `latest` value and `level`.
    series: pd.DataFrame
    # A row for each series and sweep, in order: `sweep`, `created_at`, `value`, the fitted `level`, and `spike`.
    points: pd.DataFrame
    changes: pd.DataFrame  # a row for each change, oldest first; one that several nodes share is one row
    runs: pd.DataFrame  # as `Sorted.runs`, for the gate


def history(results: Results, accepted: Sequence[Acceptance] = (), metric: str | None = None) -> History:
    found = sort_into_series(results, metric)
    if found.runs.empty:
        raise UserError("every point of this selection was skipped, so it has no history")
    values, series = found.values, found.series
    logs = values["log"].to_numpy()
    edges = np.searchsorted(values["series"].to_numpy(), np.arange(len(series) + 1))
    own_timing = series["self_timed"].astype(bool) & ~series["survey"]
    assumed = np.select([series["on_cpu"], own_timing], [CPU_SPREAD, PROGRAM_SPREAD], KERNEL_SPREAD / 2)
    shapes = [shape(logs[edges[at] : edges[at + 1]], assumed[at]) for at in range(len(series))]
    starts, through = np.zeros(len(series), dtype=int), np.full(len(series), np.nan)
    for number, place, time in _acceptances(found, accepted):
        starts[number], through[number] = max(starts[number], place - edges[number]), np.fmax(through[number], time)
    standings = [
        _standing(logs[edges[at] : edges[at + 1]], shapes[at], starts[at], through[at]) for at in range(len(series))
    ]

    side = np.where(series["better"] == "higher", 1, -1)[values["series"]]
    points = found.runs.loc[values["run"], ["sweep", "created_at", "id", "order", "label"]].set_axis(values.index)
    points = points.assign(
        series=values["series"],
        log=logs,
        runs=values["runs"],
        value=_unlogged(side * logs),
        level=_unlogged(side * np.concatenate([[], *(each.levels for each in shapes)])),
        spike=np.concatenate([[], *(each.spikes for each in shapes)]).astype(bool),
    )
    last = points.iloc[edges[1:] - 1].set_axis(series.index)
    table = series[[*DESCRIBED, "site", "kin", "untimed", "lacking"]].join(
        pd.DataFrame(standings, series.index, Standing._fields)
    )
    table = table.assign(latest=last["value"], level=last["level"], record=last["id"], order=last["order"])
    table = table.assign(created_at=last["created_at"], runs=last["runs"], start=edges[:-1], accepted_from=starts)
    return History(table, points, events(results, table, points, shapes), found.runs)


def _unlogged(logs: Floats) -> Floats:
    values = np.exp(logs)
    return np.where(values < math.sqrt(ZERO), 0, values)


def _acceptances(found: Sorted, accepted: Sequence[Acceptance]) -> Iterator[tuple[int, int, float]]:
    """The series that each acceptance is of, the place of its value among all values, and its time."""
    if not accepted:
        return
    marks = pd.DataFrame([(each.record, each.metric, each.node, each.through) for each in accepted], dtype=object)
    marks = marks.set_axis(["id", "metric", "accepted_node", "through"], axis=1).merge(
        found.runs[["id", "line", "order"]]
    )
    series = found.series[["line", "metric", "node"]].assign(series=found.series.index)
    marks = marks.merge(series).merge(found.values[["series", "order"]].reset_index())
    marks = marks[(marks["node"] == marks["accepted_node"]) | (marks["node"] == "") | (marks["accepted_node"] == "")]
    yield from marks[["series", "index", "through"]].itertuples(index=False, name=None)


def _standing(logs: Floats, found: Shape, start: int, through: float) -> Standing:
    levels, noise = found.levels, found.noise
    accepted = not math.isnan(through)
    best = start + int(np.argmax(levels[start:]))
    reference, sweeps = float(levels[best]), max(SHORTEST, int(np.count_nonzero(levels == levels[best])))
    if accepted and found.spikes[start] and logs[start] < reference and best == start:
        # It was accepted before it was a step. If it was only a spike, the level that came after it counts again.
        reference = float(np.max(levels[start:], where=~found.spikes[start:], initial=logs[start]))
    shifts = [each for each in found.shifts if each.last > best]
    error = math.hypot(*(each.error for each in shifts)) if shifts else 0.0
    at_this_level = logs[max(start, 1, *(each.last for each in found.shifts)) :]
    recent = [
        (_robust_mean(at_this_level[-size:]) - reference, noise * math.sqrt(1 / size + 1 / sweeps), size)
        for size in RECENT
        if size <= len(at_this_level)
    ]
    if not accepted and len(logs) < 2 * SHORTEST and found.spikes[0] and logs[0] > reference:
        recent.append((float(levels[-1] - logs[0]), noise * math.sqrt(2), len(logs) - 1))
    surest = min(recent, key=lambda each: each[0] / each[1], default=(0.0, noise, 0))
    better = int(np.cumprod((found.spikes & (logs > levels))[::-1]).sum())
    gain = min(0.0, float(levels[-1]) - reference)
    return Standing(len(logs), noise, gain, error, *surest, better, float(logs[-1]) - reference, through)


def _robust_mean(logs: Floats) -> float:
    """The mean, but no lower than the upper median, so that one bad sweep does not drag down those after it."""
    values = sorted(logs.tolist())
    return float(max(sum(values) / len(values), values[len(values) // 2]))
