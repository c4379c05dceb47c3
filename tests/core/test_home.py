"""In any path, ~ is the home folder."""

import pytest

import apportion as ap
from apportion import write_statements  # now, so that Matplotlib finds its cache in the true home


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_the_library_reads_and_writes_there(home):
    ap.shapley(ap.games.Voting([2, 1, 1], 3), checkpoint="~/run.npz").save("~/values.npz")
    statement = ap.payout(ap.load("~/values.npz"), 6)
    statement.write_record("~/audit.json")
    write_statements("~/pages", statement)
    stream = ap.Stream([[0], [9]], [0, 1])
    stream.append([[1], [8]], [0, 1])
    stream.save("~/s.npz", apart=True)
    assert len(ap.load("~/s.npz").history()) == 2
    written = {"run.npz", "values.npz", "audit.json", "pages", "s.npz", "s.npz.batches"}
    assert {path.name for path in home.iterdir()} == written


def test_so_does_the_command(home, command):
    (home / "t.csv").write_text("x,y\n1,a\n2,b\n")
    (home / "q.csv").write_text("line,x,decision\n2,1,drop\n")
    command("apply ~/t.csv ~/q.csv --label y --out=~/clean.csv")
    assert (home / "clean.csv").read_text() == "x,y\n2,b\n"
    assert "~$q.xlsx is no file" in command("apply ~/t.csv ~$q.xlsx --label y", status=1)
