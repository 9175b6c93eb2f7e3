"""The `log` of a definition: what `rackbench import` needs to know, since a log has no exit status and no node."""

import bisect
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from json import JSONDecoder

from orchestrator.importers.dates import IDLE_S, Stamp, stamps_in, timestamp
from orchestrator.importers.log import nodes_of
from orchestrator.records.schema import Gpu, Participant
from workloads.command.finding import lines_of, search
from workloads.command.metrics import compiled, label_value
from workloads.contract import BadInput, Scalar

_OF_A_PARTICIPANT = ("node", "gpu", "slot", "uuid", "bus", "rank")
# What launchers and shells say of a program that did not end well.
_ABORTED = (
    r"\bCANCELLED AT \d|\bjob\.exception\b|srun: error: .*: tasks? [\d,-]+: \w|MPI_ABORT was invoked"
    r"|(?:mpirun|mpiexec|prterun) (?:noticed|detected) that|BAD TERMINATION OF|Segmentation fault|\(core dumped\)"
    r"|\*\*\* An error occurred in MPI_|\bAbort\(\d+\) on node \d|Fatal error in P?MPI_"
    r"|PBS: job killed|\bTERM_(?:RUNLIMIT|MEMLIMIT|OWNER|ADMIN):|Detected \d+ oom[-_]kill event"
)
_ERROR = r"(?i)\b(?:failure|error:|fatal)"
_NO_START = rf"{_ERROR}|\b(?:error while|unable to|not found|no such file|cannot)\b|(?-i:{_ABORTED})"


@dataclass(frozen=True)
class LogFormat:
    title: str = ""  # the program's name in messages
    sign: str | None = None  # what tells a ready-made definition's logs from others; by default `begins`
    begins: str | None = None  # each run; without it, a log is one run
    each_rank: str | None = None  # printed once by every rank of a program whose ranks all print everything
    ends: str | None = None  # a run that lacks it did not finish; a group `lines` says how many follow its first
    json: bool = False  # a whole JSON object counts as the end, too
    params: dict[str, str | None] = field(default_factory=dict)  # name → a pattern with a group around its value
    names: dict[str, str | int] = field(default_factory=dict)  # what the log calls a value → what `params` calls it
    build: str | None = None  # its matches say how the program was built
    participants: tuple[str, ...] = ()  # patterns with any of the groups node, gpu, slot, uuid, bus and rank
    on_gpu: str | None = None  # the sign of a GPU run, for a program that also runs on CPUs
    ranks: str | None = None  # the product of its groups
    seconds: str | None = None
    date: str | None = None  # a group around a time as `date` prints it, or in ISO 8601; the last one counts

    def check(self) -> None:
        for key in ("sign", "begins", "each_rank", "ends", "build", "on_gpu"):
            compiled(getattr(self, key) or "", f"log.{key}")
        for key, pattern in {
            "seconds": self.seconds,
            "date": self.date,
            "ranks": self.ranks,
            **{f"params.{k}": v for k, v in self.params.items()},
        }.items():
            if pattern is not None and not compiled(pattern, f"log.{key}").groups:
                raise BadInput(f"log.{key} needs a group in parentheses around the value")
        for pattern in self.participants:
            groups = compiled(pattern, "log.participants").groupindex
            if not groups or groups.keys() - set(_OF_A_PARTICIPANT):
                raise BadInput(f"the groups of log.participants are named {', '.join(_OF_A_PARTICIPANT)}")

    def runs(self, text: str) -> list[tuple[str, float | None]]:
        """The text and the date of each run. What a job printed before the first belongs to that one."""
        starts = [found.start() for found in re.finditer(self.begins, text, re.MULTILINE)] if self.begins else []
        stamps = stamps_in(text)
        starts = sorted([*starts, *_false_starts(text, starts, stamps)])
        runs = [text[start:end] for start, end in pairwise([0, *starts[1:], len(text)])]
        interleaved = any(self.copies(run) > 1 for run in runs) and self.copies(text) == len(runs)
        runs = [text] if interleaved else runs
        return list(zip(runs, self._dates(runs, stamps), strict=True))

    def copies(self, run: str) -> int:
        """How many ranks printed into it."""
        return len(re.findall(self.each_rank, run, re.MULTILINE)) if self.each_rank else 0

    def own_part(self, run: str) -> str:
        """Without the text around it."""
        ends = [found.end() for found in re.finditer(self.ends, run, re.MULTILINE)] if self.ends else []
        return run[self._start_in(run) : max(ends, default=None)]

    def says_gpu(self, run: str, otherwise: bool) -> bool:
        return otherwise if self.on_gpu is None else bool(search(self.on_gpu, run))

    def unfinished(self, run: str) -> str | None:
        if aborted := search(_ABORTED, run):
            return f'the run was aborted: "{lines_of(aborted)}"'
        if self.begins and not search(self.begins, run) and (error := search(_NO_START, run)) and stamps_in(run):
            return f'the program did not start: "{lines_of(error)}"'
        if self.json and _has_whole_json(run):
            return None
        if self.ends is not None and not any(map(_is_whole, re.finditer(self.ends, run, re.MULTILINE))):
            failure = search(_ERROR, run)
            return (
                f'the run did not finish: "{lines_of(failure)}"'
                if failure
                else "the run did not finish, or the log is cut short"
            )
        return None

    def stated(self, run: str) -> dict[str, Scalar]:
        """The value of each of `params`, or None where the log does not say."""
        found = {name: _value(pattern, run) for name, pattern in self.params.items()}
        return {
            name: self.names.get(value, value) if isinstance(value, str) else value for name, value in found.items()
        }

    def duration_s(self, run: str) -> float | None:
        try:
            seconds = float(str(_value(self.seconds, run)))
        except ValueError:
            return None
        return seconds if 0 < seconds < math.inf else None

    def _dates(self, runs: Sequence[str], stamps: Sequence[Stamp]) -> list[float | None]:
        """What each run says by `date`, or else what its job script printed before it. Where the text has no such line
        before its first run, they follow their runs."""
        stated = list(map(self._dated, runs))
        places = accumulate(map(len, runs), initial=0)
        starts = [place + self._start_in(run) for run, place in zip(runs, places, strict=False)]
        lead = bool(stamps) and stamps[0].place <= starts[0]
        nearest = [bisect.bisect_right(stamps, (start, math.inf)) - lead for start in starts]
        # A line that an earlier run has too is older than what that run may say itself.
        own = [
            None if at == len(stamps) or (at == before and any(stated)) else stamps[at].time
            for before, at in pairwise([-1, *nearest])
        ]
        return [said or printed for said, printed in zip(stated, own, strict=True)]

    def _start_in(self, run: str) -> int:
        return begin.start() if (begin := _search(self.begins, run)) else 0

    def _dated(self, run: str) -> float | None:
        stated = [found[1] for found in re.finditer(self.date, run, re.MULTILINE) if found[1]] if self.date else []
        return next(filter(None, map(timestamp, reversed(stated))), None)

    def build_of(self, run: str) -> str:
        matches = re.finditer(self.build, run, re.MULTILINE) if self.build else ()
        return " ".join(dict.fromkeys(" ".join(match[0].split()) for match in matches))

    def participants_of(self, run: str) -> tuple[Participant, ...]:
        ranks: dict[tuple[str, ...], list[int]] = {}
        for pattern in self.participants:
            for match in re.finditer(pattern, run, re.MULTILINE):
                node, gpu, slot, uuid, bus, rank = (match.groupdict().get(name) or "" for name in _OF_A_PARTICIPANT)
                ranks.setdefault((node, gpu.strip(), slot, uuid, bus), []).extend(
                    [int(rank)] if _is_count(rank) else []
                )
        nodes = list(dict.fromkeys(node for node, *_ in ranks if node))
        found = [
            Participant(
                node=node or (nodes[0] if len(nodes) == 1 else ""),
                slot=int(slot) if _is_count(slot) else None,
                ranks=tuple(dict.fromkeys(its_ranks)),
                before=Gpu(model=gpu, uuid=uuid or None, pci_bus_id=bus or None, mig=" MIG " in gpu) if gpu else None,
            )
            for (node, gpu, slot, uuid, bus), its_ranks in ranks.items()
        ]
        with_cards = {each.node for each in found if each.before}
        return tuple(each for each in found if each.before or each.node not in with_cards)

    def nodes_and_ranks(self, run: str) -> tuple[int, int]:
        """As many as the log names, which may be none."""
        participants = self.participants_of(run)
        factors = [int(n) for n in found.groups("") if _is_count(n)] if (found := _search(self.ranks, run)) else []
        ranks = math.prod(factors) if factors else sum(len(each.ranks) for each in participants)
        return len(nodes_of(participants)), ranks or self.copies(run)


def is_aborted(text: str) -> bool:
    return bool(search(_ABORTED, text))


def _false_starts(text: str, starts: Sequence[int], stamps: Sequence[Stamp]) -> Iterator[int]:
    """In a log with a date line before each run, the lines after which came an error, and no run for a long time."""
    if not (starts and stamps and stamps[0].place < starts[0]):
        return
    before = [bisect.bisect_left(stamps, (start,)) - 1 for start in starts]  # for each run, the number of its line
    for number, stamp in enumerate(stamps):
        following = bisect.bisect_left(before, number)
        around = [stamps[at].time for at in before[max(following - 1, 0) : following + 1]]
        end = stamps[number + 1].place if number + 1 < len(stamps) else len(text)
        if all(abs(time - stamp.time) > IDLE_S for time in around) and search(_NO_START, text[stamp.place : end]):
            yield stamp.place


def _is_whole(end: re.Match[str]) -> bool:
    stated = end.groupdict().get("lines")
    return stated is None or (_is_count(stated) and end[0].strip().count("\n") >= int(stated))


def _has_whole_json(text: str) -> bool:
    brace = search(r'\{\s*"', text)
    try:
        return bool(brace and JSONDecoder().raw_decode(text, brace.start()))
    except (ValueError, RecursionError):
        return False


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 7


def _search(pattern: str | None, text: str) -> re.Match[str] | None:
    return None if pattern is None else search(pattern, text)


def _value(pattern: str | None, text: str) -> Scalar:
    found = _search(pattern, text)
    group = next(filter(None, found.groups()), None) if found else None
    return None if group is None else label_value(group)
