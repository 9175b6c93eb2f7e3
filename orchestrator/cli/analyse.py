"""Commands that read records: results, compare, explain, fleet."""

import typer

commands = typer.Typer()
