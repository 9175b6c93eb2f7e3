"""Sort results into series: one metric of one task in one place, with a value for each sweep.

The build is no part of a series, as a new build is one of the changes to be found. Builds that run side by side in one
sweep are the exception, and so are nodes that Slurm chose.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.scores import of_speed, signed_logs
from orchestrator.analysis.table.identity import COMPILER, numbered
from orchestrator.analysis.table.metrics import untimed
from orchestrator.analysis.table.results import Results
from orchestrator.errors import UserError, nearest
from orchestrator.notation import cell, heading, metric_name

TASK = ["workload", "variant", "partition", "problem", "settings", "resources"]
_CHOSEN_BUILD = [*COMPILER, "build.command", "build.setup"]
_KEPT = [
    "id",
    "sweep",
    "created_at",
    "status",
    "message",
    "alarms",
    "device",
    "gpu_slot",
    "repeat",
    "on_cpu",
    "self_timed",
    "survey",
    "imported_from",
]


@dataclass(frozen=True)
class Sorted:
    # A row for each point, and for each node of a group. `label` is the point's in the results, `site` numbers its
    # task and place, and `node` is empty where any node would do.
    runs: pd.DataFrame
    series: pd.DataFrame  # by number: what it measures, its `site`, and its `kin`, which its other nodes share
    values: pd.DataFrame  # by series and time: `order` of the sweep, `log` of the median, of its `runs`, and one `run`


def sort_into_series(results: Results, metric: str | None = None) -> Sorted:
    runs = _runs(results, results.rows[results.rows["status"] != "skipped"])
    metrics = results.metrics()
    metrics = (_named(metrics, metric) if metric else of_speed(metrics)).drop(columns="id")
    metrics = metrics.assign(untimed=untimed(metrics))
    metrics["value"] = metrics["value"].mask(metrics["untimed"], 0)
    metrics = metrics.assign(log=signed_logs(metrics), what=numbered(metrics, ["key", "unit", "better"])).dropna(
        subset="log"
    )
    values = metrics[["row", "what", "log", "untimed"]].merge(
        runs[["label", "order", "line"]].assign(run=runs.index), left_on="row", right_on="label"
    )
    values["series"] = numbered(values, ["line", "what"])
    # A time of zero is no level to hold later sweeps against. It stays only in the latest, which it leaves undecided.
    latest = values["order"] == values.groupby("series")["order"].transform("max")
    lacking = _lacking(runs, values[latest])
    values = values[~values["untimed"] | latest]
    firsts = values.drop_duplicates("series").set_index("series").sort_index()
    kinds = metrics.drop_duplicates("what").set_index("what")[["key", "unit", "better", "kind"]]
    series = runs.loc[firsts["run"]].set_axis(firsts.index).assign(what=firsts["what"]).join(kinds, on="what")
    series = series.rename(columns={"key": "metric"}).assign(kin=numbered(series, ["task", "what"]))
    series["untimed"] = values.groupby("series")["untimed"].any()
    series["lacking"] = lacking
    nights = values.groupby(["series", "order"]).agg(log=("log", "median"), run=("run", "last"), runs=("run", "size"))
    return Sorted(runs, series, nights.reset_index())


def _lacking(runs: pd.DataFrame, latest: pd.DataFrame) -> "pd.Series[int]":
    """For each series, how many valid repeats of its latest sweep gave it no value."""
    valid = runs[(runs["status"] == "ok") & runs["order"].isin(latest["order"].unique())]
    repeats = valid.groupby(["line", "order"])["repeat"].nunique().rename("repeats")
    latest = latest.assign(repeat=runs.loc[latest["run"], "repeat"].to_numpy()).join(repeats, on=["line", "order"])
    return latest.groupby("series")["repeats"].first() - latest.groupby("series")["repeat"].nunique()


def logged_nodes(rows: pd.DataFrame) -> "pd.Series[str]":
    """For each imported row, the nodes that its log names, in one order."""
    nodes = rows.loc[rows["imported_from"].fillna("") != "", "nodes"].astype(object)
    return nodes.map({text: ",".join(sorted(text.split(","))) for text in nodes.unique()})


def _named(metrics: pd.DataFrame, name: str) -> pd.DataFrame:
    names = [each for each in metrics["metric"].unique() if name in (each, metric_name(each))]
    own = metrics[metrics["metric"].isin(names) | (metrics["key"] == name)]
    if own.empty:
        raise UserError(f'no result has the metric "{name}"; {nearest(name, metrics["metric"].unique())}')
    return own


def _runs(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    runs = rows[[*TASK, *_KEPT]].assign(
        label=rows.index, order=pd.factorize(rows["sweep"])[0], task=numbered(rows, TASK)
    )
    keys = runs[["task", "order"]].assign(
        repeat=rows["repeat"], slot=rows["gpu_slot"], nodes=pd.factorize(rows["nodes"])[0]
    )
    keys["build"] = numbered(rows, _CHOSEN_BUILD)
    side_by_side = _varies(keys, "build", ["order", "repeat", "slot", "nodes"])
    runs["task"] = numbered(keys.assign(build=keys["build"].where(side_by_side, -1)), ["task", "build"])
    runs["case"] = ""
    for name in _CHOSEN_BUILD if side_by_side.any() else ():
        differs = side_by_side & _varies(keys.assign(own=pd.factorize(rows[name])[0]), "own", ["order"])
        runs.loc[differs, "case"] += f" {name}=" + rows.loc[differs, name].astype(str)
    placed = rows["pinned"].astype(bool) | _varies(keys.assign(task=runs["task"]), "nodes", ["order", "repeat", "slot"])
    logged = logged_nodes(rows)
    runs["node"] = rows["nodes"].where(placed & ~rows.index.isin(logged.index), "").astype(object)
    runs["case"] = _cases(results, runs)
    runs["inputs"] = pd.factorize(rows["inputs_hash"])[0]
    if any("," in nodes for nodes in runs["node"].unique()):  # partners change, so a node counts by its median group
        runs = runs.assign(node=runs["node"].str.split(",")).explode("node")
    if len(logged):  # a log is a sweep with one group in it, so there is no median: the group is the place
        named = runs["label"].map(logged)
        runs["node"] = runs["node"].where(named.isna().to_numpy(), named.to_numpy())
    runs = runs.reset_index(drop=True)
    runs["site"] = numbered(runs, ["task", "node", "gpu_slot"])
    return runs.assign(line=numbered(runs, ["site", "inputs", "device"]))


def _cases(results: Results, runs: pd.DataFrame) -> "pd.Series[str]":
    """The words that tell each task from others of its workload and variant, such as n=512."""
    words = {}
    for _, tasks in runs.drop_duplicates("task").groupby(["workload", "variant"]):
        terms = [
            {**results.table.terms[problem], **results.table.terms[settings], "": resources}
            for problem, settings, resources in tasks[["problem", "settings", "resources"]].to_numpy()
        ]
        names = [name for name in {k: None for own in terms for k in own} if len({own.get(name) for own in terms}) > 1]
        names = [
            name for name in names if name.startswith("params.")
        ] or names  # a program's arguments follow from these
        for task, own, build in zip(tasks["task"], terms, tasks["case"], strict=True):
            told = (f"{heading(name)}={cell(own[name])}".lstrip("=") for name in names if own.get(name) is not None)
            words[task] = f"{' '.join(told)}{build}".strip()
    return runs["task"].map(words).astype(object)


def _varies(keys: pd.DataFrame, name: str, within: list[str]) -> "pd.Series[bool]":
    """For each row, whether its task ever has two values of a column among rows that agree in `within`."""
    groups = keys.groupby(["task", *within], dropna=False, sort=False)[name]
    tasks = np.unique(keys["task"][groups.transform("min") != keys[name]])
    return keys["task"].isin(tasks)
