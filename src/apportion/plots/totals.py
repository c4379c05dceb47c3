"""Plots of what values add up to: for tiers, for owners, and as rows are removed or added."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError
from apportion.core.results import Valuation
from apportion.market.statement import Statement
from apportion.plots import style
from apportion.plots.kinds import require_drawable
from apportion.plots.style import (
    by_sign,
    figures_beside,
    label,
    legend_above,
    named_rows,
)
from apportion.valuation.curves import ORDERS, Curves
from apportion.valuation.retraining import metric_name

_MOST_BARS = 12
_LOOKS = {
    "lowest": ("lowest value first", style.NEGATIVE, "-"),
    "highest": ("highest value first", style.POSITIVE, "-."),
    "random": ("random order", style.NEUTRAL, "--"),
}
_PALETTE = (style.POSITIVE, style.NEGATIVE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def gains(result: Valuation, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """What each tier adds to the score. Many tiers are drawn in runs of neighbours.

    Parameters
    ----------
    result : Valuation
        Values with tiers.
    level : float, default 0.95
        The confidence of the interval that a single tier gets, where the result has its error.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> ax = ap.plots.gains(ap.shapley(ap.games.Airport([1, 2, 4]), tiers=[0, 0, 1]))
    """
    require_drawable("gains", result)
    ranges = TierRanges.of(result)
    ax, places = named_rows(ax, [label(*ends) for ends in ranges.ends]), range(len(ranges.gains))
    ax.barh(places, ranges.gains, 0.65, color=by_sign(ranges.gains))
    low, high = ranges.gain_interval(level)
    ax.hlines(places, low, high, color="black", lw=1)
    figures_beside(
        ax, places, np.fmax(ranges.gains, high), [_signed(gain) for gain in ranges.gains]
    )
    ax.set_xlabel("gain in score")
    return ax


def allocation(asymmetric: Valuation, ordinary: Valuation, *, ax: Axes | None = None) -> Axes:
    """Each tier's total value, beside the total of the same players when valued without tiers.

    Parameters
    ----------
    asymmetric, ordinary : Valuation
        The same players, valued with tiers and without.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> game = ap.games.Airport([1, 2, 4])
    >>> ax = ap.plots.allocation(ap.shapley(game, tiers=[0, 0, 1]), ap.shapley(game))
    """
    require_drawable("allocation", asymmetric)
    require_drawable("allocation", ordinary)
    if len(ordinary) != len(asymmetric):
        raise InputError(
            f"The results have {len(asymmetric):,} and {len(ordinary):,} players. "
            "Value the same ones with tiers and without."
        )
    ranges = TierRanges.of(asymmetric)
    ax = named_rows(ax, [label(*ends) for ends in ranges.ends], 0.5)
    sides = (
        ("asymmetric", asymmetric, -0.2, style.POSITIVE),
        ("ordinary", ordinary, 0.2, style.NEUTRAL),
    )
    for name, result, shift, colour in sides:
        totals = ranges.totals(np.where(result._absent, 0, result.values))
        places = np.arange(len(totals)) + shift
        ax.barh(places, totals, 0.38, color=colour, label=name)
        figures_beside(ax, places, totals, [_signed(total) for total in totals])
    legend_above(ax)
    ax.set_xlabel("total value")
    return ax


def payouts(statement: Statement, *, ax: Axes | None = None) -> Axes:
    """The largest owners' shares, with their intervals.

    Parameters
    ----------
    statement : Statement
        What `pay` or `payout` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> result = ap.shapley(ap.games.Airport([1, 2, 4]))
    >>> ax = ap.plots.payouts(ap.payout(result, 100))
    """
    require_drawable("payouts", statement)
    largest = np.argsort(-statement.shares, kind="stable")[:_MOST_BARS]
    ax = named_rows(ax, [label(owner) for owner in statement.owners[largest]])
    places, shares = np.arange(len(largest)), statement.shares[largest]
    ax.barh(places, shares, 0.65, color=style.POSITIVE)
    total = float(statement.total) or 1.0
    low, high = (ends[largest].astype(float) / total for ends in (statement.low, statement.high))
    unsure = low < high
    ax.hlines(places[unsure], low[unsure], high[unsure], color="black", lw=1)
    texts = [f"{100 * share:.3g}%" for share in shares]
    figures_beside(ax, places, np.where(unsure, high, shares), texts)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if shares[0] > 0.04 else None))
    some = f" (largest {len(largest)} of {len(statement):,})" if len(statement) > _MOST_BARS else ""
    ax.set_xlabel(f"share{some}")
    return ax


def curves(
    result: Curves | Mapping[str, Curves],
    action: str = "remove",
    order: str | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The score as rows are removed or added, with confidence bands.

    Parameters
    ----------
    result : Curves or mapping of str to Curves
        One set of curves, or several by name, to compare ways of valuing.
    action : {"remove", "add"}, default "remove"
        What happens to the rows.
    order : {"lowest", "highest", "random"}, optional
        By default all three for one set of curves, and "lowest" for several. The random order is
        always drawn, for reference.
    metric : str, optional
        One of `Curves.metrics`; by default the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import apportion as ap
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> rows = X[::2], y[::2], X[1::2], y[1::2]
    >>> ax = ap.plots.curves(ap.curves(ap.value_data(*rows), *rows))
    """
    for each in result.values() if isinstance(result, Mapping) and result else [result]:
        require_drawable("curves", each)
    if isinstance(result, Curves):
        first, chosen = result, [one for one in ORDERS[:2] if order in (None, one)]
        lines = [(first, one, *_LOOKS[one]) for one in chosen]
    else:
        first, order = next(iter(result.values())), order or "lowest"
        lines = [
            (each, order, style.literal(name), _PALETTE[at % len(_PALETTE)], "-")
            for at, (name, each) in enumerate(result.items())
        ]
    metric = metric or first.metrics[0]
    first.band(action, order or "lowest", metric)  # refuses unknown names before anything is drawn
    ax, drawn = style.axes(ax, (6, 4)), []
    lines.append((first, "random", *_LOOKS["random"]))
    for each, one, _, colour, dashes in lines:
        mean, low, high = each.band(action, one, metric)
        ax.fill_between(each.fractions, low, high, color=colour, alpha=0.18, lw=0)
        drawn += ax.plot(each.fractions, mean, color=colour, ls=dashes, lw=1.8)
    ax.legend(drawn, [line[2] for line in lines], frameon=False)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    done = "removed" if action == "remove" else "added"
    if not isinstance(result, Curves):
        done += f", {_LOOKS[str(order)][0]}"
    name = metric_name(metric)
    ax.set(xlabel=f"share {done}", ylabel=f"relative {name}" if first.is_relative else name)
    ax.margins(x=0)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


@dataclass(frozen=True, eq=False)
class TierRanges:
    """Runs of neighbouring tiers. The first tier, which usually adds the most, stands alone."""

    result: Valuation
    bounds: Ints  #: range s holds the tiers from `bounds[s]` up to `bounds[s + 1]`

    @classmethod
    def of(cls, result: Valuation) -> TierRanges:
        """One range for each tier, if that makes few enough."""
        tiers = len(result.tier_names)
        later = np.linspace(1, tiers, min(tiers, _MOST_BARS)).round().astype(np.int64)
        return cls(result, np.concatenate([[0], later]))

    @property
    def ends(self) -> list[tuple[str, ...]]:
        """The name of each range's only tier, or of its first and last."""
        names, pairs = self.result.tier_names, zip(self.bounds, self.bounds[1:] - 1, strict=False)
        return [tuple(str(names[tier]) for tier in sorted(set(pair))) for pair in pairs]

    @property
    def scores(self) -> Floats:
        """The score at the end of each range."""
        return self.result.scores[self.bounds[1:]]

    @property
    def gains(self) -> Floats:
        """What each range adds to the score."""
        return np.diff(self.result.scores[self.bounds])

    def gain_interval(self, level: float) -> tuple[Floats, Floats]:
        """Bounds on the gains of single tiers; NaN for runs, whose error is unknown."""
        single, (low, high) = np.diff(self.bounds) == 1, self.result.gain_interval(level)
        first = self.bounds[:-1]
        return np.where(single, low[first], np.nan), np.where(single, high[first], np.nan)

    def totals(self, per_player: Floats | Ints) -> Floats:
        """The sum over each range's players."""
        return np.add.reduceat(np.bincount(self.result.tier_index, per_player), self.bounds[:-1])


def _signed(number: float) -> str:
    return "not valued" if np.isnan(number) else f"{round(number, 12) + 0.0:+.3g}"
