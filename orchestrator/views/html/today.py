"""Where the results of many sweeps stand today, by the gate of `history`, and which changes led there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import numpy as np
import pandas as pd

from orchestrator.analysis.history.accepted import Acceptance
from orchestrator.analysis.history.gate import USUAL_PERCENT, Concern, Kind, concerns, gate, slower
from orchestrator.analysis.history.trends import History, history
from orchestrator.analysis.table.outcomes import for_verdict
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.verdict import Reason, Verdict
from orchestrator.errors import UserError
from orchestrator.notation import cell, change, listed, metric_name
from orchestrator.text import count
from orchestrator.views.html.blocks import Answer, named_nodes
from orchestrator.views.html.drawing import short
from orchestrator.views.tables import tone

FEWEST_SWEEPS = 5
MOST_DETAILS = 3
LONGEST_REASON = 200
_TASK = ["workload", "variant", "case", "partition"]
_STATES: dict[Kind, str] = {
    "missing": "is missing",
    "slipping": "may have slowed down",
    "recovering": "seems to have recovered",
    "erratic": "is too erratic to judge",
    "unknown": "cannot be judged yet",
}
Row = Mapping[Any, Any]


@dataclass(frozen=True)
class Today:
    history: History
    verdict: Verdict

    @property
    def concerns(self) -> list[Concern]:
        """The gravest first."""
        kinds = get_args(Kind)
        return sorted(
            concerns(self.verdict), key=lambda each: (each.answer != "fail", kinds.index(each.kind), each.gain)
        )


def today_of(results: Results, accepted: Sequence[Acceptance]) -> Today | None:
    """The history and its gate, where something was measured in enough sweeps to have one.

    Each imported log is a sweep, so the logs of a workload have one only if they are from enough days.
    """
    refused = None
    try:
        results = for_verdict(results)
    except UserError as error:
        refused = Verdict((Reason("undecided", "the selection", str(error)),))
    rows = results.rows
    days = (rows["created_at"] // 86400).where(rows["imported_from"].notna())
    results = results.having(rows[days.isna() | (days.groupby(rows["workload"]).transform("nunique") >= FEWEST_SWEEPS)])
    if results.ok["sweep"].nunique() < FEWEST_SWEEPS:
        return None
    found = history(results, accepted)
    if not (found.series["sweeps"] >= FEWEST_SWEEPS).any():
        return None
    return Today(found, refused or gate(results, found, USUAL_PERCENT))


def answer(today: Today) -> Answer:
    found, changes = today.history, weightiest_first(today.history)
    alike: dict[tuple[Any, ...], list[Concern]] = {}
    for each in today.concerns:
        alike.setdefault((each.answer, each.kind, *(each.of[name] for name in _TASK)), []).append(each)
    groups = list(alike.values())
    states = [_state(found, own, changes) for own in groups[: MOST_DETAILS + 1]] or [_no_concern(today)]
    if more := len(groups[MOST_DETAILS + 1 :]):
        states.append(f"`rackbench history --fail-slower {USUAL_PERCENT}` lists {count(more, 'more result')}.")
    told = [_onset(own, changes) for own in groups[: MOST_DETAILS + 1] if own[0].kind == "slow"]
    untold = changes.drop([label for onset in told for label in onset.index])
    states += [] if today.verdict.reasons else [*_spikes(found), *_steady(found)]
    return Answer(states[0], [*states[1:], *_past(found, untold)], tone(today.verdict.answer))


def weightiest_first(found: History) -> pd.DataFrame:
    """Losses that are `standing` today, the largest first; then the other changes, the latest first."""
    changes = found.changes.iloc[::-1]
    lowest = pd.Series([found.series.loc[own, "gain"].min() for own in changes["series"]], changes.index, float)
    half_left = np.exp(2 * lowest) <= changes["speedup"]
    standing = half_left & (changes["speedup"] < 1) & ~changes["accepted"].astype(bool)
    changes = changes.assign(standing=standing, loss=changes["speedup"].where(standing, 1))
    return changes.sort_values("loss", kind="stable")


def named(rows: Sequence[Row]) -> str:
    """The task that some series or runs share, with the metric if they share that too."""
    row, metrics = rows[0], {each.get("metric", "") for each in rows}
    metric = metric_name(*metrics) if len(metrics) == 1 else ""
    return " ".join(filter(None, [row["workload"], row["variant"] != "base" and row["variant"], row["case"], metric]))


def _no_concern(today: Today) -> str:
    if today.verdict.reasons:
        return f"The present state is not judged: {today.verdict.reasons[0].why}."
    day = _day(today.history.runs["created_at"].max())
    return f"As of {day}, no result is more than {USUAL_PERCENT}% slower than its best level."


def _state(found: History, alike: Sequence[Concern], changes: pd.DataFrame) -> str:
    """One sentence for the metrics and nodes of a task that are in one state, with the reason of the worst."""
    worst, rows = alike[0], [each.of for each in alike]
    what, where, why = named(rows), _where(found, rows), short(worst.why, LONGEST_REASON).rstrip(".")
    if worst.kind == "broken":
        state = "went wrong" if worst.answer == "fail" else "has not finished"
        return f"The latest run of {what}{where} {state} ({why})."
    if worst.kind != "slow":
        return f"{what} {_STATES[worst.kind]}{where}: {why}."
    said = f"{what}{where} is {'up to ' * any(each.why != worst.why for each in alike)}{why}."
    for first in _onset(alike, changes).head(1).to_dict("records"):
        said += (
            f" It {'slowed down on' if first['kind'] == 'step' else 'began to drift on'} {first['date']}.{_also(first)}"
        )
    return said


def _onset(alike: Sequence[Concern], changes: pd.DataFrame) -> pd.DataFrame:
    """The latest loss of the worst series, and the losses of the others in the same sweep."""
    numbers, losses = {each.of["number"] for each in alike}, changes[changes["standing"]].sort_index(ascending=False)
    latest = losses.loc[[alike[0].of["number"] in own for own in losses["series"]]].head(1)
    along = losses.loc[[not numbers.isdisjoint(own) for own in losses["series"]]].drop(latest.index)
    return pd.concat([latest, along[along["sweep"].isin(latest["sweep"])]])


def _where(found: History, rows: Sequence[Row]) -> str:
    nodes, slots = {row["node"] for row in rows} - {""}, {cell(row["gpu_slot"]) for row in rows}
    if not nodes:
        return f" on {rows[0]['partition']}" * (found.series["partition"].nunique() > 1)
    peers = found.series[(found.series[_TASK] == [rows[0][name] for name in _TASK]).all(axis=1)]
    if len(nodes) > 1 and nodes == {*peers["node"]}:
        return " on all nodes" + f" of {rows[0]['partition']}" * (found.series["partition"].nunique() > 1)
    slot = slots.pop() if len(nodes) == len(slots) == 1 else ""
    return f" on {named_nodes(nodes)}{slot and ' GPU '}{slot}"


def _spikes(found: History) -> list[str]:
    """The gate forgives a bad sweep once a good one follows, but a reader wants to know of a recent one."""
    points = found.points[found.points["spike"] & (found.points["order"] > found.runs["order"].max() - FEWEST_SWEEPS)]
    higher = points["series"].map(found.series["better"]) == "higher"
    ratio = (points["value"] / points["level"]).where(higher, points["level"] / points["value"])
    if not (sweeps := points.loc[ratio < 1 / (1 + USUAL_PERCENT / 100), "sweep"].nunique()):
        return []
    return [f"In {sweeps} of the last {FEWEST_SWEEPS} sweeps a result was too slow, but that did not last."]


def _steady(found: History) -> list[str]:
    days = " to ".join(dict.fromkeys(map(_day, found.points["created_at"].agg(["min", "max"]))))
    sweeps = count(found.points["sweep"].nunique(), "sweep")
    return [f"No result has a step or a drift in {sweeps} ({days})."] if found.changes.empty else []


def _past(found: History, changes: pd.DataFrame) -> list[str]:
    """A sentence for each change. The metrics of a task that changed together share one."""
    alike: dict[tuple[Any, ...], list[Row]] = {}
    for row in changes.to_dict("records"):
        key = (row["speedup"] < 1, *(row[name] for name in (*_TASK, "sweep", "kind", "nodes", "accepted")))
        alike.setdefault(key, []).append(row)
    groups = list(alike.values())
    more = sum(map(len, groups[MOST_DETAILS:]))
    said = [_change(found, own) for own in groups[:MOST_DETAILS]]
    return [*said, *[f"The history below has {count(more, 'more change')}."] * bool(more)]


def _change(found: History, alike: Sequence[Row]) -> str:
    largest = max(alike, key=lambda row: max(row["speedup"], 1 / max(row["speedup"], math.ulp(0))))
    ratio, is_step = largest["speedup"], largest["kind"] == "step"
    size = slower(math.log(max(ratio, math.ulp(0)))) if ratio < 1 else change(ratio) if ratio < 1e3 else "far faster"
    series = found.series.loc[[number for row in alike for number in row["series"]]].to_dict("records")
    where = " on all nodes" if largest["scope"] == "all" else _where(found, series)
    how = f"{'became' if is_step else 'drifted'} {'up to ' * (len(alike) > 1)}{size}"
    accepted = ", which was accepted" * largest["accepted"]
    return f"{'On' if is_step else 'From'} {largest['date']}, {named(alike)} {how}{where}{accepted}.{_also(largest)}"


def _also(row: Row) -> str:
    return f" This changed at the same time: {listed(row['changed'].split('; '), 3)}." if row["changed"] else ""


def _day(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time):%Y-%m-%d}"
