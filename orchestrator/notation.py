"""How numbers, values and the names of columns are written."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.text import significant, time_taken


def text_of(cell: Any) -> str:
    """A value as it is written in a word."""
    if pd.isna(cell):
        return "null"
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell)


def number(value: Any, digits: int = 4) -> str:
    return "" if pd.isna(value) else significant(value, digits)


def amount(value: Any, unit: str) -> str:
    return f"{number(value)} {unit}".strip()


def percent(value: Any, sign: str = "") -> str:
    """A number that is a percentage already."""
    return "" if pd.isna(value) else f"{value:{sign}.{0 if abs(value) >= 9.95 else 1}f}%"


def times(ratio: Any) -> str:
    return "" if pd.isna(ratio) else f"{number(ratio, 3)}×"


def change(speedup: float) -> str:
    """As "25% slower", which is the extra time for the same work, or "25% faster", the extra work in the same time."""
    return f"{percent(100 * (max(speedup, 1 / speedup) - 1))} {'faster' if speedup > 1 else 'slower'}"


def duration(seconds: Any) -> str:
    return "" if pd.isna(seconds) else time_taken(seconds)


def cell(value: Any) -> str:
    """A parameter or a name. A path is known by its last part."""
    if pd.api.types.is_list_like(value):
        return " ".join(map(cell, value))
    if pd.isna(value):
        return ""
    if isinstance(value, str):
        return (PurePath(value).name or value) if value.startswith("/") else value
    return f"{value:.6g}" if isinstance(value, float) and not value.is_integer() else text_of(value)


def heading(column: str) -> str:
    return column.removeprefix("workload.").removeprefix("params.").removeprefix("compiler.")


def metric_name(column: str) -> str:
    """A metric's name without the unit at its end, for where the unit is shown beside it."""
    return re.sub(r"(?<=\w)_(g[a-z]+_per_s|gflops|us)$", "", column.removeprefix("metrics."))


def listed(items: Sequence[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
