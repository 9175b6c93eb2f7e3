"""The results that count today: the latest of each card, node and group, less those of groups that have lapsed."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet import causes
from orchestrator.analysis.fleet.fabric import link_values, switches_of
from orchestrator.analysis.fleet.groups import with_slowness
from orchestrator.analysis.fleet.lapses import BAD, MISSING, PASSED, SEVERAL, SLOW, UNCLEAR, Run, lapsed
from orchestrator.analysis.fleet.level import TOO_NOISY
from orchestrator.analysis.fleet.scores import scored
from orchestrator.analysis.fleet.standing import TASK, is_current, members, teams, went_wrong, with_subjects
from orchestrator.analysis.table.identity import numbered
from orchestrator.analysis.table.results import Results

# From the rows of groups, to a grade of `lapses` for some of them. A run takes the worst grade among its repeats.
Grader = Callable[[pd.DataFrame], "pd.Series[int]"]
BROAD = 0.9  # a sweep with this share of the nodes of the largest so far has its own peers


def counts(results: Results, rows: pd.DataFrame, grader: Grader | None = None) -> "pd.Series[bool]":
    """By default a group's run was good or bad as `fleet` sees it. A `grader` can hold it against a limit instead."""
    current = is_current(rows)
    if rows.loc[rows["group"], "order"].nunique() <= 1:
        return current
    groups = rows[rows["group"]]
    groups = _in_campaigns(groups.assign(task=numbered(groups, TASK), team=teams(groups), current=current))
    old = groups["current"] & (groups["order"] < groups.groupby("task")["order"].transform("max"))
    if (groups := groups[groups["task"].isin(groups.loc[old, "task"])]).empty:
        return current
    broke = went_wrong(groups)
    grades = (grader or partial(_against_peers, results))(groups).groupby(level=0).max()
    grades = grades.reindex(groups.index, fill_value=UNCLEAR).mask(groups["status"] != "ok", MISSING).mask(broke, BAD)
    traced = causes.traced_nodes(results, groups.index[groups["current"] & (groups["status"] == "failed")])
    groups = groups.assign(grade=grades, traced=pd.Series(traced, dtype=object).reindex(groups.index, fill_value=""))
    switches = switches_of(results, groups)
    gone = _has_lapsed(groups, switches)
    alike = numbered(groups, ["task", "settings", "on_cpu"])
    if broke.any() and alike.nunique() > groups["task"].nunique():  # other settings may not meet the fault
        gone = gone.where(~broke, _has_lapsed(groups.assign(task=alike), switches))
    return current & ~gone.reindex(rows.index, fill_value=False)


def counting_today(results: Results) -> pd.DataFrame:
    rows = with_subjects(results.rows)
    return rows[counts(results, rows)]


def scored_then(values: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each run of a group against its peers of that time, so that a change to the whole fabric makes none look slow.

    A small sweep, such as that of a single pair, is judged along with the last broad one. `rows` are those that a
    `Grader` is given.
    """
    ran = rows[["order", "team"]].assign(task=numbered(rows, [*TASK, "partition"]))
    nodes = members(rows[~ran.duplicated()])
    met = ran.loc[nodes.index].assign(node=nodes.to_numpy()).groupby(["task", "order", "node"]).size()
    sizes = (met >= SEVERAL).groupby(["task", "order"]).sum()
    eras = (sizes >= BROAD * sizes.groupby("task").cummax().clip(lower=1)).groupby("task").cumsum()
    values = values.assign(era=ran.join(eras.rename("era"), on=["task", "order"]).loc[values["row"], "era"].to_numpy())
    apart = {name: numbered(values, [name, "era"]) for name in ("ran", "task")}
    return scored(values.assign(**apart, subject=numbered(values, ["subject", "order"]), current=True), rows)


def _in_campaigns(groups: pd.DataFrame) -> pd.DataFrame:
    """Sweeps of one group each, as imported logs are, count as one sweep until they come back to a group.

    Otherwise a node that is bad with some partners would seem to be repaired whenever it met two of the others.
    """
    ran = groups[["task", "order", "team"]].drop_duplicates().sort_values(["task", "order"])
    ran["place"] = ran.groupby("task")["order"].rank(method="dense")
    singles = ran.drop_duplicates(["task", "order"], keep=False)
    starts: dict[tuple[int, int], int] = {}
    met: set[str] = set()
    start, last, last_team = 0, (-1, 0.0), ""
    for task, order, team, place in singles.to_numpy():
        if last != (task, place - 1) or (team in met and team != last_team):
            start, met = order, set()
        met.add(team)
        starts[task, order], last, last_team = start, (task, place), team
    if not starts:
        return groups
    orders = [starts.get((task, order), order) for task, order in groups[["task", "order"]].to_numpy().tolist()]
    latest = groups["order"].groupby([groups["task"], groups["nodes"], np.array(orders)]).transform("max")
    return groups.assign(order=orders)[groups["current"] | (groups["order"] == latest)]


def _against_peers(results: Results, rows: pd.DataFrame) -> "pd.Series[int]":
    rows, values = link_values(results, rows)
    tests = scored_then(values, rows).dropna(subset="gain")
    tests = with_slowness(tests, among=tests.groupby("order")["row"].transform("size"))
    noisy = tests["headline"] & (tests["seen"] > TOO_NOISY)
    signs = [tests["sure"] | (tests["dips"] > 0), tests["slow"], noisy]
    return pd.Series(np.select(signs, [BAD, SLOW, UNCLEAR], PASSED), tests["row"])


def _has_lapsed(groups: pd.DataFrame, switches: dict[str, str]) -> "pd.Series[bool]":
    keys = ["task", "order", "nodes"]
    # Only one of a run's repeats carries the grade of its speed, and the others are unclear.
    graded = groups.assign(grade=groups["grade"].replace(UNCLEAR, -1))
    runs = graded.sort_values(["order", "grade", "traced"]).drop_duplicates(keys, keep="last")
    runs = runs.assign(grade=runs["grade"].replace(-1, UNCLEAR))
    gone = [
        (task, run.order, run.nodes)
        for task, own in runs.groupby("task")
        for run in lapsed(list(map(Run, *(own[name].tolist() for name in Run._fields))), switches)
    ]
    return pd.Series(pd.MultiIndex.from_frame(groups[keys]).isin(gone) if gone else False, groups.index)
