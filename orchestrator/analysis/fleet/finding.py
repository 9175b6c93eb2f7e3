"""What `fleet` has to say of one card, node, group or switch."""

import math
from dataclasses import dataclass, field
from typing import Literal

NO_NODE = "(no node)"  # for a point that never started, and a log that names none


def is_node(name: str) -> bool:
    """What stands in for a missing name is in brackets."""
    return not name.startswith("(")


@dataclass(frozen=True)
class Finding:
    kind: Literal["gpu", "node", "group", "switch", "fabric"]
    nodes: tuple[str, ...]
    causes: tuple[str, ...]
    gpu: str = ""
    switch: str | None = None
    worst_test: str | None = None
    worst_ratio: float = math.nan
    slow_tests: int = 0
    bad_groups: int | None = None  # of the groups that it was in, those that were slow or failed
    groups: int | None = None
    sure: bool = True  # false: noise alone names one like it in a fleet of this size now and then


@dataclass
class Findings:
    named: list[Finding] = field(default_factory=list)
    unjudged: dict[str, str] = field(default_factory=dict)  # node → why it is neither named nor cleared
    notes: list[str] = field(default_factory=list)
