"""How results show themselves: as text, in notebooks, and as frames."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import apportion as ap

MARKUP = "<script>alert('$1 & $2')</script>"
ROW = np.arange(80)
NAMES = [f"{MARKUP}{row}" for row in ROW]
X = pd.DataFrame({MARKUP: ROW**1.1, "other": ROW * 7 % 11 / 11}, index=NAMES)
Y = np.where(ROW >= 40, MARKUP, "plain")
ROWS = X, Y, X + 0.3, Y
TITLES = {
    "valuation": "Valuation of 80 players",
    "cells": "Valuation of 80 x 2 cells",
    "explanation": "Explanation of 6 rows, 2 features",
    "curves": "accuracy",
    "pruning": "Pruning that keeps",
    "evidence": "Evidence on dropping 0 rows",
    "statement": "Payout of 100.00 to 80 owners",
    "findings": "Findings of a report",
    "stream": "Stream of 80 rows in 1 batch",
    "dynamic": "Dynamic values after 0 updates",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    findings = ap.write_report(tmp_path_factory.mktemp("report") / "page.html", *ROWS)
    stream = ap.Stream(*ROWS[2:])
    stream.append(X, Y, tier=MARKUP)
    return {
        "valuation": findings.valuation,
        "cells": ap.value_cells(*ROWS),
        "explanation": ap.explain(lambda rows: rows.sum(axis=1), X[:6], X[6:9]),
        "curves": findings.curves,
        "pruning": findings.pruning,
        "evidence": findings.pruning.evidence,
        "statement": ap.payout(findings.valuation, 100),
        "findings": findings,
        "stream": stream,
        "dynamic": ap.Dynamic(*ROWS),
    }


@pytest.mark.parametrize("name", TITLES)
def test_a_notebook_shows_the_repr_with_users_text_as_text(results, name):
    page = ElementTree.fromstring(results[name]._repr_html_())
    assert page.find("pre/strong").text.startswith(TITLES[name])
    assert "".join(page.find("pre").itertext()) == repr(results[name])
    assert page.find(".//script") is None
    assert not any(text.count("$") > 1 for text in page.itertext())


@pytest.mark.parametrize(
    "name", ["valuation", "cells", "explanation", "curves", "pruning", "statement"]
)
def test_a_notebook_shows_the_first_rows_of_the_frame(results, name):
    page, frame = ElementTree.fromstring(results[name]._repr_html_()), results[name].to_frame()
    assert [cell.text for cell in page.iter("th")] == [*filter(None, frame.index.names), *frame]
    assert page.findtext(".//summary").startswith(f"10 of the {len(frame)} rows")
    first = [cell.text for cell in page.find(".//tbody/tr")]
    number = frame.select_dtypes(float).columns[0]
    assert f"{frame[number].iloc[0]:.4g}" in first


def test_a_notebook_shows_a_bounded_amount(results):
    ids = np.array(["x\n" * 5_000] * 80)
    long = replace(results["valuation"], ids=ids, notes=("note " * 5_000,) * 500)
    assert len(long._repr_html_()) < 20_000
    assert len(replace(long, ids=ROW)._repr_html_()) < 20_000
