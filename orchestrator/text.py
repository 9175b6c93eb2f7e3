"""Wording, names and escapes, for parts that may not import each other."""

import math
import re
from collections.abc import Iterable

UNKNOWN = "unknown ("


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Iterable[tuple[object, int]]) -> str:
    """Such as "3 faster, 1 same"."""
    return ", ".join(f"{number:,} {word}" for word, number in counts)


def significant(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for the very small and the very large."""
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))  # after rounding, which may carry
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def time_taken(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{significant(seconds * scale)} {unit}"


def is_model(name: str, words: str) -> bool:
    """Whole words only, in any case: "H20" begins "H200", which is inside "GH200"."""
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", name, re.IGNORECASE))


def unknown(mark: str) -> str:
    """In place of what a log does not state. Only those with the same mark are taken for one."""
    return f"{UNKNOWN}{mark})"


def cpu_device(model: str) -> str:
    """The name under which a processor stands among the GPUs' names."""
    return f"CPU: {model}"


def short_device(model: str) -> str:
    return model.removeprefix("NVIDIA ").removeprefix("Tesla ")


def cuda_version(number: int) -> str:
    """12.4 for CUDA's 12040."""
    return f"{number // 1000}.{number % 1000 // 10}"


def uninterpolated(text: str) -> str:
    """With each ${ escaped, which OmegaConf would take for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
