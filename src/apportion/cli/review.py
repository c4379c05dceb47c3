"""`apportion review`: from a file to a queue of the rows whose labels look wrong."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from apportion.cli.arguments import id_name, load_table, posed, trial_of
from apportion.cli.flags import (
    EvidenceFlags,
    FileFlags,
    MethodFlags,
    ModelFlags,
    PlayerFlags,
    RunFlags,
    UnscoredFlags,
    ValueFlags,
    flag,
)
from apportion.cli.outputs import check_outputs
from apportion.cli.remedies import screen
from apportion.cli.slices import SliceFlags, sliced
from apportion.core.errors import require_count
from apportion.core.printing import label_text, printable, table, with_texts
from apportion.models.named import named_task

if TYPE_CHECKING:
    from apportion.cleaning.reviewed import Review

_ROWS_SHOWN, _CONFUSIONS_SHOWN = 10, 5


@dataclass(frozen=True, kw_only=True)
class _Table(UnscoredFlags):
    test: Annotated[
        Path | None, flag("FILE", "Rows whose labels you trust. They show systematic errors.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class _Judges:
    """Who judges the labels, besides the built-in models."""

    model: Annotated[
        str | None, flag("NAME", "The model that you ship. It judges too, and gives the evidence.")
    ] = None
    probabilities: Annotated[
        Path | None, flag("FILE", "Your out-of-fold predictions, with a column for each class.")
    ] = None
    group: Annotated[
        str | None, flag("COLUMN", "Rows that share a value here never vouch for each other.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class _Evidence:
    scoring: Annotated[
        str | None, flag("NAME", "The score that decides in the evidence. Default: accuracy or R².")
    ] = None
    holdout: Annotated[
        float, flag("X", "The share of rows set aside for evidence; 0 for none. Default: a third.")
    ] = EvidenceFlags.holdout
    level: Annotated[float, flag("X", "The confidence of the intervals. Default: 0.95.")] = 0.95


@dataclass(frozen=True, kw_only=True)
class _Run(RunFlags):
    budget: None = field(default=None, init=False)
    tol: None = field(default=None, init=False)
    max_seconds: None = field(default=None, init=False)
    checkpoint: None = field(default=None, init=False)
    scheduler: None = field(default=None, init=False)


def run(
    table: _Table,
    judges: _Judges,
    evidence: _Evidence,
    slices: SliceFlags,
    running: _Run,
    files: FileFlags,
    out: Annotated[
        Path | None, flag("FILE", "Write the flagged rows as a queue: .xlsx or .csv.")
    ] = None,
    most: Annotated[int | None, flag("N", "Queue only the worst rows.")] = None,
) -> None:
    """Find the wrong labels of a table, and queue them for decisions.

    \b
    apportion review train.csv --label income --out queue.xlsx
    apportion apply train.csv queue.xlsx --label income --out clean.csv
    """
    from apportion.cleaning.queue import check_queue, queue_of, write_queue
    from apportion.cleaning.review import heeding_counts, review_of
    from apportion.cleaning.slices import Division
    from apportion.files.kept_rows import Source, digest
    from apportion.files.predictions import read_predictions
    from apportion.files.queue_file import QUEUES

    booster = ModelFlags(model=judges.model or "").file
    check_outputs([table.train, table.test, judges.probabilities, booster], (out, QUEUES))
    if most is not None:
        require_count("most", most)
    if out:
        check_queue(out)
    reviewed = digest(table.train) if out else b""
    rest, columns = sliced(table, files, slices)
    flags = ValueFlags(
        table=rest, players=PlayerFlags(group=judges.group), model=ModelFlags(),
        method=MethodFlags(), run=running, files=files,
    )  # fmt: skip
    loaded = load_table(rest, flags.players, files)
    stored = Source(table.train, loaded.roles, loaded.options, reviewed).rows() if out else None
    stated = judges.probabilities and read_predictions(
        judges.probabilities, loaded.ids, loaded.options
    )
    tried = EvidenceFlags(
        holdout=evidence.holdout, level=evidence.level, evidence_model=judges.model,
        evidence_scoring=evidence.scoring,
    )  # fmt: skip
    with posed(flags, loaded, "never") as (problem, settings):
        is_settled = loaded.task or booster or (judges.model and named_task(judges.model))
        if not is_settled and not evidence.scoring and stated is None:
            problem = heeding_counts(problem, loaded.y, settings)
        trial = trial_of(tried, problem, loaded)
        divisions = [Division.of(problem, column, slices.period) for column in columns.values()]
        review = review_of(problem, settings, trial, stated, loaded.ids)
    name = id_name(loaded.X, loaded.ids, table.id)
    try:
        if out:
            write_queue(review, queue := queue_of(review, most, name, stored), out)
    finally:  # After a long run, a full disk should not cost the summary too.
        by = [repr(review._sliced(division)) for division in divisions]
        print(_summary(review, name, by, loaded.notes))
    if out:
        print(
            f"\nWrote {len(queue):,} of {review.flagged.sum():,} flagged rows to {printable(out)}. "
            "Under `decision`, write keep, drop, relabel\nor the right label. Then run "
            "`apportion apply`."
        )
    elif review.flagged.any():
        print("\nTo decide on the flagged rows in a spreadsheet, add --out queue.xlsx.")


def _summary(review: "Review", name: str, slices: Sequence[str], notes: Sequence[str]) -> str:
    return screen(
        [f"Flagged {review.flagged.sum():,} of {len(review):,} labels.", review._estimate()],
        _worst(review, name),
        _confusions(review),
        _evidence(review),
        *([one] for one in slices),
        notes=[*notes, *review.notes],
    )


def _worst(review: "Review", name: str) -> list[str]:
    from apportion.cleaning.queue import previews_of, queued

    if not len(rows := queued(review, _ROWS_SHOWN)):
        return []
    columns = [
        [name, *review.ids[rows]],
        ["label", *map(label_text, review.labels[rows])],
        ["suggested", *map(label_text, review.suggested[rows])],
        ["chance", *(f"{chance:.2f}" for chance in review.chance[rows])],
    ]
    heading, *lines = table(list(zip(*columns, strict=True)), 3)
    return ["Likeliest wrong", heading, *with_texts(lines, previews_of(review).texts(rows))]


def _confusions(review: "Review") -> list[str]:
    rows = [[*pair, f"{count:,.0f}"] for *pair, count in review.confusions[:_CONFUSIONS_SHOWN]]
    return ["Commonest errors", *table([["label", "should be", "rows"], *rows], 2)] if rows else []


def _evidence(review: "Review") -> list[str]:
    if (found := review.evidence) is None:
        return []
    lines = [textwrap.fill(printable(found.conclusion()), 100)]
    return lines + repr(found).splitlines()[1:] * bool(found.drop.dropped)
