"""The top of the page: the figures and findings that a reader in a hurry should leave with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from orchestrator import hostlist
from orchestrator.analysis.compare.speedups import Comparison
from orchestrator.analysis.criteria.check import Check
from orchestrator.analysis.explain.explanation import Explained, Explanation, explain, explain_pairs
from orchestrator.analysis.fleet.counting import counting_today
from orchestrator.analysis.fleet.health import Fleet, by_reason
from orchestrator.analysis.fleet.standing import left_out
from orchestrator.analysis.hardware.shares import surveyed
from orchestrator.analysis.history.gate import USUAL_PERCENT
from orchestrator.analysis.score import Score
from orchestrator.analysis.table.identity import sound
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.verdict import Reason, judge, judge_points
from orchestrator.notation import listed, number, times
from orchestrator.text import count, short_device, tally
from orchestrator.views.compare import interval_text
from orchestrator.views.explain import case_names
from orchestrator.views.findings import Described, describe
from orchestrator.views.fleet import noun
from orchestrator.views.html.blocks import MOST_NAMED, joined, named_nodes, short_host
from orchestrator.views.html.drawing import short
from orchestrator.views.html.speedups import side_names
from orchestrator.views.html.today import Today
from orchestrator.views.tables import tone

MOST_EXPLAINED = 24
MOST_FINDINGS = 6
MOST_TILES_OF_A_KIND = 2


@dataclass(frozen=True)
class Tile:
    label: str
    figure: str
    detail: str
    tone: str = ""  # "good" or "bad"


@dataclass(frozen=True)
class SharedFinding:
    """A finding, with the numbers of the first of the cases that have it."""

    finding: Described
    cases: Sequence[str]


def title(results: Results, comparison: Comparison | None, subject: str) -> str:
    devices = [short_device(device) for device in results.rows["device"].unique() if device]
    if comparison is None:
        return f"{subject} on {listed(devices, 3)}" if devices else subject
    candidates, baselines = zip(
        *(side_names(comparison, mean) for _, mean in comparison.means().iterrows()), strict=True
    )
    where = f" on {devices[0]}" if len(devices) == 1 else ""
    return f"{_names(candidates, comparison.axis.key)} against {_names(baselines, 'device')}{where}"


def _names(names: Sequence[str], noun: str) -> str:
    distinct = list(dict.fromkeys(names))
    return joined(distinct) if len(distinct) <= MOST_NAMED else count(len(distinct), noun)


def tiles(comparison: Comparison | None, scores: Sequence[Score], fleet: Fleet | None) -> list[Tile]:
    found = _speedups(comparison) if comparison else []
    latest = {(each.suite.name, each.partition, each.device): each for each in scores if not each.place}
    for score in [each for each in latest.values() if each.tunings["base"].score][-MOST_TILES_OF_A_KIND:]:
        base, peak = (number(tuning.score, 3) or "none" for tuning in score.tunings.values())
        kind = "Estimated score" if score.tunings["base"].is_estimate else "Score"
        detail = f"for base, and {peak} for peak, in the suite “{score.suite.name}”"
        found.append(Tile(f"{kind} of {short_device(score.device)}", base, detail))
    if fleet is not None and len(gpus := fleet.gpus):
        flagged = gpus.loc[gpus["flagged"], "node"]
        detail = f"in {named_nodes(flagged.unique())}" if len(flagged) else "none differs from others of its model"
        if flagged.empty and (doubted := gpus["node"].isin(fleet.unjudged).sum()):
            detail = f"but {doubted:,} could not be judged"
        figure = f"{len(flagged):,} of {len(gpus):,}"
        found.append(Tile(f"{noun(fleet)}s that stand out", figure, detail, "bad" * bool(len(flagged))))
    if fleet is not None and fleet.fabric:
        groups = fleet.fabric.groups
        bad, blamed = groups["state"].isin(["slow", "failed"]).sum(), list(groups["blamed"].dropna().unique())
        rest = bad - groups["blamed"].count()
        detail = f"traced to {listed(list(map(short_host, blamed)), 4)}" if blamed else "of nodes that ran together"
        detail = f"{bad - rest:,} {detail}; {rest:,} unexplained" if blamed and rest else detail
        found.append(Tile("Slow or failed groups", f"{bad:,} of {len(groups):,}", detail, "bad" * bool(bad)))
    return found


def verdict_tiles(results: Results, judged: Check | Fleet | Today | None) -> list[Tile]:
    """How many results are valid, and the verdict where the question is about a cluster.

    Criteria have the last word. Without them, no result that counts may be bad, no node missing and nothing an outlier.
    """
    statuses = results.rows["status"].value_counts().drop("skipped", errors="ignore")
    absent = left_out(results, results.rows)
    reasons = _reasons(results.rows, absent, of_fleet=isinstance(judged, Fleet))
    alarmed, unchecked = int((results.rows["alarms"] != "").sum()), len(results.unchecked)
    parts = [
        tally(statuses.drop("ok", errors="ignore").items()),
        f"{unchecked:,} not checked" * bool(unchecked),
        f"{alarmed:,} with a hardware alarm" * bool(alarmed),
        f"{count(len(absent), 'node')} not measured" * bool(absent),
    ]
    detail = "; ".join(filter(None, parts)) or "none failed or gave a wrong answer"
    figure = f"{statuses.get('ok', 0) - unchecked:,} of {statuses.sum():,}"
    shade = "doubt" if unchecked and not reasons else tone(judge(reasons, judged=1).answer)
    valid = Tile("Valid results", figure, detail, shade)
    if judged is None:
        return [valid]
    if isinstance(judged, Check):
        verdict, basis = judged.verdict, f"by the criteria “{judged.criteria.name}”"
    elif isinstance(judged, Today):
        verdict, basis = judged.verdict, f"by the gate of history, at {USUAL_PERCENT}%"
    else:
        standing = _reasons(counting_today(results), absent, of_fleet=True) if reasons else []
        verdict, basis = judge([*standing, *judged.verdict.reasons], judged=1), "each node against its peers"
    return [valid, Tile("Verdict", verdict.answer, basis, tone(verdict.answer))]


def _reasons(rows: pd.DataFrame, absent: Mapping[str, str], *, of_fleet: bool) -> list[Reason]:
    points = rows[["workload", "status", "message", "alarms"]].drop_duplicates().to_numpy(object, copy=True)
    if of_fleet:  # a cancelled run leaves its node unjudged, and is no fault of it
        points[points[:, 1] == "cancelled", 1] = "pending"
    own = judge_points((name, status, why, [alarms] if alarms else []) for name, status, why, alarms in points)
    return [*own.reasons, *(Reason("undecided", *each) for each in absent.items())]


def _speedups(comparison: Comparison) -> list[Tile]:
    means = comparison.means()
    if len(means) > MOST_TILES_OF_A_KIND:
        spread = f"{times(means['speedup'].min())} to {times(means['speedup'].max())}"
        return [Tile("Mean speed-ups", spread, f"over {count(len(means), 'comparison')}")]
    found = []
    for mean in means[means["points"] > 0].to_dict("records"):
        label = " against ".join(side_names(comparison, mean)) if len(means) > 1 else "Speed-up"
        over = f"geometric mean of {mean['points']:,}; " * (mean["points"] > 1)
        found.append(
            Tile(label, times(mean["speedup"]), f"{over}95% interval {interval_text(mean['low'], mean['high'])}")
        )
    return found


def alarms(results: Results, answered: str) -> list[str]:
    """What makes the figures below untrustworthy or incomplete, and has not been `answered` above."""
    rows = results.rows
    said = [
        f"Hardware alarm on {hostlist.compress(filter(None, nodes)) or 'a node'}: {alarm}"
        for alarm, nodes in rows[rows["alarms"] != ""].groupby("alarms", sort=False)["node"]
        if str(alarm) not in answered
    ][:MOST_FINDINGS]
    absent = list(by_reason(left_out(results, rows)).items())
    said += [f"Not measured: {nodes} ({why})" for why, nodes in absent[:MOST_FINDINGS]]
    invalid = rows[rows["status"] == "invalid"].groupby("workload", sort=False)
    for workload, own in list(invalid)[:MOST_FINDINGS]:
        messages, nodes = own["message"], list(filter(None, own["node"].unique()))
        what = f"{count(len(own), 'result')} of {workload}" + (f" on {named_nodes(nodes)}" if nodes else "")
        why, times_said = next(iter(messages.value_counts().items()))
        such_as = "" if not why else ": " if times_said == len(messages) else ", such as: "
        said.append(f"{what} failed validation{such_as}{short(str(why), 300)}")
    return said


def explained_of(results: Results, comparison: Comparison | None) -> Explained | None:
    if comparison and not results.ok.empty:
        return explain_pairs(results, comparison, most=MOST_EXPLAINED)
    if sound(results.rows).empty:
        return None
    return explain(replace(results, words=()), most=MOST_EXPLAINED)


def cases_of(explained: Explained | None) -> list[tuple[str, Explanation]]:
    """Each explanation under a name that tells it from the others."""
    if explained is None:
        return []
    by_variant = explained.comparison is not None and explained.comparison.axis.key == "variant"
    several = len({each.gap.candidate for each in explained.explanations if each.gap}) > 1
    cases = []
    for each, case in zip(explained.explanations, case_names(explained), strict=True):
        side = f"({each.gap.candidate})" if each.gap and several else ""
        cases.append((" ".join(filter(None, (each.workload, "" if by_variant else each.variant, case, side))), each))
    return cases


def _differs(explanation: Explanation) -> bool:
    return explanation.gap is not None and explanation.gap.verdict in ("faster", "slower")


def findings(explained: Explained | None) -> tuple[list[SharedFinding], str]:
    """The weightiest findings, each once, and a word on what was left out."""
    if explained is None:
        return [], ""
    comparison = explained.comparison
    # That no cause was found is news only where one was due: variants are different code, and a CPU has no readings.
    by_variant = comparison is not None and comparison.axis.key == "variant"
    # A run of the ceilings themselves comes after the workloads, whose gaps they explain.
    ranked = sorted(
        ((bool(surveyed(each.records[-1])), not _differs(each), rank, -finding.factor), place, finding)
        for place, each in enumerate(explained.explanations)
        for rank, finding in enumerate(map(describe, each.findings))
        if finding.cause != "scaling"  # the charts of a scaling study show that
        if finding.cause != "unexplained" or (each.records[-1].telemetry and not by_variant)
    )
    cases: dict[tuple[str, str, str], tuple[Described, list[str]]] = {}
    named = cases_of(explained)
    for _, place, finding in ranked:
        cases.setdefault((finding.cause, finding.title, finding.side), (finding, []))[1].append(named[place][0])
    shared = [SharedFinding(finding, list(dict.fromkeys(names))) for finding, names in cases.values()]
    remarks = []
    if explained.total > len(explained.explanations):
        remarks.append(
            f"These come from the {len(explained.explanations)} least efficient of {explained.total:,} cases."
        )
    if remarks or len(shared) > MOST_FINDINGS:
        remarks.append("`rackbench explain` gives every finding of every case.")
    return shared[:MOST_FINDINGS], " ".join(remarks)
