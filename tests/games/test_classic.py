import numpy as np
import oracle
import pytest

import apportion as ap


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (ap.games.Voting([7, 5, 3, 2, 1, 1, 1], 11), np.array([171, 87, 73, 38, 17, 17, 17]) / 420),
        (ap.games.Voting([0.1, 0.7, 0.05], 0.8), [1 / 2, 1 / 2, 0]),
        (ap.games.Airport([3, 9, 6], names=["a", "b", "c"]), [1, 5.5, 2.5]),
        (ap.games.Gloves(1, 2), [2 / 3, 1 / 6, 1 / 6]),
    ],
)
def test_known_answers_from_batches_and_from_single_coalitions(game, expected):
    np.testing.assert_allclose(ap.shapley(game).values, expected, atol=1e-12)
    np.testing.assert_allclose(oracle.semivalue(game, game.n), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("Voting", ([1, -1], 1)), ("Voting", ([1], 0)), ("Airport", ([1], "ab")), ("Gloves", (0, 1))],
)
def test_bad_input_is_refused(kind, arguments):
    with pytest.raises(ap.InputError):
        getattr(ap.games, kind)(*arguments)
