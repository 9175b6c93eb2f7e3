"""Commands that describe a site: sysinfo, discover."""

import enum
import json
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


class SnapshotFormat(enum.StrEnum):
    table = "table"
    json = "json"


@commands.command()
def sysinfo(
    form: Annotated[SnapshotFormat, typer.Option("--format", help="json adds the tools' raw output.")] = (
        SnapshotFormat.table
    ),
) -> None:
    """Describe this machine, as each job describes its node."""
    from orchestrator.node.card import gpu_present
    from orchestrator.node.system import snapshot
    from orchestrator.node.system.text import render

    facts = snapshot(Path.cwd(), gpu=gpu_present())
    print(json.dumps(facts, indent=1) if form is SnapshotFormat.json else render(facts))
