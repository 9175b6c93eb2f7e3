"""Hold measured values against a limit, allowing for their noise."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from orchestrator.analysis.criteria.noise import repeats_needed, with_noise
from orchestrator.analysis.criteria.outcome import Outcome
from orchestrator.analysis.criteria.rules import Rule
from orchestrator.analysis.criteria.slips import refuse_slips
from orchestrator.analysis.fleet.cards import STILL_SUSPECT, too_few
from orchestrator.analysis.fleet.counting import scored_then
from orchestrator.analysis.fleet.lapses import BAD, PASSED
from orchestrator.analysis.fleet.scores import ZERO, scored, signed_logs
from orchestrator.analysis.fleet.standing import SUBJECT
from orchestrator.analysis.table.identity import numbered
from orchestrator.analysis.table.metrics import TIME
from orchestrator.analysis.verdict import Answer
from orchestrator.errors import UserError, nearest
from orchestrator.notation import metric_name, number
from orchestrator.records.units import factor, is_duration

FAR_OFF = 0.1  # of the median
PRACTICAL_REPEATS = 100


class _Decision(NamedTuple):
    answer: Answer
    repeats: int | None = None  # as many as would decide it
    doubt: str = ""  # why it is undecided and what to do, with {} for the limit


def named(values: pd.DataFrame, rows: pd.DataFrame, details: Collection[str], rule: Rule) -> pd.DataFrame:
    """The values of the rule's metric: by name, which covers all its labels, or by a key: latency[bytes=8].

    It may also name one of the `details`, such as a burn-in's `minutes_done`.
    """
    own = values[(values["key"] == rule.metric) | (values["metric"] == rule.metric)]
    if own.empty:
        spelt = [name for name in values["metric"].unique() if metric_name(name) == rule.metric]
        own = values[values["metric"].isin(spelt)]
    if own.empty and rule.metric == TIME:  # a run that times itself has its wall time only in the record
        own = _column(values, rows, TIME, unit="s", kind="time")
    if own.empty and len(values) and rule.metric in details and rule.kind != "within":
        if rule.unit:
            found = pd.to_numeric(rows[rule.metric], errors="coerce").median()
            raise UserError(
                f"{rule.place}: {rule.metric} has no unit in the records, where it is about {_amount(found, '')}; "
                f"write {rule.kind} as a plain number to match"
            )
        own = _column(values, rows, rule.metric, unit="", kind="count")  # no noise either, so each run must meet it
    unseen = set(rows["workload"]) - set(rows.loc[rows["status"] == "ok", "workload"])  # these might have had it
    if own.empty and len(values) and not unseen:
        known = [*values["key" if "[" in rule.metric else "metric"].unique(), *sorted(details)]
        raise UserError(
            f'{rule.place}: the results that it selects have no metric "{rule.metric}"; {nearest(rule.metric, known)}'
        )
    return own


def _column(values: pd.DataFrame, rows: pd.DataFrame, name: str, *, unit: str, kind: str) -> pd.DataFrame:
    """A column of the rows, in the form of `values`."""
    own = values.drop_duplicates("row")
    numbers = pd.to_numeric(rows.loc[own["row"], name], errors="coerce").astype(float).to_numpy()
    own = own.assign(metric=name, key=name, labels="", value=numbers, unit=unit, kind=kind, better="lower", judged=True)
    return own.assign(log=signed_logs(own)).dropna(subset="value")


def grades(values: pd.DataFrame, rule: Rule, groups: pd.DataFrame) -> "pd.Series[int]":
    """Whether each run of a group, old or new, met the rule. One that did not counts until it is cleared."""
    if (values := values[values["row"].isin(groups.index)]).empty:
        return pd.Series(dtype=int)
    if rule.kind == "within":
        values = scored_then(values, groups).dropna(subset="gain")
        missed = values["gain"] < np.where(values["better"] == "higher", np.log1p(-rule.limit), -np.log1p(rule.limit))
    else:
        side, keys = 1 if rule.kind == "min" else -1, ["ran", "key", "unit", "subject", "order"]
        units = numbered(values, ["unit", "kind"])
        scales = np.array(
            [_scale(unit, kind, rule) for unit, kind in values[["unit", "kind"]][~units.duplicated()].values]
        )
        margins = side * (values["value"] * scales[units] - rule.limit)
        runs = margins.groupby(numbered(values, keys))
        missed = runs.transform("median").mask(values["kind"] == "count", runs.transform("min")) < 0
    return pd.Series(np.where(missed, BAD, PASSED), values["row"], dtype=int)


def against_limit(values: pd.DataFrame, rows: pd.DataFrame, rule: Rule) -> Iterator[Outcome]:
    """For `min` and `max`. A count has no noise: each of its runs must meet the limit."""
    if not values["current"].any():
        return
    tests = _with_origin(with_noise(values, values["current"]), rows)
    scales = {
        (unit, kind): _scale(unit, kind, rule) for unit, kind in tests[["unit", "kind"]].drop_duplicates().to_numpy()
    }
    for (unit, kind), scale in scales.items():
        own = tests[(tests["unit"] == unit) & (tests["kind"] == kind)]
        refuse_slips(rule, unit, kind, own["better"].iloc[0], scale * own["value"].median())
    side = 1 if rule.kind == "min" else -1
    for test, (nodes, gpu) in zip(tests.to_dict("records"), rows.loc[tests["row"], SUBJECT].to_numpy(), strict=True):
        if rule.limit and _no_time(test):
            yield _untimed(nodes, gpu, test)
            continue
        exact = test["kind"] == "count" or rule.limit <= 0 or test["lowest"] < 0
        scale, unit = scales[test["unit"], test["kind"]], rule.unit or test["unit"]
        worst = scale * test["lowest" if side > 0 else "highest"]
        value = worst if exact else scale * test["value"]
        margin = side * (value - rule.limit) / abs(rule.limit) if rule.limit else math.nan
        if exact:
            judged = _Decision("pass" if side * (value - rule.limit) >= 0 else "fail")
        else:
            judged = _decide(side * math.log(max(value, ZERO) / rule.limit), test, side * (worst - rule.limit) >= 0)
        why = _why(_measured(test["key"], value, worst, unit), side, _amount(rule.limit, unit), judged)
        yield Outcome(
            nodes,
            gpu,
            judged.answer,
            why,
            test["key"],
            value,
            unit,
            rule.limit,
            100 * margin,
            test["runs"],
            judged.repeats,
        )


def against_peers(values: pd.DataFrame, rows: pd.DataFrame, rule: Rule) -> Iterator[Outcome]:
    """For `within`. The limit is a share of what healthy peers reach, which is their median while most are healthy."""
    if values.empty:
        return
    for nodes, gpu in rows.loc[values.loc[values["current"] & (values["value"] < 0), "row"], SUBJECT].to_numpy():
        yield Outcome(nodes, gpu, "undecided", f"{rule.metric} is negative, so it has no ratio to its peers")
    tests = scored(values, rows)
    noisy = with_noise(values, values["order"] == values.groupby(["ran", "subject"])["order"].transform("max"))
    keys = ["ran", "key", "unit", "subject"]
    figures = ["value", "lowest", "highest", "noise", "reach", "erratic"]
    tests = _with_origin(tests.drop(columns=figures, errors="ignore").merge(noisy[[*keys, *figures]], on=keys), rows)
    for test in tests.to_dict("records"):
        nodes, gpu, key, value, unit = (test[name] for name in (*SUBJECT, "key", "value", "unit"))
        if math.isnan(test["gain"]):
            yield Outcome(nodes, gpu, "undecided", too_few(test["device"]), key, value, unit, runs=test["runs"])
            continue
        side = 1 if test["better"] == "higher" else -1
        usual = math.exp(side * (test["log"] - test["gain"]))
        limit = usual * (1 - side * rule.limit)
        if _no_time(test):
            yield _untimed(nodes, gpu, test)
            continue
        if usual < 2 * ZERO:  # of errors, that is as it should be; of a rate, it is not
            answer: Answer = "pass" if side < 0 and not value else "fail"
            why = "" if answer == "pass" else f"{key} is {_amount(value, unit)}, and its peers' is 0"
            yield Outcome(nodes, gpu, answer, why, key, value, unit, 0, runs=test["runs"])
            continue
        worst = test["lowest" if side > 0 else "highest"]
        judged = _decide(test["gain"] - side * math.log1p(-side * rule.limit), test, side * (worst - limit) >= 0)
        bound = f"{_amount(limit, unit)} (its peers reach {_amount(usual, unit)})"
        why = _why(_measured(key, value, worst, unit), side, bound, judged)
        why += f"; {STILL_SUSPECT}" if why and test["stale"] else ""
        margin = 100 * side * (value / limit - 1)
        yield Outcome(nodes, gpu, judged.answer, why, key, value, unit, limit, margin, test["runs"], judged.repeats)


def _with_origin(tests: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    return tests.assign(imported=rows.loc[tests["row"], "imported_from"].notna().to_numpy())


def _no_time(test: Mapping[Any, Any]) -> bool:
    """A time of zero would meet every limit, but it comes from a run that did nothing or a clock that is too coarse."""
    return bool(test["lowest"] <= 0 and test["judged"] and is_duration(test["unit"], test["kind"], test["better"]))


def _untimed(nodes: str, gpu: str, test: Mapping[Any, Any]) -> Outcome:
    why = f"{test['key']} is {_amount(test['lowest'], test['unit'])}, so it may not have been measured"
    return Outcome(nodes, gpu, "undecided", why, test["key"], test["lowest"], test["unit"], runs=test["runs"])


def _scale(unit: str, kind: str, rule: Rule) -> float:
    """What turns a value in `unit` into the rule's."""
    if not rule.unit and (not unit or kind == "count" or not rule.limit):
        return 1.0
    if not rule.unit:
        raise UserError(f"{rule.place}: {rule.kind} needs a unit, such as {rule.limit:g} {unit}")
    if (scale := factor(unit, rule.unit)) is None:
        raise UserError(f'{rule.place}: {rule.metric} is measured in "{unit}", which does not convert to "{rule.unit}"')
    return scale


def _decide(margin: float, test: Mapping[Any, Any], worst_meets_it: bool) -> _Decision:
    """More repeats would only hide the bad runs of an erratic node behind its median, so they are not advised."""
    if margin < -test["reach"]:
        return _Decision("fail")
    if not worst_meets_it and test["highest"] - test["lowest"] > FAR_OFF * test["value"]:
        if test["erratic"]:
            doubt = "against a limit of {}; its runs vary far more than those of its peers, so look at the node"
            return _Decision("undecided", None, doubt)
        if test["imported"]:
            doubt = "against a limit of {}; the runs of its log may be from different days or nodes"
            return _Decision("undecided", None, doubt)
    if margin > test["reach"]:
        return _Decision("pass")
    if (repeats := repeats_needed(margin, test["noise"], test["runs"])) and repeats <= PRACTICAL_REPEATS:
        return _Decision("undecided", repeats, f"within noise of the limit of {{}}; repeats={repeats} would decide it")
    advice = f"not even {PRACTICAL_REPEATS} repeats would decide it, so look at the node, or at the limit"
    return _Decision("undecided", None, f"too near the limit of {{}} to tell it from noise; {advice}")


def _measured(key: str, median: float, worst: float, unit: str) -> str:
    """One run that is far off makes a value undecided, and is what the user needs to see."""
    far = abs(worst - median) > FAR_OFF * abs(median)
    return f"{key} is {_amount(median, unit)}" + far * f" (but {_amount(worst, unit)} in its worst run)"


def _why(measured: str, side: int, limit: str, judged: _Decision) -> str:
    if judged.answer == "undecided":
        return f"{measured}, {judged.doubt.format(limit)}"
    return "" if judged.answer == "pass" else f"{measured}, {'under' if side > 0 else 'over'} the limit of {limit}"


def _amount(value: float, unit: str) -> str:
    return f"{f'{value:,.0f}' if float(value).is_integer() else number(value)} {unit}".strip()
