"""Commands that read records: results, compare, explain, fleet."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from orchestrator.analysis.results import Results
    from orchestrator.analysis.sheets import Sheet
    from orchestrator.records.store import SweepFolder

commands = typer.Typer()


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Select by the columns of `results`: workload=stencil device=H100."),
]
FormatOption = Annotated[Format, typer.Option("--format", "-f", case_sensitive=False, help="How to write the answer.")]
Runs = Annotated[Path, typer.Option("--runs", metavar="DIR", help="The folder of sweeps.")]
Example = Annotated[bool, typer.Option("--example", help="Read the H100 and H200 records that come with rackbench.")]
Everything = Annotated[bool, typer.Option("--all", help="Show every line of a long table.")]


def selected(words: Sequence[str] | None, runs: Path, example: bool) -> "Results":
    """The results that a command's `Words`, `Runs` and `Example` ask for."""
    from orchestrator.analysis.results import EXAMPLE, load

    if example and runs != Path("runs"):
        raise UserError("--example and --runs both say where to read: give one of them")
    return load(words or (), EXAMPLE if example else runs)


def answer(form: Format, rows: "Callable[[], pd.DataFrame]", sheets: "Callable[[], Sequence[Sheet]]") -> None:
    """Print the rows for a program, or the sheets for a person."""
    from orchestrator.cli import printing

    if form is Format.json:
        printing.print_rows_as_json(rows())
    elif form is Format.csv:
        printing.print_rows_as_csv(rows())
    else:
        printing.print_sheets(sheets(), markdown=form is Format.markdown)


def print_sweep(folder: "SweepFolder") -> None:
    """Print the results of one sweep: the tables of its suite where it has any, else a table for each workload."""
    from orchestrator.analysis.pivots import suite_sheets
    from orchestrator.analysis.results import read
    from orchestrator.analysis.summary import summarise
    from orchestrator.cli.printing import print_sheets

    found = read([folder])
    print_sheets(suite_sheets(found) or summarise(found, messages=False))


@commands.command()
def results(
    words: Words = None,
    form: FormatOption = Format.table,
    best: Annotated[bool, typer.Option("--best", help="The fastest valid settings per problem and device.")] = False,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="Only these columns, a line per point.")] = None,
    tables: Annotated[bool, typer.Option("--tables", help="The tables that the sweeps' suites define.")] = False,
    everything: Everything = False,
    runs: Runs = Path("runs"),
    example: Example = False,
) -> None:
    """Show results: times, rates, and shares of what the card can do.

    The table folds repeats into their median. JSON and CSV have a row for each point, with every column.
    """
    from orchestrator.analysis.best import best as best_of
    from orchestrator.analysis.pivots import suite_sheets
    from orchestrator.analysis.selection import require_columns
    from orchestrator.analysis.sheets import MOST_ROWS
    from orchestrator.analysis.summary import plain, summarise

    found = selected(words, runs, example)
    if best:
        found = best_of(found)
        if found.rows.empty:
            raise UserError("--best ranks valid results, and this selection has none")
    rows = found.rows
    if columns:
        names = list(dict.fromkeys(name.strip() for name in columns.split(",") if name.strip()))
        require_columns(rows, names)
        rows = rows[names]

    def sheets() -> "Sequence[Sheet]":
        most_rows = None if everything else MOST_ROWS
        if columns:
            return [plain(rows, most_rows=most_rows)]
        if not tables:
            return summarise(found, most_rows=most_rows)
        if not (defined := suite_sheets(found)):
            raise UserError("--tables shows the tables of a suite, and no suite in this selection has any")
        return defined

    answer(form, lambda: rows, sheets)
