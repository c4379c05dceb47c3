import numpy as np
import pandas as pd
import pytest

from apportion import InputError, value_data


def passengers():
    rng = np.random.default_rng(0)
    tickets = rng.integers(10_000, 10_200, 90)
    return pd.DataFrame(
        {
            "PassengerId": range(1, 91),
            "Survived": rng.integers(0, 2, 90),
            "Name, in full": [f"Passenger {chr(65 + i % 26)}{i}" for i in range(90)],
            "Sex": rng.choice(["male", "female"], 90),
            "Ticket": [f"PC {n}" if n % 4 == 0 else str(n) for n in tickets],
            "Fare": rng.uniform(5, 80, 90),
        }
    )


def test_the_library_names_every_problem_and_one_remedy():
    X = passengers()
    y = X.pop("Survived")
    with pytest.raises(InputError) as refusal:
        value_data(X, y.where(X.index != 5))
    *lines, remedy = str(refusal.value).splitlines()
    refused = ["PassengerId", "Name, in full", "Ticket"]
    assert [line.split("'")[1] for line in lines] == ["Survived", *refused]
    assert remedy.endswith(f"X.drop(columns={refused})")
    assert len(value_data(X.drop(columns=refused), y).values) == 90


def test_the_commands_remedy_works_at_the_second_try(command):
    line = "value t.csv --label Survived"
    remedy = command(line, 1, t=passengers()).rpartition("add ")[2]
    command(f"{line} {remedy}")


def test_a_long_list_is_cut_but_not_its_remedy():
    X = pd.DataFrame({f"c{i}": [1, np.inf] for i in range(20)} | {"fine": [1, 2]})
    with pytest.raises(InputError, match=r"And 8 more.\n.*'c19'\]"):
        value_data(X, [0, 1])
