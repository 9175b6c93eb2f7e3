"""When the runs of a log took place, and which of them make one sweep."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from dateutil import parser

from orchestrator.importers.log import Run

IDLE_S = 1800  # in all, between runs that are repeats of one another
_WHOLE_DATE = (
    r"(?:mon|tue|wed|thu|fri|sat|sun)(?=.{0,40}\b\d{4}\b)(?=.{0,40}\d:\d\d)[\w ,:+-]{15,40}?"
    r"|\d{4}-\d\d-\d\d(?:[T ]\d\d:[\w :.,+-]{2,24}?)?"
)
# A line that a job script printed with `date`, perhaps after a few words such as "Job started at".
_STAMP = re.compile(
    r"^[ \t#=*-]*(?:(?:job |run )?(?:date|start|started|starting|begin)(?: at| on| time)?:? +)?"
    rf"({_WHOLE_DATE})[ \t#=*-]*$",
    re.IGNORECASE | re.MULTILINE,
)


class Stamp(NamedTuple):
    place: int  # of its line in the text
    time: float


def timestamp(text: str) -> float | None:
    """A zone's abbreviation is ambiguous, so any but UTC and GMT is taken for the local zone."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    if not re.fullmatch(_WHOLE_DATE, text.strip(), re.IGNORECASE):  # the parser would fill in today's
        return None
    try:
        return parser.parse(text, tzinfos=lambda name, offset_s: offset_s).timestamp()
    except (ValueError, OverflowError):
        return None


def stamps_in(text: str) -> list[Stamp]:
    return [Stamp(found.start(), time) for found in _STAMP.finditer(text) if (time := timestamp(found[1]))]


def in_sweeps(runs: Sequence[Run], otherwise: Sequence[float]) -> list[list[Run]]:
    """The runs with a date each, split wherever the machine has idled for long enough. One that states no date takes
    that of the run before it, or if the log has none at all, its time in `otherwise`."""
    last = next((run.time for run in runs if run.time), None)
    sweeps: list[list[Run]] = []
    idle_s = 0.0
    for run, assumed in zip(runs, otherwise, strict=True):
        last = run.time or last
        dated = replace(run, finished_at=last or assumed)
        if not sweeps or (idle_s := idle_s + _idle_s(sweeps[-1][-1], dated)) > IDLE_S:
            sweeps.append([])
            idle_s = 0
        sweeps[-1].append(dated)
    return sweeps


def _idle_s(*pair: Run) -> float:
    """A date may be that of a start or of an end, so the longer run counts."""
    first, second = (run.time or 0 for run in pair)
    return max(abs(second - first) - max(sum(each.seconds or 0 for each in run.results) for run in pair), 0)
