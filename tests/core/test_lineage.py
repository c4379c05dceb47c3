import numpy as np
import pytest

import apportion as ap
from apportion.cli.arguments import after_of
from apportion.core.lineage import ancestors, parse_after


def test_parents_come_before_their_children():
    parents = parse_after({"C": ["B", "B"], "B": "A", "D": []}, "ABCD", "owners")
    assert list(parents.items()) == [("B", ["A"]), ("C", ["B"])]
    assert ancestors(parents) == {"B": {"A"}, "C": {"A", "B"}}


def test_numbers_may_be_typed_as_text():
    assert parse_after({"2": ["1"], 3: 2}, np.arange(4), "owners") == {2: [1], 3: [2]}


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ({"B": ["Z"]}, "names 'Z', which is not among the owners"),
        ({"Z": ["A"]}, "names 'Z'"),
        ({"B": [["A"]]}, r"names \['A'\]"),
        ({"A": ["A"]}, "circle: 'A' after 'A'"),
        ({"A": "B", "B": "C", "C": "A"}, "circle: 'A' after 'B' after 'C' after 'A'"),
        ([("B", "A")], "is a list"),
    ],
)
def test_refusals(after, message):
    with pytest.raises(ap.InputError, match=message):
        parse_after(after, "ABC", "owners")


def test_the_flag():
    assert after_of(None) is None
    assert after_of(["B=A", ' C = A, "B, Inc."', "B=D"]) == {"B": ["A", "D"], "C": ["A", "B, Inc."]}
    for typed in "B", "B=", "=A":
        with pytest.raises(ap.InputError, match="Write --after B=A"):
            after_of([typed])
