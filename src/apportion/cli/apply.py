"""`apportion apply`: from a file and its queue of decisions to the cleaned file."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from apportion.cli.arguments import id_name
from apportion.cli.flags import FileFlags, flag
from apportion.cli.outputs import check_outputs
from apportion.core.printing import printable, table
from apportion.files.options import ReadOptions, Roles

if TYPE_CHECKING:
    from apportion.cleaning.decisions import Changes

_MOST_PAIRS = 10


@dataclass(frozen=True, kw_only=True)
class _Files(FileFlags):
    test_sheet: None = field(default=None, init=False)


def run(
    train: Annotated[Path, typer.Argument(metavar="FILE", help="The rows that were reviewed.")],
    queue: Annotated[
        Path, typer.Argument(metavar="QUEUE", help="Their queue, with decisions: .xlsx or .csv.")
    ],
    files: _Files,
    label: Annotated[str | None, flag("COLUMN", "The labels. In an npz file: y.")] = None,
    id: Annotated[str | None, flag("COLUMN", "Names the rows, as it did in the review.")] = None,
    out: Annotated[
        Path | None, flag("FILE", "Write the cleaned rows, in the format of the input.")
    ] = None,
    task: Annotated[
        str | None, flag("NAME", "classification or regression. Default: from the labels.")
    ] = None,
    queue_encoding: Annotated[str, flag("NAME", "Of a queue in CSV. Default: utf-8.")] = "utf-8",
    queue_sheet: Annotated[str | None, flag("NAME", "The queue's sheet, if several.")] = None,
) -> None:
    """Carry out the decisions in a review's queue, and write the cleaned file.

    A decision is keep, drop, relabel (to the suggestion), or the right label.
    A blank one changes nothing.

    \b
    apportion apply train.csv queue.xlsx --label income --out clean.csv
    """
    from apportion.cleaning.decisions import changes_of
    from apportion.files.kept_rows import Source, digest, suffixes
    from apportion.files.queue_file import DECISION, Queue

    check_outputs([train, queue], (out, suffixes(train)))
    filled = Queue.read(queue, queue_encoding, queue_sheet)
    filled.column(DECISION)  # before the data is blamed, if the two files were swapped
    roles = Roles(label, {"ids": id} if id else {})
    source = Source(train, roles, ReadOptions(**asdict(files)), digest(train))
    rows = source.rows()
    changes = changes_of(
        rows.X, rows.y, filled, ids=rows.named.get("ids"), task=task, data=str(train),
        id_name=id_name(rows.X, rows.named.get("ids"), id), mark=source.decimal_mark(),
    )  # fmt: skip
    if out:
        source.write(out, changes.keep, changes.labels)
    print("\n".join(_summary(changes, rows.y)))
    wrote = f"Wrote {changes.keep.sum():,} of {len(changes.keep):,} rows to {printable(out)}."
    print(
        f"\n{wrote}" if out else "\nNothing was written. To get the cleaned rows, add --out FILE."
    )


def _summary(changes: "Changes", y: Any) -> list[str]:
    from collections import Counter

    import numpy as np

    lines = [
        f"Decisions: {len(changes.labels):,} relabelled, {(~changes.keep).sum():,} dropped, "
        f"{changes.confirmed:,} kept, {changes.undecided:,} blank."
    ]
    old = np.ravel(y)
    pairs = Counter((old[row], new) for row, new in changes.labels.items())
    if 0 < len(pairs) <= _MOST_PAIRS:
        rows = [[*pair, f"{count:,}"] for pair, count in pairs.most_common()]
        lines += table([["from", "to", "rows"], *rows], 2)
    return lines
