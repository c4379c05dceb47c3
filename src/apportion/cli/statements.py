"""How `pay` and `stream` print and write a statement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import apportion as ap
from apportion.cli.flags import MoneyFlags, flag
from apportion.cli.outputs import TABLES, check_outputs, finish
from apportion.cli.remedies import screen, with_flags

if TYPE_CHECKING:
    from apportion.market.statement import Statement


@dataclass(frozen=True, kw_only=True)
class StatementFlags:
    """Whose disputed rows are, and what to write for an audit."""

    after: Annotated[
        list[str] | None, flag("B=A", "Rows that B and A both submitted in one tier are A's.")
    ] = None
    record: Annotated[
        Path | None, flag("FILE", "Write the hashes, settings and arithmetic, as .json.")
    ] = None
    pages: Annotated[
        Path | None, flag("FOLDER", "Write a page for each owner, which shows nobody else.")
    ] = None


def check_statement(
    amount: str,
    money: MoneyFlags,
    flags: StatementFlags,
    out: Path | None,
    taken: list[Path | None],
) -> None:
    """Refuse before the work, not after it."""
    from apportion.market.money import Money

    Money.parse(amount, money.decimals)
    check_outputs(taken, (out, TABLES), (flags.record, [".json"]))
    if flags.pages is not None:
        from apportion.report.statements import require_empty

        require_empty(flags.pages)


def deliver(
    statement: "Statement",
    notes: Sequence[str],
    flags: StatementFlags,
    out: Path | None,
    inputs: list[Path | None],
    out_flag: str = "--out",
) -> None:
    """Print the statement with these further notes, and write what was asked for."""
    from apportion.files.writing import write_table

    statement = replace(statement, notes=tuple(map(with_flags, (*statement.notes, *notes))))
    print(screen([repr(replace(statement, notes=()))], notes=statement.notes))
    if flags.pages:  # first, as the other files may go into its folder
        ap.write_statements(flags.pages, statement)
    if out:
        write_table(statement.to_frame().reset_index(), out)
    if flags.record:
        record = {**statement.record, "files": _hashes(*inputs)}
        replace(statement, record=record).write_record(flags.record)
    hint = f"To keep the statement, add {out_flag} payouts.csv."
    finish([out, flags.record, flags.pages], hint)


def _hashes(*paths: Path | None) -> dict[str, str]:
    """The SHA-256 of each file, as `sha256sum` prints it."""
    from apportion.files.kept_rows import digest

    return {str(path): digest(path).hex() for path in paths if path and path.is_file()}
