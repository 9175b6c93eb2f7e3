"""The runs that gave no result, as part of a report's first sentence. An answer from the others alone would mislead."""

import contextlib
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.counting import counting_today
from orchestrator.analysis.fleet.standing import members
from orchestrator.analysis.table.outcomes import for_verdict
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.table.selection import Filter, matches
from orchestrator.errors import UserError
from orchestrator.notation import heading, listed
from orchestrator.text import count
from orchestrator.views.html.blocks import MOST_NAMED, Answer, named_nodes

_FATES = {
    "failed": "failed",
    "invalid": "gave a wrong answer",
    "cancelled": "got cancelled",
    "pending": "had not finished",
    "running": "had not finished",
}


def with_failures(answer: Answer, results: Results, axis: Filter | None, *, latest: bool) -> Answer:
    """`latest` is for a verdict on a cluster, in which a run counts only as long as it does for `fleet`."""
    with contextlib.suppress(UserError):
        results = for_verdict(results)
    if not results.rows["status"].isin(_FATES).any():
        return answer
    clause = _clause(counting_today(results), None) if latest else _clause(results.rows, axis)
    if not clause:
        return answer
    joint = "and" if answer.tone in ("bad", "doubt") else "but"
    sentence = re.sub(r"\.(?= |$)", lambda _: f", {joint} {clause}.", answer.sentence, count=1)
    return replace(answer, sentence=sentence, tone="bad" if answer.tone == "bad" else "doubt")


def _clause(rows: pd.DataFrame, axis: Filter | None) -> str:
    """Such as "2 of 4 runs of stream with partition=h100 failed"."""
    is_lost = rows["status"].isin(_FATES)
    if not is_lost.any():
        return ""
    workloads = list(rows.loc[is_lost, "workload"].unique())
    alike, side = rows["workload"].isin(workloads) & (rows["status"] != "skipped"), ""
    if axis and axis.key != "workload":
        sides = {value: own for value, own in zip(axis.values, matches(rows, axis), strict=True) if is_lost[own].any()}
        if 0 < len(sides) <= MOST_NAMED and (on_them := np.logical_or.reduce(list(sides.values())))[is_lost].all():
            alike, side = alike & on_them, f" with {heading(axis.key)}={','.join(sides)}"
    lost, total = rows[is_lost], int(alike.sum())
    nodes = members(lost[lost["nodes"] != ""]).unique()
    share = f"{len(lost):,} of {total:,} runs" if len(lost) < total else f"all {count(total, 'run')}"
    fates = " or ".join(dict.fromkeys(fate for status, fate in _FATES.items() if (lost["status"] == status).any()))
    where = f" on {named_nodes(nodes)}" if len(nodes) and not side else ""
    return f"{'the only run' if total == 1 else share} of {listed(workloads, MOST_NAMED)}{side} {fates}{where}"
