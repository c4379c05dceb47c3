"""From flags and files to the library's `Problem` and `Settings`."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import apportion as ap
from apportion.cli.flags import (
    EvidenceFlags,
    FileFlags,
    ModelFlags,
    PlayerFlags,
    RunFlags,
    TableFlags,
    ValueFlags,
)
from apportion.core.errors import InputError, listing, option
from apportion.files.options import ReadOptions, Roles, Schema, find_name
from apportion.models.named import named_model, named_task

if TYPE_CHECKING:
    from apportion.cleaning.evidence import Trial
    from apportion.core.rules import Rule
    from apportion.engine.settings import Settings
    from apportion.valuation.problem import Problem, Trees

_CONNECT_SECONDS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Loaded:
    """Files, read. Rows and columns are named as `value_data` names them."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any
    ids: Any = None
    test_ids: Any = None
    groups: Any = None
    tiers: Any = None
    order_weights: Any = None
    test_weights: Any
    tier_period: str | None
    scale: bool | None
    text: Sequence[str] | None = None
    embed: str | None = None
    task: str | None
    owners: Any = None  #: of each row, unless the players are the owners
    id_name: str  #: what the players' ids are: a column's name, "line" or "row"
    notes: Sequence[str]  #: how the files were read
    roles: Roles
    options: ReadOptions  #: with the schema that the files showed


@dataclass(frozen=True)
class ModelChoice:
    """The model that suits the labels, and its score."""

    model: Any
    scoring: Any
    task: str | None  #: if it was stated, or the model can do only one


def load_table(
    table: TableFlags,
    players: PlayerFlags,
    files: FileFlags,
    *,
    schema: Schema | None = None,
    predicting: bool = False,
    needs_label: bool = True,
) -> Loaded:
    """Read the training and test files. See `ReadOptions.schema` and `Roles.predicting`."""
    from apportion.files.folders import LABEL
    from apportion.files.reading import file_format, read_tables

    roles = replace(_roles(table, players), predicting=predicting, needs_label=needs_label)
    if file_format(table.train) == "images":
        roles = replace(roles, label=roles.label or LABEL)
    options = ReadOptions(**asdict(files), schema=schema or {})
    tables = read_tables(table.train, table.test, roles, options)
    train, test = tables.train, tables.test
    named = {"test_weights": table.test_weights, **train.named, **(test.named if test else {})}
    return Loaded(
        X=train.X,
        y=train.y,
        X_test=test and test.X,
        y_test=test and test.y,
        **named,
        tier_period=players.tier_period or _whole_days(named.get("tiers")),
        scale=not table.no_scale if hasattr(train.X, "columns") else None,
        text=tables.text or None,
        embed=table.embed,
        task=table.task,
        id_name=id_name(
            (test if predicting and test else train).X,
            named.get("groups", named.get("ids")),
            players.group or table.id,
        ),
        notes=tables.notes,
        roles=roles,
        options=replace(options, schema=tables.schema),
    )


def load_with_owners(flags: Any, owner: str | None, schema: Schema | None = None) -> Loaded:
    """`load_table` for the `flags` of a file or a stream, with the column of each row's owner."""
    group = flags.players.group
    if owner is None or owner == group:
        return load_table(flags.table, flags.players, flags.files, schema=schema)
    if group is not None:
        raise InputError(
            f"{option('owner', owner)} and {option('groups', group)} both say whom to pay. Keep "
            "--owner to value single rows, or --group to value each owner's rows as one."
        )
    # Read as groups are: as names, and out of the features.
    loaded = load_table(
        flags.table, replace(flags.players, group=owner), flags.files, schema=schema
    )
    return replace(loaded, groups=None, owners=loaded.groups)


@contextmanager
def posed(
    flags: ValueFlags, loaded: Loaded, trees: Trees, baselines: bool = False
) -> Iterator[tuple[Problem, Settings]]:
    """The problem and how to solve it, while the cluster, if there is one, is connected."""
    from apportion.data.players import Players
    from apportion.valuation.problem import Problem

    choice = choose_model(flags.model, loaded)
    settings = settings_of(flags.run, flags.method.method, flags.method.rule)
    with connected(flags.run):
        players = Players.of(
            loaded.X,
            tiers=loaded.tiers,
            tier_order=listed(flags.players.tier_order) or None,
            tier_period=loaded.tier_period,
            only_tiers=listed(flags.players.only_tiers) or None,
            order_weights=loaded.order_weights,
            groups=loaded.groups,
            ids=loaded.ids,
        )
        problem = Problem.of(
            loaded.X, loaded.y, loaded.X_test, loaded.y_test, players, settings,
            model=choice.model, scoring=choice.scoring, task=choice.task,
            empty_score=flags.model.empty_score, scale=loaded.scale, text=loaded.text,
            embed=loaded.embed, baselines=baselines,
            test_weights=loaded.test_weights, test_rows=flags.table.test_rows, trees=trees,
        )  # fmt: skip
        yield problem, settings


def choose_model(flags: ModelFlags, loaded: Loaded) -> ModelChoice:
    """The named model, as a classifier or a regressor."""
    from apportion.models.scores import named_scoring
    from apportion.models.trees.saved import load_booster

    stated: dict[str, Any] = {"k": flags.k, "metric": flags.metric}
    neighbours: dict[str, Any] = {key: item for key, item in stated.items() if item is not None}
    if neighbours and not flags.model.startswith("knn"):
        raise InputError(
            f"{option('model', flags.model)} has no neighbours. "
            f"Leave out {' and '.join(map(option, neighbours))}."
        )
    if flags.file:
        task, model = loaded.task, load_booster(flags.file)
    else:
        task = loaded.task or named_task(flags.model)
        model = named_model(flags.model, task or _evident_task(loaded), **neighbours)
    stated = {"weights": flags.weights, "radius": flags.radius}
    if by_distance := {key: item for key, item in stated.items() if item is not None}:
        if flags.model != "knn":
            raise InputError(
                f"Only {option('model', 'knn')} takes {' and '.join(map(option, by_distance))}."
            )
        model = replace(model, **by_distance)
    return ModelChoice(model, flags.scoring and named_scoring(flags.scoring), task)


def trial_of(flags: EvidenceFlags, problem: Problem, loaded: Loaded) -> Trial:
    """How pruning is tested."""
    from apportion.cleaning.evidence import Trial

    model, same_task = None, replace(loaded, task=problem.data.task)
    if flags.evidence_model:
        model = choose_model(ModelFlags(model=flags.evidence_model), same_task).model
    return Trial(flags.holdout, flags.level, model, flags.evidence_scoring)


def settings_of(flags: RunFlags, method: str, rule: str = "shapley") -> Settings:
    """What to compute, and when to stop."""
    from apportion.engine.settings import Settings

    return Settings(
        rule=_rule(rule),
        method=method,
        budget=flags.budget,
        tol=flags.tol,
        max_seconds=flags.max_seconds,
        rng=flags.seed,
        n_jobs=flags.n_jobs,
        checkpoint=flags.checkpoint,
        progress=False if flags.no_progress else None,
    )


@contextmanager
def connected(flags: RunFlags) -> Iterator[None]:
    """Send the work to the cluster, if one is named."""
    if not flags.scheduler:
        yield
        return
    import joblib

    with _client(flags.scheduler), joblib.parallel_config(backend="dask"):
        yield


def id_name(X: Any, ids: Any, typed: str | None) -> str:
    """What the rows' names are called: their column, or else "line" or "row"."""
    return getattr(getattr(X, "index", None) if ids is None else ids, "name", typed or "row")


def listed(flags: Sequence[str] | None) -> list[str]:
    """The items of a flag that may be repeated. An item that holds a comma goes in quotes."""
    rows = csv.reader(flags or (), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def after_of(flags: Sequence[str] | None) -> dict[str, list[str]] | None:
    """The keyword `after`, from uses of its flag such as `B=A` and `D=B,C`."""
    after: dict[str, list[str]] = {}
    for typed in flags or ():
        child, _, rest = typed.partition("=")
        if not (child.strip() and (parents := listed([rest]))):
            raise InputError(
                f"{option('after', typed)} cannot be read. Write --after B=A to say that B comes "
                "after A, or --after C=A,B, and repeat the flag for more."
            )
        after.setdefault(child.strip(), []).extend(parents)
    return after or None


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


def _rule(typed: str) -> Rule | str:
    name, _, numbers = typed.partition(":")
    if name in ("shapley", "banzhaf", "loo", "least_core") and not numbers:
        return name
    try:
        alpha, beta = map(float, numbers.split(",") if name == "beta" else ())
    except ValueError:
        raise InputError(
            f"{option('rule', typed)} is unknown. Choose from shapley, banzhaf, loo, least_core, "
            "or beta with two numbers, as in beta:16,1."
        ) from None
    return ap.Beta(alpha, beta)


def _evident_task(loaded: Loaded) -> str:
    import numpy as np

    from apportion.data.labels import Labels, decide_task

    y, y_test = loaded.y, loaded.y_test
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
        listed(table.text),
        tiers_by_period=players.tier_period is not None,
        task=table.task,
    )


def _whole_days(tiers: Any) -> str | None:
    """The period that names tiers 2024-01-31, if they are all midnights."""
    are_dates = hasattr(tiers, "dt") and tiers.dtype.kind == "M"
    return "day" if are_dates and tiers.dt.normalize().equals(tiers) else None
