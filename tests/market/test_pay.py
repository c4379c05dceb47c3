import json
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import apportion as ap
from apportion.data.players import Players
from apportion.engine.settings import Settings
from apportion.market.claims import Claims
from apportion.market.copies import find_copies
from apportion.valuation.problem import Problem
from apportion.valuation.sums import SumErrors

pytestmark = pytest.mark.slow


def drawn(count, seed):
    """A third of the labels are 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 6))
    return X, 1 * (X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=count) > 0.6)


X, Y = drawn(360, 0)
TEST, OWNERS = drawn(240, 1), np.repeat(["ann", "bo", "cy"], 120)


def paid(more=None, by="ann", month=0, **options):
    """The statement when somebody adds rows to the honest ones."""
    X_more, y_more = (X[:0], Y[:0]) if more is None else more
    options = {"owners": np.append(OWNERS, [by] * len(y_more))} | options
    if month:
        options["tiers"] = np.repeat([0, month], [len(Y), len(y_more)])
    return ap.pay(np.vstack([X, X_more]), np.append(Y, y_more), *TEST, amount=1000, **options)


def noisy(X, y, size, times=1):
    X, y = np.tile(X, (times, 1)), np.tile(y, times)
    return X + size * np.random.default_rng(2).normal(size=X.shape), y


@pytest.fixture(scope="module")
def honest():
    return paid()


def test_values_are_those_of_seats_that_guess_while_empty():
    X, y = np.array([[0.0], [1.1], [5.0], [0.4], [6.3], [4.5]]), np.array([0, 0, 1, 0, 1, 1])
    X_test, y_test = np.array([[0.2], [0.9], [1.6], [5.4]]), np.array([0, 0, 0, 1])
    weights, k = np.array([1, 1, 1, 3]) / 6, 3

    def worth(rows):
        seated = [sorted(rows, key=lambda row: abs(X[row, 0] - x))[:k] for x in X_test[:, 0]]
        right = [sum(y[s] == t) + (k - len(s)) / 2 for s, t in zip(seated, y_test, strict=True)]
        return weights @ right / k

    orders = [(*a, *b) for a in permutations(range(2)) for b in permutations(range(2, 6))]
    due = np.zeros(6)
    for order in orders:
        due[list(order)] += np.diff([worth(order[:size]) for size in range(7)]) / len(orders)
    statement = ap.pay(
        X,
        y,
        X_test,
        y_test,
        amount=1,
        tiers=[0, 0, 1, 1, 1, 1],
        model=ap.KNN(k),
        owners=[*"aabbbb"],
    )
    np.testing.assert_allclose(statement.values, [due[:2].sum(), due[2:].sum()], atol=1e-12)


def test_honest_owners_are_paid_in_proportion_to_their_values(honest):
    result = ap.value_data(X, Y, *TEST, test_weights="balanced", empty_score=0.5)
    due = result.values.reshape(3, -1).sum(axis=1)
    np.testing.assert_allclose(honest.shares, due / due.sum())
    assert (honest.unpaid, honest.copies.sum()) == (0, 0)
    assert ((honest.low < honest.amounts) & (honest.amounts < honest.high)).all()


@pytest.mark.parametrize(
    ("more", "month", "slack"),
    [
        pytest.param((X[:2], Y[:2]), 0, 0, id="two exact copies"),
        pytest.param(noisy(X[:120], Y[:120], 0.003, 4), 0, 0.01, id="tiny noise"),
        pytest.param(noisy(X[:120], Y[:120], 0.2, 4), 0, 0.08, id="heavy noise"),
        pytest.param(noisy(X[:8], Y[:8], 0.003, 50), 0, 0.01, id="more than are listed"),
        pytest.param(noisy(X[120:], Y[120:], 0.003), 1, 0, id="an earlier tier's"),
        pytest.param((X[120:] + np.eye(6)[5] * 4, Y[120:]), 1, 0, id="one cell changed"),
        pytest.param(noisy(*(part[:60] for part in TEST), 0.003), 0, 0.01, id="test rows"),
    ],
)
def test_copies_earn_nothing(honest, more, month, slack):
    statement = paid(more, month=month)
    assert statement.shares[0] == pytest.approx(honest.shares[0], abs=slack + 1e-9)
    assert statement.copies[0] == pytest.approx(len(more[1]), rel=0.05)
    assert statement.unpaid == 0


def test_copies_are_paid_on_request_but_test_rows_are_not():
    more = np.vstack([X[:120], TEST[0][:50]]), np.append(Y[:120], TEST[1][:50])
    statement = paid(more, by="dee", pay_copies=True)
    assert statement.shares[3] == pytest.approx(statement.shares[0], abs=0.01)
    assert statement.accounts().test_copies["dee"].item() == pytest.approx(50, abs=3)


@pytest.mark.parametrize("labels", [np.zeros(300, int), np.arange(300) % 2], ids=["most", "any"])
def test_junk_is_left_out_and_changes_nothing(honest, labels):
    statement = paid((drawn(300, 3)[0], labels), by="junk")
    assert statement.amounts.tolist() == [*honest.amounts, 0]
    assert "do harm: 'junk'" in repr(statement)


def test_rows_that_two_owners_share_are_held_until_lineage_says_whose(honest):
    more = noisy(X[120:240], Y[120:240], 0.001)
    statement = paid(more)
    assert statement.amounts[1] == 0
    assert statement.held.tolist() == [statement.unpaid, statement.unpaid, 0]
    assert statement.unpaid == pytest.approx(honest.amounts[1], abs=2)
    assert statement.disputes()[["owners", "rows"]].values.tolist() == [[("ann", "bo"), 120]]
    settled = paid(more, after={"ann": "cy", "cy": "bo"})
    np.testing.assert_allclose(settled.shares, honest.shares, atol=0.002)
    assert (settled.unpaid, settled.copies.tolist()) == (0, [120, 0, 0])


@pytest.mark.parametrize("specialists", [False, True])
def test_rows_that_repeat_by_chance_are_no_copies(specialists):
    cells = np.random.default_rng(0).integers(4, size=(700, 4))
    y, owners = cells[:, 1] > 1, cells[:500, 0] if specialists else np.arange(500) % 4
    statement = ap.pay(cells[:500], y[:500], cells[500:], y[500:], owners=owners, amount=1)
    assert (statement.copies.sum(), statement.unpaid) == (0, 0)


@pytest.mark.parametrize("owners", [["junk"] * 200, np.arange(200) % 50], ids=["one", "shells"])
def test_a_month_without_gain_is_unpaid(owners):
    more = drawn(200, 3)[0], np.arange(200) % 2
    statement = paid(more, month=1, only_tiers=[1], owners=np.append(OWNERS, owners))
    assert (statement.unpaid, statement.rows.sum()) == (1000, 200)
    assert "of which 1,000.00 is unpaid" in repr(statement)


def test_rows_that_cannot_beat_guessing_are_unpaid():
    statement = ap.pay(X, np.arange(360) % 2, *TEST, owners=OWNERS, amount=5)
    assert statement.unpaid == 5


def test_shells_gain_nothing_by_rows_and_the_statement_shows_both(honest):
    shells = np.where(OWNERS == "ann", np.arange(360) % 30, OWNERS)
    by_rows, as_players = paid(owners=shells), paid(owners=None, groups=shells)
    assert by_rows.shares[:30].sum() < 1.05 * honest.shares[0]
    assert as_players.shares[:30].sum() > 1.5 * honest.shares[0]
    np.testing.assert_allclose(as_players.to_frame().row_share, by_rows.shares)


@given(st.lists(st.tuples(st.floats(-1, 2), st.integers(0, 1)), min_size=1, max_size=12))
def test_claims_are_values_less_one_charge_and_sum_to_the_gain(accounts):
    values, tier = map(np.array, zip(*accounts, strict=True))
    claims = Claims(tier, np.ones(len(tier), int), values, np.ones(len(tier)))
    kept = np.where(claims.harmful(), 0, values)
    charges = claims.charges(kept)
    for one in map(tier.__eq__, set(tier)):
        assert np.ptp(charges[one]) == 0 <= charges[one][0]
        assert np.maximum(kept - charges, 0)[one].sum() == pytest.approx(kept[one].sum(), abs=1e-9)


@given(st.lists(st.tuples(st.floats(-1, 1), st.sampled_from([1, 3, 10, 20])), max_size=12))
def test_small_accounts_together_claim_no_more_than_they_add(small):
    values, rows = map(np.array, zip((9.0, 400), (8.0, 300), *small, strict=True))
    claims = Claims(np.zeros(len(rows), int), rows, values, np.ones(len(rows)))
    claimed = np.maximum(values - claims.charges(values), 0)
    assert claimed.sum() == pytest.approx(values.sum())
    assert claimed[2:].sum() == pytest.approx(max(values[2:].sum(), 0), abs=1e-9)


@given(st.lists(st.floats(-1, 1), min_size=20, max_size=40))
def test_small_accounts_bear_their_own_losses_though_they_hold_most_rows(small):
    values, rows = np.array([30.0, 20.0, *small]), np.array([200, 160] + [40] * len(small))
    claims = Claims(np.zeros(len(rows), int), rows, values, np.ones(len(rows)))
    claimed = np.maximum(values - claims.charges(values), 0)
    assert claimed.sum() == pytest.approx(values.sum())
    assert claimed[2:].sum() == pytest.approx(max(sum(small), 0), abs=1e-9)


def test_of_noisy_copies_the_original_stands():
    rng = np.random.default_rng(0)
    points = rng.random((700, 8))
    rows = np.r_[0:400, np.tile(range(50), 4)]
    noisy = points[rows] + 0.03 * rng.normal(size=(600, 8)) * (np.arange(600) >= 400)[:, None]
    y = points[:, 0] > 0.5
    problem = Problem.of(noisy, y[rows], points[400:], y[400:], Players.of(noisy), Settings())
    original = find_copies(problem, 1 * (rows < 50), None, merge=True, n_jobs=1).original
    assert np.mean(original[400:] == rows[400:]) > 0.8


@settings(max_examples=12)
@given(st.integers(2, 30), st.integers(1, 12), st.integers(0, 10**9), st.integers(0, 2**16))
def test_any_market_sums_to_the_cent_in_any_order(count, tests, cents, seed):
    rng = np.random.default_rng(seed)
    rows, owners, tiers = rng.integers([[40], [4], [2]], size=(3, count))
    rows[:2] = Y.argmin(), Y.argmax()
    test, amount = [part[:tests] for part in TEST], Decimal(cents).scaleb(-2)

    def statement(order):
        some = rows[order]
        return ap.pay(
            X[some], Y[some], *test, owners=owners[order], tiers=tiers[order], amount=amount
        )

    first, second = statement(np.arange(count)), statement(rng.permutation(count))
    assert first.amounts.sum() + first.unpaid == amount
    assert first.unpaid in (amount, 0) or first.held.any()
    assert first.to_frame().amount.to_dict() == second.to_frame().amount.to_dict()
    assert first.record == second.record


def test_intervals_cover_the_amounts_of_a_far_larger_test_set():
    due = ap.pay(X, Y, *drawn(8000, 4), owners=OWNERS, amount=1000).amounts
    samples = (ap.pay(X, Y, *drawn(150, seed), owners=OWNERS, amount=1000) for seed in range(5, 65))
    assert 0.9 <= np.mean([(one.low <= due) & (due <= one.high) for one in samples]) <= 0.99


def test_a_noisy_split_says_how_many_test_rows_would_settle_it(honest):
    later = np.append(OWNERS, np.arange(200) % 5)
    statement = paid(drawn(200, 3), month=1, only_tiers=[1], owners=later)
    assert "mostly noise: with another 240 test rows" in repr(statement)
    assert "test rows would bring that to 5%" in repr(statement)
    assert "mostly noise" not in repr(honest)


def test_the_record_holds_the_arithmetic_and_tells_inputs_apart(honest, tmp_path):
    paid(drawn(200, 3), by="dee", month=1).write_record(tmp_path / "record.json")
    record = json.loads((tmp_path / "record.json").read_text())
    assert (record["version"], record["model"]) == (ap.__version__, repr(ap.KNN()))
    tiers = {tier["tier"]: tier for tier in record["tiers"]}
    for account in record["accounts"]:
        tier = tiers[account["tier"]]
        claim = max(account["value"] - account["charge"], 0)
        assert account["share"] == pytest.approx(tier["share"] * claim / tier["claims"])
    assert sum(Decimal(owner["amount"]) for owner in record["owners"]) == Decimal(record["total"])
    ours, swapped = honest.record["hashes"], paid(owners=OWNERS[::-1]).record["hashes"]
    assert [name for name in ours if ours[name] != swapped[name]] == ["owners and tiers"]


def test_in_regression_copies_and_the_mean_target_earn_nothing():
    target, rows = X[:, 0] + X[:, 1], np.r_[0:360, 0:120]
    y = np.append(np.where(OWNERS == "cy", target.mean(), target), target[:120])
    test = TEST[0], TEST[0][:, :2].sum(axis=1)
    statement = ap.pay(X[rows], y, *test, owners=OWNERS[rows], amount=1)
    np.testing.assert_allclose(statement.shares[:2], 0.5, atol=0.15)
    assert statement.amounts[2] == 0
    assert statement.copies.tolist() == [120, 0, 0]


def test_a_scorer_of_ones_own_need_not_take_weights():
    def right(model, X, y):
        return np.mean(model.predict(X) == y)

    assert paid(owners=None, groups=OWNERS, scoring=right).unpaid == 0


def test_sparse_rows_are_paid_as_dense_ones(honest):
    X_all, y_all = np.vstack([X, X[:120] + 1e-3]), np.append(Y, Y[:120])
    rows = sparse.csr_array(X_all), y_all, sparse.csr_array(TEST[0]), TEST[1]
    statement = ap.pay(*rows, owners=np.append(OWNERS, OWNERS[:120]), amount=1)
    np.testing.assert_allclose(statement.shares, honest.shares, atol=0.01)


@pytest.mark.parametrize("keyword", ["groups", "owners"])
def test_a_model_of_ones_own(keyword):
    def framed(X):
        return pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(d=np.where(X[:, 3] > 0, "u", "v"))

    model = GaussianNB()
    if keyword == "groups":
        encoder = make_column_transformer((OneHotEncoder(), ["d"]), remainder="passthrough")
        model = make_pipeline(encoder, model)
    rows = np.r_[0:360, 0:120]
    X_all, y = X[rows] + 1e-4 * np.arange(480)[:, None] / 480, np.where(OWNERS == "cy", 1 - Y, Y)
    statement = ap.pay(
        framed(X_all), y[rows], framed(TEST[0]), TEST[1], amount=100, model=model,
        budget=20_000, **{keyword: OWNERS[rows]},
    )  # fmt: skip
    assert statement.copies[0] == pytest.approx(120, abs=3)
    assert statement.amounts[2] == 0
    assert 10 < statement.low[0] < 50 < statement.high[0] < 90


def test_without_a_test_set_exact_copies_are_still_merged():
    X_more, y_more = noisy(X[:120], Y[:120], 0, 2)
    owners = np.append(OWNERS, ["ann"] * 240)
    statement = ap.pay(np.vstack([X, X_more]), np.append(Y, y_more), owners=owners, amount=1)
    assert statement.shares[0] < 0.4
    assert "give rows of your own as X_test=" in repr(statement)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"groups": OWNERS}, "both say whom to pay"),
        ({"after": {"ann": "al"}}, "not among the owners"),
        ({"owners": OWNERS[1:]}, "each of the 360 rows"),
        ({"tiers": np.arange(360) % 2}, "needs a test set"),
        ({"level": 95}, "level=95"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ap.InputError, match=words):
        ap.pay(X, Y, amount=1, **{"owners": OWNERS} | options)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ((X[:120], Y[:120]), "120 rows are copies of others in their tier"),
        ((TEST[0][:40], TEST[1][:40]), "40 test rows are among"),
        ((drawn(200, 3)[0], np.zeros(200, int)), "the rows of 'dee' do no better than guessing"),
    ],
)
def test_payout_refuses_values_that_pay_a_cheat(more, words):
    result = ap.value_data(np.vstack([X, more[0]]), np.append(Y, more[1]), *TEST)
    owners = np.append(OWNERS, ["dee"] * len(more[1]))
    with pytest.raises(ap.InputError, match=f"{words}.* ap.pay"):
        ap.payout(result, 1, owners=owners)
    statement = ap.payout(result, 1, owners=owners, pay_copies=True)
    assert statement.amounts[3] > 0
    assert set(result.notes) <= set(statement.notes)


def test_payout_counts_the_rows_of_the_tiers_that_take_part():
    rows = np.r_[0:360, 0:30]
    result = ap.value_data(X[rows], Y[rows], *TEST, tiers=np.arange(390) >= 200)
    statement = ap.payout(result, 1, owners=OWNERS[rows], only_tiers=[False])
    assert (statement.rows.tolist(), statement.copies.sum()) == ([120, 80, 0], 0)


def test_a_page_explains_one_owner_and_names_no_other(tmp_path):
    names = np.repeat(["<b>ann", "../Bo", "../bo"], 120)
    statement = paid((X[120:180], Y[120:180]), owners=np.append(names, names[:60]))
    paths = ap.write_statements(tmp_path / "pages", statement)
    assert len(list((tmp_path / "pages").iterdir())) == 3
    page = paths["<b>ann"].read_text("utf-8")
    assert f"You are paid {statement.amounts[0]} of 1,000.00" in page
    assert f"A further {statement.unpaid} is held back" in page
    assert not any(text in page for text in ("<b>", "../", *map(str, statement.amounts[1:])))
    with pytest.raises(ap.InputError, match="no empty folder"):
        ap.write_statements(tmp_path / "pages", statement)


def test_rounding_error_wins_no_pot():
    """A first tier of one class is exactly as good as a guess."""
    tiers = np.where((Y == 0) & (np.arange(360) % 9 == 0), 0, 1)
    statement = paid(tiers=tiers, only_tiers=[0])
    assert (statement.unpaid, statement.values.any()) == (1000, False)
    assert not statement.accounts()["left_out"].any()


def test_weighted_neighbours_are_refused():
    with pytest.raises(ap.InputError, match="junk would be paid"):
        paid(model=ap.KNN(weights="distance"))


def test_test_rows_of_one_class_are_named_as_the_reason():
    assert "test rows of one class" in paid(test_weights=1.0 * TEST[1]).notes[0]


def test_the_record_is_the_same_in_every_run():
    def profit(model, X, y):
        return np.mean(model.predict(X) == y)

    tiers = {"tiers": np.arange(360) % 2, "only_tiers": [1]}
    record = paid(owners=None, groups=OWNERS, model=GaussianNB(), scoring=profit, **tiers).record
    assert (record["score"], record["settings"]["only_tiers"]) == ("profit", ["1"])


def test_values_are_deflated_by_their_errors_and_harmful_ones_left():
    values = np.array([4.0, 3.0, -50.0])
    claims = Claims(np.zeros(3, int), np.ones(3, int), values, np.ones(3))
    for noise, scale in (0, 1), (4, 0.6), (6, 0):
        errors = SumErrors(np.array([[noise, 0, 9.0]]), 10)
        np.testing.assert_allclose(claims.deflated(errors).values, [4 * scale, 3 * scale, -50])
