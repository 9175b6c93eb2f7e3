"""The series that should have gone on, and have not."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.standing import left_out, members, wanted
from orchestrator.analysis.history.series import logged_nodes
from orchestrator.analysis.history.trends import History
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.table.selection import select

_SAME_SERIES = {"tracking", "study", "detach", "deadline_min", "repeats"}  # settings of `run` that change no series
_JOB = ["workload", "partition"]
_DAY_S = 86400
OVERDUE = 1.5  # of the usual time between a node's logs


class Absence(NamedTuple):
    why: str
    through: float  # the start of the latest sweep that lacks the series


def missing(results: Results, found: History) -> dict[int, Absence]:
    """Those whose node a later sweep of the workload left out, and those that their command has since run without.

    Logs have no sweep of all nodes, so there a node is missing once its next log is overdue.
    """
    rows = _on_every_node(results)
    ran = rows.drop_duplicates(["sweep", *_JOB])[["sweep", "created_at", *_JOB]].to_numpy()
    commands = {sweep: _command(results.plans[sweep].words) for sweep in ran[:, 0]}
    logged = logged_nodes(rows)  # a log has no command, and one of other nodes does not run the same thing again
    for sweep, names in set(zip(rows.loc[logged.index, "sweep"], logged, strict=True)):
        commands[sweep] |= {names}
    again = {(commands[sweep], *job): (sweep, time) for sweep, time, *job in ran}
    newest = {tuple(job): time for _, time, *job in ran}
    passed_over = {job: left_out(results, own) for job, own in rows.groupby(_JOB, observed=True)}
    silent = dict(_silent(rows.loc[logged.index]))

    runs = found.runs
    sweeps = runs.drop_duplicates("order").set_index("order")["sweep"]
    selected, chosen = set(sweeps), set(wanted(list(found.series["node"].unique()), *results.words))
    unfinished = set(runs.loc[runs["status"] != "ok", ["site", "sweep"]].itertuples(index=False, name=None))
    unselected = rows[rows["sweep"].isin({sweep for sweep, _ in again.values()} - selected)]
    nodes = members(unselected)
    took_part = set(zip(nodes, unselected.loc[nodes.index, "sweep"], strict=True))

    gone = {}
    for number, order, time, node, site, accepted, *job in found.series[
        ["order", "created_at", "node", "site", "accepted_through", *_JOB]
    ].itertuples():
        if accepted > time or (node and node not in chosen):
            continue
        last, then = again[commands[sweeps[order]], *job]
        lacks = (site, last) not in unfinished if last in selected else node and (node, last) not in took_part
        if why := passed_over[tuple(job)].get(node):
            gone[number] = Absence(f"left out: {why}", newest[tuple(job)])
        elif last != sweeps[order] and lacks:
            gone[number] = Absence(f"no result since sweep {sweeps[order]}", then)
        elif times := [silent[each, *job] for each in node.split(",") if (each, *job) in silent]:
            gone[number] = Absence(f"no log since {date.fromtimestamp(min(times))}", max(newest.values()))
    return gone


def _silent(logs: pd.DataFrame) -> Iterator[tuple[tuple[Hashable, ...], float]]:
    """Each node and workload whose logs came on three days or more and have stopped, with the time of the last."""
    nodes = members(logs := logs[logs["nodes"] != ""])
    logs = logs.loc[nodes.index, [*_JOB, "created_at"]].assign(node=nodes.to_numpy())
    newest = logs["created_at"].max()
    for key, times in logs.groupby(["node", *_JOB], observed=True)["created_at"]:
        days = np.diff(np.unique(np.round((times.max() - times) / _DAY_S)))
        if len(days) > 1 and newest - times.max() > OVERDUE * np.median(days) * _DAY_S:
            yield key, times.max()


def _on_every_node(results: Results) -> pd.DataFrame:
    """`node=gpu09` selects nothing of a sweep that gpu09 missed, so the other nodes have to show that it ran."""
    words = [word for word in results.words if word.key not in ("node", "nodes")]
    rows = results.rows if len(words) == len(results.words) else select(results.table.rows, words)
    return rows[rows["status"] != "skipped"]


def _command(words: Sequence[str]) -> frozenset[str]:
    return frozenset(word for word in words if word.partition("=")[0] not in _SAME_SERIES)
