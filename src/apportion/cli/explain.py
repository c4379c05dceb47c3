"""`apportion explain`: say what drives the predictions of a saved booster or a named model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import apportion as ap
from apportion.cli.arguments import (
    Loaded,
    choose_model,
    column_groups,
    column_places,
    connected,
    load_table,
    settings_of,
)
from apportion.cli.flags import FileFlags, ModelFlags, PlayerFlags, RunFlags, UnscoredFlags, flag
from apportion.cli.outputs import (
    PLOTS,
    RESULTS,
    check_outputs,
    finish,
    write_plot,
    write_result,
)
from apportion.cli.remedies import note_lines
from apportion.core.errors import InputError, listing, require_choice, require_count, shown
from apportion.core.memory import require_memory
from apportion.core.printing import counted, printable, table
from apportion.models.named import MODEL_NAMES

if TYPE_CHECKING:
    from apportion.engine.settings import Settings
    from apportion.explaining.explanation import Explanation

_FEATURES_SHOWN, _PAIRS_SHOWN = 15, 5


@dataclass(frozen=True, kw_only=True)
class _Table(UnscoredFlags):
    test: Annotated[Path | None, flag("FILE", "The rows to explain. Default: those of FILE.")] = (
        None
    )
    text: None = field(default=None, init=False)
    embed: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class _Model(ModelFlags):
    model: Annotated[
        str,
        flag("NAME", f"{', '.join(MODEL_NAMES)}, or a saved booster's file. Default: boosting."),
    ] = "boosting"
    weights: None = field(default=None, init=False)
    radius: None = field(default=None, init=False)
    scoring: None = field(default=None, init=False)
    empty_score: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class _Run(RunFlags):
    budget: Annotated[int | None, flag("N", "The most coalitions for each row.")] = None
    checkpoint: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class _Question:
    rows: Annotated[int, flag("N", "Explain the first N rows. Default: 100.")] = 100
    background: Annotated[
        int,
        flag(
            "N", "Training rows, drawn at random, that stand in for absent features. Default: 50."
        ),
    ] = 50
    together: Annotated[
        list[str] | None, flag("A,B", "Columns that act as one feature. Repeat for more groups.")
    ] = None
    first: Annotated[
        list[str] | None, flag("A,B", "Columns that come before the rest. Repeat for later tiers.")
    ] = None
    output: Annotated[
        str, flag("KIND", "prediction (default), or raw for scores such as log-odds.")
    ] = "prediction"
    interactions: Annotated[
        bool, typer.Option("--interactions", help="Also find the pairs of features that interact.")
    ] = False
    method: Annotated[
        str, flag("NAME", "auto (default), exact, odd, paired_orders, kernel or unbiased_kernel.")
    ] = "auto"


def run(
    source: _Table,
    model: _Model,
    question: _Question,
    work: _Run,
    files: FileFlags,
    out: Annotated[
        Path | None,
        flag(
            "FILE", "Write a line for each row and feature: .csv, .parquet or .json; or all: .npz."
        ),
    ] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw the features: .png, .svg or .pdf.")] = None,
) -> None:
    """Say what each column adds to the predictions of a saved model, or of one fitted here.

    \b
    apportion explain train.csv --label income --out shap.csv
    apportion explain train.csv --label income --test new.csv --first age,sex --plot shap.png
    apportion explain rows.csv --model booster.txt --output raw --interactions
    """
    check_outputs([source.train, source.test, model.file], (out, RESULTS), (plot, PLOTS))
    require_count("rows", question.rows)
    require_count("background", question.background)
    loaded = load_table(source, PlayerFlags(), files, predicting=True, needs_label=not model.file)
    settings = settings_of(work, question.method)
    with connected(work):
        result = _explained(loaded, model, question, settings)
    name = model.file.name if model.file else f"the {model.model} model"
    print(_summary(result, name, question.output))
    if out:
        write_result(result, loaded.id_name, out)
    if plot:
        _draw(result, plot)
    finish([out, plot], "To keep every value, add --out shap.csv.", result.stopped)


@dataclass(frozen=True, kw_only=True)
class _Fitted:
    """A model, and how it reads the files."""

    model: Any
    train: Any  #: the rows of FILE, encoded
    encode: Callable[[Any], Any]
    columns: list[Any]  #: of the file
    sources: Any  #: for each encoded column, its place among those
    classes: Any
    notes: Sequence[str]


def _explained(
    loaded: Loaded, flags: ModelFlags, question: _Question, settings: "Settings"
) -> "Explanation":
    """The model reads encoded columns, and those from one column of the file act as one."""
    import numpy as np

    from apportion.data.prepare import row_ids
    from apportion.explaining.predictor import OUTPUTS

    require_choice("output", question.output, OUTPUTS)
    generator = settings.generator()
    explained = loaded.X if loaded.X_test is None else loaded.X_test
    rows = explained[: question.rows]
    fitted = _saved(loaded, flags, rows) if flags.file else _named(loaded, flags, generator)
    groups, tiers = _players(question, [str(name) for name in fitted.columns])
    result = ap.explain(
        fitted.model,
        fitted.encode(rows),
        fitted.train[generator.permutation(len(fitted.train))[: question.background]],
        output=question.output,
        interactions=question.interactions,
        groups=[groups[source] for source in fitted.sources],
        tiers=[tiers[source] for source in fitted.sources],
        ids=row_ids(explained, loaded.ids)[: question.rows],
        method=question.method,
        budget=settings.budget,
        tol=settings.tol,
        max_seconds=settings.max_seconds,
        rng=settings.rng,
        n_jobs=settings.n_jobs,
        progress=settings.progress,
    )
    used, first = np.unique(fitted.sources, return_index=True)
    classes, outputs = fitted.classes, result.output_names
    notes = [*loaded.notes, *fitted.notes, *result.notes]
    if classes is not None and (len(classes), len(outputs)) == (2, 1):
        notes.insert(0, f"Positive values point to class {shown(classes[1])}.")
    return replace(
        result,
        data=np.asarray(rows)[: len(result), used],
        feature_of=result.feature_of[first],
        output_names=classes if classes is not None and len(classes) == len(outputs) else outputs,
        notes=tuple(notes),
    )


def _named(loaded: Loaded, flags: ModelFlags, generator: Any) -> _Fitted:
    import numpy as np

    from apportion.data.prepare import prepare_with_coding
    from apportion.data.suspects import leaving_out
    from apportion.models.adapters import adapt

    X, y = loaded.X, loaded.y
    require_choice("model", flags.model, MODEL_NAMES)
    voting = replace(flags, model="knn-vote") if flags.model == "knn" else flags
    chosen = choose_model(voting, loaded)
    data, coding = prepare_with_coding(
        X,
        y,
        first_tier=np.arange(len(y)),
        scale=loaded.scale,
        task=chosen.task,
        takes=adapt(chosen.model).takes,
    )
    if kinds := coding.encoding.kinds:
        remedy = leaving_out(list(kinds))
        if len(kinds) == len(coding.encoding.columns):
            remedy = "In Python, ap.explain takes a model of your own, and patches of images."
        raise InputError(
            f"Column {listing(kinds)} holds {' or '.join(dict.fromkeys(kinds.values()))}, and this "
            f"command explains only numbers, dates and categories. {remedy}"
        )
    if data.classes is not None and len(data.classes) == 1:
        raise InputError(
            f"Every row has the label {shown(data.classes[0])}, so there is nothing to explain. "
            "Give rows of two classes or more."
        )
    in_file_order = np.argsort(coding.encoding.sources, kind="stable")
    model, train = chosen.model, _dense(data.train.X)[:, in_file_order]
    if "random_state" in model.get_params():
        model.set_params(random_state=int(generator.integers(2**32)))
    return _Fitted(
        model=model.fit(train, data.train.y),
        train=train,
        encode=lambda rows: _dense(coding.encoding.transform(rows, "test data"))[:, in_file_order],
        columns=list(coding.encoding.columns),
        sources=coding.encoding.sources[in_file_order],
        classes=data.classes,
        notes=data.notes,
    )


def _saved(loaded: Loaded, flags: ModelFlags, rows: Any) -> _Fitted:
    """Its classes are the labels in sorted order, if the file has them."""
    import numpy as np
    import pandas as pd

    from apportion.models.trees.columns import BoosterColumns
    from apportion.models.trees.saved import until_best

    booster, train = choose_model(flags, loaded).model, pd.DataFrame(loaded.X)
    columns = BoosterColumns.of(booster, train)
    labels = [] if loaded.y is None else pd.Series(loaded.y).dropna().drop_duplicates()
    return _Fitted(
        model=until_best(booster),
        train=columns.numbers(train),
        encode=lambda rows: columns.numbers(pd.DataFrame(rows)),
        columns=list(train.columns),
        sources=columns.places,
        classes=np.sort(labels),
        notes=list(columns.notes(pd.concat([train, pd.DataFrame(rows)]))),
    )


def _dense(matrix: Any) -> Any:
    from apportion.core.columns import dense

    require_memory(
        16 * matrix.shape[0] * matrix.shape[1], "The table", "Use fewer rows or columns."
    )
    return dense(matrix)


def _players(question: _Question, columns: list[str]) -> tuple[list[str], list[int]]:
    """Each column's group and tier."""
    first = column_places(question.first, "first", columns)
    tiers = [first.get(name, len(question.first or ())) for name in columns]
    return column_groups(question.together, columns), tiers


def _summary(result: "Explanation", model: str, output: str) -> str:
    one = result.output() if len(result.output_names) == 2 else result  # two mirror each other
    subject = "raw scores" if output == "raw" else "predictions"
    if one is not result:
        subject = f"probability of class {shown(one.output_names[0])}"
    size = counted(len(result), "row")
    how = f"{result.evaluations:,} coalitions a row" if result.evaluations else "exact"
    lines = [printable(f"Explained {model}'s {subject} for {size} ({result.method}, {how}).")]
    lines += ["", *_feature_lines(one)]
    if one.interactions is not None and len(one.feature_names) > 1:
        lines += ["", *_pair_lines(one.feature_names, one.interactions)]
    return "\n".join([*lines, *[""] * bool(result.notes), *note_lines(result.notes)])


def _feature_lines(result: "Explanation") -> list[str]:
    sizes = result.importance.to_numpy()
    errors = result.stderr.mean(axis=(0, *range(2, result.values.ndim)))
    order = (-sizes).argsort(kind="stable")
    rows = [(result.feature_names[i], f"{sizes[i]:.3g}", f"{errors[i]:.2g}") for i in order]
    rows = [("feature", "mean |value|", "mean stderr"), *rows[:_FEATURES_SHOWN]]
    more = len(order) - _FEATURES_SHOWN
    lines = table([row if errors.any() else row[:2] for row in rows])
    return [*lines, *[f"  and {more:,} more"] * (more > 0)]


def _pair_lines(names: Any, interactions: Any) -> list[str]:
    import numpy as np

    sizes = 2 * np.abs(interactions).mean(axis=(0, *range(3, interactions.ndim)))
    first, second = np.triu_indices(len(names), 1)
    largest = np.argsort(-sizes[first, second], kind="stable")[:_PAIRS_SHOWN]
    pairs = zip(first[largest], second[largest], strict=True)
    rows = [(f"{names[i]} and {names[j]}", f"{sizes[i, j]:.3g}") for i, j in pairs if sizes[i, j]]
    return table([("pair", "mean |interaction|"), *rows]) if rows else ["  No pair interacts."]


def _draw(result: "Explanation", path: Path) -> None:
    lines = min(len(result.feature_names), _FEATURES_SHOWN)
    many = ap.plots.beeswarm if len(result.output_names) <= 2 else ap.plots.bar
    draw = many if len(result) > 1 else ap.plots.waterfall
    write_plot(partial(draw, result, most=lines), (8, 1.6 + 0.45 * lines), path)
