"""Any number of tiers as a few lines of a table or bars of a plot.

How values are spread, and how they add up for tiers and owners.

Scores as rows are removed or added.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from apportion.core.arrays import Floats, Ints
from apportion.core.errors import InputError
from apportion.core.results import Valuation
from apportion.market.payout import Statement
from apportion.plots import style
from apportion.plots.style import (
    bulk,
    by_sign,
    figures_beside,
    label,
    legend_above,
    named_rows,
    valued,
)
from apportion.valuation.curves import ORDERS, Curves
from apportion.valuation.retraining import metric_name

MOST_SPANS = 12


@dataclass(frozen=True, eq=False)
class TierRanges:
    """Runs of neighbouring tiers. The first tier, which usually adds the most, stands alone."""

    result: Valuation
    bounds: Ints  #: span s holds the tiers from `bounds[s]` up to `bounds[s + 1]`

    @classmethod
    def of(cls, result: Valuation) -> TierRanges:
        """One span for each tier, if that makes few enough."""
        tiers = len(result.tier_names)
        later = np.linspace(1, tiers, min(tiers, MOST_SPANS)).round().astype(np.int64)
        return cls(result, np.concatenate([[0], later]))

    @property
    def ends(self) -> list[tuple[str, ...]]:
        """The name of each span's only tier, or of its first and last."""
        names, pairs = self.result.tier_names, zip(self.bounds, self.bounds[1:] - 1, strict=False)
        return [tuple(str(names[tier]) for tier in sorted(set(pair))) for pair in pairs]

    @property
    def scores(self) -> Floats:
        """The score at the end of each span."""
        return self.result.scores[self.bounds[1:]]

    @property
    def gains(self) -> Floats:
        """What each span adds to the score."""
        return np.diff(self.result.scores[self.bounds])

    def totals(self, per_player: Floats | Ints) -> Floats:
        """The sum over each span's players."""
        return np.add.reduceat(np.bincount(self.result.tier_index, per_player), self.bounds[:-1])


_BINS = 50


def distribution(result: Valuation | Any, *, ax: Axes | None = None) -> Axes:
    """A histogram of the values, with an edge at 0. The outermost bars hold the far outliers."""
    values = valued(result)
    values = values[~np.isnan(values)]
    low, high = bulk(values)
    width = (max(high, 0) - min(low, 0)) / min(_BINS, 4 + len(values)) or 1.0
    steps, counts = np.unique(np.floor(values.clip(low, high) / width), return_counts=True)
    ax = style.axes(ax, (6, 4))
    ax.bar(steps * width, counts, 0.9 * width, align="edge", color=by_sign(steps))
    ax.axvline(0, color=style.NEUTRAL, lw=0.8)
    ax.set(xlabel="value", ylabel="count")
    ax.locator_params(axis="x", nbins=4)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def gains(result: Valuation, *, ax: Axes | None = None) -> Axes:
    """What each tier adds to the score. Many tiers are drawn in runs of neighbours."""
    ranges = TierRanges.of(result)
    ax, places = named_rows(ax, [label(*ends) for ends in ranges.ends]), range(len(ranges.gains))
    ax.barh(places, ranges.gains, 0.65, color=by_sign(ranges.gains))
    figures_beside(ax, places, ranges.gains, [_signed(gain) for gain in ranges.gains])
    ax.set_xlabel("gain in score")
    return ax


def allocation(asymmetric: Valuation, ordinary: Valuation, *, ax: Axes | None = None) -> Axes:
    """Each tier's total value, beside the total of the same players when valued without tiers."""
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
        totals = ranges.totals(result.values)
        places = np.arange(len(totals)) + shift
        ax.barh(places, totals, 0.38, color=colour, label=name)
        figures_beside(ax, places, totals, [_signed(total) for total in totals])
    legend_above(ax)
    ax.set_xlabel("total value")
    return ax


def payouts(statement: Statement, *, ax: Axes | None = None) -> Axes:
    """The largest owners' shares, with their intervals where values were sampled."""
    largest = np.argsort(-statement.shares, kind="stable")[:MOST_SPANS]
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
    some = f" (largest {len(largest)} of {len(statement):,})" if len(statement) > MOST_SPANS else ""
    ax.set_xlabel(f"share{some}")
    return ax


def _signed(number: float) -> str:
    return "not valued" if np.isnan(number) else f"{round(number, 12) + 0.0:+.3g}"


_LOOKS = {
    "lowest": ("lowest value first", style.NEGATIVE, "-"),
    "highest": ("highest value first", style.POSITIVE, "-."),
    "random": ("random order", style.NEUTRAL, "--"),
}
_PALETTE = (style.POSITIVE, style.NEGATIVE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def curves(
    result: Curves | Mapping[str, Curves],
    action: str = "remove",
    order: str | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The score as rows are removed or added, with confidence bands.

    Args:
        result: One set of curves, or several by name, to compare ways of valuing.
        action: "remove" or "add".
        order: "lowest", "highest" or "random". By default all three for one set of curves, and
            "lowest" for several. The random order is always drawn, for reference.
        metric: One of `Curves.metrics`; by default the first.
    """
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
