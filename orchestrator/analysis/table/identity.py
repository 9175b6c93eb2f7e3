"""What ran. Two runs are repeats only if their problem, settings, build and resources all agree."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.analysis.table.cells import where
from orchestrator.records.fields import FIELDS

PROBLEM = ["workload", "problem", "inputs_hash"]
WHAT_RAN = [*PROBLEM, "variant", "settings", "build", "resources"]
BUILD = [field.name for field in FIELDS if field.role == "build"]  # `build` is a hash of these
COMPILER = [name for name in BUILD if name.startswith("compiler.")]
BUILD_NOUNS = {
    "compiler.arch": "compiler target",
    "compiler.max_registers": "register cap",
    "compiler.flags": "compiler flags",
    "code_hash": "code",
    "executable": "executable",
    "build.files": "files in its arguments",
    "build.command": "build command",
    "build.sources": "sources",
    "build.setup": "partition's setup",
    "build.modules": "modules",
}
_HASHES = ("code_hash", "executable", "build.sources")


def numbered(rows: pd.DataFrame, columns: list[str]) -> "pd.Series[int]":
    """A number for each row, from 0 in order of appearance, which is equal where all the columns are."""
    numbers = np.zeros(len(rows), dtype=np.intp)
    for name in columns:
        cells = rows[name].to_numpy() if rows[name].dtype == object else rows[name]
        if not (isinstance(cells, np.ndarray) and cells.tolist() == cells[:1].tolist() * len(cells)):
            codes, values = pd.factorize(cells)
            numbers = pd.factorize(numbers * (len(values) + 1) + codes)[0]
    return pd.Series(numbers, rows.index)


def repeat_sets(rows: pd.DataFrame, *more: str) -> "pd.Series[int]":
    """Number the rows so that repeats on one model of card share a number, if they also agree in `more` columns."""
    return numbered(rows, [*WHAT_RAN, "device", "shared_card", *more])


def sound(rows: pd.DataFrame, *more: str) -> pd.DataFrame:
    """The valid rows, without those that have a repeat which gave a wrong answer."""
    valid, wrong = rows["status"] == "ok", rows["status"] == "invalid"
    if wrong.any():
        sets = numbered(rows, [*WHAT_RAN, "device", *more])
        valid &= ~sets.isin(sets[wrong])
    return where(rows, valid)


def unsound(rows: pd.DataFrame) -> str:
    """Why none of these rows is sound."""
    if (rows["status"] == "ok").any():
        return "each has a repeat that gave a wrong answer; select the sweeps without one"
    return f"all are {', '.join(rows['status'].unique())}"


def build_hashes(rows: pd.DataFrame) -> Any:
    builds = numbered(rows, BUILD)
    texts = rows.loc[~builds.duplicated(), BUILD].to_numpy(dtype=object, na_value=np.nan)
    hashes = [hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:10] for parts in texts]
    return np.array(hashes, dtype=object)[builds]


def build_changes(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> list[str]:
    """How the builds of two rows differ. A part that one of them did not record is passed over."""
    changes = []
    for name in BUILD:
        old, new = (None if pd.isna(row.get(name)) else str(row[name]) for row in (before, after))
        if old == new or (name not in COMPILER and None in (old, new)) or (name in _HASHES and not (old and new)):
            continue
        if name == "build.files":
            files = (word.rpartition(":")[0] for word in {*str(old).split()} ^ {*str(new).split()})
            changes.append(f"{', '.join(sorted({*files} - {''})) or 'the order of its files'} changed")
        elif name in _HASHES:
            changes.append(f"the {BUILD_NOUNS[name]} changed")
        else:
            changes.append(f"the {BUILD_NOUNS[name]} changed from {old or 'none'} to {new or 'none'}")
    return changes
