"""The system that a SPEC result describes, under the keys of our own snapshot (docs/snapshot.md).

Only named fields are taken, so the paths and serial numbers in the platform notes stay behind.
"""

import re
from collections.abc import Sequence
from typing import Any

from orchestrator.importers.log import COUNT, Line, find, sections
from orchestrator.records.schema import Gpu
from orchestrator.text import cuda_version

VERSION = re.compile(r"Tested with \S+ (v[0-9.]+) ")
SIZE_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30}


def text(label: str, lines: Sequence[Line]) -> str | None:
    return find(rf"{re.escape(label)} ?: ?(.+)", lines)


def count(label: str, lines: Sequence[Line], scale: int = 1) -> int | None:
    digits = find(rf"{re.escape(label)} ?: ?({COUNT})\b", lines)
    return int(digits) * scale if digits else None


def gpu(lines: Sequence[Line]) -> Gpu | None:
    # The driver's name for the card is the one that our own records have.
    model = text("Device Name", lines) or text("Accel Name", lines)
    if model is None:
        return None
    capability = find(r"Device Revision Number ?: ?([0-9]{1,2}\.[0-9])$", lines)
    ecc = text("Does Accel Use ECC", lines)
    return Gpu(
        model=model,
        capability=int(capability.replace(".", "")) if capability else None,
        sms=count("Number of Multiprocessors", lines),
        threads_per_sm=count("Max Threads Per SMP", lines),
        l2_bytes=count("L2 Cache Size", lines),
        memory_bytes=count("Global Memory Size", lines),
        driver=find(r"Accel Driver ?:.* ([0-9]+\.[0-9.]+)", lines),
        max_sm_mhz=count("Clock Rate", lines),
        max_memory_mhz=count("Memory Clock Rate", lines),
        ecc=ecc.lower().startswith("y") if ecc else None,
    )


def node(lines: Sequence[Line]) -> str | None:
    return find(r"running on ([\w.-]+) ", lines)


def flags(lines: Sequence[Line]) -> dict[str, str]:
    """A heading such as "Base Optimization Flags" → the words under it, less any that holds a path."""
    found: dict[str, list[str]] = {}
    words = None
    for line in lines:
        if heading := re.fullmatch(r"(Base|Peak) (\w+ Flags|Compiler Invocation)", line.text):
            words = found.setdefault(heading[0].lower(), [])
        elif line.text.startswith(("The flags file", "SPEC and SPECaccel")):
            break
        elif words is not None and line.ended:
            words += [word for word in line.text.split() if "/" not in word]
    return {heading: " ".join(words) for heading, words in found.items()}


def snapshot(lines: Sequence[Line]) -> dict[str, Any]:
    driver_cuda = count("CUDA Driver Version", lines)
    return {
        "format": 1,
        "host": {
            "name": node(lines),
            "vendor": text("Vendor", lines),
            "product": text("Product", lines),
            "family": text("Product Family", lines),
        },
        "bios": {key: text(f"BIOS {key.capitalize()}", lines) for key in ("vendor", "version", "date")},
        "os": {"name": text("OS", _under("Software", lines)), "kernel": find(r"Linux \S+ ([0-9]\S+)", lines)},
        "cpu": _cpu(lines),
        "numa": _numa(lines),
        "memory": {
            "total_bytes": count("MemTotal", lines, 2**10),
            "huge_page_bytes": count("Hugepagesize", lines, 2**10),
            "modules": text("Memory", lines),
        },
        "file_system": {"type": text("File System", lines)},
        "compilers": dict(_pairs(r"([\w+-]+) ([0-9]+\.[0-9][\w.-]*) [0-9]+-bit target", lines))
        or {"compiler": text("Compiler", lines)},
        "packages": {"SPECaccel": next((found[1] for line in lines if (found := VERSION.match(line.text))), None)},
        "cuda": {"version": cuda_version(driver_cuda) if driver_cuda else None},
        "flags": flags(lines),
    }


def _under(heading: str, lines: Sequence[Line]) -> Sequence[Line]:
    return next(sections(lines, re.compile(f"{heading}$")), ())


def _pairs(pattern: str, lines: Sequence[Line]) -> list[Any]:
    match = re.compile(pattern).match
    return [found.groups() for line in lines if line.ended and (found := match(line.text))]


def _cpu(lines: Sequence[Line]) -> dict[str, Any]:
    sockets, cores_per_socket = count("Socket(s)", lines), count("Core(s) per socket", lines)
    caches = _pairs(rf"(L[0-9][di]?) ({COUNT})([KMG]) ({COUNT})([KMG]) ", lines)
    governor = _under(r".*/scaling_governor has", lines)[1:2]
    return {
        "model": text("Model name", lines) or text("CPU Name", lines),
        "architecture": text("Architecture", lines),
        "vendor": text("Vendor ID", lines),
        "logical_cpus": count("CPU(s)", lines),
        "sockets": sockets,
        "cores_per_socket": cores_per_socket,
        "cores": sockets * cores_per_socket if sockets and cores_per_socket else None,
        "threads_per_core": count("Thread(s) per core", lines),
        "min_mhz": count("CPU min MHz", lines),
        "max_mhz": count("Max MHz.", lines),
        "governor": find(r"(\w+)$", governor),
        "caches": {
            name: {"each_bytes": int(each) * SIZE_UNITS[unit], "total_bytes": int(total) * SIZE_UNITS[total_unit]}
            for name, each, unit, total, total_unit in caches
        },
        "numa_cpus": dict(_pairs(r"NUMA node([0-9]+) CPU\(s\) ?: ?([0-9,-]+)", lines)),
        # Long answers are wrapped, so only the verdict is kept.
        "mitigations": dict(_pairs(r"Vulnerability ([^:]+): ?(Not affected|\w+)", lines)),
    }


def _numa(lines: Sequence[Line]) -> dict[str, Any]:
    sizes = _pairs(rf"node ([0-9]+) size ?: ?({COUNT}) MB", lines)
    return {name: {"memory_bytes": int(mib) * 2**20} for name, mib in sizes}
