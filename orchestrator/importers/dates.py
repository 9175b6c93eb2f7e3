"""When the runs of a log took place, and which of them make one sweep."""

import bisect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from orchestrator.importers.log import Run

IDLE_S = 3600  # between two runs of a file, after which they are not repeats of one another
# A line that a job script printed with `date`, perhaps after a few words such as "Job started at".
_STAMP = re.compile(
    r"^[ \t#=*-]*(?:(?:job |run )?(?:date|start|started|starting|begin)(?: at| on| time)?:? +)?"
    r"([a-z]{3} [a-z]{3} +\d\d? [\d:]{8}(?: [ap]m)?(?: [a-z]{3,5})? \d{4}"
    r"|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:Z|[-+]\d\d:?\d\d)?)?)[ \t#=*-]*$",
    re.IGNORECASE | re.MULTILINE,
)


def timestamp(text: str) -> float | None:
    """A zone's abbreviation is ambiguous, so any but UTC and GMT is taken for the local zone."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    for clock in ("%H:%M:%S", "%I:%M:%S %p"):
        with suppress(ValueError, OverflowError):
            when = datetime.strptime(re.sub(r" [A-Z]{3,5}(?= \d{4}$)", "", text.strip()), f"%a %b %d {clock} %Y")
            return when.replace(tzinfo=UTC if re.search(" (?:UTC|GMT) ", text) else None).timestamp()
    return None


def stamped(text: str, starts: Sequence[int]) -> list[float | None]:
    """For each run that starts at one of these places, the date line before it. Where the text has none before its
    first run, they follow their runs."""
    stamps = [(found.start(), time) for found in _STAMP.finditer(text) if (time := timestamp(found[1]))]
    lead = bool(stamps and starts and stamps[0][0] < starts[0])
    places = (bisect.bisect_left(stamps, (start,)) - lead for start in starts)
    return [stamps[place][1] if place < len(stamps) else None for place in places]


def in_sweeps(runs: Sequence[Run], otherwise: Sequence[float]) -> list[list[Run]]:
    """The runs with a date each, split wherever the machine idled. One that states none takes that of the run before
    it, or if the log has no dates at all, its time in `otherwise`."""
    last = next((run.time for run in runs if run.time), None)
    sweeps: list[list[Run]] = []
    earlier = 0.0
    for run, assumed in zip(runs, otherwise, strict=True):
        last = run.time or last
        time = last or assumed
        busy = [run, *(sweeps[-1][-1:] if sweeps else ())]  # a date may be that of a start or of an end
        if not sweeps or abs(time - earlier) - max(map(_seconds, busy)) > IDLE_S:
            sweeps.append([])
        sweeps[-1].append(replace(run, finished_at=time))
        earlier = time
    return sweeps


def _seconds(run: Run) -> float:
    return sum(result.seconds or 0 for result in run.results)
