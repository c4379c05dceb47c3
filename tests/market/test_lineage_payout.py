import apportion as ap


def test_a_split_of_lineage_values_warns_that_descendants_favour_their_ancestor(tmp_path):
    game = ap.games.Voting([1, 1, 0], 1)
    ap.shapley(game, after={2: [0]}).save(tmp_path / "values.npz")
    statement = ap.payout(ap.load(tmp_path / "values.npz"), 90)
    assert statement.amounts.tolist() == [60, 30, 0]
    assert "even worthless ones" in str(statement)
    assert "worthless" not in str(ap.payout(ap.shapley(game), 90))
