"""`apportion blame`: from test rows to the training rows that hurt and helped them."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from apportion.cli.arguments import listed, load_table, posed
from apportion.cli.flags import (
    FileFlags,
    MethodFlags,
    ModelFlags,
    PlayerFlags,
    RunFlags,
    UnscoredFlags,
    ValueFlags,
    flag,
)
from apportion.cli.outputs import TABLES, check_outputs, finish, with_ids, write_result
from apportion.cli.remedies import screen
from apportion.core.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class _Table(UnscoredFlags):
    test: Annotated[Path, flag("FILE", "The rows to account for.")] = field()


@dataclass(frozen=True, kw_only=True)
class _Players(PlayerFlags):
    group: None = field(default=None, init=False)
    only_tiers: None = field(default=None, init=False)
    order_weights: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class _Model(ModelFlags):
    scoring: None = field(default=None, init=False)
    empty_score: None = field(default=None, init=False)


def run(
    table: _Table,
    players: _Players,
    model: _Model,
    files: FileFlags,
    rows: Annotated[
        list[str] | None, flag("A,B", "Only these test rows: by --id if they have one, or by line.")
    ] = None,
    most: Annotated[int, flag("N", "Training rows to name on each side. Default: 5.")] = 5,
    out: Annotated[
        Path | None,
        flag("FILE", "Write a line for each pair of rows: .csv, .xlsx, .parquet or .json."),
    ] = None,
) -> None:
    """Name the training rows that hurt and helped some test rows most.

    \b
    apportion blame train.csv --label income --test mistakes.csv --model lightgbm
    apportion blame train.csv --label income --test test.csv --rows 12,40 --out blame.csv
    """
    from apportion.cleaning.blame import blame_of
    from apportion.data.prepare import row_ids
    from apportion.models.named import TREE_NAMES

    method = MethodFlags(method="trees" if model.file or model.model in TREE_NAMES else "auto")
    flags = ValueFlags(
        table=table, players=players, model=model, method=method, run=RunFlags(), files=files
    )
    check_outputs(flags.inputs, (out, (*TABLES, ".xlsx")))
    loaded = load_table(table, players, files)
    named = loaded.test_ids is not None and not loaded.test_ids.hasnans
    ids = row_ids(loaded.X_test, loaded.test_ids if named and loaded.test_ids.is_unique else None)
    with posed(flags, loaded, "named") as (problem, settings):
        if rows:
            chosen = _positions(ids, listed(rows), table.test)
            problem, ids = problem.tested_on(chosen), ids[chosen]
        result = blame_of(problem, settings, ids, most)
    print(screen([repr(replace(result, notes=()))], notes=[*loaded.notes, *result.notes]))
    if out and out.suffix.lower() == ".xlsx":
        _write_workbook(result, loaded.id_name, out)
    elif out:
        write_result(result, loaded.id_name, out)
    finish([out], "To get every pair with all its features, add --out blame.csv.")


def _write_workbook(result: Any, id_name: str, out: Path) -> None:
    from apportion.files.sheets import Sheet

    pictures = {
        "test_picture": partial(result._test.pictures, result._test_positions),
        "picture": partial(result._train.pictures, result.positions),
    }
    Sheet(with_ids(result.to_frame(), id_name), "blame", pictures, after="label").save(out)


def _positions(ids: Any, wanted: list[str], source: Path) -> Any:
    import numpy as np

    names = ids.astype(str)
    if unknown := sorted(set(wanted).difference(names.tolist())):
        raise InputError(
            f"--rows names {listing(unknown)}, and {source} has no such row. Choose from "
            f"{listing(ids)}."
        )
    return np.flatnonzero(np.isin(names, wanted))
