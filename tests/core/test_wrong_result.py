"""A result that is given in place of something else is named in the refusal."""

import pytest

import apportion as ap

STATEMENT = ap.payout(ap.shapley(ap.games.Airport([1, 2])), 100)


@pytest.mark.parametrize(
    "call",
    [
        ap.verdicts,
        lambda wrong: ap.payout(wrong, 1),
        lambda wrong: ap.value_data(wrong, [0, 1]),
        lambda wrong: ap.apply([[0], [1]], [0, 1], wrong),
    ],
)
def test_it_is_refused(call):
    with pytest.raises(ap.InputError, match="is a Statement"):
        call(STATEMENT)


def test_apply_notices_swapped_files(command, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n2,b\n")
    (tmp_path / "q.csv").write_text("line,x,decision\n2,1,drop\n")
    assert "no column 'decision' in t.csv" in command("apply q.csv t.csv --label y", status=1)
