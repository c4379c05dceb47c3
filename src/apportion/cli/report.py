"""`apportion report`: from a file to a web page."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from apportion.cli.arguments import (
    Loaded,
    after_of,
    listed,
    load_table,
    load_with_owners,
    posed,
    trial_of,
)
from apportion.cli.flags import EvidenceFlags, MoneyFlags, ValueFlags, flag
from apportion.cli.outputs import check_outputs
from apportion.cli.remedies import with_flags
from apportion.cli.slices import SliceFlags, sliced
from apportion.core.errors import InputError
from apportion.core.printing import printable
from apportion.files.options import find_name

if TYPE_CHECKING:
    from apportion.report.findings import Findings


def run(
    flags: ValueFlags,
    slices: SliceFlags,
    evidence: EvidenceFlags,
    money: MoneyFlags,
    out: Annotated[Path | None, flag("FILE", "The page. Default: report.html.")] = None,
    title: Annotated[str | None, flag("TEXT", "Its title.", "--title")] = None,
    no_review: Annotated[
        bool, typer.Option("--no-review", help="Save the time of looking for wrong labels.")
    ] = False,
    no_features: Annotated[
        bool, typer.Option("--no-features", help="Show no features, texts or pictures of rows.")
    ] = False,
    against: Annotated[list[str] | None, flag("A,B", "Plot the values by these columns.")] = None,
    owner: Annotated[str | None, flag("COLUMN", "Show each owner's share.")] = None,
    amount: Annotated[str | None, flag("X", "Split this amount, as `pay` does.")] = None,
    after: Annotated[list[str] | None, flag("B=A", "Who owns copied rows, as for `pay`.")] = None,
) -> None:
    """Write one web page on a table's wrong labels, what its rows are worth and whom to pay.

    \b
    apportion report train.csv --label income --test test.csv --out report.html
    apportion report train.csv --label income --by source,date
    apportion report train.csv --label income --owner vendor --amount 10000
    """
    from apportion.report.findings import Columns, Payment, investigate
    from apportion.report.page import write_page
    from apportion.report.wording import headlines
    from apportion.report.writing import SUFFIXES

    is_named, out = out is not None, out or Path("report.html")
    if not is_named and not may_replace(out):
        raise InputError(f"{out} exists, and is no earlier report. Name a file with --out.")
    check_outputs(flags.inputs, (out, SUFFIXES))
    table, by = sliced(flags.table, flags.files, slices)
    flags = replace(flags, table=table)
    loaded = load_with_owners(flags, owner)
    plotted = {name: _column(name, flags, loaded) for name in listed(against)}
    columns = Columns(plotted, by or None, slices.period)
    payment = Payment(amount, loaded.owners, money.pay_copies, money.decimals, after_of(after))
    with posed(flags, loaded, payment.trees) as (problem, settings):
        trial, y = trial_of(evidence, problem, loaded), None if loaded.task else loaded.y
        findings = _with_flags(
            investigate(problem, settings, payment, columns, trial, not no_review, y)
        )
    title = title or f"What {table.train.name} is worth"
    write_page(out, findings, title, loaded.notes, features=not no_features)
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


def _with_flags(findings: "Findings") -> "Findings":
    def reworded(result: Any) -> Any:
        return result and replace(result, notes=tuple(map(with_flags, result.notes)))

    return replace(
        findings,
        valuation=reworded(findings.valuation),
        review=reworded(findings.review),
        pruning=reworded(findings.pruning),
        statement=reworded(findings.statement),
        refusal=findings.refusal and with_flags(findings.refusal),
        _notes=tuple(map(with_flags, findings._notes)),
    )


def _column(name: str, flags: ValueFlags, loaded: Loaded) -> Any:
    """Any column of the training file, typed as a feature would be."""
    if feature := find_name(name, getattr(loaded.X, "columns", ())):
        return loaded.X[feature]
    # Order weights are read as features are, and checked only when they are used.
    players = replace(flags.players, order_weights=name)
    return load_table(flags.table, players, flags.files).order_weights
