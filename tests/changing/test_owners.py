"""Streams that know their rows' owners."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.cli.app import main

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
X[200:240] = X[:40] + 1e-3  # June's last owner sells May's rows
Y = np.where(X[:, 0] > 0.3, "yes", "no")
TEST = X[240:], Y[240:]
OWNERS = np.repeat(["ann", "bo", "ann", "cy", "bo", "dee"], 40)
MAY, JUNE = slice(80), slice(80, 240)


def after_may(keyword="owners"):
    stream = ap.Stream(*TEST)
    stream.append(X[MAY], Y[MAY], tier="May", **{keyword: OWNERS[MAY]})
    return stream


def reloaded(stream, folder):
    stream.save(folder / "stream.npz")
    return ap.load(folder / "stream.npz")


@pytest.mark.parametrize("keyword", ["owners", "groups"])
def test_a_batch_is_paid_as_the_last_tier_would_be(keyword, tmp_path):
    stream = after_may(keyword)
    stream.append(X[JUNE], Y[JUNE], tier="June", **{keyword: OWNERS[JUNE]})
    tiers = {"tiers": np.arange(240) >= 80, "only_tiers": [True], keyword: OWNERS}
    due = ap.pay(X[:240], Y[:240], *TEST, amount=100, **tiers).to_frame()
    pd.testing.assert_frame_equal(reloaded(stream, tmp_path).pay(100).to_frame(), due)
    assert (due.copies["dee"], due.amount["dee"]) == (40, 0)


@pytest.mark.parametrize("named", [{"owner": "ann"}, {"ids": range(40)}])
def test_after_a_withdrawal_past_values_stand_and_later_ones_lack_the_rows(named, tmp_path):
    stream = after_may()
    may, statement = stream.history().values, stream.pay(10).to_frame()
    assert stream.withdraw(**named) == 40
    stream = reloaded(stream, tmp_path)
    pd.testing.assert_frame_equal(stream.pay(10).to_frame(), statement)
    june = stream.append(X[JUNE], Y[JUNE], owners=OWNERS[JUNE])
    due = ap.value_data(X[40:240], Y[40:240], *TEST, tiers=np.arange(200) >= 40)
    np.testing.assert_allclose(june.values, due.values[40:], atol=1e-12)
    np.testing.assert_array_equal(stream.history().values[:80], may)
    assert np.flatnonzero(~stream.kept).tolist() == list(range(40))
    stream.undo()
    assert stream.score == pytest.approx(due.scores[1])


def test_everybody_may_withdraw():
    stream = after_may()
    stream.withdraw("ann")
    stream.withdraw("bo")
    june = stream.append(X[JUNE], Y[JUNE], owners=OWNERS[JUNE])
    np.testing.assert_allclose(june.values, ap.value_data(X[JUNE], Y[JUNE], *TEST).values)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda stream: stream.withdraw("ann"), "no rows of the owner 'ann'.* It holds 'bo'"),
        (lambda stream: stream.withdraw(), "Name the owner"),
        (lambda stream: stream.undo(), "would bring the rows back"),
        (lambda stream: stream.keep([0]), "would bring the rows back"),
    ],
)
def test_withdrawn_rows_stay_out(call, words):
    stream = after_may()
    stream.withdraw("ann")
    with pytest.raises(ap.InputError, match=words):
        call(stream)


@pytest.mark.parametrize(
    "call",
    [
        lambda stream: stream.withdraw(ids=[0]),
        lambda stream: stream.pay(1),
        lambda stream: stream.append(X[JUNE], Y[JUNE], owners=OWNERS[JUNE]),
    ],
)
def test_a_stream_without_its_rows_says_how_to_begin_one(call):
    stream = ap.Stream(*TEST)
    stream.append(X[MAY], Y[MAY])
    with pytest.raises(ap.InputError, match="give owners= from its first batch on"):
        call(stream)


def test_the_command(tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(f"stream s.npz {line}".split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.out + printed.err

    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(y=Y)
    table[240:].to_csv("test.csv", index=False)
    for name, rows in ("may", MAY), ("june", JUNE):
        table[rows].assign(vendor=OWNERS[rows]).to_csv(f"{name}.csv", index=False)
    first = "may.csv --label y --test test.csv --owner vendor --amount 5"
    assert "Payout of 5.00 to 2 owners" in run(first)
    run("june.csv --amount 9 --payouts paid.csv --record audit.json --pages pages")
    assert pd.read_csv("paid.csv", index_col="owner").copies["dee"] == 40
    assert len(list(Path("pages").iterdir())) == 4
    assert "june.csv" in Path("audit.json").read_text()
    assert "Only the last batch" in run(first, status=1)
    assert "Give --amount" in run("--payouts paid.csv", status=1)
    assert "Took out 80 rows" in run("--withdraw bo")
    assert ap.load("s.npz").kept.sum() == 160


def test_a_batch_may_not_forget_its_owners(tmp_path):
    with pytest.raises(ap.InputError, match="earlier batches have owners"):
        reloaded(after_may(), tmp_path).append(X[JUNE], Y[JUNE])


def test_withdrawn_rows_earn_nothing_when_they_are_submitted_again(tmp_path):
    stream, rows = after_may(), np.r_[0:40, 80:160]
    stream.withdraw("ann")
    stream = reloaded(stream, tmp_path)
    stream.append(X[rows], Y[rows], owners=np.repeat(["ann's shell", "cy", "dee"], 40))
    shell = stream.pay(100).to_frame().loc["ann's shell"]
    assert (shell.copies, shell.amount) == (40, 0)
    assert stream.pay(100, pay_copies=True).to_frame().amount["ann's shell"] > 0


def test_rows_that_equal_withdrawn_ones_by_chance_are_no_copies():
    cells = np.random.default_rng(1).integers(3, size=(300, 2))
    y, stream = cells[:, 0] > 0, ap.Stream(cells[200:], cells[200:, 0] > 0)
    stream.append(cells[:100], y[:100], owners=["ann"] * 100)
    stream.withdraw("ann")
    stream.append(cells[100:200], y[100:200], owners=["bo"] * 100)
    assert stream.pay(100).amounts[0] == 100
