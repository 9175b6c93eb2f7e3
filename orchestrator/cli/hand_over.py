"""Commands that bring results in and hand them over: import, score, report."""

import typer

commands = typer.Typer()
