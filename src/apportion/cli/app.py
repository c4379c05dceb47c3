"""The `apportion` command. Nothing here or in a subcommand's imports may load NumPy."""

import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import apportion
from apportion.cli import cells, demo, explain, pay, prune, report, stream, value
from apportion.cli.commands import as_command

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run,
    "value": value.run,
    "pay": pay.run,
    "prune": prune.run,
    "report": report.run,
    "explain": explain.run,
    "stream": stream.run,
    "cells": cells.run,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if arguments is None:  # The process is ours, and would keep searching imports for garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name, run in COMMANDS.items():
        app.command(name)(as_command(run))
    app(arguments, prog_name="apportion")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"apportion {apportion.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """What is each piece of your data worth? Start with `apportion demo`."""
