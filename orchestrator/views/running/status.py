"""Where a sweep's points stand. It does without pandas, which takes longer to import than this takes to answer."""

import json
from collections import Counter
from collections.abc import Iterator

from orchestrator.records.labels import Labels
from orchestrator.records.plan import Plan
from orchestrator.schedule.scheduler import DEFERRED
from orchestrator.schedule.status import SweepStatus
from orchestrator.text import count, tally, time_taken
from orchestrator.views.running.progress import job_line


def as_json(plan: Plan, status: SweepStatus) -> str:
    shown = ("index", "workload", "variant", "partition", "repeat", "problem")
    facts = ("status", "message", "node", "job", "seconds", "alarms")
    listed = [
        {"sweep": plan.sweep} | {k: getattr(row.point, k) for k in shown} | {k: getattr(row, k) for k in facts}
        for row in status.points
    ]
    return json.dumps(listed, indent=1, ensure_ascii=False)


def as_lines(name: str, plan: Plan, status: SweepStatus) -> Iterator[str]:
    rows = status.points
    labels = list(map(Labels(plan).point, (row.point for row in rows)))
    width = max(map(len, labels), default=0)
    for row, label in zip(rows, labels, strict=True):
        took = time_taken(row.seconds) if row.seconds else ""
        alarms = [f"HARDWARE ALARM: {alarm}" for alarm in row.alarms]
        detail = "  ".join(filter(None, [row.node, took, row.message, *alarms]))
        yield f"{row.point.index:>4}  {row.status:<9}  {label:<{width}}  {detail}".rstrip()
    alarmed = sum(bool(row.alarms) for row in rows)
    statuses = tally(Counter(row.status for row in rows).items())
    yield f"\nSweep {name}: {count(len(rows), 'point')}: {statuses}" + (f"; {alarmed:,} with alarms" if alarmed else "")
    yield from map(job_line, status.live)
    for node, reason in plan.left_out.items():
        yield f"Left out {node}: {reason}"
    if deferred := sum(one.standing.state == DEFERRED for one in status.live):
        yield f"If no `run` is following this sweep, `rackbench resume` submits the remaining {count(deferred, 'job')}."
    if not status.live and (left := sum(row.record is None for row in rows)):
        yield f"No job is queued. `rackbench resume` runs the {count(left, 'point')} with no outcome."
