"""A log as a sweep's folder, or as several if runs were added to it over time.

A record's id is a hash of what the log says of that result, so the same result has the same id whatever the file's
name, spacing or length, and at every site. The sweep is named after its first result, so that is the same too.
"""

import dataclasses
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from orchestrator import hostlist
from orchestrator.errors import UserError
from orchestrator.importers.dates import in_sweeps
from orchestrator.importers.definitions import Readers
from orchestrator.importers.formats import Log, read_log
from orchestrator.importers.log import Result, Run, digest
from orchestrator.importers.places import CPU, devices, refuse_nodes, with_nodes, with_shared_nodes
from orchestrator.importers.sources import Sources
from orchestrator.records.plan import Plan, Suite
from orchestrator.records.schema import NOT_CHECKED, Gpu, Origin, Point, Record, by_key
from orchestrator.records.store import RUNS, SweepFolder, sweeps, write_whole

PARTITION = "imported"
STUDY = "imported"
MARK = "import-"


@dataclass(frozen=True)
class Imported:
    path: Path
    format: str
    folders: list[SweepFolder]
    records: list[Record]  # every whole result of the file
    added: int  # how many of them are new
    notes: list[str]
    is_dated: bool  # by the log itself

    @property
    def folder(self) -> SweepFolder:
        """That of its last run."""
        return self.folders[-1]


@dataclass(frozen=True)
class _Told:
    """What the user says of the logs."""

    device: str | None
    nodes: Sequence[str]
    restate: bool  # there is more to it, which replaces what an earlier import knew


class _Home(NamedTuple):
    folder: SweepFolder
    time: float


def import_arguments(
    arguments: Sequence[str], workload: str | None, device: str | None, root: Path, node: str | None = None
) -> list[Imported]:
    """The arguments are files, and words that set keys of their definition."""
    words = [text for text in arguments if re.match(r"\+*workload\.[\w.]+=", text) and not Path(text).exists()]
    if not (paths := [Path(text) for text in arguments if text not in words]):
        raise UserError("name a log to import")
    return import_logs(paths, device, root, Readers(words, workload), node)


def import_logs(
    paths: Sequence[Path],
    device: str | None = None,
    root: Path = RUNS,
    readers: Readers | None = None,
    node: str | None = None,
) -> list[Imported]:
    """Store each file's results. If any file is refused, none is stored."""
    if device is not None and not (device := " ".join(device.split())).removeprefix(CPU.strip()):
        raise UserError('--device is empty: give the name that the driver prints, such as "NVIDIA A100-SXM4-40GB"')
    if device and not device.isprintable():
        raise UserError(f"--device {device!r} holds characters that cannot be printed")
    readers = readers or Readers()
    told = _Told(device, () if node is None else hostlist.expand(node), bool(readers.words or node))
    logs = [(path, read_log(path, readers)) for path in paths]
    for path, log in logs:
        refuse_nodes(path, log.runs, told.nodes)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".import.lock"):
            earlier = [folder for folder in sweeps(root) if MARK in folder.name]
            homes = {record.id: _Home(folder, record.started_at) for folder in earlier for record in folder.records()}
            sources = Sources(root)
            for path, log in logs:
                ids = [key for run in log.runs for key in _identified(log.format.name, run)]
                if outdated := sources.update(path, log.content, ids) & homes.keys():
                    _remove(outdated, homes)
                    log.notes.append(
                        "it has grown, and replaces what was cut short at its last import; MLflow keeps its copies"
                    )
            imports = [_import(path, log, told, root, homes) for path, log in logs]
            sources.save()
            return imports
    except OSError as error:
        raise UserError(f"cannot write to {root.resolve()}: {error.strerror}") from None


def _remove(ids: set[str], homes: dict[str, _Home]) -> None:
    for folder in {homes.pop(key).folder for key in ids}:
        if kept := [record for record in folder.records() if record.id not in ids]:
            _write(folder, kept, folder.plan().suite)
        else:
            shutil.rmtree(folder.path)


def _import(path: Path, log: Log, told: _Told, root: Path, homes: dict[str, _Home]) -> Imported:
    """`homes` has each result imported so far. A run with no date keeps the one that it was given then."""
    firsts = [next(iter(_identified(log.format.name, run))) for run in log.runs]
    assumed = [homes[key].time if key in homes else log.written_at for key in firsts]
    notes, known, folders = list(log.notes), len(homes), []
    records: dict[str, Record] = {}
    for runs in in_sweeps(with_shared_nodes(log.runs), assumed):
        folder, stored = _store(dataclasses.replace(log, runs=runs, notes=notes), firsts[0], told, root, homes)
        folders.append(folder)
        records |= stored
    is_dated = any(run.time for run in log.runs)
    if not is_dated and (repeats := max((record.point.repeat for record in records.values()), default=0)):
        notes.append(
            f"its runs have no dates, so {repeats + 1:,} of them count as repeats; "
            "if they are from different days, put a line from `date` before each"
        )
    folders, notes = list(dict.fromkeys(folders)), list(dict.fromkeys(notes))
    return Imported(path, log.format.title, folders, list(records.values()), len(homes) - known, notes, is_dated)


def _store(
    log: Log, first: str, told: _Told, root: Path, homes: dict[str, _Home]
) -> tuple[SweepFolder, dict[str, Record]]:
    """Store the runs of one sweep. A longer copy of a log adds to the shorter one's. `first` is the file's first id."""
    kind = log.format.name
    runs = [(run, _identified(kind, run)) for run in log.runs]
    keys = list(dict.fromkeys(key for _, results in runs for key in results))
    fresh = SweepFolder(root.resolve() / f"{MARK}{kind}-{keys[0][:12]}")
    folder = next((homes[key].folder for key in keys if key in homes), fresh)
    before = {record.id: record for record in folder.records()}

    after = dict(before)
    for stated, results in runs:
        name = next(iter(results))[:8]
        earlier = [before[key] for key in results if key in before]
        run = with_nodes(stated, told.nodes, earlier, log.notes)
        gpu, host = devices(run, first[:8] if log.format.whole else name, told.device, earlier, log.notes)
        fuller = _is_fuller(folder, name, run)
        if fuller:
            folder.write_system(name, run.system)
        for key, result in zip(results, run.results, strict=True):
            record = _record(key, kind, name, run, result, host if result.on_host else gpu)
            renamed = key in before and before[key].device != record.device and (result.on_host or not run.gpu)
            if key not in homes or (key in before and (fuller or renamed or told.restate)):
                after[key] = record
    if any(record.device != after[key].device for key, record in before.items()):
        log.notes.append("the device has a new name; copies that MLflow already holds keep the old one")
    if after != before:
        after = _write(folder, list(after.values()), log.runs[0].suite)
    homes.update({key: _Home(folder, after[key].started_at) for key in keys if key not in homes})
    return folder, {key: after[key] for key in keys if key in after}


def _identified(kind: str, run: Run) -> dict[str, Result]:
    seen: Counter[str] = Counter()
    results = {}
    for result in run.results:
        what = digest(result.workload, result.variant, result.problem, result.settings, result.evidence)
        seen[what] += 1
        results[digest(kind, run.started_at, run.results[0].evidence, what, seen[what])] = result
    return results


def _is_fuller(folder: SweepFolder, name: str, run: Run) -> bool:
    """Whether this copy of the log says more of the system than any imported before it."""
    stored = folder.system(name) if folder.system_path(name).exists() else {}
    return len(msgspec.json.encode(run.system)) > len(msgspec.json.encode(stored))


def _record(key: str, kind: str, name: str, run: Run, result: Result, device: str) -> Record:
    on_cpu = device.startswith(CPU)
    when = run.time or 0.0
    point = result.point or Point(
        index=0,
        workload=result.workload,
        variant=result.variant,
        partition=PARTITION,
        device="gpu",
        params={**result.problem, **result.settings},
        settings=tuple(result.settings),
        problem=result.problem,
    )
    card = None if on_cpu else run.gpu or Gpu(model=device)
    return Record(
        id=key,
        sweep="",
        point=replace(point, partition=PARTITION, device="cpu" if on_cpu else "gpu"),
        status="failed" if result.failure else "invalid" if result.fault else "ok",
        message=result.failure or result.fault or ("" if result.validation else NOT_CHECKED),
        started_at=when,
        finished_at=when,
        device=device,
        origin=Origin(
            node=run.node,
            system=name if run.system else None,
            code_hash=digest(kind, run.build)[:16] if run.build or not point.external else "",
            imported_from=kind,
        ),
        participants=run.participants,
        gpu=card,
        self_timed=point.external,
        seconds=result.seconds,
        metrics={}
        if result.fault
        else by_key(replace(each, name=each.name or name) for name, each in result.metrics.items()),
        validation=result.validation,
        details=result.details,
        timing=result.timing,
    )


def _write(folder: SweepFolder, records: Sequence[Record], suite: Suite | None) -> dict[str, Record]:
    """Number the records and store them. The plan comes last, since it is what makes a folder a sweep."""
    repeats: Counter[str] = Counter()
    placed = {}
    for index, record in enumerate(records):
        what = repr((record.point.workload, record.point.variant, record.point.params, record.device))
        point = replace(record.point, index=index, repeat=repeats[what])
        repeats[what] += 1
        placed[record.id] = replace(record, sweep=folder.name, point=point)
    write_whole(folder.path / "records" / "imported.jsonl", msgspec.json.Encoder().encode_lines(placed.values()))
    points = [record.point for record in placed.values()]
    when = min(record.started_at for record in records)
    folder.write_plan(Plan(sweep=folder.name, created_at=when, study=STUDY, suite=suite, points=points))
    return placed
