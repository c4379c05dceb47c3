"""Every shared flag, declared once. A subcommand takes a whole group as one parameter."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from apportion.models.named import MODEL_NAMES

Decimal = StrEnum("Decimal", ["point", "comma"])
DateOrder = StrEnum("DateOrder", ["dmy", "mdy", "ymd"])


def flag(metavar: str, help: str, *names: str) -> Any:
    """A flag that takes a value. It is named after its parameter unless `names` are given."""
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """How files are read."""

    encoding: Annotated[str, flag("NAME", "Of text files. Default: utf-8.")] = "utf-8"
    header: Annotated[
        bool | None,
        typer.Option(
            "--header/--no-header",
            help="Whether a row names the columns. If not, they are column1, column2, ...",
            show_default=False,
        ),
    ] = None
    sheet: Annotated[str | None, flag("NAME", "The sheet of a workbook.")] = None
    test_sheet: Annotated[str | None, flag("NAME", "The test file's sheet, if another.")] = None
    decimal: Annotated[
        Decimal | None, flag("point|comma", "The decimal mark, where 1.234 reads both ways.")
    ] = None
    date_order: Annotated[
        DateOrder | None, flag("dmy|mdy|ymd", "For dates such as 01/02/2024.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    """The files, and which of their columns are features."""

    train: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="The training rows: CSV, TSV, JSON Lines, Parquet, xlsx, npz, or a folder of "
            "Parquet files or of images.",
        ),
    ]
    label: Annotated[str | None, flag("COLUMN", "What to predict. In an npz file: y.")] = None
    test: Annotated[
        Path | None, flag("FILE", "Rows to score on. Default: each row against the others.")
    ] = None
    test_rows: Annotated[
        int | None, flag("N", "Without --test, the most rows that serve as test rows.")
    ] = None
    id: Annotated[str | None, flag("COLUMN", "Names the rows. Default: line numbers.")] = None
    ignore: Annotated[list[str] | None, flag("A,B", "Columns that are no features.")] = None
    categories: Annotated[
        list[str] | None, flag("A,B", "Features that are categories, whatever they look like.")
    ] = None
    text: Annotated[
        list[str] | None, flag("A,B", "Features that are free text, whatever they look like.")
    ] = None
    embed: Annotated[
        str | None,
        flag(
            "NAME", "A pretrained model for text or images: on the Hugging Face hub, or a folder."
        ),
    ] = None
    test_weights: Annotated[
        str | None, flag("COLUMN", "Weights of the test rows, or 'balanced' for equal classes.")
    ] = None
    no_scale: Annotated[
        bool, typer.Option("--no-scale", help="Do not standardise a table's numbers.")
    ] = False
    task: Annotated[
        str | None, flag("NAME", "classification or regression. Default: from the labels.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class UnscoredFlags(TableFlags):
    """For commands that take no score over test rows. A field with `init=False` is no flag."""

    test_rows: None = field(default=None, init=False)
    test_weights: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class PlayerFlags:
    """Who the players are, and who comes before whom."""

    group: Annotated[str | None, flag("COLUMN", "Value owners of rows, not single rows.")] = None
    tier: Annotated[
        str | None, flag("COLUMN", "Pay later tiers only for what they add to earlier ones.")
    ] = None
    tier_order: Annotated[list[str] | None, flag("A,B", "Text tiers, earliest first.")] = None
    tier_period: Annotated[
        str | None, flag("PERIOD", "Make tiers from dates: day, week, month or year.")
    ] = None
    only_tiers: Annotated[list[str] | None, flag("A,B", "Value just these tiers.")] = None
    order_weights: Annotated[
        str | None, flag("COLUMN", "A heavier player tends to come later in its tier.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """What is trained, and how it is scored."""

    model: Annotated[
        str, flag("NAME", f"{', '.join(MODEL_NAMES)}, or a saved booster's file. Default: knn.")
    ] = "knn"
    k: Annotated[int | None, flag("N", "Neighbours, for knn and knn-vote. Default: 5.")] = None
    metric: Annotated[
        str | None, flag("NAME", "Their distance: euclidean (default), cosine or manhattan.")
    ] = None
    weights: Annotated[
        str | None, flag("NAME", "For knn: uniform (default), or distance to favour the nearer.")
    ] = None
    radius: Annotated[
        float | None, flag("X", "For knn: all rows within this distance, in place of --k.")
    ] = None
    scoring: Annotated[
        str | None, flag("NAME", "A scikit-learn scorer such as roc_auc, or probability.")
    ] = None
    empty_score: Annotated[
        float | None, flag("X", "The score of no data. Default: that of guessing.")
    ] = None

    @property
    def file(self) -> Path | None:
        """The saved model, if `model` looks like a file's name."""
        from apportion.core.storage import as_path

        return as_path(self.model) if Path(self.model).suffix else None


@dataclass(frozen=True, kw_only=True)
class MethodFlags:
    """What is computed, and how."""

    rule: Annotated[
        str, flag("NAME", "shapley (default), banzhaf, loo, least_core or beta:16,1.")
    ] = "shapley"
    method: Annotated[
        str, flag("NAME", "auto (default), exact, trees, or a sampler such as by_size.")
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """When to stop, and where to run."""

    budget: Annotated[int | None, flag("N", "Stop sampling at this many evaluations.")] = None
    tol: Annotated[
        float | None, flag("X", "Stop at this error, relative to the values' spread.")
    ] = None
    max_seconds: Annotated[float | None, flag("X", "Stop sampling at this time.")] = None
    seed: Annotated[int, flag("N", "The same seed gives the same result. Default: 0.")] = 0
    n_jobs: Annotated[int | None, flag("N", "Workers; -1 for one on each core.")] = None
    checkpoint: Annotated[
        Path | None, flag("FILE", "Keep the work here, and continue from it when run again.")
    ] = None
    scheduler: Annotated[str | None, flag("ADDRESS", "Run on this Dask cluster.")] = None
    no_progress: Annotated[bool, typer.Option("--no-progress", help="Show no progress.")] = False


@dataclass(frozen=True, kw_only=True)
class ValueFlags:
    """All that it takes to value a file."""

    table: TableFlags
    players: PlayerFlags
    model: ModelFlags
    method: MethodFlags
    run: RunFlags
    files: FileFlags

    @property
    def inputs(self) -> list[Path | None]:
        """The files that no output may replace."""
        return [self.table.train, self.table.test, self.run.checkpoint, self.model.file]


@dataclass(frozen=True, kw_only=True)
class EvidenceFlags:
    """How sure to be, and what to check on."""

    holdout: Annotated[
        float, flag("X", "The share of the test rows kept back as evidence. Default: a third.")
    ] = 1 / 3
    level: Annotated[float, flag("X", "The confidence behind a verdict. Default: 0.95.")] = 0.95
    evidence_model: Annotated[
        str | None, flag("NAME", "The model that you ship, to test pruning on. Default: --model.")
    ] = None
    evidence_scoring: Annotated[
        str | None, flag("NAME", "The score that decides. Default: --scoring, accuracy or R².")
    ] = None


@dataclass(frozen=True, kw_only=True)
class MoneyFlags:
    """How an amount is split."""

    pay_copies: Annotated[
        bool, typer.Option("--pay-copies", help="Pay for rows that repeat others, too.")
    ] = False
    decimals: Annotated[int, flag("N", "Decimal places of the currency. Default: 2.")] = 2
