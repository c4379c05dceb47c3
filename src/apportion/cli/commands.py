"""How a plain function becomes a subcommand: it gets groups of flags, and fails in one message."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any, NoReturn

import typer

from apportion.cli.remedies import with_flags
from apportion.core.errors import InputError
from apportion.core.printing import printable

INTERRUPTED = 130  #: the shell's status for Ctrl-C


def as_command(run: Callable[..., None]) -> Callable[..., None]:
    """`run` as Typer wants it. A parameter whose type is a dataclass stands for all its fields."""

    def command(**flags: Any) -> None:
        with _one_message():
            _call(run, flags)

    command.__doc__ = run.__doc__
    command.__dict__["__signature__"] = inspect.Signature(list(_flags(run)))
    command.__annotations__ = {flag.name: flag.annotation for flag in _flags(run)}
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
        _fail("Interrupted.", INTERRUPTED)
    except Exception as error:
        if os.environ.get("APPORTION_TRACEBACK"):
            raise
        _fail(f"Error: {_explain(error)}", 1)


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return with_flags(error.message)
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or columns."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
    return "\n".join([*lines, "To see where it happened, set APPORTION_TRACEBACK=1."])


def _fail(message: str, status: int) -> NoReturn:
    _tell(message)
    raise typer.Exit(status)


def _tell(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
