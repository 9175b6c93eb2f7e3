"""Commands that describe a site: sysinfo, discover."""

import typer

commands = typer.Typer()
