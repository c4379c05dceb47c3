"""From values to each owner's share: a pool for each tier, and claims on it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints
from apportion.core.errors import InputError, Message, listing, option, shown
from apportion.core.results import IN_RUN, Valuation
from apportion.market.statement import idle_note, only_note
from apportion.market.tallies import net, paired, ratio

#: How far sampled values may miss a tier's gain, as truncated ones do, relative to all gains.
_SAMPLING_BIAS = 0.05


class Ledger:
    """One account for each owner in each tier.

    `owner_of` numbers each player's owner from 0, and `paid` says which tiers take part.
    """

    def __init__(self, result: Valuation, owner_of: Ints, paid: Bools, pay_copies: bool):
        self.result, self.paid = result, paid
        self.playing = paid[result.tier_index]
        self.values = np.where(self.playing, result.values, 0.0)
        self.gains = np.where(paid, np.diff(result.scores), 0.0)
        self.noise = rounding_error(self.values, result.scores)
        self._require_shapley_values()

        self.owner, self.tier, self.account_of = paired(owner_of, result.tier_index)
        #: The part of each player's rows, and so of its value, that earns.
        self.fresh = np.ones(len(result)) if pay_copies else 1 - result.copies / result.rows
        self.copied = net(result.tier_index, self.playing & (self.fresh < 1)) > 0
        self.pools, self.claims = self._pools_and_claims()
        self.earned = np.maximum(self.claims, 0.0)
        self._require_earnings()

    def shares(self) -> Floats:
        """Each owner's part of the whole."""
        return net(self.owner, self._account_shares())

    def tier_columns(self) -> dict[str, Array]:
        """See `Statement.by_tier`."""
        columns = {
            "tier": self.result.tier_labels,
            "gain": self.gains,
            "charge": np.zeros(len(self.gains)),
            "claims": net(self.tier, self.earned),
            "share": self.pools / self.pools.sum(),
        }
        return {name: column[self.paid] for name, column in columns.items()}

    def account_columns(self, names: Array) -> dict[str, Array]:
        """See `Statement.accounts`."""
        columns = {
            "owner": names[self.owner],
            "tier": self.result.tier_labels[self.tier],
            "rows": np.bincount(self.account_of, self.result.rows).astype(np.int64),
            "copies": np.bincount(self.account_of, self.result.copies).astype(np.int64),
            "value": net(self.account_of, self.values),
            "charge": np.zeros(len(self.tier)),
            "claim": self.earned,
            "share": self._account_shares(),
        }
        return {name: column[self.paid[self.tier]] for name, column in columns.items()}

    def bounds(self, level: float) -> tuple[Floats, Floats]:
        """Each owner's share if sampling erred against it, and if it erred in its favour."""
        result = self.result
        earning = self.playing & (self.fresh > 0)
        reach = np.where(earning, result.interval(level)[1] - self.values, 0)
        variance = np.where(np.isnan(reach), np.inf, reach) ** 2
        # Gains are known exactly, so a pool is in doubt only where copies' values come off it.
        reduced = self.copied & (self.gains > self.noise)
        doubt = np.where(reduced, net(result.tier_index, variance), 0)
        pools = _share_bounds(self.pools, doubt, np.zeros(len(doubt), dtype=np.int64))
        claims = _share_bounds(self.claims, net(self.account_of, variance), self.tier)
        low, high = (net(self.owner, p[self.tier] * c) for p, c in zip(pools, claims, strict=True))
        return low, np.minimum(high, 1.0)

    def notes(self) -> Iterator[str]:
        """Why anyone gets less than the values suggest, and what to beware of."""
        result = self.result
        if (idle := self.paid & (self.gains <= self.noise)).any():
            yield idle_note(result.tier_names[idle])
        if self.copied.any():
            yield Message(
                "Exact copies of an earlier tier's rows earn nothing "
                f"({result.copies[self.playing].sum():,} found); "
                f"{option('pay_copies', True)} pays them their value."
            )
        if (mixed := self.playing & (self.fresh > 0) & (self.fresh < 1)).any():
            yield (
                "Groups that are partly copies lose that part of their value, by count of rows: "
                f"{listing(result.ids[mixed])}. To tell what the copies add, value single rows."
            )
        if not self.paid.all():
            yield only_note(result.tier_names[self.paid])
        if (result.rows > 1).any():
            yield (
                "As players, owners gain by splitting into shells. ap.pay shows their shares by "
                "rows beside these."
            )
        if result.stopped == "interrupted":
            yield "The valuation was interrupted, so its values are rougher than planned."

    def _account_shares(self) -> Floats:
        within = ratio(self.earned, net(self.tier, self.earned)[self.tier])
        return within * (self.pools / self.pools.sum())[self.tier]

    def _pools_and_claims(self) -> tuple[Floats, Floats]:
        # Copies earn nothing when they help, and still count when they harm.
        earned = self.values * self.fresh
        pools = np.minimum(
            self.gains, np.where(self.copied, net(self.result.tier_index, earned), np.inf)
        )
        claims = np.minimum(net(self.account_of, self.values), net(self.account_of, earned))
        # The only owner in a tier adds the tier's gain, whatever a sampler estimated.
        claims = np.where(np.bincount(self.tier)[self.tier] == 1, pools[self.tier], claims)
        claimed = net(self.tier, claims > self.noise) > 0
        pools = np.where((pools > self.noise) & (claimed | ~self.copied), pools, 0.0)
        return pools, np.where(np.abs(claims) > self.noise, claims, 0.0)

    def _require_shapley_values(self) -> None:
        result = self.result
        require_shapley(result.rule)
        require_fair(result.methods)
        if result.held_out.size:
            raise InputError(
                f"{result.held_out.size:,} rows were held out as a test set, and would earn "
                f"nothing. Value the data again, with rows of your own as {option('X_test')}."
            )
        sums = net(result.tier_index, self.values)
        if (unvalued := np.isnan(sums)).any():
            valued = [str(name) for name in result.tier_names[self.paid & ~unvalued]]
            raise InputError(
                f"Some tiers have no values ({listing(result.tier_names[unvalued])}), so their "
                "owners would go unpaid. Value every tier, or pay the others alone with "
                f"{option('only_tiers', valued)}."
            )
        slack = self.noise + 1e-6 * np.abs(self.values).sum()
        if result.stopped != "exact":
            bias = _SAMPLING_BIAS * np.abs(self.gains).sum()
            slack += 4 * net(result.tier_index, result.stderr) + bias
        for tier in np.flatnonzero(self.paid & (np.abs(sums - self.gains) > slack)):
            raise InputError(
                f"The values of {self._called(tier)} sum to {sums[tier]:.4g}, though it adds "
                f"{self.gains[tier]:.4g}, so they are not its Shapley values. "
                f"Value it again with {option('method', 'auto')}; or, if a stream kept only part "
                "of it, pay each batch's own result."
            )

    def _require_earnings(self) -> None:
        if self.gains.sum() <= self.noise:
            raise InputError(
                f"The data adds nothing overall (the score changes by {self.gains.sum():+.4g}), so "
                "there is no gain to share. Drop what harms the score and value the rest again."
            )
        if not self.pools.any():
            raise InputError(
                "All that the data adds comes from copies of earlier rows, which earn nothing. "
                f"To pay for them, give {option('pay_copies', True)}."
            )
        for tier in np.flatnonzero((self.pools > 0) & (net(self.tier, self.claims > 0) == 0)):
            raise InputError(
                f"No owner has a positive estimate, though {self._called(tier)} adds "
                f"{self.gains[tier]:.4g}. Value it with a larger {option('budget')}, and without "
                "truncation."
            )

    def _called(self, tier: np.integer) -> str:
        names = self.result.tier_names
        return f"tier {shown(names[tier])}" if len(names) > 1 else "the data"


def require_shapley(rule: str) -> None:
    """Refuse a rule whose values are no shares of anything."""
    if rule != "shapley":
        raise InputError(
            f"A payout needs values that sum to what the data adds, and {rule} values do not. "
            f"Value the data with {option('rule', 'shapley')}."
        )


def require_fair(methods: Collection[str]) -> None:
    """Refuse the method whose values are no Shapley values."""
    if IN_RUN in methods:
        raise InputError(
            "In-run values describe one fit, and are no fair shares: they do not say what the "
            f"model would be without a row. Value the owners with {option('groups')} and "
            f"{option('method', 'auto')}, or use a forest or nearest neighbours."
        )


def rounding_error(values: Floats, scores: Floats) -> float:
    """The size below which a sum of these values, or a gain, is 0."""
    return float(1e-13 * np.nanmax(np.abs(scores)) + 1e-10 * np.nansum(np.abs(values)))


def _share_bounds(claims: Floats, variance: Floats, group_of: Ints) -> tuple[Floats, Floats]:
    """Each claim's part of its group, with it at one end of its interval and the rest at the other.

    `variance` is the square of the interval's half-width.
    """

    def of_others(amounts: Floats) -> Floats:
        return np.maximum(net(group_of, amounts)[group_of] - amounts, 0.0)

    variance = np.minimum(variance, (1e6 * np.abs(claims).max()) ** 2)  # keeps the unknown finite
    reach = np.sqrt(variance)
    least, most = np.maximum(claims - reach, 0.0), np.maximum(claims + reach, 0.0)
    others_reach = np.sqrt(of_others(variance * (most > 0)))
    # Clipping turns noise into claims, so those that could be nothing count as nothing.
    others_least = np.maximum(of_others(claims * (least > 0)) - others_reach, 0.0)
    others_most = of_others(np.maximum(claims, 0.0)) + others_reach
    alone = (most > 0) & (others_most == 0)
    low = np.where(alone, 1.0, ratio(least, least + others_most))
    return low, ratio(most, most + others_least)
