"""Recognising a log by its content."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.errors import UserError
from orchestrator.importers import ft_sgemm, magma, minibude, specaccel
from orchestrator.importers.definitions import Readers, ready_made_titles
from orchestrator.importers.log import Format, Run, split_lines

FORMATS = (minibude.FORMAT, ft_sgemm.FORMAT, magma.FORMAT, specaccel.FORMAT)
MOST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Log:
    format: Format
    runs: list[Run]  # those with a whole result
    notes: list[str]
    content: bytes = field(default=b"", compare=False, repr=False)
    written_at: float = field(default=0.0, compare=False)  # when its file last changed


def read_log(path: Path, readers: Readers | None = None) -> Log:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MOST_BYTES + 1)
            written_at = os.fstat(file.fileno()).st_mtime
        if len(content) > MOST_BYTES:
            raise UserError(f"it is larger than {MOST_BYTES // 2**20} MiB: cut out the benchmark's own output")
        return replace(parse_log(content, readers), written_at=written_at)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_log(content: bytes, readers: Readers | None = None) -> Log:
    readers = readers or Readers()
    lines = split_lines(content)
    if readers.named:
        found = {readers.named.format: readers.named.named_runs(content)}
    else:
        found = {kind: runs for kind in FORMATS if (runs := list(kind.read(lines)))}
        found |= {reader.format: list(reader.runs(content)) for reader in readers.recognising(content)}
    if not found:
        titles = ", ".join([*ready_made_titles(), *(kind.title for kind in FORMATS)])
        raise UserError(
            f"{'not a log that rackbench reads' if lines else 'it is empty'}; import reads UTF-8 text from {titles}, "
            "or from your own program with --as WORKLOAD"
        )
    if readers.words and not all(kind.whole for kind in found):
        raise UserError(f"{next(iter(found)).title} has no definition for {readers.words[0]} to change")
    if len(found) > 1:
        raise UserError(f"it holds output of {' and '.join(f.title for f in found)}: give each a file of its own")
    [(kind, runs)] = found.items()
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if not any(run.results for run in runs):
        raise UserError(f"it comes from {kind.title}, but holds no whole result{f' ({notes[0]})' if notes else ''}")
    return Log(kind, [run for run in runs if run.results], notes, content)
