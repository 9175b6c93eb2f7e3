"""The nodes and the device of an imported run, where its log may name neither."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import UserError
from orchestrator.importers.log import Result, Run, digest, nodes_of
from orchestrator.records.schema import Participant, Record
from orchestrator.text import count, cpu_device, unknown

CPU = cpu_device("")  # how `--device` says that it names a processor


def with_nodes(run: Run, given: Sequence[str], earlier: Sequence[Record], notes: list[str]) -> Run:
    """The log's word comes first, then the user's, then an earlier import's."""
    if run.node:
        if given and {*given} != {run.node, *(each.node for each in run.participants)}:
            notes.append(f"--node is not used, as the log says that it ran on {run.node}")
        return run
    nodes = given or nodes_of(each for record in earlier for each in record.participants)
    if not nodes:
        return run
    run = dataclasses.replace(run, results=[_spread(result, len(nodes)) for result in run.results])
    cards = [replace(each, node=nodes[0]) for each in run.participants] if len(nodes) == 1 else []
    return dataclasses.replace(run, node=nodes[0], participants=tuple(cards or (Participant(node=n) for n in nodes)))


def with_shared_nodes(runs: Sequence[Run]) -> list[Run]:
    """A run that failed before it could name its nodes gets those that all the other runs of its file name."""
    named = [nodes_of(run.participants) for run in runs if run.node]
    if len({frozenset(nodes) for nodes in named}) != 1:
        return list(runs)
    return [with_nodes(run, min(named), (), []) if run.results[0].failure else run for run in runs]


def refuse_nodes(path: Path, runs: Sequence[Run], given: Sequence[str]) -> None:
    """Raise if a log that would take these nodes is known to be of another number."""
    for result in (each for run in runs if given and not run.node for each in run.results):
        nodes = result.point.nodes if result.point else 1
        if nodes != len(given) and (nodes > 1 or not result.point):
            raise UserError(f"{path}: it is of a run on {count(nodes, 'node')}, but --node names {len(given):,}")


def _spread(result: Result, nodes: int) -> Result:
    if not (point := result.point) or point.nodes == nodes:
        return result
    each = max(point.nodes * (point.ranks_per_node or 1) // nodes, 1)
    return dataclasses.replace(result, point=replace(point, nodes=nodes, ranks_per_node=each))


def devices(run: Run, name: str, given: str | None, earlier: Sequence[Record], notes: list[str]) -> tuple[str, str]:
    """The names of the card and of the host. The log's word comes first, then the user's, then an earlier import's."""
    unnamed = unknown(name)  # each log's own, so that two unnamed devices are never taken for one
    named = {record.point.device: record.device for record in earlier}
    on_card = not all(result.on_host for result in run.results)
    card = run.gpu.model if run.gpu else given or (earlier[0].device if earlier else unnamed)
    host = given if given and given.startswith(CPU) else named.get("cpu") or CPU + (run.cpu or unnamed)
    nodes = sorted(nodes_of(run.participants))
    unknown_host = CPU + (unknown(digest(nodes)[:8]) if nodes else unnamed)  # a node keeps its processor
    if host == CPU + unnamed:
        host = unknown_host
    if on_card and card == unnamed:
        notes.append(f'it names no device: import it again with --device to replace "{unnamed}"')
    elif given and not on_card and host == unknown_host:
        notes.append(f'--device is not used, as the log is of a CPU run: write --device "{CPU}{given}"')
    elif not on_card and host == unknown_host:
        notes.append(f'it names no processor, so it has no peers: import it again with --device "{CPU}NAME"')
    elif given and given not in (card if on_card else host, host):
        notes.append(f"--device is not used, as the log says that it ran on {card if on_card else host}")
    return card, host
