"""Join the changes that nodes share, and say what else changed at the time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from orchestrator import hostlist
from orchestrator.analysis.fleet.causes import records_of
from orchestrator.analysis.fleet.level import Floats
from orchestrator.analysis.hardware.differences import differences, system_facts
from orchestrator.analysis.history.changes import LEAST_CHANGE, Shape, Shift
from orchestrator.analysis.table.identity import build_changes
from orchestrator.analysis.table.results import Results
from orchestrator.records.fields import fields_of
from orchestrator.records.schema import Record

Z_95 = 1.96
NEAR = 2  # sweeps by which noise can misplace a step
SHARP = 6  # a step of so many standard deviations is never misplaced
NEARLY_ALL = 0.8
SWEEPS_AROUND = 5
COLUMNS = [
    *(
        "workload",
        "variant",
        "case",
        "partition",
        "metric",
        "sweep",
        "date",
        "kind",
        "speedup",
        "low",
        "high",
        "scope",
        "nodes",
    ),
    *("gpu_slot", "changed", "accepted", "before", "after", "unit", "last_sweep", "problem", "settings", "series"),
]


@dataclass(frozen=True)
class _Change:
    series: int
    shift: Shift
    first: int  # the order of the sweep in which it began
    last: int
    reach: int  # and of the series' own sweep up to which noise may have misplaced its end


def events(results: Results, series: pd.DataFrame, points: pd.DataFrame, shapes: Sequence[Shape]) -> pd.DataFrame:
    """`scope` is "all" where nearly every node that ran then changed alike, else "one" or "some", and None where
    there was no other to hold it against. `series` lists the numbers of the series in which it was found."""
    facts = series.to_dict("records")
    columns = {name: points[name].to_numpy() for name in ("order", "log", "label", "sweep", "created_at", "level")}
    of_kin: dict[int, list[_Change]] = {}
    for number, (own, found) in enumerate(zip(facts, shapes, strict=True)):
        for shift in found.shifts:
            places = shift.first, shift.last, min(shift.last + 2 * NEAR, own["sweeps"] - 1)
            orders = (int(columns["order"][own["start"] + place]) for place in places)
            of_kin.setdefault(own["kin"], []).append(_Change(number, shift, *orders))
    kin = series.groupby("kin").indices
    clusters = [cluster for changes in of_kin.values() for cluster in _together(changes)]
    # Of a change on many nodes, what else changed is what the first and the last of them have in common.
    sides = [
        [_sides(each, facts[each.series], shapes[each.series], columns) for each in (own[0], own[-1])]
        for own in clusters
    ]
    records = records_of(results, (label for pairs in sides for pair in pairs for label in pair))
    rows = []
    for cluster, pairs in zip(clusters, sides, strict=True):
        ours, theirs = (_what_changed(results, pair, records) for pair in pairs)
        peers = [facts[number] for number in kin[facts[cluster[0].series]["kin"]]]
        rows.append(
            _row(cluster, facts, peers, columns) | {"changed": "; ".join(each for each in ours if each in theirs)}
        )
    table = pd.DataFrame(rows, columns=["created_at", *COLUMNS], dtype=object)
    numbers = dict.fromkeys(("created_at", "speedup", "low", "high", "before", "after"), float)
    table = table.astype(numbers | {"accepted": bool, "gpu_slot": "Int64"})
    return table.sort_values(["created_at", "speedup"], kind="stable")[COLUMNS].reset_index(drop=True)


def _together(changes: Sequence[_Change]) -> Iterator[list[_Change]]:
    """Changes of one direction and a like size, at one time. Drifts need only overlap."""
    clusters: list[list[_Change]] = []
    for each in sorted(changes, key=lambda each: each.first):
        for cluster in reversed(clusters):
            head = cluster[0]
            near = each.first <= max(head.reach, head.last + 2 * NEAR) and each.shift.kind == head.shift.kind
            alike = abs(each.shift.gain - head.shift.gain) <= max(abs(head.shift.gain) / 2, 4 * head.shift.error)
            if near and alike and each.shift.gain * head.shift.gain > 0 and each.series != cluster[-1].series:
                cluster.append(each)
                break
        else:
            clusters.append([each])
    for cluster in clusters:  # the middle one dates it best
        yield [cluster.pop(len(cluster) // 2), *cluster]


def _sides(change: _Change, own: Mapping[Any, Any], found: Shape, columns: Mapping[str, Any]) -> tuple[int, int]:
    """The labels of a result from before the change and one from after it."""
    doubt = 0 if abs(change.shift.gain) > SHARP * found.noise else NEAR
    before, after = max(change.shift.first - 1 - doubt, 0), min(change.shift.last + doubt, own["sweeps"] - 1)
    return columns["label"][own["start"] + before], columns["label"][own["start"] + after]


def _what_changed(results: Results, labels: tuple[int, int], records: Mapping[int, Record]) -> list[str]:
    old, new = (records[label] for label in labels)
    sweeps = results.rows["sweep"]
    facts = [system_facts(records[label], results.folders[sweeps.at[label]]) for label in labels]
    changed = [f"{each.name.removeprefix('gpu.')} {each.baseline} → {each.candidate}" for each in differences(*facts)]
    if old.origin.node != new.origin.node:
        changed.append(f"node {old.origin.node} → {new.origin.node}")
    elif old.gpu and new.gpu and old.gpu.uuid != new.gpu.uuid:
        replaced = old.point.gpu_slot is not None or old.gpu.pci_bus_id == new.gpu.pci_bus_id
        changed.append(f"{'the card was replaced' if replaced else 'another card'}: {old.gpu.uuid} → {new.gpu.uuid}")
    return [*changed, *build_changes(fields_of(old, "build"), fields_of(new, "build"))]


def _row(
    cluster: Sequence[_Change],
    facts: Sequence[Mapping[Any, Any]],
    peers: Sequence[Mapping[Any, Any]],
    columns: Mapping[str, Any],
) -> dict[str, Any]:
    head, members = cluster[0], [facts[each.series] for each in cluster]
    own = members[0]
    gain = float(np.mean([each.shift.gain for each in cluster]))
    error = math.hypot(*(each.shift.error for each in cluster)) / len(cluster)
    moves = [(peer, move) for peer in peers if (move := _move(peer, head, columns)) is not None]
    scope = None
    if len(moves) > 1:
        along = [peer for peer, move in moves if move / gain > 0.5]
        everywhere = len(along) >= max(NEARLY_ALL * len(moves), 2) and len({peer["node"] for peer in along}) > 1
        members = [*members, *along] if everywhere else members
        scope = "all" if everywhere else "one" if len({each["node"] for each in members}) == 1 else "some"
    first, last = own["start"] + head.shift.first, own["start"] + head.shift.last
    speedup, low, high = np.exp(np.clip([gain, gain - Z_95 * error, gain + Z_95 * error], None, 700))
    return {
        **{
            name: own[name]
            for name in ("workload", "variant", "case", "partition", "metric", "unit", "problem", "settings")
        },
        "sweep": columns["sweep"][first],
        "last_sweep": columns["sweep"][last],
        "created_at": columns["created_at"][first],
        "date": datetime.fromtimestamp(columns["created_at"][first]).date().isoformat(),
        "kind": head.shift.kind,
        "speedup": speedup,
        "low": low,
        "high": high,
        "scope": scope,
        "nodes": hostlist.compress(each["node"] for each in members if each["node"]),
        "gpu_slot": own["gpu_slot"] if len(members) == 1 else None,
        "accepted": all(_is_accepted(each.shift, facts[each.series], columns["level"]) for each in cluster),
        "before": columns["level"][first - 1],
        "after": columns["level"][last],
        "series": [each.series for each in cluster],
    }


def _is_accepted(shift: Shift, own: Mapping[Any, Any], levels: Floats) -> bool:
    """A drift that went on after it was accepted is not."""
    then, after = (levels[own["start"] + place] for place in (own["accepted_from"], shift.last))
    is_over = own["accepted_from"] >= shift.last or math.isclose(then, after, rel_tol=LEAST_CHANGE)
    return bool(own["accepted_from"] >= shift.first and is_over)


def _move(peer: Mapping[Any, Any], change: _Change, columns: Mapping[str, Any]) -> float | None:
    """How far a series moved across a change, which may be too little for it to have been found there."""
    own = slice(peer["start"], peer["start"] + peer["sweeps"])
    first, last = np.searchsorted(columns["order"][own], [change.first, change.last])
    before, after = columns["log"][own][:first][-SWEEPS_AROUND:], columns["log"][own][last:][:SWEEPS_AROUND]
    return (
        float(np.sort(after)[len(after) // 2] - np.sort(before)[len(before) // 2])
        if len(before) and len(after)
        else None
    )
