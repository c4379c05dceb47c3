"""From groups of flags to the library's keywords."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import apportion as ap
from apportion.cli.flags import (
    FileFlags,
    MethodFlags,
    ModelFlags,
    PlayerFlags,
    RunFlags,
    TableFlags,
    ValueFlags,
)
from apportion.core.errors import InputError, listing, option
from apportion.files.options import FileRows, ReadOptions, Roles, Schema, find_name
from apportion.models.named import named_model, named_task

_CONNECT_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Loaded:
    """Files, read."""

    keywords: dict[str, Any]  #: for `value_data`: the rows, their players and their tiers
    id_name: str  #: what the players' ids are: a column's name, "line" or "row"
    notes: Sequence[str]  #: how the files were read
    habits: Schema


def load_table(
    table: TableFlags,
    players: PlayerFlags,
    files: FileFlags,
    *,
    habits: Schema | None = None,
    predicting: bool = False,
) -> Loaded:
    """Read the training and test files. See `ReadOptions.schema` and `Roles.predicting`."""
    from apportion.files.reading import read_tables

    roles = replace(_roles(table, players), predicting=predicting)
    options = ReadOptions(**asdict(files), schema=habits or {})
    tables = read_tables(table.train, table.test, roles, options)
    train, test = tables.train, tables.test
    keywords = {
        "X": train.X,
        "y": train.y,
        "X_test": test and test.X,
        "y_test": test and test.y,
        "tier_order": listed(players.tier_order) or None,
        "tier_period": players.tier_period or _whole_days(train),
        "only_tiers": listed(players.only_tiers) or None,
        "test_weights": table.test_weights,
        "test_rows": table.test_rows,
        "scale": not table.no_scale if hasattr(train.X, "columns") else None,
        "task": table.task,
        **train.named,
        **(test.named if test else {}),
    }
    id_name = _id_name(test if predicting and test else train, players.group or table.id)
    return Loaded(keywords, id_name, tables.notes, tables.schema)


def load_with_owners(flags: ValueFlags, owner: str | None) -> tuple[Loaded, Any]:
    """The files, and each row's owner unless the players are the owners."""
    group = flags.players.group
    if owner is None or owner == group:
        return load_table(flags.table, flags.players, flags.files), None
    if group is not None:
        raise InputError(
            f"{option('owner', owner)} and {option('groups', group)} both say whom to pay. Keep "
            "--owner to value single rows, or --group to value each owner's rows as one."
        )
    # Read as groups are: as names, and out of the features.
    loaded = load_table(flags.table, replace(flags.players, group=owner), flags.files)
    keywords = dict(loaded.keywords)
    owners = keywords.pop("groups")
    return replace(loaded, keywords=keywords), owners


@contextmanager
def valuing(flags: ValueFlags, loaded: Loaded) -> Iterator[dict[str, Any]]:
    """Every keyword of `value_data`, while the cluster, if there is one, is connected."""
    keywords = loaded.keywords | model_keywords(flags.model, loaded) | method_keywords(flags.method)
    with running(flags.run) as settings:
        yield keywords | settings


def model_keywords(flags: ModelFlags, loaded: Loaded) -> dict[str, Any]:
    """The model that suits the labels, and its score."""
    from apportion.models.scores import named_scoring

    stated = {"k": flags.k, "metric": flags.metric}
    neighbours: dict[str, Any] = {key: item for key, item in stated.items() if item is not None}
    task = loaded.keywords["task"] or named_task(flags.model)
    if neighbours and not flags.model.startswith("knn"):
        raise InputError(
            f"{option('model', flags.model)} has no neighbours. "
            f"Leave out {' and '.join(map(option, neighbours))}."
        )
    return {
        "model": named_model(flags.model, task or _evident_task(loaded), **neighbours),
        "scoring": flags.scoring and named_scoring(flags.scoring),
        "empty_score": flags.empty_score,
        "task": task,
    }


def method_keywords(flags: MethodFlags) -> dict[str, Any]:
    """The rule and the method."""
    name, _, numbers = flags.rule.partition(":")
    if name in ("shapley", "banzhaf", "loo") and not numbers:
        return {"rule": name, "method": flags.method}
    try:
        alpha, beta = map(float, numbers.split(",") if name == "beta" else ())
    except ValueError:
        raise InputError(
            f"{option('rule', flags.rule)} is unknown. Choose from shapley, banzhaf, loo, "
            "or beta with two numbers, as in beta:16,1."
        ) from None
    return {"rule": ap.Beta(alpha, beta), "method": flags.method}


@contextmanager
def running(flags: RunFlags) -> Iterator[dict[str, Any]]:
    """The keywords of a run, while its cluster, if it has one, is connected."""
    with ExitStack() as stack:
        if flags.scheduler:
            import joblib

            stack.enter_context(_client(flags.scheduler))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        yield {
            "budget": flags.budget,
            "tol": flags.tol,
            "max_seconds": flags.max_seconds,
            "rng": flags.seed,
            "n_jobs": flags.n_jobs,
            "checkpoint": flags.checkpoint,
            "progress": False if flags.no_progress else None,
        }


def _evident_task(loaded: Loaded) -> str:
    import numpy as np

    from apportion.data.labels import Labels, decide_task

    y, y_test = loaded.keywords["y"], loaded.keywords["y_test"]
    test = None if y_test is None else Labels.of(y_test, "y_test", len(y_test))
    return decide_task(Labels.of(y, "y", len(y)), test, np.arange(len(y)), None)


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            f"{option('scheduler')} needs Dask. Install apportion with its extra `dask`."
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or correct the address."
        ) from None


def _roles(table: TableFlags, players: PlayerFlags) -> Roles:
    named = {
        "ids": table.id,
        "groups": players.group,
        "tiers": players.tier,
        "order_weights": players.order_weights,
        "test_weights": None if table.test_weights == "balanced" else table.test_weights,
    }
    return Roles(
        table.label,
        {keyword: name for keyword, name in named.items() if name is not None},
        listed(table.ignore),
        listed(table.categories),
        tiers_by_period=players.tier_period is not None,
        task=table.task,
    )


def listed(flags: Sequence[str] | None) -> list[str]:
    """The items of a flag that may be repeated. An item that holds a comma goes in quotes."""
    rows = csv.reader(flags or (), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def column_groups(together: list[str] | None, columns: list[str]) -> list[str]:
    """The name of each column's group."""
    places = column_places(together, "together", columns)
    return [
        " + ".join(other for other in places if places[other] == places.get(name)) or name
        for name in columns
    ]


def column_places(lists: list[str] | None, keyword: str, columns: list[str]) -> dict[str, int]:
    """For each column that a repeated flag names, which of its uses does."""
    places: dict[str, int] = {}
    for place, names in enumerate(lists or ()):
        for typed in listed([names]):
            name = find_name(typed, columns) or typed
            if name not in columns or name in places:
                raise InputError(
                    f"{option(keyword)} names {name!r}{' twice' if name in places else ''}. "
                    f"Choose from the features {listing(columns, 10)}, each once at most."
                )
            places[name] = place
    return places


def _whole_days(train: FileRows) -> str | None:
    """The period that names tiers 2024-01-31, if they are all midnights."""
    tiers: Any = train.named.get("tiers")
    are_dates = hasattr(tiers, "dt") and tiers.dtype.kind == "M"
    return "day" if are_dates and tiers.dt.normalize().equals(tiers) else None


def _id_name(train: FileRows, typed: str | None) -> str:
    names = train.named.get("groups", train.named.get("ids", getattr(train.X, "index", None)))
    return getattr(names, "name", typed or "row")
