"""The table that the published fault-tolerant SGEMM prints: a row per kernel, a column per size, in GFLOP/s."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.importers.log import COUNT, NUMBER, Format, Line, Result, Run, passed_over, sections
from orchestrator.records.schema import Metric, Validation

TILES = ("small", "medium", "large", "tall", "wide", "huge")
# The row's name → the kernel's number in the lines about verification, our variant, and its tile.
ROWS: dict[str, tuple[int, str, str | None]] = {
    "cublas": (0, "vendor", None),
    **{f"kernel_sgemm_{tile}": (1 + index, "plain", tile) for index, tile in enumerate(TILES)},
    "abft_baseline": (10, "unfused", None),
    **{f"abft_kernel_{tile}": (11 + index, "base", tile) for index, tile in enumerate(TILES)},
}
ALPHA, BETA = 1.0, -1.5  # fixed in the program, and not printed
HEADER = re.compile(r"\|? ?Matrix Size ?\|")
VERDICT = re.compile(r"kernel ([0-9]{1,2}) (failed|finish verified)")
# For cuBLAS and the unfused baseline the program compares cuBLAS with itself, which shows nothing.
CHECKED = Validation(error=None, tolerance=None, method="the program's own check against cuBLAS, at its largest size")


def read(lines: Sequence[Line]) -> Iterator[Run]:
    # A table's verdicts stand above it: at the end of the table before, or before all tables.
    tables = list(sections(lines, HEADER))
    above = [lines[: len(lines) - sum(map(len, tables))], *tables]
    for verdicts, table in zip(above, tables, strict=False):
        yield _run(table, [found for line in verdicts if (found := VERDICT.match(line.text))])


def _run(table: Sequence[Line], verdicts: Sequence[re.Match[str]]) -> Run:
    sizes = _cells(table[0])[1:]
    if not sizes or not all(re.fullmatch(COUNT, size) for size in sizes):
        return Run(results=(), notes=[passed_over(table[0], "row of sizes")])
    verified = {int(found[1]) for found in verdicts}
    # "finish verified!" follows every kernel, even one that has just failed.
    failed = {int(found[1]) for found in verdicts if found[2] == "failed"}

    results: list[Result] = []
    notes, seen = [], set()
    for line in table[1:]:
        name = line.text.strip("| ").partition("|")[0].strip()
        if name not in ROWS:
            continue
        rates = _cells(line)[1:]
        if len(rates) != len(sizes) or not all(re.fullmatch(NUMBER, rate) and float(rate) for rate in rates):
            notes.append(passed_over(line, "row"))
            continue
        seen.add(name)
        results += _row(name, [int(size) for size in sizes], rates, verified, failed)

    expected = [name for name, (kernel, _, _) in ROWS.items() if kernel in verified or not verified]
    if missing := [name for name in expected if name not in seen]:
        notes.append(f"the log is cut short: it has no whole row for {', '.join(missing)}")
    if results and not verified:
        notes.append("it has no lines about verification, so nothing shows that its answers were right")
    return Run(results=results, notes=notes)


def _cells(line: Line) -> list[str]:
    """The cells that a bar closes: one without may have lost digits."""
    return [cell.strip() for cell in line.text.removeprefix("|").split("|")[:-1]]


def _row(name: str, sizes: list[int], rates: list[str], verified: set[int], failed: set[int]) -> Iterator[Result]:
    kernel, variant, tile = ROWS[name]
    evidence = " ".join(rates)
    for n, rate in zip(sizes, rates, strict=True):
        yield Result(
            workload="ft_sgemm",
            variant=variant,
            problem={"m": n, "n": n, "k": n, "alpha": ALPHA, "beta": BETA},
            settings={"tile": tile} if tile else {},
            seconds=2 * n**3 / 1e9 / float(rate),
            metrics={"gflops": Metric(value=float(rate), unit="GFLOP/s")},
            evidence=evidence,
            fault="the kernel failed the program's check against cuBLAS" if kernel in failed else "",
            validation=CHECKED if tile and kernel in verified else None,
        )


FORMAT = Format("ft_sgemm", "FT-SGEMM", read)
