from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import apportion as ap


def valued(values, tiers=None, **fields):
    """Exact Shapley values, stated outright."""
    values = np.array(values, dtype=float)
    tiers = np.zeros(len(values), dtype=int) if tiers is None else np.array(tiers)
    names, index = np.unique(tiers, return_inverse=True)
    defaults = {
        "stderr": np.zeros(len(values)),
        "ids": np.arange(len(values)),
        "scores": np.cumsum([0, *np.bincount(index, values)]),
        "rule": "shapley",
    }
    stated = {name: np.array(item) if type(item) is list else item for name, item in fields.items()}
    return ap.Valuation(
        values=values,
        tier_index=index,
        tier_names=names,
        methods=("exact",) * len(names),
        **defaults | stated,
    )


def paid(result, owners, amount=100, **options):
    statement = ap.payout(result, amount, owners=list(owners), **options)
    return statement.to_frame()["amount"].to_dict()


def test_the_statement():
    result = valued([0.25, 0.25, 0.25, 0.125], [0, 0, 0, 1], copies=[0, 0, 0, 1])
    statement = ap.payout(result, 1_000, owners=["bo", "al", "al", "cy"])
    frame = statement.to_frame()
    assert frame.loc["al"].to_dict() == {
        "rows": 2,
        "copies": 0,
        "value": 0.5,
        "share": pytest.approx(2 / 3),
        "amount": Decimal("666.67"),
        "amount_low": Decimal("666.67"),
        "amount_high": Decimal("666.67"),
    }
    assert frame.index.tolist() == ["bo", "al", "cy"]
    assert repr(statement).splitlines()[:5] == [
        "Payout of 1,000.00 to 3 owners",
        "  owner  rows  copies  value   share  amount",
        "  al        2       0    0.5  66.67%  666.67",
        "  bo        1       0   0.25  33.33%  333.33",
        "  cy        1       1  0.125   0.00%    0.00",
    ]


def test_a_long_statement_prints_the_largest_and_the_rest_in_one_line():
    assert "and 80 more, with 80.00 in all" in repr(ap.payout(valued(np.ones(100)), 100))


ROWS = st.lists(
    st.tuples(st.floats(-0.5, 1), st.integers(0, 2), st.sampled_from("abcde"), st.booleans()),
    min_size=1,
    max_size=20,
)


@given(ROWS, st.integers(0, 10**26), st.integers(0, 4), st.randoms())
def test_amounts_sum_to_the_total_in_any_order(rows, units, decimals, random):
    rows, amount = [(1.0, -1, "a", False), *rows], Decimal(units).scaleb(-decimals)
    assume(sum(row[0] for row in rows) > 0.01)

    def split(rows):
        values, tiers, owners, copies = map(list, zip(*rows, strict=True))
        gains = [sum(sorted(row[0] for row in rows if row[1] == t)) for t in sorted(set(tiers))]
        result = valued(values, tiers, copies=copies, scores=np.cumsum([0, *gains]))
        return paid(result, owners, amount, decimals=decimals)

    amounts = split(rows)
    assert sum(amounts.values()) == amount
    assert all(part >= 0 and part.as_tuple().exponent == -decimals for part in amounts.values())
    assert split(random.sample(rows, len(rows))) == amounts


@given(st.lists(st.integers(0, 50), min_size=1).filter(any), st.integers(0, 10**9))
def test_each_amount_is_within_a_unit_of_its_quota(weights, amount):
    amounts = ap.payout(valued(weights), amount, decimals=0).amounts
    for weight, part in zip(weights, amounts, strict=True):
        assert abs(int(part) * sum(weights) - weight * amount) < sum(weights)


@pytest.mark.parametrize("owners", ["abc", "cba", "bca"])
def test_names_settle_ties_and_rounding_noise_does_not(owners):
    amounts = paid(valued([0.3, 0.1 + 0.2, 0.3]), owners)
    assert amounts == {"a": Decimal("33.34"), "b": Decimal("33.33"), "c": Decimal("33.33")}


@pytest.mark.parametrize(
    ("values", "tiers", "owners", "expected"),
    [
        pytest.param([3, -2, 1], [0, 0, 0], "aab", [50, 50], id="netted before clipping"),
        pytest.param([3, -2, 1], [0, 0, 0], "abc", [75, 0, 25], id="nobody is billed"),
        pytest.param([3, 2, -2], [0, 1, 1], "abc", [100, 0, 0], id="a useless tier"),
        pytest.param([3, 2, -4, 1], [0, 1, 1, 2], "abcd", [75, 0, 0, 25], id="a losing tier"),
        pytest.param([3, 9, -8], [0, 1, 1], "abc", [75, 25, 0], id="pools follow gains"),
        pytest.param([1, 1, 2, -1], [0, 0, 1, 2], "abaa", [75, 25], id="several tiers"),
        pytest.param([1e-3, 0.1, 0.2, -0.3], [0, 1, 1, 1], "abcd", [100, 0, 0, 0], id="noise"),
    ],
)
def test_pools_and_claims(values, tiers, owners, expected):
    statement = ap.payout(valued(values, tiers), 100, owners=list(owners))
    assert statement.amounts.tolist() == expected
    assert (statement.shares == 0).tolist() == [amount == 0 for amount in expected]


@pytest.mark.parametrize(
    ("values", "owners", "by_default", "by_the_paper"),
    [
        pytest.param([6, 2, 2], "abc", [75, 25, 0], [60, 20, 20], id="copies that help"),
        pytest.param([6, 2, 2], "abb", [75, 25], [60, 40], id="beside new rows"),
        pytest.param([3, 2, -1], "abc", [75, 25, 0], [75, 25, 0], id="copies that harm"),
        pytest.param([3, 2, -3], "abc", [100, 0, 0], [100, 0, 0], id="and sink the tier"),
        pytest.param([3, -1, 2], "abc", [100, 0, 0], [75, 0, 25], id="that alone lift it"),
    ],
)
def test_a_tier_whose_last_row_is_a_copy(values, owners, by_default, by_the_paper):
    result = valued(values, [0, 1, 1], copies=[0, 0, 1])
    assert list(paid(result, owners).values()) == by_default
    assert list(paid(result, owners, pay_copies=True).values()) == by_the_paper


def test_harmful_copies_count_against_their_own_owner():
    result = valued([3, 1, 1, -1], [0, 1, 1, 1], copies=[0, 0, 0, 1])
    assert paid(result, "abcc") == {"a": 75, "b": 25, "c": 0}


def test_a_group_that_is_partly_copies_loses_that_part():
    result = valued([3, 4, 5], [0, 1, 1], ids=["a", "b", "c"], rows=[9, 8, 2], copies=[0, 6, 2])
    statement = ap.payout(result, 100)
    assert statement.amounts.tolist() == [75, 25, 0]
    assert statement.rows.tolist() == [9, 8, 2]
    assert "partly copies lose that part of their value, by count of rows: 'b'" in repr(statement)


def test_tiers_without_values_must_be_left_out_on_purpose():
    result = valued([np.nan, 1, 3], [0, 1, 1], scores=[0.0, 5, 9])
    with pytest.raises(ap.InputError, match=r"only_tiers=\['1'\]"):
        ap.payout(result, 100)
    assert paid(result, "abc", only_tiers=["1"]) == {"a": 0, "b": 25, "c": 75}


def test_pools_follow_the_exact_gains_where_estimates_miss_them():
    sampled = {"stderr": np.full(3, 0.2), "stopped": "budget", "scores": [0, 3, 3.5]}
    assert paid(valued([1.6, 1.6, -0.1], [0, 0, 1], **sampled), "abc", 70) == {
        "a": 30,
        "b": 30,
        "c": 10,
    }


def test_an_unknown_error_spans_the_whole_pool():
    result = valued([1, 1, 2], [0, 0, 1], stderr=[np.nan] * 3, stopped="time")
    statement = ap.payout(result, 100)
    assert (statement.low.tolist(), statement.high.tolist()) == ([0, 0, 50], [50, 50, 50])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (valued([1, -1]), "adds nothing overall"),
        (valued([0.1, 0.2, -0.3]), "adds nothing overall"),
        (valued([1, -2], [0, 1]), "adds nothing overall"),
        (valued([1, 2], rule="banzhaf"), "banzhaf values do not"),
        (valued([1, 2], scores=[0, 3.1]), "sum to 3, though it adds 3.1"),
        (valued([1, 2], scores=[0, 4], stopped="budget"), "sum to 3, though it adds 4"),
        (valued([0, 2], [0, 1], copies=[0, 1]), "pay_copies=True"),
        (valued([-1, -1], scores=[0, 1], stderr=[2, 2], stopped="budget"), "larger budget"),
        ([1, 2], "result is a list"),
    ],
)
def test_what_cannot_be_shared_is_refused(result, words):
    with pytest.raises(ap.InputError, match=words):
        ap.payout(result, 100)


@pytest.mark.parametrize(
    ("amount", "decimals", "total"),
    [
        (0.1 + 0.2, 2, "0.30"),
        (np.float32(19.99), 2, "19.99"),
        (12345678901234.56, 2, "12345678901234.56"),
        (np.int64(7), 0, "7"),
        ("1e3", 3, "1000.000"),
        (Decimal("5.500"), 2, "5.50"),
        (0, 2, "0.00"),
    ],
)
def test_amounts_are_read_as_written(amount, decimals, total):
    assert str(ap.payout(valued([1]), amount, decimals=decimals).amounts[0]) == total


@pytest.mark.parametrize("amount", [-1, np.nan, np.inf, "1,000", None, True, 1e40, "1e999999999"])
def test_what_is_no_amount_is_refused(amount):
    with pytest.raises(ap.InputError, match="plain number of at least 0"):
        ap.payout(valued([1]), amount)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"amount": 1.005}, "with 2 decimal places"),
        ({"amount": 1.5, "decimals": 0}, "with 0 decimal places"),
        ({"decimals": -1}, "decimals=-1"),
        ({"owners": ["a"]}, "each of the 2 rows"),
        ({"owners": ["a", None]}, "no value in row 1"),
        ({"level": 95}, "level=95 cannot"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ap.InputError, match=words):
        ap.payout(valued([1, 2]), **{"amount": 1} | options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["permutation", "stratified"])
def test_intervals_cover_the_exact_amounts(method):
    game = ap.games.HullArea(np.random.default_rng(0).normal(size=(30, 2)))
    owners, covered = np.arange(30) % 4, []
    truth = ap.payout(ap.shapley(game), 10_000, owners=owners).amounts
    for seed in range(25):
        result = ap.shapley(game, method=method, budget=10_000, rng=seed)
        statement = ap.payout(result, 10_000, owners=owners)
        assert (statement.high - statement.low).max() < 1_500
        covered += list((statement.low <= truth) & (truth <= statement.high))
    assert np.mean(covered) >= 0.92
    assert "95% interval" in repr(statement)


def test_a_copier_is_paid_nothing_though_its_copies_add_to_the_score():
    rng = np.random.default_rng(0)
    y = np.arange(160) % 8
    X = rng.normal(size=(160, 2)) + 4 * y[:, None]
    rows, owners = np.tile(np.arange(24), 2), ["creator"] * 24 + ["copier"] * 24
    for groups in None, owners:
        result = ap.value_data(
            X[rows], y[rows], X[24:], y[24:], tiers=np.arange(48) // 24, groups=groups
        )
        named = result if groups else replace(result, ids=np.array(owners))
        assert ap.payout(named, 100, pay_copies=True).amounts[1] > 10
        statement = ap.payout(named, 100)
        assert (statement.amounts.tolist(), statement.copies.tolist()) == ([100, 0], [0, 24])


@pytest.mark.parametrize(("versions", "by_the_paper"), [(1, 1.0), (2, 0.931), (3, 0.910)])
def test_replication_on_mnist(paper_data, versions, by_the_paper):
    data = np.load(paper_data / "mnist_sample1.npz")
    rows, tiers = np.tile(np.arange(500), versions), np.arange(versions).repeat(500)
    market = data["X_train"][rows], data["y_train"][rows], data["X_test"], data["y_test"]
    owners = np.where(tiers == 0, "creators", "packager")
    result = ap.value_data(*market, tiers=tiers)
    with_copies = ap.payout(result, 10_000, owners=owners, pay_copies=True)
    assert with_copies.shares[0] == pytest.approx(by_the_paper, abs=5e-4)
    asymmetric = ap.payout(result, 10_000, owners=owners)
    assert asymmetric.values[0] == pytest.approx(0.7632)
    assert asymmetric.amounts[0] == 10_000
    ordinary = ap.payout(ap.value_data(*market), 10_000, owners=owners, pay_copies=True)
    assert ordinary.shares[0] == pytest.approx(1 / versions)


def test_owners_indexed_in_another_order_are_refused():
    result = valued([3, 1], ids=np.array(["a", "b"], dtype=object))
    owners = pd.Series({"b": "birch", "a": "ash"})
    with pytest.raises(ap.InputError, match=r"owners.loc\[result.ids\]"):
        ap.payout(result, 4, owners=owners)
    paid = ap.payout(result, 4, owners=owners.loc[result.ids]).to_frame().amount
    assert paid.to_dict() == {"ash": 3, "birch": 1}


def test_owners_of_rows_are_refused_for_groups():
    with pytest.raises(ap.InputError, match="players are 2 groups"):
        ap.payout(valued([3, 1], rows=np.array([2, 1])), 4, owners=["a", "a", "b"])
