"""What the supervisor and its child tell each other."""

from msgspec import Struct

from orchestrator.records.schema import Record


class Task(Struct, frozen=True, kw_only=True):
    record: Record  # what the supervisor knows already; the child fills in the rest
    workdir: str
    gpu_uuid: str | None
    ceilings_target: str | None
    ceilings: dict[str, float | None]  # measured earlier in this job; None for a unit that the card lacks
    launcher: tuple[str, ...]


class Reply(Struct, frozen=True, kw_only=True):
    record: Record
    ceilings: dict[str, float | None]
    spoiled: bool = False  # the process is not fit for another point
