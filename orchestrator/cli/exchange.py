"""Commands that bring results in and hand them over: import, score, report."""

import logging
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import Example, Format, FormatOption, Runs, Words, answer, criteria_named, selected
from orchestrator.errors import UserError
from orchestrator.hostlist import compress
from orchestrator.text import count

if TYPE_CHECKING:
    from orchestrator.importers.sweep import Imported

commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command("import")
def import_(
    arguments: Annotated[list[str], typer.Argument(metavar="FILE", help="The logs, and any workload.KEY=VALUE.")],
    workload: Annotated[
        str | None, typer.Option("--as", metavar="WORKLOAD", help="Read the logs with this definition of a program.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help='The card, where a log names none; "CPU: NAME" for a processor.'),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="The node, or a list of nodes, where a log names none.")
    ] = None,
    mlflow: Annotated[bool, typer.Option(help="Copy the records to MLflow.")] = True,
    runs: Runs = Path("runs"),
) -> None:
    """Read existing logs of nccl-tests, OSU, HPL and other programs as results.

    Each file becomes a sweep. Importing a result twice adds nothing. Add what a log does not state as a setting,
    such as workload.nodes=2.
    """
    from orchestrator.importers.sweep import import_arguments

    imports = import_arguments(arguments, workload, device, runs.expanduser(), node)
    for imported in imports:
        _print_import(imported)
    if (undated := sum(not imported.is_dated for imported in imports)) and len(imports) > 1:
        log.warning("%s had no date, so the time of the file says which is the latest", count(undated, "log"))
    if mlflow:
        from orchestrator.cli.tracking import copy_or_warn

        copy_or_warn(list(dict.fromkeys(folder for imported in imports for folder in imported.folders)))


def _print_import(imported: "Imported") -> None:
    name = "".join(filter(str.isprintable, str(imported.path)))
    statuses = Counter(record.status for record in imported.records)
    faults = Counter((record.status, record.message) for record in imported.records if record.status != "ok")
    devices = ", ".join(dict.fromkeys(record.device for record in imported.records))
    nodes = {each.node for record in imported.records for each in record.participants if each.node}
    failed = f", {statuses['failed']:,} failed" if statuses["failed"] else ""
    if unchecked := sum(record.status == "ok" and not record.validation for record in imported.records):
        failed += f", {unchecked:,} not checked"
    print(f"{name}: {imported.format} on {devices}{f' ({compress(nodes)})' if nodes else ''}")
    print(
        f"  {count(len(imported.records), 'result')}, {statuses['invalid']:,} invalid{failed}; {imported.added:,} new"
    )
    for (status, message), times in faults.most_common(3):
        print(f"  {times:,} {status}: {''.join(filter(str.isprintable, message))}")
    several = f"{len(imported.folders):,} sweeps, by the dates of its runs; the last is " * (len(imported.folders) > 1)
    print(f"  {several}sweep={imported.folder.name}", flush=True)
    for note in imported.notes[:10]:
        log.warning("%s: %s", name, note)
    if len(imported.notes) > 10:
        log.warning("%s: %d more warnings", name, len(imported.notes) - 10)


@commands.command()
def score(
    words: Words = None, form: FormatOption = Format.table, runs: Runs = Path("runs"), example: Example = False
) -> None:
    """Sum up a run of a suite in one number for each partition.

    A workload's ratio is its reference time divided by its measured time. The score is their geometric mean.
    """
    from orchestrator.analysis.score import scores
    from orchestrator.views.score import score_rows, score_sheets

    found = scores(selected(words, runs, example))
    if not found:
        raise UserError("a score needs a run of a suite, and this selection has none: try `rackbench run suite=quick`")
    found = [each for each in found if each.suite.reference_seconds] or found
    answer(form, lambda: score_rows(found), lambda: score_sheets(found))


@commands.command()
def report(
    words: Words = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it; - for standard output.")
    ] = Path("report.html"),
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The title of the page.")] = None,
    criteria: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Open with the verdict of `check` on these criteria, or on `built-in`."),
    ] = None,
    runs: Runs = Path("runs"),
    example: Example = False,
) -> None:
    """Write the results as one HTML file that opens offline.

    To compare, give one key several values: `report partition=a100,h100`. The page holds no user names,
    home paths, serial numbers or tokens.
    """
    from orchestrator.analysis.criteria.check import check, split_words
    from orchestrator.analysis.history.accepted import read_accepted
    from orchestrator.analysis.table.examples import CLUSTER
    from orchestrator.analysis.table.memory import return_freed_memory
    from orchestrator.analysis.table.outcomes import for_verdict
    from orchestrator.records.store import write_whole
    from orchestrator.report import render_results

    return_freed_memory()
    rules = None if criteria is None else criteria_named(criteria, example)
    peers, nodes = split_words(words or ()) if rules else (list(words or ()), [])
    results = selected(peers, runs, example, study=CLUSTER if rules else None)
    if rules:
        results = for_verdict(results)
    page = render_results(
        results.where(*map(str, nodes)),
        title,
        check=check(results, rules, nodes) if rules else None,
        accepted=() if example else read_accepted(runs),
        options=[*["--example"] * example, *(["--criteria", criteria] if criteria else [])],
    ).encode(errors="replace")
    if str(output) == "-":
        sys.stdout.buffer.write(page)
        return
    output = output.expanduser()
    try:
        if output.is_dir():
            output /= "report.html"
        if output.exists() and not output.is_file():
            output.write_bytes(page)  # a pipe or a device must not be replaced
        else:
            write_whole(output.resolve(), page)
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None
    print(output)
