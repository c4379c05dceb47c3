"""What the benchmarks share: arguments, clocks, peers in their own environments, and tables."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent


def run_sections(description: str | None, *sections: Callable[[argparse.Namespace], None]) -> None:
    """A module's command line: run the sections that it names, or all of them."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, help="the folder with the paper's data")
    add_peers(parser)
    parser.add_argument("--tree-influence", type=Path, help="a Python that has tree-influence")
    arguments = parser.parse_args()
    for name in arguments.sections or by_name:
        print(f"\n## {by_name[name].__doc__}\n", flush=True)
        by_name[name](arguments)


def add_peers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pydvl", type=Path, help="a Python that has pyDVL")
    parser.add_argument("--cleanlab", type=Path, help="a Python that has cleanlab and LightGBM")
    parser.add_argument("--shap", type=Path, help="a Python that has shap and shapiq")


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of a few runs. With more than one, compiling does not count."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peer(python: Path, script: str, settings: dict[str, Any], **arrays: Any) -> dict[str, Any]:
    """Run `benchmarks/peers/<script>.py` in another environment, through `peers.exchange`."""
    if python is None:
        raise RuntimeError(f"{script} needs its peer's Python. --help lists the options.")
    with tempfile.TemporaryDirectory() as folder:
        question, answer = Path(folder, "question.npz"), Path(folder, "answer.npz")
        np.savez(question, settings=json.dumps(settings), **arrays)
        command = [python, "-m", f"benchmarks.peers.{script}", question, answer]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{script} failed:\n{done.stderr}")
        with np.load(answer) as found:
            return {name: found[name][()] for name in found}


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print(f"{markdown_row(header)}\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(markdown_row(row), flush=True)


def markdown_row(cells: Sequence[Any]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
