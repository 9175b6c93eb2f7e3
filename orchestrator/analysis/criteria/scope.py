"""The results that one rule is about, and who should have been among them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.criteria import limits
from orchestrator.analysis.criteria.builtin import CHECKS, troubles
from orchestrator.analysis.criteria.coverage import Roster, gaps, lacks
from orchestrator.analysis.criteria.groups import of_members
from orchestrator.analysis.criteria.outcome import Outcome
from orchestrator.analysis.criteria.rules import BUILT_IN, Rule
from orchestrator.analysis.fleet.counting import counts
from orchestrator.analysis.fleet.finding import is_node
from orchestrator.analysis.fleet.scores import values_of
from orchestrator.analysis.fleet.standing import SUBJECT, TASK, left_out, members, wanted
from orchestrator.analysis.table.identity import numbered
from orchestrator.analysis.table.outcomes import refuse_outcomes, with_failures
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.table.selection import PERIOD, Filter, matches, period, require_columns, select
from orchestrator.errors import UserError


@dataclass(frozen=True)
class Scope:
    """Rules with the same `select` share one."""

    results: Results
    rows: pd.DataFrame
    left_out: dict[str, str]

    @functools.cached_property
    def values(self) -> pd.DataFrame:
        return values_of(self.results, self.rows)


def scope_of(results: Results, rows: pd.DataFrame, rule: Rule) -> Scope | None:
    """None where the rule selects no result."""
    refuse_outcomes(results, rule.select)
    if (own := _selected(results, rows, rule)).empty:
        return None
    absent = left_out(results, own)
    absent = {node: f"left out: {absent[node]}" for node in wanted(list(absent), *rule.select)}
    return Scope(results, own.assign(current=counts(results, own)), absent)


def outcomes(scope: Scope, rule: Rule, roster: Roster) -> list[Outcome]:
    absent, own = scope.left_out, scope.rows
    if rule.kind in CHECKS:
        found = list(CHECKS[rule.kind](scope.results, scope.rows, rule))
        if not found and rule not in BUILT_IN.rules:  # its runs have not ended, or failed before they could show it
            found = list(troubles(own, alarms=False))
        if rule.kind != "valid" and not rule.cards and not rule.model:
            absent = {}
    else:
        details = {name for own in scope.results.vocabularies.values() for name in own.details if name in scope.rows}
        values = limits.named(scope.values, scope.rows, details, rule)
        judge_values = limits.against_peers if rule.kind == "within" else limits.against_limit
        own = _concerned(scope.rows, values)
        if own["group"].any():  # which of their old runs still count depends on the limit
            own = own.assign(current=counts(scope.results, own, functools.partial(limits.grades, values, rule)))
            values = values.assign(current=own.loc[values["row"], "current"].to_numpy())
        found = [*judge_values(values, own, rule), *troubles(own), *_unreported(own, values, rule)]
        absent = dict.fromkeys(_lacking_a_task(own), lacks(rule)) | absent
    if rule.kind != "peers":  # which has already held its groups against their nodes
        judged = {each.nodes for each in found}
        found += [each for each in of_members(found) if each.verdict != "pass" or each.nodes not in judged]
    found += [Outcome(node, "", "fail", why, evidence=False) for node, why in absent.items()]
    if rule not in BUILT_IN.rules and (found or roster.closed):
        found += gaps(roster, rule, own, found)
    doubted = {each.nodes for each in found if each.verdict != "pass" and not each.gpu}

    def is_worth_listing(passed: Outcome) -> bool:
        """A pass with no value is listed only for a node that has nothing against it."""
        if passed.metric is None and ("," in passed.nodes or passed.nodes in doubted):
            return False
        return passed.nodes not in absent

    return [each for each in found if each.verdict != "pass" or is_worth_listing(each)]


def is_ruled_out(results: Results, rule: Rule) -> bool:
    """Whether the command asks for something else than the rule does: `partition=a100`, against `partition=h100`."""
    asked = {word.key for word in results.words} - {*PERIOD}
    return any(not np.any(matches(results.rows, word)) for word in rule.select if word.key in asked)


def matches_nothing(results: Results, rule: Rule) -> str:
    """Why a rule would match nothing without the command's words either, if that is known."""
    unread = any(word.key in (*PERIOD, "sweep") for word in results.words)
    return "" if unread else _lack(results.table.rows, rule)


def why_nothing(results: Results, rule: Rule) -> str:
    """Why a rule selects no result. It never denies results that the command's words have hidden."""
    if why := matches_nothing(results, rule):
        return why
    words, asked = (" ".join(map(str, each)) for each in (results.words, rule.select))
    if not _lack(results.table.rows.loc[results.rows.index], rule):
        return f"every point with {asked} was skipped, or ran on a card that has been replaced"
    if not _lack(results.table.rows, rule):
        return f"your selection ({words}) leaves out every result with {asked}"
    return f"no result within your selection ({words}) has {asked}"


def _lack(rows: pd.DataFrame, rule: Rule) -> str:
    try:
        return f"no result has {' '.join(map(str, rule.select))}" if select(rows, rule.select).empty else ""
    except UserError as error:
        return str(error)


def _selected(results: Results, rows: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    try:  # a workload's own columns come only with its first result
        require_columns(results.table.rows, {w.key for w in rule.select if "workload." not in w.key} - {*PERIOD})
        period(word for word in rule.select if word.key in PERIOD)
    except UserError as error:
        raise UserError(f"{rule.place} matches nothing: {error}") from None
    words = list(rule.select)
    asked = {word.key for word in results.words} - {*PERIOD}
    for place, word in enumerate(words):
        if word.key in asked:  # the rule may list several values, of which the command has picked some
            present = [value for value, mask in zip(word.values, matches(rows, word), strict=True) if mask.any()]
            words[place] = Filter(word.key, tuple(present) or word.values)
    try:
        return with_failures(rows, select(rows, words), words)
    except UserError:
        return rows.iloc[:0]


def _concerned(own: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The rows of the workloads that have the metric, or that never got as far as showing whether they have."""
    valid = own.loc[own["status"] == "ok", "workload"]
    return own[own["workload"].isin(own.loc[values["row"].unique(), "workload"]) | ~own["workload"].isin(valid)]


def _unreported(own: pd.DataFrame, values: pd.DataFrame, rule: Rule) -> Iterator[Outcome]:
    """Valid runs that lack the metric, or one of its labels that their peers have.

    A problem that has never had the metric is excused on the cards and nodes that have it from another.
    """
    current = values[values["current"]]
    tasks, subjects = numbered(own, TASK), numbered(own, SUBJECT)
    silent = own["current"] & (own["status"] == "ok") & ~own.index.isin(current["row"])
    others = silent & ~tasks.isin(tasks[values["row"]])
    unmeasured = members(own[others & own["group"]])
    unmeasured = unmeasured[~unmeasured.isin(members(own.loc[current["row"].unique()]))]
    has_it = subjects.isin(subjects[current["row"]])
    lacking = silent & ~(others & (has_it | (own["group"] & ~own.index.isin(unmeasured.index))))
    for (nodes, gpu), runs in own[lacking].groupby(SUBJECT):
        why = f"{len(runs)} of its runs had" if has_it[runs.index[0]] else "its latest results have"
        yield Outcome(str(nodes), str(gpu), "fail", f"{why} no {rule.metric}")
    keys = current.groupby("row").agg(ran=("ran", "first"), number=("key", "size"))
    short = keys[keys["number"] < keys.groupby("ran")["number"].transform("max")]
    for (nodes, gpu), number in zip(own.loc[short.index, SUBJECT].to_numpy(), short["number"], strict=True):
        yield Outcome(nodes, gpu, "fail", f"it has only {number} of the values of {rule.metric} that its peers have")


def _lacking_a_task(own: pd.DataFrame) -> list[str]:
    """The nodes that lack one of the rule's tasks which most nodes of their partition ran."""
    current = own[own["current"]]
    nodes = members(current)
    ran = current[["partition"]].assign(task=numbered(current, ["partition", *TASK])).loc[nodes.index]
    ran = ran.assign(node=nodes.to_numpy()).drop_duplicates()
    takers, everyone = (ran.groupby(key)["node"].transform("nunique") for key in ("task", "partition"))
    ran["usual"] = (2 * takers > everyone).to_numpy()
    expected = ran[ran["usual"]].groupby("partition")["task"].nunique()
    done = ran.groupby(["partition", "node"], as_index=False)[["usual"]].sum()
    lacking = done.loc[done["usual"] < done["partition"].map(expected), "node"]
    return sorted(filter(is_node, set(lacking)))
