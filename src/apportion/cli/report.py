"""`apportion report`: from a file to a web page."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import apportion as ap
from apportion.cli.arguments import Loaded, listed, load_table, load_with_owners, valuing
from apportion.cli.flags import EvidenceFlags, MoneyFlags, ValueFlags, flag
from apportion.cli.outputs import check_outputs
from apportion.core.errors import InputError
from apportion.core.printing import printable
from apportion.files.options import find_name


def run(
    flags: ValueFlags,
    evidence: EvidenceFlags,
    money: MoneyFlags,
    out: Annotated[Path | None, flag("FILE", "The page. Default: report.html.")] = None,
    title: Annotated[str | None, flag("TEXT", "Its title.", "--title")] = None,
    against: Annotated[list[str] | None, flag("A,B", "Plot the values by these columns.")] = None,
    owner: Annotated[str | None, flag("COLUMN", "Show each owner's share.")] = None,
    amount: Annotated[str | None, flag("X", "Split this amount, as `pay` does.")] = None,
) -> None:
    """Write one web page on what a table's rows are worth, which to drop and whom to pay.

    \b
    apportion report train.csv --label income --test test.csv --out report.html
    apportion report train.csv --label income --owner vendor --amount 10000
    """
    from apportion.report.wording import headlines
    from apportion.report.writing import SUFFIXES

    is_named, out = out is not None, out or Path("report.html")
    if not is_named and not may_replace(out):
        raise InputError(f"{out} exists, and is no earlier report. Name a file with --out.")
    check_outputs(flags.inputs, (out, SUFFIXES))
    loaded, owners = load_with_owners(flags, owner)
    with valuing(flags, loaded) as keywords:
        findings = ap.write_report(
            out,
            title=title or f"What {flags.table.train.name} is worth",
            amount=amount,
            owners=owners,
            against={name: _column(name, flags, loaded) for name in listed(against)},
            notes=tuple(loaded.notes),
            **keywords,
            **vars(evidence),
            **vars(money),
        )
    print(*map(printable, headlines(findings)), sep="\n")
    print(f"\nWrote {printable(out)}. Open it in a browser.")


def may_replace(path: Path, title: str | None = None) -> bool:
    """Whether a name that the user did not choose is free, or holds a report (of this title)."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
        return False
    with path.open("rb") as file:
        top = file.read(1000)
    titled = title is None or f"<title>{title}</title>".encode() in top
    return titled and b'content="apportion ' in top


def _column(name: str, flags: ValueFlags, loaded: Loaded) -> Any:
    """Any column of the training file, typed as a feature would be."""
    if feature := find_name(name, getattr(loaded.keywords["X"], "columns", ())):
        return loaded.keywords["X"][feature]
    # Order weights are read as features are, and checked only when they are used.
    players = replace(flags.players, order_weights=name)
    return load_table(flags.table, players, flags.files).keywords["order_weights"]
