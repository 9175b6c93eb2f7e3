"""The outcome of `check`: a table of nodes by rules, and the lines that would drain the failing nodes."""

import re
import shlex
import textwrap
from datetime import date
from typing import Any

import pandas as pd

from orchestrator import hostlist
from orchestrator.analysis.criteria.check import Check
from orchestrator.analysis.criteria.outcome import RANKS
from orchestrator.analysis.criteria.rules import BUILT_IN, NO_PEERS, Rule
from orchestrator.analysis.fleet.finding import NO_NODE, is_node
from orchestrator.notation import listed, number
from orchestrator.text import count, tally
from orchestrator.views.fleet import unrepeated_notes
from orchestrator.views.tables import MOST_ROWS, Column, Sheet, left_off

LONGEST_REASON = 200
_SHARES = {"peers": " of peers", "rated": " of rated"}  # their values are percentages, but not margins
_HOST = re.compile(r"(?!all$)\w[\w.-]*", re.ASCII | re.IGNORECASE)  # to scontrol, ALL means every node


def worst(outcomes: pd.DataFrame, *by: str) -> pd.DataFrame:
    """The worst outcome for each value of `by`."""
    ranked = outcomes.assign(rank=outcomes["verdict"].map(RANKS))
    return ranked.sort_values(["rank", "margin_percent"], kind="stable").drop_duplicates(list(by))


def standings(check: Check) -> pd.DataFrame:
    """Each node and group with its worst outcome, worst first."""
    rows = worst(check.outcomes, "node")
    return rows.assign(group=rows["nodes"].str.contains(",")).sort_values(["rank", "group", "node"])


def check_rows(check: Check) -> pd.DataFrame:
    return check.outcomes.drop(columns=["subject", "evidence"])


def criteria_name(check: Check) -> str:
    return check.criteria.name + " (simulated data)" * check.simulated


def check_sheets(check: Check, *, most_rows: int | None = MOST_ROWS, in_terminal: bool = True) -> list[Sheet]:
    sheets = [_table(check, most_rows, in_terminal)]
    for answer, title in (("fail", "Failed"), ("undecided", "Undecided")):
        if lines := _reasons(check, answer):
            sheets.append(
                Sheet(title, notes=[*lines[:most_rows], *left_off(len(lines[most_rows:]) if most_rows else 0)])
            )
    return [*sheets, Sheet("", notes=[*remarks(check), conclusion(check)])]


def remarks(check: Check) -> list[str]:
    days = dict.fromkeys(date.fromtimestamp(time).isoformat() for time in check.period)
    notes = [f"The results are from {' to '.join(days)}."]
    if check.stale:
        notes.append(f"Those of {hostlist.compress(check.stale)} are over two days older than the latest.")
    if not all(map(is_node, set(check.outcomes["nodes"]) - {NO_NODE})):
        notes.append("A log that names no node is judged by itself, under its sweep's name. `import --node` names one.")
    notes += unrepeated_notes(check.unrepeated) if check.verdict.reasons else []
    if groups := check.unexplained:
        notes.append(
            f"No one node explains the failure of {listed(groups)}, so none is counted as failing for it. "
            f"After a repair, run that test again on the group itself, as in `nodes={shlex.quote(groups[0])}`."
        )
    if check.few_peers:
        name = NO_PEERS.name
        built_in = f"use `rackbench check {name}`, or `CRITERIA={name}` for nightly.sh"
        way = built_in if check.criteria is BUILT_IN else "take that rule out of the file"
        notes.append(f"If you have too few cards or nodes of a model for the rule `peers`, {way}.")
    if check.unchecked:
        notes.append(f"Results of {listed(check.unchecked)} count although their answers were not checked.")
    if check.uncovered:
        notes.append(f"No rule is about {hostlist.compress(check.uncovered)}.")
    if check.passed_over:
        notes.append(f"Your selection leaves out these rules: {listed([rule.name for rule in check.passed_over])}.")
    return notes


def conclusion(check: Check) -> str:
    nodes = standings(check)
    counts = nodes["verdict"].value_counts().rename({"pass": "passed", "fail": "failed"})
    noun = "node or group" if nodes["group"].any() else "node"
    subjects = count(len(nodes), noun).replace("node or groups", "nodes and groups")
    repeats = f" repeats={check.verdict.repeats} would decide the values near a limit." if check.verdict.repeats else ""
    return f"{check.verdict.answer.capitalize()}: of {subjects}, {tally(counts.items()) or 'none was judged'}.{repeats}"


def drain_lines(check: Check) -> list[str]:
    """For a person to read and run."""
    nodes: dict[str, list[str]] = {}
    for node, reasons in check.faulty.items():
        if _HOST.fullmatch(node):
            text = "; ".join(_said_once(reasons))
            reason = f"rackbench {check.criteria.name}: {text}"
            reason = "".join(each if each.isprintable() else " " for each in reason)
            nodes.setdefault(textwrap.shorten(reason, LONGEST_REASON, placeholder=" ..."), []).append(node)
    return [
        shlex.join(["scontrol", "update", f"NodeName={hostlist.compress(own)}", "State=DRAIN"])
        + f" Reason={shlex.quote(reason)}"
        for reason, own in nodes.items()
    ]


def _table(check: Check, most_rows: int | None, in_terminal: bool) -> Sheet:
    nodes = standings(check)
    folded = nodes["group"] & (nodes["verdict"] == "pass") & bool(most_rows)
    if folded.sum() == nodes["group"].sum():  # the group that is nearest to a limit stays, to show its margin
        folded &= ~nodes.index.isin(nodes[folded].sort_values("margin_percent").index[:1])
    nodes = nodes[~folded]
    shown = nodes.iloc[:most_rows]
    cells = worst(check.outcomes[check.outcomes["node"].isin(shown["node"])], "node", "rule_number")
    columns = [
        Column("node", list(shown["node"]), key=True),
        Column("verdict", list(shown["verdict"]), key=True, verdicts=True),
    ]
    legend = []
    for place, rule in enumerate(check.rules, 1):
        own = {each["node"]: _cell(each, rule) for each in cells[cells["rule_number"] == place].to_dict("records")}
        if rule.select or len(rule.name) > 30:
            legend.append(f"[{place}] {rule.name}{' for ' * bool(rule.select)}{' '.join(map(str, rule.select))}")
        name = f"[{place}] {rule.name[:30]}" if rule.select or len(rule.name) > 30 else rule.name
        columns.append(Column(name, [own.get(node, "n/a") for node in shown["node"]], verdicts=True))
    if folded.any():
        legend.append(f"{count(folded.sum(), 'more group')} passed." + " --all lists every group." * in_terminal)
    caption = "each node's worst value, with its margin to the limit in brackets"
    return Sheet(f"Criteria: {criteria_name(check)}", caption, columns, [*legend, *left_off(len(nodes) - len(shown))])


def _cell(outcome: dict[Any, Any], rule: Rule) -> str:
    value, margin = outcome["value"], outcome["margin_percent"]
    if pd.isna(value):
        return str(outcome["verdict"])
    unit = outcome["unit"] or ""
    amount = f"{value:.0f}%" if unit == "%" else f"{f'{value:,.0f}' if value.is_integer() else number(value)} {unit}"
    amount += _SHARES.get(rule.kind, "")
    return f"{outcome['verdict']} {amount.strip()}{'' if pd.isna(margin) else f' ({margin:+.1f}%)'}"


def _said_once(reasons: list[str]) -> list[str]:
    """Without those that only repeat the start or the end of another, as when two rules meet one fault."""
    cuts = [(why, cut) for why in reasons for cut in re.finditer("[;:] ", why)]
    parts = {part for why, cut in cuts for part in (why[: cut.start()], why[cut.end() :])}
    return [why for why in dict.fromkeys(reasons) if why not in parts]


def _reasons(check: Check, answer: str) -> list[str]:
    """Nodes with the same reason share a line."""
    whys: dict[str, list[str]] = {}
    for reason in check.verdict.reasons:
        if reason.answer == answer:
            whys.setdefault(reason.subject, []).append(reason.why)
    subjects: dict[str, list[str]] = {}
    for subject, each in whys.items():
        for why in _said_once(each):
            subjects.setdefault(why, []).append(subject)
    lines = []
    for why, own in subjects.items():
        plain = [name for name in own if _HOST.fullmatch(name)]
        names = [*filter(None, [hostlist.compress(plain)]), *(name for name in own if not _HOST.fullmatch(name))]
        lines.append(f"{listed(names)}: {why}")
    return sorted(lines)
