"""The cluster as it stands: which cards are in it, and which results are the latest of each card, node and group."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from orchestrator.analysis.table.identity import numbered
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.table.selection import Filter, matches
from orchestrator.text import UNKNOWN

# What a row measures. `gpu` is empty for a whole node, and `nodes` has several names for a group.
SUBJECT = ["nodes", "gpu"]
TASK = ["workload", "variant", "resources", "problem"]
Subject = tuple[str, str]


class _Card(NamedTuple):
    node: str
    gpu: str
    first: int
    last: int
    slot: Any
    bus: Any


def with_subjects(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `gpu`, `group` and `order`, the rank of a row's sweep. Drops skipped points, and cards that are gone."""
    rows = rows[rows["status"] != "skipped"]
    rows = rows.assign(order=pd.factorize(rows["sweep"])[0], group=rows["nodes"].str.contains(",").astype(bool))
    alone = rows["ranks"].eq(1).fillna(True).astype(bool) & ~rows["group"]
    rows["gpu"] = _cards(rows[alone]).reindex(rows.index, fill_value="").astype(object)
    gone = list(_gone(rows[rows["gpu"] != ""]))
    return rows[~pd.MultiIndex.from_frame(rows[SUBJECT]).isin(gone)] if gone else rows


def is_current(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Whether no later sweep gave a row's subject the same task. For groups, `counting.counts` has the last word.

    A run that went wrong is cleared only by one with the same settings too, as others may not meet the fault.
    """
    if rows["order"].nunique() <= 1:
        return pd.Series(True, rows.index)
    current = _is_latest(rows, numbered(rows, TASK))
    if ((wrong := went_wrong(rows)) & ~current).any():
        current |= wrong & _is_latest(rows, numbered(rows, [*TASK, "settings", "on_cpu"]))
    return current & ~_is_made_good(rows)


def _is_made_good(rows: pd.DataFrame) -> "pd.Series[bool]":
    """A log may break off before it states its problem. Any later valid run of its program on its nodes clears it."""
    lost = (rows["status"] == "failed") & rows["imported_from"].notna()
    if not lost.any():
        return lost
    lost &= rows["problem"].astype(str).str.contains(UNKNOWN, regex=False)
    redone = rows["order"].where(rows["status"] == "ok").groupby([rows["workload"], teams(rows)]).transform("max")
    return lost & (rows["order"] < redone)


def went_wrong(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["status"].isin(["invalid", "failed"]) | (rows["alarms"] != "")


def unrepeated(rows: pd.DataFrame) -> list[str]:
    """The sweeps that still count because the later sweeps of their workload ran other problems or settings."""
    of_task, of_workload = (
        rows["order"].groupby(numbered(rows, keys)).transform("max") for keys in ([*TASK, "settings"], TASK[:-1])
    )
    return list(rows.loc[rows["current"] & (of_task < of_workload), "sweep"].unique())


def left_out(results: Results, rows: pd.DataFrame) -> dict[str, str]:
    """Node → why a sweep of these rows passed it over, unless it has run since or the selection leaves it out."""
    found: dict[str, str] = {}
    nodes = rows["nodes"].to_numpy()
    not_failed = (rows["status"] != "failed").to_numpy()
    for sweep, places in sorted(rows.groupby("sweep", observed=True).indices.items(), key=lambda each: each[1][0]):
        for node in ",".join(nodes[places]).split(",") if found else ():
            found.pop(node, None)
        if passed_over := results.plans[str(sweep)].left_out:  # `resume --failed` may have run on them after all
            ran = set(",".join(nodes[places][not_failed[places]]).split(","))
            found |= {node: why for node, why in passed_over.items() if node not in ran}
    return {node: found[node] for node in wanted(list(found), *results.words)}


def wanted(nodes: list[str], *words: Filter) -> list[str]:
    """The nodes that no `node=` or `nodes=` among the words rules out."""
    for word in words:
        if word.key in ("node", "nodes") and nodes:
            chosen = np.logical_or.reduce(matches(pd.DataFrame({word.key: nodes}, dtype=object), word))
            nodes = [node for node, keep in zip(nodes, chosen, strict=True) if keep]
    return nodes


def members(rows: pd.DataFrame) -> "pd.Series[str]":
    """Each node of each row, under the row's label."""
    texts = rows["nodes"].tolist()
    sizes = np.array([text.count(",") + 1 for text in texts], dtype=int)
    return pd.Series(",".join(texts).split(",") if texts else [], rows.index.repeat(sizes), dtype=object)


def teams(rows: pd.DataFrame) -> "pd.Series[str]":
    """The nodes of each row, whatever the order of their ranks."""
    return (
        rows["nodes"].map({text: ",".join(sorted(text.split(","))) for text in rows["nodes"].unique()}).astype(object)
    )


def cells(table: pd.DataFrame) -> list[list[Any]]:
    """Its rows, with None for what is missing."""
    return [[None if pd.isna(cell) else cell for cell in row] for row in table.itertuples(index=False, name=None)]


def _cards(rows: pd.DataFrame) -> "pd.Series[Any]":
    """A run that crashed may not know its card, but others in the same slot do. Where nothing at all ran on a node,
    the fault is the node's."""
    uuids, slotted = rows["gpu_uuid"].astype(object), rows["gpu_slot"].notna()
    if not (unknown := uuids.isna() & slotted).any():
        return uuids.fillna("")
    reached = (uuids.notna() | (rows["status"] == "ok")).groupby([rows["nodes"], rows["order"]]).transform("any")
    for keys in (["nodes", "gpu_slot", "order"], ["nodes", "gpu_slot"]):
        uuids = uuids.where(uuids.notna() | ~slotted, uuids.groupby(numbered(rows, keys)).transform("last"))
    uuids = uuids.where(uuids.notna() | ~slotted, "slot " + rows["gpu_slot"].astype(str))
    return uuids.where(reached | ~unknown, "").fillna("")


def _gone(rows: pd.DataFrame) -> Iterator[Subject]:
    """The cards that have since been seen in another node, or whose place another card has taken."""
    if rows["order"].nunique() <= 1:
        return
    seen = rows.groupby(SUBJECT, sort=False).agg(
        first=("order", "min"), last=("order", "max"), slot=("gpu_slot", "last"), bus=("pci_bus_id", "last")
    )
    cards = [_Card(*card) for card in cells(seen.reset_index())]
    of_node: dict[str, list[_Card]] = {}
    last_seen: dict[str, int] = {}
    for card in cards:
        of_node.setdefault(card.node, []).append(card)
        last_seen[card.gpu] = max(card.last, last_seen.get(card.gpu, 0))
    for card in cards:
        moved = last_seen[card.gpu] > card.last and not card.gpu.startswith("slot ")
        if moved or any(other.first > card.last and _same_place(card, other) for other in of_node[card.node]):
            yield card.node, card.gpu


def _same_place(old: _Card, new: _Card) -> bool:
    return bool(old.bus == new.bus if old.bus and new.bus else old.slot in (None, new.slot))


def _is_latest(rows: pd.DataFrame, tasks: "pd.Series[int]") -> "pd.Series[bool]":
    """A card's row yields to a later one of that card, a node's to any later one on it, and a group's to its own."""
    own = rows[["order", *SUBJECT]].assign(task=tasks)
    of_card, of_node = (own.groupby(["task", "nodes", *more])["order"].transform("max") for more in (["gpu"], []))
    latest: pd.Series[bool] = own["order"] == np.where(own["gpu"] == "", of_node, of_card)
    return latest
