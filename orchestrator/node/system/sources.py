"""Files and tools that a machine may lack, and the numbers in their text."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Output:
    text: str | None
    why_missing: str | None = None


def read(path: Path) -> str | None:
    """A small file's text, or None where it is absent, empty or not for us to read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip() or None
    except OSError:
        return None


def run(argv: tuple[str, ...], timeout_s: float) -> Output:
    if not shutil.which(argv[0]):
        return Output(None, "not installed")
    try:
        process = subprocess.Popen(
            argv,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        return Output(None, f"cannot be started: {error.strerror}")
    try:
        text, complaint = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        # Not `subprocess.run`, which waits for the killed tool: on a failed GPU, nvidia-smi cannot even be killed.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate(timeout=1)
        return Output(None, f"no answer in {timeout_s:g} s")
    if process.returncode:
        first_line = (complaint.strip() or text.strip()).partition("\n")[0]
        return Output(None, f"exit status {process.returncode}: {first_line}".removesuffix(": "))
    return Output(text)


def decimal(text: str | None) -> float | None:
    """The number that a text begins with: "700.00 W", "16x". None for "N/A", "-" and the like."""
    match = re.match(r"\s*(-?\d+(\.\d+)?)", text or "")
    return float(match[1]) if match else None


def integer(text: str | None) -> int | None:
    value = decimal(text)
    return None if value is None else round(value)


def size_bytes(text: str | None) -> int | None:
    """A size such as "32K", "1.5 MiB" or "2048 kB". In the kernel's and these tools' use, every unit is binary."""
    match = re.match(r"\s*(\d+(?:\.\d+)?) ?([KMGT]?)", (text or "").upper())
    return round(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else None


def labelled(text: str | None, separator: str = ":") -> dict[str, str]:
    """Lines of "label: value". Where a label repeats, as it does for each kind of core, the first wins."""
    values: dict[str, str] = {}
    for line in (text or "").splitlines():
        label, found, value = line.partition(separator)
        if found:
            values.setdefault(label.strip(), value.strip())
    return values
