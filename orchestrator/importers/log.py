"""What every format's reader returns, and the few tools that they share."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from orchestrator.records.plan import Suite
from orchestrator.records.schema import Gpu, Metric, Participant, Point, Scalar, Timing, Validation

# Digits are bounded, so that no count or rate made from them overflows.
COUNT = r"[1-9][0-9]{0,11}"
NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,17})?(?:[eE][-+]?[0-9]{1,2})?"


@dataclass(frozen=True)
class Line:
    """A line that is not blank, with each run of white space as one space."""

    number: int
    text: str
    ended: bool = True  # false for a last line with no line break, which may have been cut anywhere


@dataclass(frozen=True, kw_only=True)
class Result:
    workload: str
    variant: str
    problem: dict[str, Scalar]
    seconds: float | None
    metrics: dict[str, Metric]
    evidence: str  # the log's own figures for it: they tell it from any other result
    fault: str = ""  # why its answer is wrong, if it is
    failure: str = ""  # why the run gave no result, if it gave none
    point: Point | None = None  # from a definition, in place of `problem` and `settings`
    validation: Validation | None = None
    settings: dict[str, Scalar] = field(default_factory=dict)
    details: dict[str, Scalar] = field(default_factory=dict)
    timing: Timing | None = None
    on_host: bool = False


@dataclass(frozen=True, kw_only=True)
class Run:
    """One execution of a foreign program. A file may hold several."""

    results: Sequence[Result]
    notes: Sequence[str] = ()  # what the reader passed over, or found missing
    started_at: float | None = None  # from the header, so that it helps to tell this run from others
    finished_at: float | None = None
    gpu: Gpu | None = None  # None where the log names no card
    cpu: str | None = None
    node: str = ""
    participants: tuple[Participant, ...] = ()
    build: str = ""  # whatever the log says of the code's version and flags
    system: dict[str, Any] = field(default_factory=dict)  # as much of a system snapshot as the log holds
    suite: Suite | None = None

    @property
    def time(self) -> float | None:
        return self.started_at or self.finished_at


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    read: Callable[[Sequence[Line]], Iterator[Run]]  # yields nothing for another program's text
    whole: bool = False  # the runs of one file are taken to be from one device


def split_lines(content: bytes) -> list[Line]:
    lines = []
    for number, raw in enumerate(content.decode("utf-8-sig", errors="replace").splitlines(keepends=True), 1):
        text = " ".join(raw.split())
        if not text.isprintable():
            text = "".join(filter(str.isprintable, text))
        if text:
            lines.append(Line(number, text, ended=raw.splitlines() != [raw]))
    return lines


def sections(lines: Sequence[Line], first: re.Pattern[str]) -> Iterator[Sequence[Line]]:
    """The stretches of a file that each begin with a line that matches `first`."""
    starts = [index for index, line in enumerate(lines) if first.match(line.text)]
    for start, end in pairwise([*starts, len(lines)]):
        yield lines[start:end]


def find(pattern: str, lines: Sequence[Line]) -> str | None:
    """The first group of the first whole line that begins with `pattern`."""
    match = re.compile(pattern).match
    return next((found[1] for line in lines if line.ended and (found := match(line.text))), None)


def finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def passed_over(line: Line, what: str) -> str:
    if not line.ended:
        return f"the log is cut short: the {what} on line {line.number} is not whole"
    return f"line {line.number}: passed over, as the {what} there is cut short or damaged"


def nodes_of(participants: Iterable[Participant]) -> list[str]:
    """Those that have a name, each once."""
    return list(dict.fromkeys(each.node for each in participants if each.node))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
