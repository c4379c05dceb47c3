"""A page for each owner, which explains its amount and shows nobody else's data."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from apportion.core.errors import InputError
from apportion.core.storage import PathLike, as_path, placed
from apportion.files.writing import naming_failure
from apportion.market.statement import Statement
from apportion.report.html import render, write_html


def write_statements(folder: PathLike, statement: Statement) -> dict[Any, Path]:
    """Write each owner a web page that explains its amount, and names no other owner.

    Parameters
    ----------
    folder : path
        A new or empty folder, so that no page of another statement is handed out by mistake.
    statement : Statement
        What `pay` or `payout` returned.

    Returns
    -------
    dict
        Each owner's file.

    Examples
    --------
    >>> import tempfile, apportion as ap
    >>> statement = ap.payout(ap.shapley(ap.games.Voting([2, 1, 1], 3)), 600)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(ap.write_statements(folder, statement))
    3
    """
    if not isinstance(statement, Statement):
        raise InputError(f"statement is a {type(statement).__name__}. Give what pay returned.")
    require_empty(folder := as_path(folder))
    with naming_failure(folder):
        folder.mkdir(exist_ok=True)
    tiers, accounts = statement.by_tier().to_dict("index"), defaultdict(list)
    for account in statement.accounts().reset_index().to_dict("records"):
        accounts[account["owner"]].append(account | {"whole": tiers[account["tier"]]})
    # Notes and settings may name others, so a page gets neither.
    facts = {name: statement.record.get(name) for name in ("rule", "model", "score", "hashes")}
    paths = {}
    for line in statement.to_frame().reset_index().to_dict("records"):
        path = paths[line["owner"]] = folder / _file_name(line["owner"])
        page = render(
            "statement.html", own=line, accounts=accounts[line["owner"]], total=statement.total,
            level=statement.level, **facts,
        )  # fmt: skip
        write_html(path, page)
    return paths


def require_empty(folder: Path) -> None:
    """Refuse a folder that holds anything, or cannot be made."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is no empty folder. Name a new one for the owners' pages.")
    placed(folder)


def _file_name(owner: Any) -> str:
    """Safe on any system, and different for names that differ only in case or punctuation."""
    words = re.sub(r"\W+", "-", str(owner))[:40].strip("-") or "owner"
    return f"{words}-{hashlib.sha256(ascii(owner).encode()).hexdigest()[:10]}.html"
