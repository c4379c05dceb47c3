"""The `apportion` command. Nothing here or in a subcommand's imports may load NumPy."""

import atexit
import gc
import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import apportion
from apportion.cli import apply, blame, demo, explain, pay, prune, report, review, stream, value
from apportion.cli.outputs import INTERRUPTED
from apportion.cli.remedies import with_flags
from apportion.core.errors import InputError
from apportion.core.printing import printable

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run,
    "value": value.run,
    "pay": pay.run,
    "review": review.run,
    "apply": apply.run,
    "prune": prune.run,
    "blame": blame.run,
    "report": report.run,
    "explain": explain.run,
    "stream": stream.run,
    "cells": value.run_cells,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if arguments is None:  # The process is ours, and would keep searching imports for garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Declaring flags takes time, so only the subcommand that was typed gets them.
    typed = (sys.argv[1:] if arguments is None else arguments)[:1]
    build_app(COMMANDS.keys() & typed or COMMANDS)(arguments, prog_name="apportion")


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """The command, with these subcommands."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in names:
        run = COMMANDS[name]
        whole_line = str(run.__doc__).partition("\n")[0]  # which the list of them would cut short
        app.command(name, short_help=whole_line)(_as_command(run))
    return app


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


def _as_command(run: Callable[..., None]) -> Callable[..., None]:
    """`run` as Typer wants it. A parameter whose type is a dataclass stands for all its fields."""

    def command(**flags: Any) -> None:
        from apportion.core.storage import as_path  # for --out=~/a.csv, which shells leave as it is

        with _one_message():
            _call(run, {k: as_path(v) if isinstance(v, Path) else v for k, v in flags.items()})

    parameters = list(_flags(run))
    command.__doc__ = run.__doc__
    command.__dict__["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {flag.name: flag.annotation for flag in parameters}
    return command


def _flags(taker: Any) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(taker).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flags(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call(taker: Any, flags: dict[str, Any]) -> Any:
    arguments = {
        name: _call(wanted.annotation, flags) if is_dataclass(wanted.annotation) else flags[name]
        for name, wanted in inspect.signature(taker).parameters.items()
    }
    return taker(**arguments)


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell(f"Warning: {message}")
            yield
            sys.stdout.flush()
    except (typer.Exit, BrokenPipeError):  # Typer ends these quietly.
        raise
    except KeyboardInterrupt:
        _tell("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except Exception as error:
        if os.environ.get("APPORTION_TRACEBACK"):
            raise
        _tell(f"Error: {_explain(error)}")
        raise typer.Exit(1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return with_flags(error.message)
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or columns."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
    return "\n".join([*lines, "To see where it happened, set APPORTION_TRACEBACK=1."])


def _tell(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
