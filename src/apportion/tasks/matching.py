"""Which row of a table is which player of a result."""

from dataclasses import replace
from typing import Any

from apportion.core.dataset import Rows
from apportion.core.errors import InputError, on_command_line
from apportion.core.valuation import Valuation
from apportion.tables.prepare import Coding


def with_origin(
    result: Valuation,
    rows: Rows,
    coding: Coding,
    order_weights: Any = None,
    tiers: Any = None,
    tier_period: str | None = None,
) -> Valuation:
    """The result, able to recognise its rows if they are its players."""
    if len(result) != len(rows):
        return result
    columns = coding.encoding.columns
    names = (name if isinstance(name, int) else str(name) for name in columns)
    origin = {
        "features": len(columns) if isinstance(columns, range) else list(names),
        "stops": coding.stops,
        "weighted": order_weights is not None,
        "tiers": str(getattr(tiers, "name", None) or ""),
        "tier_period": tier_period,
    }
    return replace(result, row_hashes=rows.keys, origin=origin)


def require_players_order(given: Any, keyword: str, result: Any) -> None:
    """Refuse a pandas argument whose index holds a valuation's ids in another order."""
    if on_command_line.get():  # both come from one table, whose index is its line numbers
        return
    if not (isinstance(result, Valuation) and hasattr(given, "iloc") and len(given) == len(result)):
        return
    ids, index = result.to_frame().index, given.index
    if index.tolist() != ids.tolist() and index.isin(ids).all() and ids.isin(index).all():
        raise InputError(
            f"The index of {keyword} holds the result's ids in another order. If its rows are in "
            f"the order that was valued, give {keyword}.set_axis(result.ids). To match them by id, "
            f"give {keyword}.loc[result.ids]."
        )
