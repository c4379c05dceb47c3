"""Who is paid in three data markets? Section 6.3 and appendix C.3 of the paper."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import apportion as ap
from examples import datasets
from examples.datasets import MONTHS, SAMPLES, Rows, joined
from examples.harness import Run, margin, panels, share_legend, start

#: Each owner's deliveries, earliest first.
Offer = list[tuple[str, Rows]]
#: The offers by name, and the rows on which a buyer may judge them.
Market = tuple[dict[str, Offer], dict[str, Rows]]
RULES = ("ordinary", "asymmetric")


def main(run: Run) -> None:
    markets = {
        replication: "A packager copies the creators' MNIST images",
        augmentation: "A packager adds none, all or the positive of its transformed MNIST images",
        sequence: "Three contributors supply Traffic in sequence",
    }
    for market, title in markets.items():
        table = pd.concat(
            statements(market(run, number, rule), rule).assign(sample=number)
            for rule, number in product(RULES, SAMPLES)
        )
        table = table.pivot_table(
            index=["scored on", "rule", "offer", "owner"], columns="sample", sort=False
        )
        run.table(f"market-{market.__name__}", table)
        run.figure(f"market-{market.__name__}", draw(title, table["value"]))


def replication(run: Run, number: int, rule: str) -> Market:
    sample = datasets.mnist(run.data, number)
    offers = {
        name: [("creators", sample.earlier), *[("packager", sample.earlier)] * copies]
        for copies, name in enumerate(["no copy", "one copy", "two copies"])
    }
    return offers, sample.scored_on


def augmentation(run: Run, number: int, rule: str) -> Market:
    sample = datasets.mnist(run.data, number)
    creators = [("creators", sample.earlier)]
    everything = [*creators, ("packager", sample.later)]
    positive = value(everything, sample.test, rule).values[sample.tiers == 1] > 0
    chosen = [*creators, ("packager", sample.later.take(positive))]
    return {"none": creators, "all": everything, "positive": chosen}, sample.scored_on


def sequence(run: Run, number: int, rule: str) -> Market:
    train, test, heldout = zip(*datasets.traffic(run.data, number), strict=True)
    deliveries = list(zip(MONTHS.values(), train, strict=True))
    offers = {
        f"to {month[:3]}": deliveries[:count] for count, month in enumerate(MONTHS.values(), 1)
    }
    return offers, {"test": joined(*test), "held-out": joined(*heldout)}


def value(offer: Offer, test: Rows, rule: str) -> ap.Valuation:
    parts = [rows for _, rows in offer]
    tiers = np.repeat(range(len(parts)), [len(rows.y) for rows in parts])
    return ap.value_data(*joined(*parts), *test, tiers=tiers if rule == "asymmetric" else None)


def statements(market: Market, rule: str) -> pd.DataFrame:
    """Each owner's value, and its share of the money by the paper's rule and by the default."""
    offers, buyers = market
    frames = []
    for (scored_on, test), (name, offer) in product(buyers.items(), offers.items()):
        result = value(offer, test, rule)
        owners = [owner for owner, rows in offer for _ in rows.y]
        paper = ap.payout(result, 10_000, owners=owners, pay_copies=True).to_frame()
        default = paper  # without tiers no row is an earlier one's copy
        if rule == "asymmetric":
            default = ap.payout(result, 10_000, owners=owners).to_frame()
        more = {"default share": default.share, "scored on": scored_on, "rule": rule, "offer": name}
        frames.append(paper[["rows", "value", "share"]].assign(**more).reset_index())
    return pd.concat(frames)


def draw(title: str, values: pd.DataFrame) -> Figure:
    """Bars of each owner's value: the mean over the samples, with its interval."""
    bars = pd.DataFrame({"mean": values.mean(axis=1), "margin": margin(values.T)})
    groups = bars.groupby(["scored on", "rule"], sort=False)
    figure, (row,) = panels(title, 1, len(groups), sharey=True)
    for ax, ((scored_on, rule), group) in zip(row, groups, strict=True):
        group = group.pivot_table(index="offer", columns="owner", sort=False)
        group["mean"].plot.bar(ax=ax, yerr=group["margin"], rot=0, width=0.8)
        ax.axhline(0, color="black", lw=0.6)
        ax.set_title(f"{rule}, {scored_on} rows", fontsize="medium")
        ax.set(xlabel="", ylabel="total value")
    share_legend(figure)
    return figure


if __name__ == "__main__":
    start(__doc__, main)
