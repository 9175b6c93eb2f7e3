"""Commands that start and look after a sweep: run, status, resume, cancel, sync, ui."""

import typer

commands = typer.Typer()
