"""Owners whose rows are unusual, and no trick."""

import numpy as np
import pandas as pd
import pytest

import apportion as ap

pytestmark = pytest.mark.slow
OWNERS = np.repeat(list("ABCD"), 200)


def rows(count, seed, positive=0.5):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(count) < positive)
    return pd.DataFrame(rng.normal(size=(count, 5)) + np.outer(y, [2, 2, 0, 0, 0])), y


def paid(X, y, owners):
    return ap.pay(X, y, *rows(600, 1), owners=owners, amount=1000).to_frame().sort_index()


def test_blank_columns_make_no_copies_and_hide_none():
    X, y = rows(800, 0)
    X.iloc[:200, 2:] = np.nan
    honest = paid(X, y, OWNERS)
    assert not honest["copies"].any()

    again = np.tile(np.arange(200), 3)
    noisy = X.iloc[again] + np.random.default_rng(2).normal(0, 0.003, (600, 5))
    cheating = paid(
        pd.concat([X, noisy], ignore_index=True), np.r_[y, y[again]], np.r_[OWNERS, OWNERS[again]]
    )
    assert cheating["copies"].tolist() == pytest.approx([600, 0, 0, 0], abs=10)
    assert float(cheating["amount"]["A"]) < 1.1 * float(honest["amount"]["A"])


def test_owners_of_one_class_each_are_told_how_to_be_paid():
    X, y = rows(800, 0, positive=0.1)
    owners, data = np.where(y, "rare", OWNERS), (X, y, *rows(600, 1, positive=0.1))
    assert "as groups= in place of owners=" in str(ap.pay(*data, owners=owners, amount=1000))
    amounts = ap.pay(*data, groups=owners, amount=1000).to_frame()["amount"]
    assert amounts.sum() == 1000
    assert 500 < amounts["rare"] < 900
