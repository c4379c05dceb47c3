"""What the scripts share: their command line, intervals over samples, tables and image files."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

LEVEL = 0.9


@dataclass(frozen=True)
class Run:
    """Where the data is, where results go, and what share of the usual budgets to spend."""

    data: Path
    out: Path
    effort: float = 1.0

    def budget(self, usual: int) -> int:
        return round(self.effort * usual)

    def table(self, name: str, table: pd.DataFrame) -> None:
        """Print a table, and keep it as CSV."""
        print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
        table.to_csv(self.out / f"paper-{name}.csv")

    def figure(self, name: str, figure: Figure) -> None:
        """Keep a figure as a PNG with a palette, which takes a third of the room."""
        figure.savefig(full_colour := BytesIO(), dpi=90)
        image = Image.open(full_colour).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
        image.save(self.out / f"paper-{name}.png", optimize=True)


def start(description: str | None, *experiments: Callable[[Run], None]) -> None:
    """Read the command line, and run the experiments."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with the paper's data")
    parser.add_argument("out", type=Path, help="a folder for figures and tables")
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies all sampling budgets")
    run = Run(**vars(parser.parse_args()))
    if not run.data.is_dir():
        parser.error(f"{run.data} is no folder. examples/datasets.py lists what it must hold.")
    run.out.mkdir(parents=True, exist_ok=True)
    for experiment in experiments:
        experiment(run)


def panels(title: str, rows: int, columns: int, **options) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(8, 3 * columns), 2.4 * rows + 0.8), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def share_legend(figure: Figure) -> None:
    """Replace the panels' legends by one below them."""
    legend = figure.axes[-1].get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    columns = min(len(labels), int(figure.get_figwidth() / 1.6))
    figure.legend(
        legend.legend_handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for ax in figure.axes:
        ax.get_legend().remove()


def margin(samples) -> np.ndarray:
    """Half the width of Student's interval for the mean over the first axis."""
    return stats.t.ppf((1 + LEVEL) / 2, len(samples) - 1) * stats.sem(np.asarray(samples))


def summary(samples) -> str:
    return f"{np.mean(samples):.2f} ± {margin(samples):.2f}"
