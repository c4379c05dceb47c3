import ast
import pickle
from pathlib import Path

import pytest

import apportion as ap
from apportion.cli.remedies import with_flags
from apportion.core.errors import InputError, Message, Refusals, option


@pytest.mark.parametrize(
    ("given", "keyword", "flag"),
    [
        (("X_test",), "X_test=", "--test"),
        (("tier_order", ["a", "b c"]), "tier_order=['a', 'b c']", "--tier-order 'a,b c'"),
        (("header", False), "header=False", "--no-header"),
        (("pay_copies", True), "pay_copies=True", "--pay-copies"),
        (("budget", 1), "budget=1", "--budget 1"),
    ],
)
def test_an_option_is_a_keyword_until_the_command_words_it(given, keyword, flag):
    error = pickle.loads(pickle.dumps(InputError(f"Give {option(*given)}.")))
    assert error.args == (str(error),) == (f"Give {keyword}.",)
    assert with_flags(error.message) == f"Give {flag}."


def test_the_users_own_text_is_never_reworded():
    note = Message(f"budget=5/it's.csv has 'budget=5'. Give {option('budget', 5)}.")
    assert with_flags(note) == "budget=5/it's.csv has 'budget=5'. Give --budget 5."


def test_refusals_that_are_joined_keep_their_facts():
    refusals = Refusals()
    for keyword in "tiers", "groups":
        with refusals.collected():
            raise InputError(option(keyword))
    with pytest.raises(InputError, match=r"^tiers=\ngroups=$") as caught:
        refusals.refuse()
    assert with_flags(caught.value.message) == "--tier\n--group"


def test_every_note_with_a_remedy_is_a_message():
    """Otherwise the remedy would reach the user unworded."""
    for path in Path(ap.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(function, ast.FunctionDef):
                names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
                makes_notes = {"note", "notes"} & {*names, *function.name.split("_")}
                if makes_notes and names & {"option", "remedy"}:
                    assert names & {"Message", "InputError"}, (path.name, function.name)
