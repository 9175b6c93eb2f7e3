"""Read records for a table. Their samples, series and output are most of their bytes, and are left undecoded."""

import re
import time
from codecs import BOM_UTF8
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from orchestrator.errors import UserError
from orchestrator.records.checkpoints import read_checkpoint
from orchestrator.records.fields import FIELDS
from orchestrator.records.plan import Plan
from orchestrator.records.schema import FORMAT, Launch, Participant, Record, Stored, Telemetry, Timing
from orchestrator.records.store import SweepFolder, decode_lines, read_stored

_SILENT_S = 600  # tables do not ask the scheduler, so a point whose job was killed still counts as running


def _lean(kind: type[Stored], *undecoded: str, **retyped: Any) -> Any:
    """A subclass in which some fields stay as JSON text, and others have leaner types."""
    defaults = {
        each.name: () if each.default is msgspec.NODEFAULT else each.default for each in msgspec.structs.fields(kind)
    }
    fields = [(name, Raw, Raw(b"[]")) for name in undecoded] + [(k, v, defaults[k]) for k, v in retyped.items()]
    return msgspec.defstruct(f"Lean{kind.__name__}", fields, bases=(kind,), frozen=True, kw_only=True)


def _without(kind: type[Stored], *unread: str, **retyped: Any) -> Any:
    """A subclass in which some fields keep their defaults, as they are looked for under keys that nothing has."""
    field: Any = msgspec.field
    fields = [
        (each.name, each.type, field(name=f"-{each.name}", default=each.default, default_factory=each.default_factory))
        for each in msgspec.structs.fields(kind)
        if each.name in unread
    ]
    blind: Any = msgspec.defstruct(kind.__name__, fields, bases=(kind,), frozen=True, kw_only=True)
    return _lean(blind, **retyped)


class _Timing(_lean(Timing, "samples_s")):  # type: ignore[misc]
    @property
    def samples(self) -> int:
        text = bytes(self.samples_s)
        return text.count(b",") + 1 if text.strip(b"[ ]") else 0


_Record: type[Record] = _lean(
    Record,
    "output",
    "profile",
    timing=_Timing | None,
    telemetry=_lean(Telemetry, "series") | None,
    launches=tuple[_lean(Launch, "name", "grid", "block", "options", "source_hash"), ...],  # type: ignore[misc]
    participants=tuple[_lean(Participant, "before", "after", "telemetry", "links"), ...],  # type: ignore[misc]
)
_Brief: type[Record] = _without(
    Record,
    *("output", "profile", "timing", "telemetry", "launches", "gpu", "validation", "executed", "ceilings", "details"),
    participants=tuple[_without(Participant, "before", "after", "telemetry", "links"), ...],  # type: ignore[misc]
)
_BRIEF_COLUMNS = {
    *(each.name for each in FIELDS if each.part in ("point", "origin", "build")),
    *("sweep", "suite", "since", "until", "node", "nodes", "device", "status", "problem", "settings", "build"),
}
_BLOCK_BYTES = 1 << 18  # a whole file of megabytes would cost more in fresh memory than in reading
_AS_WRITTEN = re.compile(rb'\{"format":\d+,"id":"([ !#-\[\]-~]*)"')  # the start of a line, with an id in plain ASCII
_Plan: type[Plan] = _lean(Plan, points=tuple[Stored, ...])


class _Identified(Stored, frozen=True, kw_only=True):
    id: str


def read_plan(folder: SweepFolder) -> Plan:
    """The plan without its points, which only count."""
    try:
        plan = msgspec.json.decode(read_stored(folder.plan_path), type=_Plan)
        if plan.format <= FORMAT:
            return plan
    except (FileNotFoundError, msgspec.DecodeError):
        pass
    return folder.plan()  # the full reader says what is wrong


def is_brief(column: str) -> bool:
    """Whether a column has its values when the records are read in brief."""
    return column in _BRIEF_COLUMNS or column.startswith("workload.")


def read_lean(folder: SweepFolder, *, brief: bool = False) -> Iterator[Record]:
    """Each record, superseded ones included, and then a stand-in with no id for each point that has none.

    `brief` reads what ran, where, and its metrics, and leaves out the card's state and how the run was timed.
    """
    done = set()
    for path in folder.record_files():
        for record in (
            each for block in _blocks(path) for each in decode_lines(block, _Brief if brief else _Record, path)
        ):
            if record.format > FORMAT:
                folder.records()  # the full reader refuses it
            done.add(record.point.index)
            yield folder.migrated(record)
    if len(done) < len(read_plan(folder).points):
        from orchestrator.records.progress import unfinished

        has_checkpoints = (folder.path / "checkpoints").exists()
        for left in unfinished(folder, done):
            stand_in = Record(
                id=cast(Any, None),
                sweep=folder.name,
                point=left.point,
                status=cast(Any, left.status),
                message=left.message,
            )
            if has_checkpoints and (saved := read_checkpoint(folder, left.point.index)):
                so_far = saved.record  # its alarms count already, and still do if it is cancelled
                silent_s = time.time() - so_far.finished_at if left.status == "running" else 0
                doubt = f"no progress for {silent_s / 60:,.0f} min, see `rackbench status`" * (silent_s > _SILENT_S)
                stand_in = replace(
                    stand_in,
                    message="; ".join(filter(None, [left.message, so_far.message, doubt])),
                    **{name: getattr(so_far, name) for name in ("alarms", "origin", "device", "gpu")},
                )
            yield stand_in


def read_records(folder: SweepFolder, ids: Container[str]) -> Iterator[Record]:
    """Some whole records, without the cost of decoding the others."""
    identify = msgspec.json.Decoder(_Identified).decode
    for path in folder.record_files():
        for line in _lines(path):
            try:
                start = _AS_WRITTEN.match(line)
                wanted = (not start or start[1].decode() in ids) and identify(line).id in ids
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue  # reading the table has warned of it
            if wanted:
                if not (whole := folder.decode(line, path)):
                    raise UserError(f"{path} holds a damaged record")
                yield from whole


def _blocks(path: Path) -> Iterator[bytes]:
    """A file's whole lines, some at a time."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb", _BLOCK_BYTES) as file:
        yield file.readline().removeprefix(BOM_UTF8)
        yield from file
