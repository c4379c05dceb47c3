"""Which plots draw which kind of result."""

from typing import Any

from apportion.core.errors import InputError
from apportion.core.results import Displayed

#: By the name of a result's class: what returns it, and its plots.
_KINDS = {
    "Valuation": (
        "ap.value_data",
        ("distribution", "against", "extremes", "gains", "allocation", "points", "gallery"),
    ),
    "CellValuation": ("ap.value_cells", ("heatmap",)),
    "Curves": ("ap.curves", ("curves",)),
    "Review": ("ap.review", ("gallery",)),
    "Slices": ("Review.by", ("slices",)),
    "Statement": ("ap.pay", ("payouts",)),
    "Explanation": ("ap.explain", ("bar", "beeswarm", "waterfall", "dependence", "overlay")),
}


def require_drawable(plot: str, result: Any, *, or_numbers: bool = False) -> None:
    """Refuse what this plot cannot draw, and name the plots that can."""
    taken = [kind for kind, (_, plots) in _KINDS.items() if plot in plots]
    if any(kind.__name__ in taken for kind in type(result).__mro__):
        return
    if or_numbers and not isinstance(result, Displayed):
        return
    wanted = " or ".join(f"the {kind} from {_KINDS[kind][0]}" for kind in taken)
    given, advice = type(result).__name__, ""
    if given in _KINDS:
        *others, last = _KINDS[given][1]
        advice = f" Draw that with ap.plots.{', '.join(others)}{' or ' * bool(others)}{last}."
    elif hasattr(result, "valuation"):
        advice = " Its `valuation` holds its values."
    raise InputError(f"ap.plots.{plot} draws {wanted}, and was given the type {given}.{advice}")
