"""A snapshot as text for people."""

import time
from collections.abc import Iterator
from typing import Any

LEFT_TO_JSON = ("format", "raw", "flags")
BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def render(snapshot: dict[str, Any]) -> str:
    """An outline under the snapshot's own keys, with sizes and times as people write them."""
    return "\n".join(_lines(snapshot, indent=""))


def _lines(section: dict[str, Any], indent: str) -> Iterator[str]:
    labels = {key: key.removesuffix("_bytes").replace("_bytes_", "_") for key in section if key not in LEFT_TO_JSON}
    width = max(map(len, labels.values()), default=0)
    for key, label in labels.items():
        value = section[key]
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = {str(index): item for index, item in enumerate(value)}
        if not indent and isinstance(value, dict):
            yield ""
        if isinstance(value, dict) and value:
            yield indent + label
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{label:{width}}  {_value(key, value)}"


def _value(key: str, value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if "_bytes" in key:
        power = min(max(value.bit_length() - 1, 0) // 10, len(BYTE_UNITS) - 1)
        return f"{value / 1024**power:.4g} {BYTE_UNITS[power]}"
    if key.endswith("_at"):
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(value))
    return (" ".join(map(str, value)) if isinstance(value, list | dict) else str(value)) or "none"
