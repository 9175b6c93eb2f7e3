"""MAGMA's testing_?gemm_batched: each row times MAGMA, the vendor's library and, with --lapack, the CPU."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from orchestrator.errors import UserError
from orchestrator.importers.log import COUNT, NUMBER, Format, Line, Result, Run, find, finite, passed_over, sections
from orchestrator.records.schema import Gpu, Metric, Scalar, Validation
from orchestrator.text import cuda_version

BANNER = re.compile(r"% ?MAGMA [0-9]")
COLUMNS = re.compile(r"% ?BatchCount M N K MAGMA Gflop/s ?\(ms\) \w+BLAS")
TIMED = rf"({NUMBER}) ?\( ?({NUMBER}) ?\)"
ERROR = rf"({NUMBER}|-?nan|inf|---)"
ROW = re.compile(
    rf"({COUNT}) ({COUNT}) ({COUNT}) ({COUNT}) {TIMED} {TIMED} (?:{TIMED}|--- ?\( ?--- ?\))"
    rf" {ERROR}(?: {ERROR})?(?: (ok|failed))?"
)
ROW_START = re.compile(r"[0-9]+( [0-9]+){3} [0-9]")
# The letter in the program's name → flops in a multiply-add, and the unit round-off. The tolerance is three of those.
PRECISIONS = {"s": (2, 2.0**-24), "d": (2, 2.0**-53), "c": (8, 2.0**-24), "z": (8, 2.0**-53), "h": (2, 2.0**-10)}
OPERATIONS = {"Transpose": "T", "Conjugate transpose": "C"}
# Fixed in the program, and not printed. As a setting, it shows in any pair whose other side had another.
COMPLEX_BETA, REAL_BETA = "-0.48+0.38i", -0.48
SAME_ERROR = 0.02  # errors are printed to three digits


def read(lines: Sequence[Line]) -> Iterator[Run]:
    runs = list(sections(lines, BANNER))
    for section in [lines[: len(lines) - sum(map(len, runs))], *runs]:
        tables = list(sections(section, COLUMNS))
        if len(tables) > 1:
            raise UserError(f'the table on line {tables[1][0].number} lacks its own header, from "% MAGMA" on')
        if tables:
            yield _run(section[: len(section) - len(tables[0])], tables[0])


def _run(header: Sequence[Line], table: Sequence[Line]) -> Run:
    precision = find(r"% ?Usage:.*testing_([sdczh])gemm_batched", header)
    if precision is None:
        raise UserError(
            f'no "% Usage: testing_?gemm_batched" line stands above the table on line {table[0].number}, '
            "and nothing else gives its precision: import the whole log"
        )
    operations = _operations(header)
    results: list[Result] = []
    notes = []
    for line in table[1:]:
        found = ROW.fullmatch(line.text)
        if found and (row := _row(found, precision, operations)):
            results += row
        elif ROW_START.match(line.text) or (not line.ended and re.fullmatch(r"[0-9 ]+", line.text)):
            notes.append(passed_over(line, "row"))

    version = find(r"% ?MAGMA ([0-9.]+)", header) or ""
    return Run(
        results=results,
        notes=notes,
        started_at=_started_at(header),
        gpu=_gpu(header),
        build=f"{version} {find(r'% ?version = ([0-9]+)', header)}",
        system={"packages": {"MAGMA": version or None}},
    )


def _operations(header: Sequence[Line]) -> dict[str, Scalar]:
    named = {side: find(rf"%.*trans{side.upper()} ?= ?([A-Za-z ]*[a-z])", header) or "No transpose" for side in "ab"}
    return {f"op_{side}": OPERATIONS.get(name, name) for side, name in named.items() if name != "No transpose"}


def _row(found: re.Match[str], precision: str, operations: dict[str, Scalar]) -> list[Result]:
    batch, m, n, k = map(int, found.groups()[:4])
    times = {"magma": found.group(5, 6), "vendor": found.group(7, 8), "reference": found.group(9, 10)}
    magma_error, vendor_error, verdict = found.group(11, 12, 13)
    if (verdict is None) != (magma_error == "---"):
        return []
    flops_per_term, round_off = PRECISIONS[precision]
    gflop = flops_per_term * batch * m * n * k / 1e9
    checks = _checks(magma_error, vendor_error or "---", verdict, 3 * round_off) if verdict else {}

    results = []
    for variant, (rate, time_ms) in times.items():
        if rate is None:
            continue
        if not float(rate) and not float(time_ms):
            return []
        # Both have two decimals, so the larger has more digits.
        seconds = gflop / float(rate) if float(rate) > float(time_ms) else float(time_ms) / 1e3
        validation, fault = checks.get(variant, (None, ""))
        results.append(
            Result(
                workload=f"{precision}gemm",
                variant=variant,
                problem={"batch": batch, "m": m, "n": n, "k": k, **operations},
                settings={"beta": COMPLEX_BETA if precision in "cz" else REAL_BETA},
                seconds=seconds,
                metrics={"gflops": Metric(value=gflop / seconds, unit="GFLOP/s")},
                evidence=" ".join(filter(None, found.groups())),
                fault=fault,
                validation=validation,
                on_host=variant == "reference",
            )
        )
    return results


def _checks(magma: str, vendor: str, verdict: str, tolerance: float) -> dict[str, tuple[Validation, str]]:
    """Each variant's check and, if it fails, why. The log's own verdict looks at MAGMA's error alone."""

    def check(error: str, against: str, fault: str) -> tuple[Validation, str]:
        return Validation(error=finite(error), tolerance=tolerance, method=f"MAGMA's measure, against {against}"), fault

    if vendor == "---":
        fault = (
            ""
            if verdict == "ok"
            else "MAGMA and the vendor's library disagree; with no CPU result, either may be wrong"
        )
        return {"magma": check(magma, "the vendor's library", fault), "vendor": check(magma, "MAGMA", fault)}

    magma_wrong, vendor_wrong = verdict == "failed", not float(vendor) < tolerance
    if magma_wrong and vendor_wrong:
        if finite(magma) and math.isclose(float(magma), float(vendor), rel_tol=SAME_ERROR):
            fault = (
                "MAGMA and the vendor's library differ from the CPU by the same amount, "
                "so the CPU reference is the likely culprit"
            )
        else:
            fault = "MAGMA and the vendor's library both differ from the CPU, by amounts that name no culprit"
        magma_fault = vendor_fault = cpu_fault = fault
    else:
        magma_fault = "MAGMA is the odd one out: the vendor's library and the CPU agree" if magma_wrong else ""
        vendor_fault = "the vendor's library is the odd one out: MAGMA and the CPU agree" if vendor_wrong else ""
        cpu_fault = ""
    witness = (vendor, "the vendor's library") if magma_wrong else (magma, "MAGMA")
    return {
        "magma": check(magma, "the CPU", magma_fault),
        "vendor": check(vendor, "the CPU", vendor_fault),
        "reference": check(*witness, cpu_fault),
    }


def _gpu(header: Sequence[Line]) -> Gpu | None:
    pattern = re.compile(rf"% ?device [0-9]+ ?: ?([^,]+), ?({NUMBER}) MHz clock, ?({NUMBER}) Mi?B memory(.*)")
    cards = [found for line in header if (found := pattern.match(line.text))]
    if len({card[1] for card in cards}) != 1:
        return None  # the log lists every card of the node, and does not say which one ran
    model, mhz, mib, rest = cards[0].groups()
    capability = re.search(r"capability ([0-9]{1,2})\.([0-9])", rest)
    runtime = find(r"% ?CUDA runtime ([0-9]{4,5})\b", header)
    return Gpu(
        model=model.strip(),
        capability=int(capability[1] + capability[2]) if capability else None,
        max_sm_mhz=round(min(float(mhz), 1e9)),
        memory_bytes=round(min(float(mib), 1e9) * 2**20),
        cuda=cuda_version(int(runtime)) if runtime else None,
    )


def _started_at(header: Sequence[Line]) -> float | None:
    """The log gives no time zone, so its time is taken as UTC."""
    text = find(r"% ?[A-Z][a-z]{2} ([A-Z][a-z]{2} [0-9]+ [0-9:]{8} [0-9]{4})$", header)
    try:
        return datetime.strptime(text or "", "%b %d %H:%M:%S %Y").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


FORMAT = Format("magma", "MAGMA's testing_?gemm_batched", read)
