"""`apportion explain`: fit a named model on a table, and say what drives its predictions."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from apportion.cli.flags import FileFlags, ModelFlags, PlayerFlags, RunFlags, TableFlags, flag
from apportion.cli.outputs import (
    PLOTS,
    TABLES,
    check_outputs,
    finish,
    write_plot,
    write_result,
)
from apportion.cli.remedies import note_lines
from apportion.core.errors import InputError, listing, require_choice, require_count, shown
from apportion.core.memory import require_memory
from apportion.core.printing import printable, table
from apportion.models.named import MODEL_NAMES

if TYPE_CHECKING:
    from apportion.engine.settings import Settings
    from apportion.explaining.explanation import Explanation

_FEATURES_SHOWN = 15


# A field with `init=False` is a shared flag that means nothing here.
@dataclass(frozen=True, kw_only=True)
class _Table(TableFlags):
    test: Annotated[Path | None, flag("FILE", "The rows to explain. Default: those of FILE.")] = (
        None
    )
    test_rows: None = field(default=None, init=False)
    test_weights: None = field(default=None, init=False)
    text: None = field(default=None, init=False)
    embed: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class _Model(ModelFlags):
    model: Annotated[str, flag("NAME", f"{', '.join(MODEL_NAMES)}. Default: boosting.")] = (
        "boosting"
    )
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
    method: Annotated[
        str, flag("NAME", "auto (default), exact, paired_orders, kernel or unbiased_kernel.")
    ] = "auto"


def run(
    source: _Table,
    model: _Model,
    question: _Question,
    work: _Run,
    files: FileFlags,
    out: Annotated[
        Path | None, flag("FILE", "Write a line for each row and feature: .csv, .parquet or .json.")
    ] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw the features: .png, .svg or .pdf.")] = None,
) -> None:
    """Fit a model on a table, and say what each column adds to its predictions.

    \b
    apportion explain train.csv --label income --out shap.csv
    apportion explain train.csv --label income --test new.csv --first age,sex --plot shap.png
    """
    check_outputs([source.train, source.test], (out, TABLES), (plot, PLOTS))
    require_count("rows", question.rows)
    require_count("background", question.background)
    loaded = load_table(source, PlayerFlags(), files, predicting=True)
    settings = settings_of(work, question.method)
    with connected(work):
        result = _explained(loaded, model, question, settings)
    print(_summary(result, model.model))
    if out:
        write_result(result, loaded.id_name, out)
    if plot:
        _draw(result, plot)
    finish([out, plot], "To keep every value, add --out shap.csv.", result.stopped)


def _explained(
    loaded: Loaded, flags: ModelFlags, question: _Question, settings: "Settings"
) -> "Explanation":
    """The model reads encoded columns, and those from one column of the file act as one."""
    import numpy as np

    from apportion.data.prepare import prepare_with_coding, row_ids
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
        raise InputError(
            f"Text, vectors and images cannot be explained, and column {listing(kinds)} holds "
            f"some. {leaving_out(list(kinds))}"
        )
    if data.classes is not None and len(data.classes) == 1:
        raise InputError(
            f"Every row has the label {shown(data.classes[0])}, so there is nothing to explain. "
            "Give rows of two classes or more."
        )
    in_file_order = np.argsort(coding.encoding.sources, kind="stable")
    sources = coding.encoding.sources[in_file_order]
    groups, tiers = _players(question, [str(name) for name in coding.encoding.columns])

    model, train = chosen.model, _dense(data.train.X)[:, in_file_order]
    generator = settings.generator()
    if "random_state" in model.get_params():
        model.set_params(random_state=int(generator.integers(2**32)))
    model.fit(train, data.train.y)

    explained = X if loaded.X_test is None else loaded.X_test
    rows = explained[: question.rows]
    result = ap.explain(
        model,
        _dense(coding.encoding.transform(rows, "test data"))[:, in_file_order],
        train[generator.permutation(len(train))[: question.background]],
        groups=[groups[source] for source in sources],
        tiers=[tiers[source] for source in sources],
        ids=row_ids(explained, loaded.ids)[: question.rows],
        method=question.method,
        budget=settings.budget,
        tol=settings.tol,
        max_seconds=settings.max_seconds,
        rng=settings.rng,
        n_jobs=settings.n_jobs,
        progress=settings.progress,
    )
    used, first = np.unique(sources, return_index=True)
    classes, outputs = data.classes, result.output_names
    return replace(
        result,
        data=np.asarray(rows)[: len(result), used],
        feature_of=result.feature_of[first],
        output_names=classes if classes is not None and len(classes) == len(outputs) else outputs,
        notes=(*loaded.notes, *data.notes, *result.notes),
    )


def _dense(matrix: Any) -> Any:
    require_memory(
        16 * matrix.shape[0] * matrix.shape[1], "The table", "Use fewer rows or columns."
    )
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _players(question: _Question, columns: list[str]) -> tuple[list[str], list[int]]:
    """Each column's group and tier."""
    first = column_places(question.first, "first", columns)
    tiers = [first.get(name, len(question.first or ())) for name in columns]
    return column_groups(question.together, columns), tiers


def _summary(result: "Explanation", model: str) -> str:
    one = result.output() if len(result.output_names) == 2 else result  # two mirror each other
    axes = (0, *range(2, one.values.ndim))
    sizes, errors = one.importance.to_numpy(), one.stderr.mean(axis=axes)
    order = (-sizes).argsort(kind="stable")
    rows = [(one.feature_names[i], f"{sizes[i]:.3g}", f"{errors[i]:.2g}") for i in order]
    subject = (
        "predictions" if one is result else f"probability of class {shown(one.output_names[0])}"
    )
    size = f"{len(result):,} row{'s' * (len(result) != 1)}"
    how = f"{result.method}, {result.evaluations:,} coalitions a row"
    lines = [
        printable(f"Explained the {model} model's {subject} for {size} ({how})."),
        "",
        *table([("feature", "mean |value|", "mean stderr"), *rows[:_FEATURES_SHOWN]]),
    ]
    if len(rows) > _FEATURES_SHOWN:
        lines.append(f"  and {len(rows) - _FEATURES_SHOWN:,} more")
    return "\n".join([*lines, *[""] * bool(result.notes), *note_lines(result.notes)])


def _draw(result: "Explanation", path: Path) -> None:
    lines = min(len(result.feature_names), _FEATURES_SHOWN)
    many = ap.plots.beeswarm if len(result.output_names) <= 2 else ap.plots.bar
    draw = many if len(result) > 1 else ap.plots.waterfall
    write_plot(partial(draw, result, most=lines), (8, 1.6 + 0.36 * lines), path)
