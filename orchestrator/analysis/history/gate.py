"""The gate on today's level. It fails for as long as a series stays under its reference."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from scipy.special import ndtri

from orchestrator.analysis.fleet.scores import ZERO
from orchestrator.analysis.history.changes import LEAST_CHANGE, SHORTEST
from orchestrator.analysis.history.missing import missing
from orchestrator.analysis.history.trends import History
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.verdict import Reason, Verdict, judge, point_reasons
from orchestrator.notation import cell, change, metric_name, times
from orchestrator.text import count

USUAL_PERCENT = 5  # the limit of nightly.sh, unless it is given another
TONIGHT_S = 12 * 3600  # sweeps that began this long before the latest are one run with it
FALSE_DOUBTS = 0.02  # the chance that noise leaves a gate undecided, however many series it has
ONE_SIDED_95 = 1.645
MOST_SWEEPS_COUNTED = 10

Kind = Literal[  # from the gravest
    "broken",  # its latest run went wrong
    "missing",  # it lacks a value
    "slow",  # its level is too low
    "slipping",  # its last sweeps are too slow
    "recovering",  # its level is too low, but its last sweeps are not
    "erratic",  # it is too noisy for the limit
    "unknown",  # it is too short, or was not timed
]


@dataclass(frozen=True, kw_only=True)
class Concern(Reason):
    kind: Kind
    of: Mapping[Any, Any] = field(compare=False, repr=False)  # the series, with its `number`, or the run that broke
    gain: float = 0.0  # the logarithm of the loss that `why` tells of


def gate(results: Results, found: History, percent: float) -> Verdict:
    """Slower by `percent` means that the same work takes that much longer. The reasons are `Concern`s."""
    limit, tonight = math.log1p(percent / 100), _tonight(found)
    sure = -float(ndtri(FALSE_DOUBTS / max(len(found.series), 1) / 3))
    gone = missing(results, found)
    reasons = list(_broken(found, tonight))
    for series in found.series.reset_index(names="number").to_dict("records"):
        if series["number"] in gone:
            reasons.append(_concern("missing", series, gone[series["number"]].why))
        elif series["lacking"] and series["created_at"] >= tonight:
            reasons.append(_concern("missing", series, f"{count(series['lacking'], 'repeat')} did not report it"))
        elif reason := _too_slow(series, limit):
            reasons.append(reason)
        elif series["untimed"]:
            why = "its last sweep has a time of zero, so it may not have been measured"
            reasons.append(_concern("unknown", series, why))
        elif (reason := _doubt(series, limit, sure)) and (series["created_at"] >= tonight or _stands(reason)):
            reasons.append(reason)
    return judge(reasons, judged=len(found.series))


def concerns(verdict: Verdict) -> list[Concern]:
    return [reason for reason in verdict.reasons if isinstance(reason, Concern)]


def to_accept(results: Results, found: History) -> pd.DataFrame:
    """The series that are under their reference, if only in their latest sweeps, and those that have gone missing.

    `through` is later than a series' last value only if it is missing, so that accepting a loss excuses no absence.
    """
    series, gone = found.series, missing(results, found)
    through = [gone[number].through if number in gone else time for number, time in series["created_at"].items()]
    lower = (series["gain"] <= -LEAST_CHANGE) | (series["recent_gain"] < -4 * series["recent_error"])
    return series.assign(through=through)[lower | series.index.isin(list(gone))]


def accepting_helps(verdict: Verdict) -> bool:
    """Whether any failure is a loss or an absence. A point that failed has to be run again."""
    return any(each.kind in ("missing", "slow") for each in concerns(verdict))


def subject(series: Mapping[Any, Any]) -> str:
    metric = metric_name(series["metric"]) if series.get("metric", "seconds") != "seconds" else ""
    slot = cell(series["gpu_slot"])
    place = f"on {series['node'] or series['partition']}{slot and ' GPU '}{slot}"
    return " ".join(filter(None, [series["workload"], series["variant"], series.get("case"), metric, place]))


def _tonight(found: History) -> float:
    return float(found.runs["created_at"].max()) - TONIGHT_S


def _stands(doubt: Concern) -> bool:
    """Of a series that did not run tonight. Only a later run or an acceptance can clear a slow sweep."""
    return doubt.kind == "slipping" and not doubt.of["accepted_through"] >= doubt.of["created_at"]


def _broken(found: History, tonight: float) -> Iterator[Concern]:
    """The latest runs that went wrong: tonight's, and earlier ones of a series, unless its end has been accepted.

    Tonight's logs that name no node may each be of another, so all of them count.
    """
    runs = found.runs
    nameless = (runs["node"] == "") & runs["imported_from"].notna() & (runs["created_at"] >= tonight)
    runs = runs[nameless | (runs["order"] == runs.groupby("site")["order"].transform("max"))]
    excused = found.series["accepted_through"].fillna(-math.inf).groupby(found.series["site"]).max()
    runs = runs[(runs["created_at"] >= tonight) | (runs["created_at"] > runs["site"].map(excused))]
    for run in (
        runs[(runs["status"] != "ok") | (runs["alarms"] != "")].drop_duplicates(["site", "status"]).to_dict("records")
    ):
        for each in point_reasons(subject(run), run["status"], run["message"], [run["alarms"]] * bool(run["alarms"])):
            yield Concern(each.answer, each.subject, each.why, kind="broken", of=run)


def slower(gain: float) -> str:
    if gain <= math.log(ZERO) / 4:
        return "immeasurably worse"
    return f"{change(math.exp(gain))} ({times(math.exp(gain))} the speed)"


def _concern(kind: Kind, series: Mapping[Any, Any], why: str, gain: float = 0, repeats: int | None = None) -> Concern:
    answer: Literal["fail", "undecided"] = "fail" if kind in ("missing", "slow") else "undecided"
    return Concern(answer, subject(series), why, repeats, kind=kind, of=series, gain=gain)


def _last(sweeps: int) -> str:
    return "its last sweep was" if sweeps == 1 else f"its last {sweeps} sweeps were"


def _too_slow(series: Mapping[Any, Any], limit: float) -> Concern | None:
    """A repair needs as many sweeps as a loss to become a step, and until then the series is undecided."""
    gain, last, better = series["gain"], series["last_gain"], 0 if series["untimed"] else series["better_sweeps"]
    if -gain <= max(limit, LEAST_CHANGE):
        return None
    reference = "its best level" + ("" if math.isnan(series["accepted_through"]) else " since it was accepted")
    if not better:
        return _concern("slow", series, f"{slower(gain)} than {reference}", gain)
    if -last > max(limit, LEAST_CHANGE):
        why = f"{slower(last)} than {reference} in its last sweep, after being {change(math.exp(gain))}"
        return _concern("slow", series, why, last)
    more = count(max(SHORTEST - better, 1), "more such sweep")
    return _concern("recovering", series, f"its last sweep was back within the limit; {more} will confirm that")


def _doubt(series: Mapping[Any, Any], limit: float, sure: float) -> Concern | None:
    gain, recent, noise, sweeps = series["gain"], series["recent_gain"], series["noise"], series["sweeps"]
    unseen = ONE_SIDED_95 * noise * math.sqrt(1 / min(sweeps, MOST_SWEEPS_COUNTED) + 1 / sweeps) / 2
    if sweeps < SHORTEST:
        why = f"it has run in {count(sweeps, 'sweep')}, and the gate needs {SHORTEST} to know its usual speed"
        return _concern("unknown", series, why)
    if -recent > max(limit, sure * series["recent_error"]):
        why = f"{_last(series['recent_sweeps'])} {slower(recent)}; the next sweeps will show whether that lasts"
        return _concern("slipping", series, why, recent)
    if -gain + ONE_SIDED_95 * series["error"] > limit and -gain >= LEAST_CHANGE:
        why = f"it is {slower(gain)} than before, which is within noise of the limit"
        return _concern("slipping", series, why, gain)
    if unseen > max(limit, LEAST_CHANGE):
        why = f"it varies by {noise:.1%} from sweep to sweep, so the least limit that it can decide is {unseen:.1%}"
        repeats = series["runs"] * math.ceil((unseen / max(limit, LEAST_CHANGE)) ** 2)
        return _concern("erratic", series, why, repeats=repeats)
    return None
