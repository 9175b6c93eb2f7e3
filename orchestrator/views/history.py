"""Series and their changes as people read them."""

from datetime import date
from statistics import median

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.level import Floats
from orchestrator.analysis.history.changes import SHORTEST
from orchestrator.analysis.history.trends import History
from orchestrator.notation import amount, cell, duration, metric_name, percent, times
from orchestrator.text import count
from orchestrator.views.tables import MOST_ROWS, Column, Sheet, filled, left_off

BARS = "▁▂▃▄▅▆▇█"
SPARKLINE_WIDTH = 30
LEAST_RANGE = 0.05  # of the level: a steady series should look flat, and not show its noise at full height


def history_sheets(found: History, *, most_rows: int | None = MOST_ROWS) -> list[Sheet]:
    return [_series(found, most_rows), _changes(found.changes, most_rows), *_unsettled(found)]


def change_rows(found: History) -> pd.DataFrame:
    return found.changes.drop(columns="series")


def sparkline(values: Floats) -> str:
    """Each bar is the median of some sweeps, but for the last few, which have a bar each."""
    single = min(len(values), SPARKLINE_WIDTH // 6)
    earlier = (
        np.array_split(values[:-single], min(len(values), SPARKLINE_WIDTH) - single) if len(values) > single else []
    )
    bars = np.array([*(median(part.tolist()) for part in earlier), *values[-single:]])
    span = max(np.ptp(bars), LEAST_RANGE * np.median(bars)) or 1
    heights = (bars - (bars.max() + bars.min()) / 2) / span + 0.5
    return "".join(BARS[int(np.clip(height * len(BARS), 0, len(BARS) - 1))] for height in heights)


def _amount(value: float, unit: str) -> str:
    return duration(value) if unit == "s" else amount(value, unit)


def _what(rows: pd.DataFrame) -> list[Column]:
    def varying(name: str, spare: int = 0) -> Column:
        return Column(name, list(rows[name]) if rows[name].nunique() > 1 else [], spare=spare, key=True)

    return [
        Column("workload", list(rows["workload"]), key=True),
        varying("variant"),
        Column("case", list(rows["case"]), key=True),
        varying("partition", 1),
        Column("metric", list(map(metric_name, rows["metric"])), key=True),
    ]


def _series(found: History, most_rows: int | None) -> Sheet:
    changed = found.series.index.isin([each for numbers in found.changes["series"] for each in numbers])
    series = found.series.assign(steady=~changed, loss=found.series["gain"].where(changed, 0))
    shown = series.sort_values(["steady", "loss"], kind="stable").iloc[:most_rows]
    values = found.points["value"].to_numpy()
    days = [date.fromtimestamp(time).isoformat() for time in shown["created_at"]]
    columns = [
        *_what(shown),
        Column("node", list(shown["node"]), key=True),
        Column("GPU", list(map(cell, shown["gpu_slot"])), key=True),
        Column("sweeps", [f"{sweeps:,}" for sweeps in shown["sweeps"]], True, 3),
        Column("history", [sparkline(values[at : at + size]) for at, size in shown[["start", "sweeps"]].to_numpy()]),
        Column("last run", days if len(set(days)) > 1 else [], spare=1),
        Column("latest", [_amount(*each) for each in shown[["latest", "unit"]].to_numpy()], True),
        Column(
            "noise",
            [percent(100 * noise) if sweeps > 2 else "" for noise, sweeps in shown[["noise", "sweeps"]].to_numpy()],
            True,
            2,
        ),
        Column("of its best", [_ratio(np.exp(loss)) if loss else "" for loss in shown["loss"]], True),
    ]
    sweeps = count(found.runs["order"].nunique(), "sweep")
    caption = f"{len(series):,} series over {sweeps}, those that changed first"
    return Sheet("History", caption, filled(columns), left_off(len(series) - len(shown)))


def _changes(changes: pd.DataFrame, most_rows: int | None) -> Sheet:
    if changes.empty:
        return Sheet("", notes=["No series has a step or a drift."])
    shown = changes.iloc[-most_rows:] if most_rows else changes
    marks = {text: place for place, text in enumerate(filter(None, shown["changed"].unique()), 1)}
    where = [
        "all nodes" if scope == "all" else f"{nodes}{'' if pd.isna(slot) else f' GPU {slot}'}{' only' * bool(scope)}"
        for scope, nodes, slot in shown[["scope", "nodes", "gpu_slot"]].to_numpy()
    ]
    columns = [
        Column("date", list(shown["date"]), key=True),
        *_what(shown),
        Column("where", [text if len(text) < 40 else f"{text[:38]}…" for text in where]),
        Column("change", [f"{kind}{', accepted' * done}" for kind, done in shown[["kind", "accepted"]].to_numpy()]),
        Column("speed-up", list(map(_ratio, shown["speedup"])), True),
        Column("95% interval", [f"{_ratio(a)} to {_ratio(b)}" for a, b in shown[["low", "high"]].to_numpy()], True, 2),
        Column("first sweep", list(shown["sweep"]), spare=3),
        Column("also changed", [f"[{marks[text]}]" if text else "" for text in shown["changed"]]),
    ]
    notes = [*(f"[{mark}] {text}" for text, mark in marks.items()), *left_off(len(changes) - len(shown))]
    return Sheet(count(len(changes), "change"), "oldest first", filled(columns), notes)


def _unsettled(found: History) -> list[Sheet]:
    """What is no change yet, and should not pass for steady."""
    series = found.series
    last = found.points.iloc[series["start"] + series["sweeps"] - 1].set_axis(series.index)
    slow = last["spike"] & ((last["value"] < last["level"]) == (series["better"] == "higher"))
    counts = {
        "with too few sweeps to show a change": (series["sweeps"] < 2 * SHORTEST - 1).sum(),
        "far slower in the last sweep, which is not yet a step": slow.sum(),
    }
    notes = [f"Series {what}: {number:,}." for what, number in counts.items() if number]
    return [Sheet("", notes=notes)] if notes else []


def _ratio(ratio: float) -> str:
    """A change from or to zero has no ratio to speak of."""
    return "0×" if ratio < 1e-30 else "∞" if ratio > 1e30 else times(ratio)
