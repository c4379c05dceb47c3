import re
import subprocess
import sys

import pytest

import apportion
from apportion.cli.app import COMMANDS
from apportion.core.printing import table


def run(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "apportion", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_help_lists_the_commands_and_loads_no_heavy_library():
    helped = run("--help")
    assert all(name in helped.stdout for name in COMMANDS)
    assert not re.search(r"\| +(numpy|pandas|pyarrow|rich)\b", helped.stderr)


def test_version():
    assert run("--version").stdout == f"apportion {apportion.__version__}\n"


def test_control_characters_do_not_reach_the_terminal():
    assert table([["\x1b[2J\n[red]é"]]) == [r"  \x1b[2J\n[red]é"]


@pytest.mark.slow
def test_the_demo_finds_wrong_labels_and_overpaid_copies(command, tmp_path):
    shown = command("demo")
    spoiled = int(re.search(r"(\d+) labels wrong", shown)[1])
    flagged, found = map(int, re.search(r"(\d+) flagged rows, (\d+) have", shown).groups())
    assert found >= 0.9 * max(spoiled, flagged)
    assert float(re.search(r"Reseller +0% +(\S+)", shown)[1]) < 100
    assert "from vendor “Cedar” look wrong" in (tmp_path / "apportion-demo.html").read_text("utf-8")
    ordinary, asymmetric = map(float, re.findall(r"Shapley +\S+\d +(\S+\d)\n", shown))
    before, after = map(float, re.search(r"from (\S+) to (\S+)\.", shown).groups())
    assert asymmetric == pytest.approx(after - before, abs=0.002)
    assert ordinary > 10 * abs(asymmetric)
