"""`apportion pay`: from a file, or a saved result, to what each owner is paid."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

import apportion as ap
from apportion.cli.arguments import Loaded, after_of, listed, load_with_owners, posed
from apportion.cli.flags import MoneyFlags, ValueFlags, flag
from apportion.cli.statements import StatementFlags, check_statement, deliver
from apportion.core.errors import InputError, option
from apportion.files.options import find_name

if TYPE_CHECKING:
    from apportion.core.results import Valuation
    from apportion.market.statement import Statement

#: The values, each player's owner if it has one, and how the files were read.
_Payees: TypeAlias = "tuple[Valuation, Any, Sequence[str]]"
#: The flags of `value` that still mean something once the values exist.
_FOR_SAVED_VALUES = {"train", "label", "id", "ignore", "categories", "only_tiers", "no_progress"}


def run(
    amount: Annotated[
        str, flag("X", "What there is to pay, such as 10000 or 2500.50.", "--amount")
    ],
    flags: ValueFlags,
    money: MoneyFlags,
    audit: StatementFlags,
    owner: Annotated[
        str | None, flag("COLUMN", "Pay each owner for its rows. Default: pay each row or group.")
    ] = None,
    result: Annotated[
        Path | None, flag("FILE", "The table's values, as saved by `value --out run.npz`.")
    ] = None,
    by_id: Annotated[
        bool, typer.Option("--by-id", help="Match rows with --result by id, whatever they hold.")
    ] = False,
    out: Annotated[
        Path | None, flag("FILE", "Write the statement: .csv, .parquet or .json.")
    ] = None,
) -> None:
    """Split an amount among the owners of a table's rows.

    Copies, submitted test rows and junk earn nothing. With --result, or a saved result as FILE,
    its values are split as they are: among its players, or with `--owner tier` its tiers.

    \b
    apportion pay train.csv --label income --test test.csv --owner vendor --amount 10000
    apportion pay train.csv --label income --owner vendor --amount 10000 --result run.npz
    apportion pay run.npz --amount 10000
    """
    check_statement(amount, money, audit, out, [*flags.inputs, result])
    if result is None and not _is_saved(flags.table.train):
        statement, notes = _paid(flags, money, amount, owner, audit.after)
    elif audit.after:
        raise InputError(
            f"{option('after')} settles who owns copied rows, and saved values show no rows. "
            f"Name the table without {option('result')}."
        )
    else:
        values, owners, notes = (
            _saved(flags, owner) if result is None else _matched(result, flags, owner, by_id)
        )
        statement = ap.payout(
            values, amount, owners=owners, only_tiers=listed(flags.players.only_tiers) or None,
            pay_copies=money.pay_copies, decimals=money.decimals,
        )  # fmt: skip
    deliver(statement, notes, audit, out, [flags.table.train, flags.table.test, result])


def _paid(
    flags: ValueFlags, money: MoneyFlags, amount: str, owner: str | None, after: list[str] | None
) -> "tuple[Statement, Sequence[str]]":
    """The statement for the table's rows, and how the files were read."""
    from apportion.market.pay import Terms, statement_of

    parents, loaded = after_of(after), load_with_owners(flags, owner)
    owners = _owners(loaded)
    with posed(flags, loaded, "named") as (problem, settings):
        terms = Terms.of(problem, amount, owners=owners, after=parents, **vars(money))
        return statement_of(problem, settings, terms), loaded.notes


def _saved(flags: ValueFlags, owner: str | None) -> _Payees:
    """A saved result alone, which knows no owners but its tiers."""
    valuation = _open(flags.table.train, flags)
    if owner not in (None, "tier"):
        raise InputError(
            f"A saved result has no column {owner!r}. Name the table that has it as FILE, and the "
            f"saved result with {option('result')}."
        )
    return valuation, None if owner is None else valuation.tiers, ()


def _matched(path: Path, flags: ValueFlags, owner: str | None, by_id: bool) -> _Payees:
    """A saved result, and the table whose rows are its players."""
    from apportion.market.paid_rows import (
        OwnedRows,
        needed_columns,
        owners_by_content,
        owners_by_id,
    )

    valuation = _open(path, flags, "tier", "tier_period")
    needed = needed_columns(valuation)
    ignore = [f'"{name}"' for name in listed(flags.table.ignore) if not find_name(name, needed)]
    loaded = load_with_owners(replace(flags, table=replace(flags.table, ignore=ignore)), owner)
    if not len(valuation) == valuation.rows.sum() == len(loaded.y):
        raise InputError(
            f"The {len(valuation):,} players of {path} are not the {len(loaded.y):,} "
            f"rows of {flags.table.train}. Name the table that was valued; or, to pay groups, "
            "name the saved result alone."
        )
    _owners(loaded)  # a gap is named by its line, before rows move
    rows = OwnedRows(
        loaded.X, loaded.y, loaded.owners, loaded.ids, loaded.tiers, loaded.tier_period
    )
    match = owners_by_id if by_id or not valuation.row_hashes.all() else owners_by_content
    return valuation, match(valuation, path, rows), loaded.notes


def _owners(loaded: Loaded) -> Any:
    """Each row's owner, by position: the column's index is the file's lines, not the ids."""
    from apportion.core.columns import column

    return None if loaded.owners is None else column(loaded.owners, "owners", len(loaded.y))


def _is_saved(path: Path) -> bool:
    """Whether apportion wrote this file. An npz file may also hold a user's arrays."""
    from apportion.core.storage import kind_of

    try:
        return path.is_file() and bool(kind_of(path))
    except InputError:
        return False


def _open(path: Path, flags: ValueFlags, *useful: str) -> "Valuation":
    allowed = _FOR_SAVED_VALUES.union(useful)
    groups: Any = flags.table, flags.players, flags.model, flags.method, flags.run
    for group in groups:
        for field in fields(group):
            if field.name not in allowed and getattr(group, field.name) != field.default:
                raise InputError(
                    f"{path} is valued already, so {option(field.name)} would change nothing. "
                    "Leave it out, or value the table again."
                )
    return ap.Valuation.load(path)
