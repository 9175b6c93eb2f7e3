"""Which nodes and cards a rule is about, whether or not they have run its test."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator import hostlist
from orchestrator.analysis.criteria.outcome import Outcome
from orchestrator.analysis.criteria.rules import Rule
from orchestrator.analysis.fleet.finding import is_node
from orchestrator.analysis.fleet.standing import SUBJECT, members, wanted
from orchestrator.analysis.table.selection import PERIOD, Filter, Mask, matches

_OF_CARDS = ("device", "gpu_slot", "gpu_uuid", "pci_bus_id")
_PLACES = ("partition", "node", "nodes", *_OF_CARDS)
_SHOWN_BY = {"links": "a run on its GPUs", "rated": "workload=ceilings on its GPUs"}


@dataclass(frozen=True)
class Roster:
    rows: pd.DataFrame  # of the command's selection
    named: frozenset[str]  # the nodes that the file or the command names
    closed: bool  # the file names its nodes, so those of other partitions owe nothing

    @functools.cached_property
    def places(self) -> pd.DataFrame:
        """A row for each node, and each partition and device that it was seen with."""
        seen = self.rows[[*dict.fromkeys([*_PLACES, "gpu", "on_cpu"])]].drop_duplicates()
        nodes = members(seen)
        seen = seen.loc[nodes.index].assign(node=nodes.to_numpy(), nodes=nodes.to_numpy()).drop_duplicates()
        return seen[seen["node"].map(is_node).astype(bool)].reset_index(drop=True)

    def about(self, select: Sequence[Filter]) -> pd.DataFrame:
        """The places that no word rules out."""
        there = np.ones(len(self.places), dtype=bool)
        for word in select:
            if word.key == "device":
                there &= self._may_have(word)
            elif word.key == "partition":
                there &= self._may_be_in(word)
            elif word.key in _PLACES:
                there &= _having(self.places, word)
        return self.places[there]

    def _may_be_in(self, word: Filter) -> Mask:
        """Partitions can overlap, as one for long jobs does. A node that was seen only where the nodes of this one ran
        too, and with no other devices than theirs, may belong to it."""
        places, has = self.places, _having(self.places, word)
        inside = places["node"].isin(places.loc[has, "node"])
        alike = places["partition"].isin(places.loc[inside, "partition"])
        alike &= places["device"].isin(["", *places.loc[inside, "device"]])
        return np.asarray(has | (~inside & ~places["node"].isin(places.loc[~alike, "node"])))

    def _may_have(self, word: Filter) -> Mask:
        """A node that has yet to run on any GPU may still have the model that is asked for. So it is with CPUs."""
        places, has = self.places, _having(self.places, word)
        on_cpu = places.loc[has, "on_cpu"].any() or word.values[0].casefold().startswith("cpu")
        shown = places.loc[(places["device"] != "") & (places["on_cpu"] == on_cpu), "node"]
        likely = places["node"].isin(self.named) | places["partition"].isin(places.loc[has, "partition"])
        return np.asarray(has | (likely & ~places["node"].isin(shown)))


def spelt_out(words: Sequence[Filter]) -> list[str]:
    values = [value for word in words if word.key in ("node", "nodes") for value in word.values]
    return [node for value in values if "*" not in value for node in hostlist.expand(value)]


def gaps(roster: Roster, rule: Rule, own: pd.DataFrame, found: Sequence[Outcome]) -> Iterator[Outcome]:
    """An outcome for each node and card that the rule is about, and that has none among those `found` in its rows.

    A node that the test passed over fails. Where its whole partition has yet to run the test, it is undecided.
    """
    about = roster.about(rule.select)
    beside = set(about.loc[about["partition"].isin(own["partition"].unique()), "node"])
    owing = {node for node in about["node"] if not roster.closed or node in roster.named}
    owing |= beside | (set(wanted(spelt_out(rule.select), *rule.select)) - set(roster.places["node"]))
    judged = {node for each in found for node in each.nodes.split(",")}
    doubted = {each.nodes for each in found if each.verdict != "pass"}
    ran = set(members(own))
    for node in sorted(owing - judged):
        if node in ran:
            yield Outcome(node, "", "undecided", not_shown(rule, "its results"), evidence=False)
        elif node in beside:
            yield Outcome(node, "", "fail", lacks(rule), evidence=False)
        else:
            yield _to_run(node, " ".join(map(str, rule.select)) or f"a test for {rule.name}")
    for word in rule.select:
        if word.key not in (*_PLACES, *PERIOD) and word.values[1:] and len(own):
            for value, mask in zip(word.values, matches(own, word), strict=True):
                for node in sorted((owing & judged) - doubted - set(members(own[mask]))) if mask.any() else ():
                    yield _to_run(node, f"{word.key}={value}")
    for node, gpu in _untested_cards(about, own, judged - doubted):
        yield Outcome(node, gpu, "fail", lacks(rule), evidence=False)


def lacks(rule: Rule) -> str:
    return f"it lacks a result for {rule.name}"


def not_shown(rule: Rule, results: str) -> str:
    advice = f"; that takes {_SHOWN_BY[rule.kind]}" if rule.kind in _SHOWN_BY else ""
    return f"{results} do not show {rule.name}{advice}"


def _to_run(node: str, what: str) -> Outcome:
    return Outcome(node, "", "undecided", f"still to run: {what}", evidence=False)


def _untested_cards(about: pd.DataFrame, own: pd.DataFrame, nodes: Collection[str]) -> list[tuple[str, str]]:
    """Where a test ran on each card, the cards that it has not met, such as one that was put in since."""
    each = set(own.loc[own["gpu_slot"].notna() & (own["gpu"] != ""), "nodes"]).intersection(nodes)
    cards = about[about["node"].isin(each) & about["gpu_uuid"].notna() & (about["gpu"] != "")]
    tested = set(own[SUBJECT].itertuples(index=False, name=None))
    return sorted(set(cards[SUBJECT].itertuples(index=False, name=None)) - tested)


def _having(rows: pd.DataFrame, word: Filter) -> Mask:
    return np.asarray(np.any(matches(rows, word), axis=0))
