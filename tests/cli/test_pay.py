from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.core import storage

pytestmark = pytest.mark.slow

VALUE = "market.csv --label y --test buyer.csv --tier stage"
PAY = "pay now.csv --label y --owner vendor --result run.npz --amount 100 --out paid.parquet"


@pytest.fixture(autouse=True)
def market(tmp_path, monkeypatch):
    """Two creators, then a packager who copies them, and a buyer's test rows."""
    monkeypatch.chdir(tmp_path)
    y = np.arange(160) % 8
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(160, 2)) + 4 * y[:, None])
    rows = rows.round(3).set_axis(["a", "b"], axis=1).assign(y=[f"class {label}" for label in y])
    train = pd.concat([rows[:24]] * 2, ignore_index=True)
    train["vendor"], train["stage"] = np.repeat(["007", "=1+1", "copier"], [16, 8, 24]), 1
    train.loc[24:, "stage"] = 2
    train.to_csv("market.csv", index=False)
    rows[24:].to_csv("buyer.csv", index=False)
    return train, rows[24:]


def amounts(path="paid.parquet"):
    return pd.read_parquet(path).set_index("owner")["amount"].to_dict()


@pytest.mark.parametrize(
    "flags", ["--owner vendor", "--owner vendor --pay-copies", "--group vendor"]
)
def test_the_command_pays_what_the_library_does(command, market, flags):
    train, test = market
    printed = command(f"pay {VALUE} {flags} --amount 1000.01 --out paid.parquet")
    groups, owners = (train.vendor, None) if "group" in flags else (None, train.vendor)
    expected = ap.pay(
        train[["a", "b"]], train.y, test[["a", "b"]], test.y, amount="1000.01", owners=owners,
        groups=groups, tiers=train.stage, pay_copies="copies" in flags,
    )  # fmt: skip
    assert amounts() == expected.to_frame()["amount"].to_dict()
    assert (amounts()["copier"] > 0) == ("copies" in flags)
    assert printed.startswith("Payout of 1,000.01 to 3 owners")


def test_a_spreadsheet_gets_exact_amounts_and_no_formula(command):
    command(f"pay {VALUE} --owner vendor --amount 100 --out paid.csv")
    written = pd.read_csv("paid.csv", dtype=str)
    assert written.owner.tolist() == ["007", "'=1+1", "copier"]
    assert str(sum(map(Decimal, written.amount))) == "100.00"


def test_the_tiers_may_be_the_owners(command):
    command(f"pay {VALUE} --ignore vendor --owner stage --amount 9 --decimals 0 --out paid.parquet")
    assert amounts() == {1: 9, 2: 0}


def test_saved_values_pay_the_same(command):
    command(f"pay {VALUE} --owner vendor --amount 100 --out paid.parquet")
    command(f"value {VALUE} --ignore vendor --out run.npz")
    command(
        "pay market.csv --label y --owner vendor --result run.npz --amount 100 --out again.parquet"
    )
    assert amounts("again.parquet") == amounts()
    command("pay run.npz --owner tier --amount 100 --out paid.parquet")
    assert amounts() == {1: 100, 2: 0}
    assert "to 48 owners" in command("pay run.npz --amount 100")


def owed(train, **options):
    """What the vendors of the rows in run.npz are due."""
    statement = ap.payout(ap.load("run.npz"), 100, owners=train.vendor, **options)
    return statement.to_frame().amount.to_dict()


def reorderings(train):
    """The last puts each copy where its original was, so that the features read as before."""
    return train, train.sample(frac=1, random_state=0), pd.concat([train[24:], train[:24]])


@pytest.mark.parametrize("role", ["feature", "ignored", "absent"])
def test_a_sorted_table_pays_the_same_owners(command, market, role):
    train, test = market
    if role == "absent":
        train.drop(columns="vendor").to_csv("market.csv", index=False)
    if role == "feature":
        test.assign(vendor="007").to_csv("buyer.csv", index=False)
    command(f"value {VALUE} --out run.npz" + " --ignore vendor" * (role == "ignored"))
    for table, flags in zip(reorderings(train), ["", "", "--ignore stage"], strict=True):
        table.assign(remark="new").iloc[:, ::-1].to_csv("now.csv", index=False)
        assert "Warning" not in command(f"{PAY} {flags}").err
        assert amounts() == owed(train)


@pytest.mark.parametrize("change", [{"a": 0.5}, {"y": "class 3"}])
def test_another_table_of_equal_length_is_refused(command, market, change):
    train, _ = market
    command(f"value {VALUE} --ignore vendor --out run.npz")
    pd.concat([train[:1].assign(**change), train[1:]]).to_csv("now.csv", index=False)
    assert "('a', 'b') are not those that run.npz valued" in command(PAY, status=1)
    assert "not by content" in command(f"{PAY} --by-id").err
    assert amounts() == owed(train)


@pytest.mark.parametrize("keyword", ["tiers", "order_weights"])
def test_identical_rows_of_different_worth_are_told_apart_or_refused(command, market, keyword):
    train, test = market
    train["name"] = [f"row {number}" for number in range(48)]
    rows = train[["a", "b"]], train.y, test[["a", "b"]], test.y
    ap.value_data(*rows, ids=train.name, **{keyword: train.stage.to_numpy()}).save("run.npz")
    for table in reorderings(train):
        table.to_csv("now.csv", index=False)
        assert "Identical rows (line" in command(PAY, status=1)
        for flags in ["--id name", "--tier stage"][: 1 + (keyword == "tiers")]:
            command(f"{PAY} {flags} --pay-copies")
            assert amounts() == owed(train, pay_copies=True)


def test_tiers_by_period_tell_identical_rows_apart(command, market):
    train, _ = market
    train["stage"] = [f"2024-0{stage}-{10 + row % 9}" for row, stage in enumerate(train.stage)]
    train.to_csv("market.csv", index=False)
    command(f"value {VALUE} --tier-period month --ignore vendor --out run.npz")
    reorderings(train)[-1].to_csv("now.csv", index=False)
    command(PAY)
    assert amounts() == owed(train)


@pytest.mark.parametrize(
    "form", [lambda X: X, lambda X: X.to_numpy(), lambda X: X.astype("float32")]
)
@pytest.mark.parametrize("labels", [int, bool, str])
def test_a_result_of_the_library_finds_its_rows(command, form, labels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 2)) / 700, columns=["a", "b"])
    table = table.assign(y=(1 * (table.a > 0)).astype(labels), vendor=list("uvw") * 20)
    table.to_csv("then.csv", index=False)
    X = form(pd.read_csv("then.csv")[["a", "b"]])
    ap.value_data(X, table.y).save("run.npz")
    table[::-1].to_csv("now.csv", index=False)
    command(PAY)
    assert amounts() == owed(table)


def test_a_table_that_pandas_read_finds_its_rows(command, market):
    market[0][:24].assign(extra=["None", "some"] * 12).to_csv("now.csv", index=False)
    table = pd.read_csv("now.csv", dtype={"vendor": str})[::-1]
    ap.value_data(table[["a", "b", "extra"]], table.y).save("run.npz")
    command(PAY)
    assert amounts() == owed(table)


def test_a_later_batch_of_a_stream_is_paid_without_ids(command, market):
    train = market[0][:24].drop(columns="stage")
    train[:8].to_csv("first.csv", index=False)
    train[8:].to_csv("second.csv", index=False)
    command("stream s.npz first.csv --label y --test buyer.csv --ignore vendor")
    command("stream s.npz second.csv --out run.npz")
    train[8:][::-1].to_csv("now.csv", index=False)
    command(PAY)
    assert amounts() == owed(train[8:])


def test_version_1_is_matched_by_id_with_a_warning(command, market):
    train = market[0].assign(name=[f"row {number}" for number in range(48)])
    train.to_csv("market.csv", index=False)
    command(f"value {VALUE} --ignore vendor --id name --out run.npz")
    state = ap.load("run.npz").state()
    del state["row_hashes"], state["origin"]
    storage.save("run.npz", "valuation", 1, state)
    train[::-1].to_csv("now.csv", index=False)
    assert "the same --id" in command(PAY, status=1)
    assert "Warning: The rows were matched with run.npz by id" in command(f"{PAY} --id name").err
    assert amounts() == owed(train)


def test_arrays_are_no_saved_result(command, market):
    train, _ = market
    np.savez("arrays.npz", X=train[["a", "b"]], y=np.arange(48) % 8, who=np.arange(48) % 3)
    assert "to 3 owners" in command("pay arrays.npz --owner who --amount 100")
    command("value arrays.npz --out run.npz")
    saved = "pay arrays.npz --owner who --amount 100 --result run.npz"
    assert "to 3 owners" in command(f"{saved} --pay-copies")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent.csv --amount 1.005", "--decimals"),
        (f"{VALUE} --owner vendor --amount -5", "at least 0"),
        (f"{VALUE} --owner vendour --amount 1", "vendour"),
        (f"{VALUE} --owner vendor --group stage --amount 1", "both say whom to pay"),
        (f"{VALUE} --owner vendor --rule banzhaf --amount 1", "--rule shapley"),
        (f"{VALUE} --owner vendor --amount 1 --out buyer.csv", "would replace"),
        ("run.npz --amount 1 --model tree", "--model would change nothing"),
        ("run.npz --amount 1 --owner vendor", "--result"),
        ("buyer.csv --label y --result run.npz --amount 1", "are not the 136 rows"),
    ],
)
def test_refusals(command, line, words):
    ap.shapley(ap.Game(len, 3)).save("run.npz")
    before = Path("buyer.csv").read_bytes()
    assert words in command(f"pay {line}", status=1)
    assert Path("buyer.csv").read_bytes() == before
