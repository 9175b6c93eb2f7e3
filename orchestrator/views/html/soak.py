"""Long runs such as a burn-in: whether each card lasted, and its speed, clock, power and temperature over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from orchestrator.analysis.fleet.standing import is_current, left_out, with_subjects
from orchestrator.analysis.table.outcomes import for_verdict
from orchestrator.analysis.table.results import Results
from orchestrator.analysis.verdict import Reason, Verdict, judge, point_reasons
from orchestrator.errors import UserError
from orchestrator.notation import cell, listed
from orchestrator.records.schema import Record
from orchestrator.text import count
from orchestrator.views.html.blocks import Answer, Chart, Key, Section, named_nodes, reason_lines, short_host
from orchestrator.views.html.drawing import BAD, COLOURS, drawing, plain_ticks
from orchestrator.views.tables import tone

MOST_LINES = 8
_CURVES = {
    "speed": ("Speed", "of the speed at the start, %", 100),
    "sm_mhz": ("SM clock", "MHz", 1),
    "power_w": ("Power", "W", 1),
    "temperature_c": ("Temperature", "°C", 1),
}
_DONE = "minutes_done"
_EXTREMES = {
    "mean_power_w": "The highest mean power was {:.0f} W, on {}.",
    "hottest_c": "The highest temperature was {:.0f} °C, on {}.",
}


@dataclass(frozen=True)
class Soak:
    rows: pd.DataFrame  # the latest long run of each card, with its `name` and whether it is `troubled`
    curves: Mapping[str, pd.DataFrame]  # by the id of a row, against seconds
    details: pd.DataFrame  # likewise by id. A curve holds means, so it does not show the extremes
    unwatched: Sequence[str]  # what the driver did not report for some card
    verdict: Verdict


def soak_of(results: Results, records: Mapping[str, Record]) -> Soak | None:
    """A workload is a long run if its records have curves. Its points that left none are judged too."""
    workloads = {record.point.workload for record in records.values() if record.curves.get("time_s")}
    if not workloads:
        return None
    try:
        every = for_verdict(results).only(workloads).rows
    except UserError:  # the selection could hide a failure
        return None
    rows = with_subjects(every)
    rows = rows[is_current(rows)]
    names = [_name(node, slot) for node, slot in rows[["node", "gpu_slot"]].to_numpy()]
    reasons = [
        point_reasons(name, status, message, [alarms] if alarms else [])
        for name, (status, message, alarms) in zip(names, rows[["status", "message", "alarms"]].to_numpy(), strict=True)
    ]
    absent = [Reason("undecided", node, f"not measured: {why}") for node, why in left_out(results, every).items()]
    unread = results.having(rows[~rows["id"].isin(records)]).records()
    ran = {key: one for key in rows["id"] if (one := records.get(key) or unread.get(key)) and one.curves.get("time_s")}
    curves = {key: pd.DataFrame(record.curves, dtype=float).set_index("time_s") for key, record in ran.items()}
    details = pd.DataFrame([record.details for record in ran.values()], list(ran), [*_EXTREMES, _DONE], dtype=float)
    unwatched = {name for one in ran.values() for name in str(one.details.get("unwatched") or "").split(", ") if name}
    verdict = judge([*(each for own in reasons for each in own[:1]), *absent], judged=len(rows))
    return Soak(rows.assign(name=names, troubled=list(map(bool, reasons))), curves, details, sorted(unwatched), verdict)


def _name(node: str, slot: object) -> str:
    return f"{short_host(node or 'a node')} GPU {cell(slot)}" if cell(slot) else short_host(node or "a node")


def answer(found: Soak) -> Answer:
    rows, verdict = found.rows, found.verdict
    cards = rows.groupby("name")["troubled"].any()
    every = count(len(cards), "GPU")
    if verdict.answer == "pass":
        lengths = [_length_s(curves, found.details[_DONE][key]) for key, curves in found.curves.items()]
        least = "at least " * (min(lengths, default=0) < 0.95 * max(lengths, default=0))
        said = f"The burn-in passes: {every} ran for {least}{_span(min(lengths, default=0))} without a fault."
        unwatched = [f"The driver gave no count of {listed(found.unwatched)}."] if found.unwatched else []
        return Answer(said, [*_extremes(found), *unwatched], "good")
    if verdict.answer == "fail":
        failing = rows[(rows["alarms"] != "") | ~rows["status"].isin(["ok", "pending", "running"])]
        where = f", in {named_nodes(nodes)}" if (nodes := list(filter(None, failing["node"].unique()))) else ""
        said = f"The burn-in does not pass: {failing['name'].nunique():,} of {every} had a fault{where}."
    else:
        said = f"The burn-in is undecided: {count((~cards).sum(), 'GPU')} passed, and others have no result yet."
    return Answer(said, reason_lines([(each.subject, each.why) for each in verdict.reasons]), tone(verdict.answer))


def _length_s(curves: pd.DataFrame, minutes_done: float) -> float:
    """Each time of a curve is the middle of a span, and the last span may have only just begun."""
    return float(np.fmin(curves.index[-1] + curves.index[0], 60 * minutes_done))


def _span(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size:.0f} {unit}"


def _extremes(found: Soak) -> list[str]:
    names = found.rows.set_index("id")["name"]
    known = found.details[list(_EXTREMES)].dropna(axis=1, how="all")
    return [_EXTREMES[str(key)].format(values.max(), names[str(values.idxmax())]) for key, values in known.items()]


def section(found: Soak | None) -> Section:
    lead = "The band spans all GPUs that passed, and its line is their median. A red line is a GPU that did not pass."
    charts = [chart for column in _CURVES if (chart := _chart(found, column))] if found else []
    return Section("Burn-in", "Burn-in", lead, charts, needs="a run of burn_in")


def _chart(found: Soak, column: str) -> Chart | None:
    title, unit, scale = _CURVES[column]
    lines = {key: scale * own[column].dropna() for key, own in found.curves.items() if column in own}
    if not (lines := {key: line for key, line in lines.items() if len(line)}):
        return None
    rows = found.rows[found.rows["id"].isin(lines)]
    troubled, end_s = rows[rows["troubled"]], max(line.index[-1] for line in lines.values())
    time_unit, unit_s = ("hours", 3600) if end_s > 3 * 3600 else ("minutes", 60)
    with drawing(2.4, half=True) as canvas:
        [panel] = canvas.panels
        legend = []
        if healthy := [lines[key] for key in rows.loc[~rows["troubled"], "id"]]:
            times_s, values = _on_one_grid(healthy)
            panel.fill_between(times_s / unit_s, values.min(), values.max(), color=COLOURS[0], alpha=0.2, linewidth=0)
            panel.plot(times_s / unit_s, values.median(), color=COLOURS[0])
            legend.append(Key(f"{count(len(healthy), 'run')} that passed", COLOURS[0], "━"))
        for key in troubled["id"].head(MOST_LINES):
            panel.plot(lines[key].index / unit_s, lines[key], color=BAD, linewidth=1.1)
        if len(troubled):
            legend.append(Key(", ".join(troubled["name"]) if len(troubled) < 3 else "did not pass", BAD, "━"))
        middle = float(np.median([line.median() for line in lines.values()]))
        panel.update_datalim([(0, 0.95 * middle), (0, 1.05 * middle)])  # so that noise does not fill the chart
        panel.autoscale_view()
        panel.set(xlabel=time_unit, ylabel=unit, xlim=(0, None))
        plain_ticks(panel.yaxis, most=5)
        caption = f"{MOST_LINES} of the {len(troubled):,} that did not pass are drawn." * (len(troubled) > MOST_LINES)
        return Chart(title, canvas.svg(), caption, legend, half=True)


def _on_one_grid(lines: Sequence["pd.Series[float]"]) -> tuple[np.ndarray, pd.DataFrame]:
    """The times of the longest line, and a row for each line with its values then."""
    times_s = max(lines, key=lambda line: line.index[-1]).index.to_numpy()
    return times_s, pd.DataFrame([np.interp(times_s, line.index, line, right=np.nan) for line in lines])
