import os
import shlex
from pathlib import Path

import pytest
from hypothesis import settings

from apportion.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def paper_data():
    """The folder with the paper's data, which the project does not ship."""
    folder = os.environ.get("APPORTION_DATA")
    if not folder:
        pytest.skip("APPORTION_DATA names no folder with the paper's data")
    return Path(folder)


class Printed(str):
    """What a command printed: its error if it failed, else its output. It also has both."""

    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a line of `apportion` in an empty folder, after saving any frames as CSV files."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0, **frames):
        for name, frame in frames.items():
            frame.to_csv(f"{name}.csv", index=False)
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        printed = Printed(err if status else out)
        printed.out, printed.err = out, err
        return printed

    return command
