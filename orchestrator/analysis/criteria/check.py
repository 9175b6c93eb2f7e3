"""Hold each card, node and group against each rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from orchestrator import hostlist
from orchestrator.analysis.criteria.coverage import Roster, gaps, not_shown, spelt_out
from orchestrator.analysis.criteria.outcome import Outcome
from orchestrator.analysis.criteria.rules import BUILT_IN, NO_PEERS, Criteria, Rule
from orchestrator.analysis.criteria.scope import is_ruled_out, matches_nothing, outcomes, scope_of, why_nothing
from orchestrator.analysis.fleet.cards import too_few
from orchestrator.analysis.fleet.finding import NO_NODE, is_node
from orchestrator.analysis.fleet.scores import FEWEST_PEERS
from orchestrator.analysis.fleet.standing import SUBJECT, cells, left_out, members, unrepeated, wanted, with_subjects
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.table.selection import Filter, parse
from orchestrator.analysis.verdict import Reason, Verdict, judge
from orchestrator.errors import MOST_LISTED, UserError, nearest

STALE_S = 2 * 86400


@dataclass(frozen=True)
class Check:
    criteria: Criteria
    rules: Sequence[Rule]  # those that were applied; `rule_number` counts them from 1
    # A row for each rule, subject and test: `rule`, `node`, `gpu_slot`, `gpu_uuid` and the fields of `Outcome`.
    outcomes: pd.DataFrame
    failing: dict[str, list[str]]  # node → why
    faulty: dict[str, list[str]]  # the same, for those that are worth draining
    uncovered: Sequence[str]  # nodes with results that no rule is about
    passed_over: Sequence[Rule]  # those that the selection rules out
    period: tuple[float, float]  # the Unix times of the first and last sweeps whose results count
    stale: Sequence[str]  # nodes whose latest results are days older than the others'
    unrepeated: Sequence[str]  # sweeps that count although later ones ran the same workload
    verdict: Verdict
    simulated: bool
    unchecked: Sequence[str]  # workloads with results that count, and whose answers nothing verified
    few_peers: bool  # `peers` is undecided for a model of which too few ran

    @property
    def hosts(self) -> str:
        return hostlist.compress(self.failing)

    @property
    def unexplained(self) -> list[str]:
        """The groups that fail although none of their nodes does."""
        failed = self.outcomes.loc[self.outcomes["verdict"] == "fail", ["node", "nodes"]].to_numpy()
        return sorted(
            {name for name, nodes in failed if "," in nodes and self.failing.keys().isdisjoint(nodes.split(","))}
        )


def split_words(words: Sequence[str]) -> tuple[list[str], list[Filter]]:
    """The words that select results, and those that say which nodes to judge: the others still serve as their peers."""
    of_nodes = {word for word in words if word.partition("=")[0].strip() in ("node", "nodes")}
    return [word for word in words if word not in of_nodes], parse(sorted(of_nodes))


def check(results: Results, criteria: Criteria, only: Sequence[Filter] = ()) -> Check:
    """`only` has the `node=` words of `split_words`. A node that they name must be there."""
    rows = with_subjects(_named(results.rows))
    roster = Roster(rows, frozenset([*criteria.nodes, *spelt_out(only)]), closed=bool(criteria.nodes))
    scopes = {
        chosen: scope_of(results, rows, rule) for chosen, rule in {r.select: r for r in criteria.rules[::-1]}.items()
    }
    passed_over = [rule for rule in criteria.rules if not scopes[rule.select] and is_ruled_out(results, rule)]
    applied = [(rule, scopes[rule.select]) for rule in criteria.rules if rule not in passed_over]
    if not applied:
        raise UserError(f"{' '.join(map(str, results.words))} leaves nothing for any rule of {criteria.name}")
    idle = {rule: why_nothing(results, rule) for rule, scope in applied if not scope}
    if idle and not (criteria.nodes and any(scopes.values())):
        raise UserError(_nothing_matches(idle, hint=any(scopes.values())))
    found = [
        (rule, outcomes(scope, rule, roster) if scope else list(gaps(roster, rule, rows.iloc[:0], [])))
        for rule, scope in applied
    ]
    for rule, own in found:
        if not own and rule not in BUILT_IN.rules and rule not in idle:
            raise UserError(f"{rule.place} matches nothing: {not_shown(rule, 'the results that it selects')}")
    absent = left_out(results, rows)
    covered = {node for _, own in found for each in own for node in each.nodes.split(",")}
    if expected := [*wanted(list(criteria.nodes), *only), *(node for node in spelt_out(only) if node not in covered)]:
        attendance = [_attendance(node, covered, absent) for node in dict.fromkeys(expected)]
        found.append((Rule("valid", "expected nodes"), attendance))
    table = _table(found, rows)
    nodes = members(table)
    chosen = wanted(sorted({*nodes, *members(rows)}), *only)
    if only and covered.isdisjoint(chosen):
        raise UserError(f"no rule has a result of {' '.join(map(str, only))}; {nearest(only[0].values[0], covered)}")
    failed = table[(table["verdict"] == "fail") & table["nodes"].isin(list(filter(is_node, chosen)))]
    faulty = failed[failed["evidence"] & ~failed["nodes"].isin(absent) & ~failed["rule_number"].isin(_unmet(found))]
    table = table.loc[nodes.index[nodes.isin(chosen)].unique()]
    doubted = table.loc[table["verdict"] != "pass", ["verdict", "subject", "why", "repeats"]].drop_duplicates()
    reasons = [Reason(*each) for each in cells(doubted)]
    idle |= {rule: why for rule in passed_over if (why := matches_nothing(results, rule))}
    reasons += dict.fromkeys(
        Reason("undecided", rule.place, f"it matches nothing: {why}") for rule, why in idle.items()
    )
    uncovered = sorted(filter(is_node, set(chosen) - set(nodes)))
    if only or (not criteria.nodes and any(word.key == "partition" for word in results.words)):
        reasons += [
            Reason("undecided", node, "your selection asks for it, but no rule is about it") for node in uncovered
        ]
    judged = [scope.rows for scope in scopes.values() if scope]
    counted = pd.concat([own.loc[own["current"], ["nodes", "created_at"]] for own in judged])
    counted = counted[~counted.index.duplicated()]
    times = counted["created_at"]
    return Check(
        criteria,
        [rule for rule, _ in found],
        table.reset_index(drop=True),
        _by_node(failed),
        _by_node(faulty),
        uncovered,
        passed_over,
        (float(times.min()), float(times.max())),
        wanted(_stale(counted), *only),
        list(dict.fromkeys(sweep for own in judged for sweep in unrepeated(own))),
        judge(reasons, judged=len(table)),
        results.simulated,
        sorted(set(results.unchecked["workload"].filter(items=times.index))),
        _few_peers(found, table, rows),
    )


def check_alone(results: Results, criteria: Criteria) -> Check:
    """One node by itself. With too few cards for peers, the built-in rules rest on the vendor's figures."""
    if criteria is BUILT_IN and results.rows["gpu_uuid"].nunique() < FEWEST_PEERS:
        criteria = replace(criteria, rules=NO_PEERS.rules)
    return check(results, replace(criteria, nodes=()))


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """Logs that name no node may each be of another, so none of them replaces an earlier one."""
    logs = rows.loc[(rows["nodes"] == "") & rows["imported_from"].notna(), "sweep"].astype(object)
    return rows.assign(nodes=("(" + logs + ")").reindex(rows.index).fillna(rows["nodes"].replace("", NO_NODE)))


def _stale(judged: pd.DataFrame) -> list[str]:
    nodes = members(judged)
    latest = judged.loc[nodes.index, "created_at"].groupby(nodes.to_numpy()).max()
    return list(filter(is_node, latest.index[latest < latest.max() - STALE_S]))


def _nothing_matches(idle: dict[Rule, str], *, hint: bool) -> str:
    lines = [*dict.fromkeys(f"{rule.place} matches nothing: {why}" for rule, why in idle.items())]
    more = [f"and so do {len(lines) - MOST_LISTED:,} more rules"] * (len(lines) > MOST_LISTED)
    advice = "Run what is missing, or correct the rule or the selection."
    advice += hint * " If the file names its `nodes:`, check judges the rest and lists what is still to run."
    return "\n".join([*lines[:MOST_LISTED], *more, advice])


def _attendance(node: str, covered: set[str], absent: dict[str, str]) -> Outcome:
    if node in covered:
        return Outcome(node, "", "pass")
    why = f"left out: {absent[node]}" if node in absent else "no rule has a result of it"
    return Outcome(node, "", "fail", why, evidence=False)


def _table(found: Sequence[tuple[Rule, list[Outcome]]], rows: pd.DataFrame) -> pd.DataFrame:
    lines = [(number, rule.name, *each) for number, (rule, own) in enumerate(found, 1) for each in own]
    table = pd.DataFrame(lines, columns=["rule_number", "rule", *Outcome._fields], dtype=object)
    cards = rows[rows["gpu"] != ""].groupby(SUBJECT)[["gpu_slot", "gpu_uuid"]].last()
    table = table.join(cards, on=SUBJECT) if len(cards) and len(table) else table.assign(gpu_slot=None, gpu_uuid=None)
    names = {nodes: hostlist.compress(nodes.split(",")) for nodes in table["nodes"].unique()}
    subjects = [
        names[nodes] + ("" if pd.isna(slot) else f" GPU {slot}")
        for nodes, slot in table[["nodes", "gpu_slot"]].to_numpy()
    ]
    table = table.assign(node=table["nodes"].map(names), subject=pd.Series(subjects, dtype=object))
    numbers = {"rule_number": int, "value": float, "limit": float, "margin_percent": float, "evidence": bool}
    table = table.astype(numbers | dict.fromkeys(("runs", "repeats", "gpu_slot"), "Int64"))
    leading = ["node", "gpu_slot", "rule", "verdict", "metric", "value", "unit", "limit", "margin_percent"]
    return table[[*leading, "runs", "repeats", "why", "rule_number", "subject", "nodes", "gpu_uuid", "evidence"]]


def _unmet(found: Sequence[tuple[Rule, list[Outcome]]]) -> Iterator[int]:
    """The numbers of the rules that several nodes were held to, and all failed. That points at the rule or the test."""
    for number, (rule, own) in enumerate(found, 1):
        nodes = {each.nodes for each in own if "," not in each.nodes}
        if len(nodes) > 1 and rule.kind != "alarms" and nodes <= {each.nodes for each in own if each.verdict == "fail"}:
            yield number


def _few_peers(found: Sequence[tuple[Rule, list[Outcome]]], table: pd.DataFrame, rows: pd.DataFrame) -> bool:
    numbers = [number for number, (rule, _) in enumerate(found, 1) if rule.kind == "peers"]
    whys = table.loc[table["rule_number"].isin(numbers), "why"]
    return bool(whys.isin([too_few(device) for device in rows["device"].unique()]).any())


def _by_node(failed: pd.DataFrame) -> dict[str, list[str]]:
    reasons: dict[str, list[str]] = {}
    for node, slot, why in failed[["nodes", "gpu_slot", "why"]].drop_duplicates().to_numpy():
        reasons.setdefault(node, []).append(("" if pd.isna(slot) else f"GPU {slot}: ") + why)
    return dict(sorted(reasons.items()))
