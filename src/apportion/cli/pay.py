"""`apportion pay`: from a file, or a saved result, to what each owner is paid."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import apportion as ap
from apportion.cli.arguments import Loaded, listed, load_with_owners, valuing
from apportion.cli.commands import INTERRUPTED
from apportion.cli.flags import MoneyFlags, ValueFlags, flag
from apportion.cli.outputs import TABLES, check_outputs, say_written
from apportion.cli.remedies import note_lines
from apportion.core.errors import InputError, option

if TYPE_CHECKING:
    from apportion.core.results import Valuation

#: The flags of `value` that still mean something once the values exist.
_FOR_SAVED_VALUES = {"train", "label", "id", "ignore", "categories", "only_tiers", "no_progress"}


def run(
    amount: Annotated[
        str, flag("X", "What there is to pay, such as 10000 or 2500.50.", "--amount")
    ],
    flags: ValueFlags,
    money: MoneyFlags,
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

    FILE may also be a saved result. That pays its players, or with `--owner tier` its tiers.

    \b
    apportion pay train.csv --label income --owner vendor --amount 10000 --out payouts.csv
    apportion pay train.csv --label income --owner vendor --amount 10000 --result run.npz
    apportion pay run.npz --amount 10000
    """
    from apportion.core.columns import column
    from apportion.files.writing import write_table
    from apportion.market.money import Money

    Money.parse(amount, money.decimals)  # refused before the work, not after it
    check_outputs([*flags.inputs, result], (out, TABLES))
    if result is not None:
        valuation, loaded, owners = _matched(result, flags, owner, by_id)
        notes = list(loaded.notes)
    elif _is_saved(flags.table.train):
        valuation, notes = _open(flags.table.train, flags), []
        owners = _owners_in_result(valuation, owner)
    else:
        loaded, owners = load_with_owners(flags, owner)
        if owners is not None:  # by position: their index is the file's lines, not the ids
            owners = column(owners, "owners", len(owners))
        valuation, notes = _value(flags, loaded), list(loaded.notes)
    statement = ap.payout(
        valuation,
        amount,
        owners=owners,
        only_tiers=listed(flags.players.only_tiers) or None,
        **vars(money),
    )
    notes = [*statement.notes, *notes, *valuation.notes]
    print(replace(statement, notes=()))
    if notes:
        print("\nNotes", *note_lines(notes), sep="\n")
    if out:
        write_table(statement.to_frame().reset_index(), out)
    say_written([out], "To keep the statement, add --out payouts.csv.")
    if valuation.stopped == "interrupted":
        raise typer.Exit(INTERRUPTED)


def _value(flags: ValueFlags, loaded: Loaded) -> "Valuation":
    from apportion.core.rules import parse_rule
    from apportion.market.shares import require_shapley

    with valuing(flags, loaded) as keywords:
        require_shapley(parse_rule(keywords["rule"]).name)
        return ap.value_data(**keywords)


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


def _owners_in_result(valuation: "Valuation", owner: str | None) -> Any:
    if owner not in (None, "tier"):
        raise InputError(
            f"A saved result has no column {owner!r}. Name the table that has it as FILE, and the "
            f"saved result with {option('result')}."
        )
    return None if owner is None else valuation.tiers


def _matched(
    path: Path, flags: ValueFlags, owner: str | None, by_id: bool
) -> tuple["Valuation", Loaded, Any]:
    """A saved result, the table whose rows are its players, and each player's owner."""
    from apportion.cli.paid_rows import needed_columns, owners_by_content, owners_by_id
    from apportion.core.columns import column
    from apportion.files.options import find_name

    valuation = _open(path, flags, "tier", "tier_period")
    needed = needed_columns(valuation)
    ignore = [f'"{name}"' for name in listed(flags.table.ignore) if not find_name(name, needed)]
    flags = replace(flags, table=replace(flags.table, ignore=ignore))
    loaded, owners = load_with_owners(flags, owner)
    if not len(valuation) == valuation.rows.sum() == len(loaded.keywords["y"]):
        raise InputError(
            f"The {len(valuation):,} players of {path} are not the {len(loaded.keywords['y']):,} "
            f"rows of {flags.table.train}. Name the table that was valued; or, to pay groups, "
            "name the saved result alone."
        )
    if owners is not None:
        column(owners, "owners", len(owners))  # a gap is named by its line, before rows move
    match = owners_by_id if by_id or not valuation.row_hashes.all() else owners_by_content
    return valuation, loaded, match(valuation, path, loaded.keywords, owners)
