"""Why a result is as fast as it is, or why two differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from orchestrator.analysis.compare.pairing import PLACES, named_axis, with_sets
from orchestrator.analysis.compare.speedups import Comparison, compare
from orchestrator.analysis.explain.causes.bounds import bound, survey
from orchestrator.analysis.explain.causes.in_kernels import InKernel
from orchestrator.analysis.explain.finding import NEAR_CEILING, NOTICEABLE, POSSIBLE, Finding, ranked, top_share
from orchestrator.analysis.explain.gap import Gap, Unexplained, gap_findings, gap_of
from orchestrator.analysis.explain.kernels import kernel_bound, overrules_headline
from orchestrator.analysis.explain.runs import causes_of, sampled_runs
from orchestrator.analysis.explain.typical import Typical
from orchestrator.analysis.hardware.differences import (
    Difference,
    build_facts,
    differences,
    lacks_snapshot,
    system_facts,
)
from orchestrator.analysis.table.identity import unsound
from orchestrator.analysis.table.results import Results
from orchestrator.errors import UserError
from orchestrator.records.plan import Plan
from orchestrator.records.profile import Profile
from orchestrator.records.schema import Record


@dataclass(frozen=True)
class Explanation:
    workload: str
    variant: str
    records: Sequence[Record] = field(repr=False)  # the median run of each side
    typical: Sequence[Typical]  # the result of each side
    findings: Sequence[Finding]  # the weightiest first
    gap: Gap | None = None
    system_differences: Sequence[Difference] = ()
    build_differences: Sequence[Difference] = ()
    without_snapshot: Sequence[str] = ()  # the sides whose systems are known only from their records


@dataclass(frozen=True)
class Explained:
    explanations: Sequence[Explanation]
    cases: pd.DataFrame  # for each explanation, its pair or the first of its runs
    total: int  # how many there would be without a limit
    passed_over: int  # results that are not valid, have no partner, or fell to zero
    comparison: Comparison | None
    plans: Mapping[str, Plan] = field(repr=False)


def explain(results: Results, *, most: int | None = None, taken: Mapping[str, Profile] | None = None) -> Explained:
    """Explain each pair where a word has several values, else each result. A limit keeps the least efficient.

    `taken` has profiles that were taken after the runs, by the ids of their records.
    """
    axis = named_axis(results.words)
    if axis and axis.key != "workload":
        return explain_pairs(results, compare(results, axis=axis), most=most, taken=taken)
    rows = with_sets(results.rows.assign(side=0))
    if rows.empty:
        raise UserError(f"there is no valid result to explain: {unsound(results.rows)}")
    shares = rows.groupby("set")["ceiling_percent"].median()
    kept = shares.fillna(math.inf).nsmallest(most or len(shares)).index.sort_values()
    runs = sampled_runs(results, rows, kept, taken or {})
    explanations = []
    for number in kept:
        record = runs[number].median
        findings = _alone(record, causes_of(runs[number]))
        point = record.point
        explanations.append(Explanation(point.workload, point.variant, [record], [runs[number].typical], findings))
    cases = rows.drop_duplicates("set").set_index("set").loc[kept]
    passed_over = int((~results.rows["status"].isin(["ok", "skipped"])).sum())
    return Explained(explanations, cases, len(shares), passed_over, None, results.plans)


def explain_pairs(
    results: Results, comparison: Comparison, *, most: int | None = None, taken: Mapping[str, Profile] | None = None
) -> Explained:
    candidates = _one_metric_each(comparison)
    shortfall = candidates["speedup"] / candidates["predicted"].astype(float).fillna(1)
    pairs = candidates.loc[shortfall.nsmallest(most or len(candidates)).index.sort_values()]
    sets, rows = comparison.sets.loc[pairs.index], comparison.pairing.rows
    runs = sampled_runs(results, rows, sets.to_numpy().ravel(), taken or {})
    explanations = []
    for pair, numbers in zip(pairs.to_dict("records"), sets.to_numpy(), strict=True):
        sides = [runs[number] for number in numbers]
        ours, theirs = (side.median for side in sides)
        gap = gap_of(pair, ours, theirs)
        systems = differences(*(system_facts(side.median, side.folder) for side in sides))
        same_work = comparison.axis.key in (*PLACES, "driver") and ours.device == theirs.device
        suspects = systems if same_work else []
        findings = gap_findings(gap, str(pair["predicted_by"]), sides[0], sides[1], suspects)
        builds = differences(build_facts(ours), build_facts(theirs))
        named = zip((gap.baseline, gap.candidate), sides, strict=True)
        unknown = [name for name, side in named if lacks_snapshot(side.median, side.folder)]
        usual = [side.typical for side in sides]
        explanations.append(
            Explanation(
                pair["workload"], pair["variant"], [ours, theirs], usual, findings, gap, systems, builds, unknown
            )
        )
    without_ratio = len(comparison.sets[["baseline", "candidate"]].drop_duplicates()) - len(candidates)
    passed_over = len(comparison.unpaired) + len(comparison.not_ok) + without_ratio
    return Explained(explanations, pairs, len(candidates), passed_over, comparison, results.plans)


def _one_metric_each(comparison: Comparison) -> pd.DataFrame:
    """For each two sets their headline; but where only other metrics differ, the one that differs most."""
    pairs = comparison.pairs[comparison.pairs["speedup"].between(0, math.inf, inclusive="neither")]
    sets = comparison.sets.loc[pairs.index]
    differs, first = pairs["verdict"].isin(["faster", "slower"]), ~sets.duplicated()
    weight = np.log(pairs["speedup"]).abs().where(differs, 0).mask(differs & first, math.inf)
    return pairs[pairs.index.isin(weight.groupby([sets["baseline"], sets["candidate"]]).idxmax())]


def _alone(record: Record, causes: list[Finding]) -> list[Finding]:
    findings = ranked(causes)
    if surveyed := survey(record):
        return [*findings, surveyed]
    counted = kernel_bound(record)
    overruled = overrules_headline(record, causes)
    if counted and any(isinstance(cause, InKernel) and cause.kernel == counted.kernel for cause in causes):
        counted = None  # what bounds it now says little, until that cause is gone
    limit = counted if overruled else bound(record) or counted
    near = not overruled and (top_share(record) or 0) >= NEAR_CEILING
    if not (near or counted or any(cause.factor >= NOTICEABLE for cause in causes)):
        findings.append(Unexplained(record=record))
    if limit:
        findings.insert(sum(cause.factor >= (POSSIBLE if near else NOTICEABLE) for cause in causes), limit)
    return findings
