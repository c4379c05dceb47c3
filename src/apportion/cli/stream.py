"""`apportion stream`: append a file to a stored stream, which remembers its first flags."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import apportion as ap
from apportion.cli.arguments import (
    Loaded,
    after_of,
    choose_model,
    connected,
    listed,
    load_with_owners,
    settings_of,
)
from apportion.cli.flags import (
    FileFlags,
    MethodFlags,
    ModelFlags,
    MoneyFlags,
    PlayerFlags,
    RunFlags,
    TableFlags,
    flag,
)
from apportion.cli.outputs import RESULTS, check_outputs, write_result
from apportion.cli.statements import StatementFlags, check_statement, deliver
from apportion.core.errors import InputError, option, require_choice
from apportion.core.printing import counted, printable
from apportion.models.named import MODEL_NAMES

if TYPE_CHECKING:
    from apportion.changing.stream import Stream
    from apportion.core.results import Valuation

#: Flags that the first call fixes, and flags that later calls may leave out or change.
_FIXED = (
    "test_weights", "no_scale", "text", "embed", "task", "seed", *vars(ModelFlags()),
    *vars(MethodFlags()),
)  # fmt: skip
_COLUMNS = ("label", "id", "ignore", "categories", "text", "owner", "group", "order_weights")
_USUAL = (*_COLUMNS, "task", *vars(FileFlags()))


@dataclass(frozen=True, kw_only=True)
class BatchFlags(TableFlags):
    """The batch, and on the first call the test rows."""

    train: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="The new rows, in any format that `value` reads."),
    ] = None  # type: ignore[assignment]
    test: Annotated[Path | None, flag("FILE", "Rows to score on. The first call needs them.")] = (
        None
    )
    id: Annotated[str | None, flag("COLUMN", "Names the rows. Default: running numbers.")] = None
    test_rows: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class OwnerFlags(PlayerFlags):
    """Who the players of a batch are. The batch is one tier."""

    owner: Annotated[
        str | None, flag("COLUMN", "Whose each row is. From the first call on, to pay or withdraw.")
    ] = None
    tier: None = field(default=None, init=False)
    tier_order: None = field(default=None, init=False)
    tier_period: None = field(default=None, init=False)
    only_tiers: None = field(default=None, init=False)


@dataclass(frozen=True, kw_only=True)
class StreamFlags:
    """All that it takes to value a batch."""

    table: BatchFlags
    players: OwnerFlags
    model: ModelFlags
    method: MethodFlags
    run: RunFlags
    files: FileFlags

    def memo(self) -> dict[str, Any]:
        """What a new stream remembers."""
        flags = {name: item for group in asdict(self).values() for name, item in group.items()}
        return {name: flags[name] for name in (*_FIXED, *_USUAL)}

    def after(self, memo: Mapping[str, Any], typed: Mapping[str, Any]) -> "StreamFlags":
        """These flags, with the first call's in place of those that were not typed."""
        for name in _FIXED:
            if name in typed and typed[name] != memo.get(name):
                first = f"with {option(name, memo[name])}" if memo.get(name) else "without it"
                raise InputError(
                    f"{option(name, typed[name])} would change every value: the stream began "
                    f"{first}. Leave it out, or start another stream."
                )
        usual = {name: memo[name] for name in _USUAL if name in memo and name not in typed}
        usual["ignore"] = [*(memo.get("ignore") or ()), *(typed.get("ignore") or ())]
        weights = memo.get("test_weights")
        usual["test_weights"] = weights if self.table.test else None  # the stream holds them
        if weights not in (None, "balanced") and not str(self.table.train).endswith(".npz"):
            usual["ignore"].append(f'"{weights}"')  # no feature, if a batch has that column too
        groups = {
            name: replace(group, **{key: usual[key] for key in usual if hasattr(group, key)})
            for name, group in vars(self).items()
        }
        return StreamFlags(**groups)


def run(
    context: typer.Context,
    state: Annotated[
        Path, typer.Argument(metavar="STREAM", help="The stream's .npz file, made if it is new.")
    ],
    flags: StreamFlags,
    money: MoneyFlags,
    audit: StatementFlags,
    tier: Annotated[str | None, flag("NAME", "Names the batch. Default: its number.")] = None,
    keep: Annotated[int | None, flag("N", "Keep only the N most valuable of the batch.")] = None,
    out: Annotated[Path | None, flag("FILE", "Write this batch's values.")] = None,
    history: Annotated[Path | None, flag("FILE", "Write the values of every batch.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Take a batch with only new labels or an empty column.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the last batch back.")] = False,
    amount: Annotated[str | None, flag("X", "Split this among the last batch's owners.")] = None,
    payouts: Annotated[Path | None, flag("FILE", "Write that statement.")] = None,
    withdraw: Annotated[str | None, flag("OWNER", "Take this owner's rows out.")] = None,
    withdraw_ids: Annotated[list[str] | None, flag("A,B", "Take these rows out.")] = None,
) -> None:
    """Value a file as the next batch of a stored stream. A file counts only once.

    \b
    apportion stream stream.npz monday.csv --label income --test test.csv
    apportion stream stream.npz tuesday.csv --out values.csv
    apportion stream stream.npz --history all.csv
    apportion stream stream.npz --undo
    apportion stream market.npz may.csv --label income --test test.csv --owner vendor --amount 900
    """
    from apportion.cli.summary import summary

    withdraws = withdraw is not None or bool(withdraw_ids)
    _check(state, flags, keep, [undo, withdraws], [out, history])
    files, parents = [flags.table.train, flags.table.test], after_of(audit.after)
    if amount is not None:
        check_statement(amount, money, audit, payouts, [*files, state, out, history])
    elif payouts or audit != StatementFlags() or money != MoneyFlags():
        raise InputError(f"A statement needs what there is to pay. Give {option('amount')}.")
    result = None
    with _locked(state) if flags.table.train or undo or withdraws else nullcontext():
        stream = ap.Stream.load(state) if state.exists() else None
        if stream is not None:
            flags = flags.after(stream.memo.get("flags", {}), _typed(context))
            if undo:
                stream.undo()
                _save(stream, state)
                print("Took the last batch back.")
            if withdraws:
                count = stream.withdraw(withdraw, ids=listed(withdraw_ids) or None)
                _save(stream, state)
                print(f"Took out {counted(count, 'row')}.")
        if flags.table.train is not None:
            schema = None if stream is None else _schema(stream)
            loaded = load_with_owners(flags, flags.players.owner, schema)
            stream = _new(state, flags, loaded) if stream is None else _same_tests(stream, loaded)
            result = _append(stream, state, flags, loaded, tier, keep, force)
    assert stream is not None
    id_name = flags.players.group or flags.table.id or stream.memo.get("id name", "row")
    if result is not None:
        print(summary(result, id_name, loaded.notes, is_batch=True), end="\n\n")
    print(f"{stream!r}, in {printable(state)}.")
    for path, values in (out, result), (history, stream.history() if history else None):
        if path and values:
            write_result(_with_plain_names(values), id_name, path)
            print(f"Wrote {printable(path)}.")
    if amount is not None:
        if result is not None and stream.history().tier_names[-1] != result.tier_names[0]:
            raise InputError(
                f"Only the last batch can be paid, and this is {result.tier_names[0]}. "
                f"Leave out {option('amount')}."
            )
        statement = stream.pay(amount, after=parents, **vars(money))
        print()
        deliver(statement, (), audit, payouts, files, "--payouts")


def _append(
    stream: "Stream",
    state: Path,
    flags: StreamFlags,
    loaded: Loaded,
    tier: str | None,
    keep: int | None,
    force: bool,
) -> "Valuation":
    """Value the file and store the stream, unless the stream has this batch already."""
    X, y = loaded.X, _like_classes(loaded.y, stream)
    ids: Any = False if loaded.ids is None else loaded.ids  # every file has the same line numbers
    if (result := stream.find(X, y, ids=ids)) is not None:
        print("The stream has this batch already, and is unchanged. These are its values.\n")
        return result
    earlier = len(stream), _schema(stream)
    settings = settings_of(flags.run, flags.method.method, flags.method.rule)
    with connected(flags.run):
        result = stream.append(
            X, y, tier=tier, ids=ids, owners=loaded.owners, groups=loaded.groups, force=force,
            order_weights=loaded.order_weights,
            budget=settings.budget, tol=settings.tol, max_seconds=settings.max_seconds,
            n_jobs=settings.n_jobs, checkpoint=settings.checkpoint, progress=settings.progress,
        )  # fmt: skip
    if keep is not None:
        stream.keep(result.ids[(-result.values).argsort(kind="stable")[:keep]])
    stream.memo |= {"habits": loaded.options.schema, "earlier habits": earlier}
    if ids is not False:
        stream.memo["id name"] = loaded.id_name if loaded.owners is None else flags.table.id
    _save(stream, state)
    return result


def _schema(stream: "Stream") -> Any:
    """How the stream's files were read, leaving out what a batch that was undone showed."""
    batches, earlier = stream.memo.get("earlier habits", (None, None))
    return earlier if batches == len(stream) else stream.memo.get("habits")


def _save(stream: "Stream", state: Path) -> None:
    from apportion.files.writing import naming_failure

    with naming_failure(state):
        stream.save(state, apart=True)


def _with_plain_names(result: "Valuation") -> "Valuation":
    """Names as text where batches brought both numbers and text, which no column can hold."""
    names: dict[str, Any] = {"ids": result.ids, "tier_names": result.tier_names}
    mixed = {k: v for k, v in names.items() if v.dtype == object and len(set(map(type, v))) > 1}
    return replace(result, **{key: array.astype(str) for key, array in mixed.items()})


def _new(state: Path, flags: StreamFlags, loaded: Loaded) -> "Stream":
    if loaded.X_test is None:
        raise InputError(
            f"{state} does not exist yet, and a new stream needs {option('X_test')}. "
            "Give it, or name a stream that exists."
        )
    require_choice("model", flags.model.model, MODEL_NAMES)
    choice = choose_model(flags.model, loaded)
    settings = settings_of(flags.run, flags.method.method, flags.method.rule)
    stream = ap.Stream(
        loaded.X_test, loaded.y_test, test_weights=loaded.test_weights, scale=loaded.scale,
        model=choice.model, scoring=choice.scoring, task=choice.task,
        empty_score=flags.model.empty_score, rule=settings.rule, method=settings.method,
        budget=settings.budget, tol=settings.tol, max_seconds=settings.max_seconds,
        rng=settings.rng, text=loaded.text, embed=loaded.embed, progress=settings.progress,
    )  # fmt: skip
    stream.memo["flags"] = flags.memo()
    return stream


def _same_tests(stream: "Stream", loaded: Loaded) -> "Stream":
    """The stream, unless the call names other test rows or weights than it began with."""
    import numpy as np

    from apportion.changing.new_rows import batch_problem
    from apportion.data.prepare import scoring_weights

    X, y, given = loaded.X_test, loaded.y_test, loaded.test_weights
    if X is None:
        return stream
    setup = stream.problem.data
    rows = batch_problem(stream.problem, X, _like_classes(y, stream)).data.train
    if sorted(rows.keys) != sorted(setup.scored.keys):
        raise _other_tests("rows")
    if given is not None:
        both = (scoring_weights(given, rows), rows.keys), (setup.test_weights, setup.scored.keys)
        now, first = (weights[np.lexsort((weights, keys))] for weights, keys in both)
        if not np.allclose(now, first, rtol=1e-9, atol=0):
            raise _other_tests("weights")
    return stream


def _other_tests(what: str) -> InputError:
    return InputError(
        f"These test {what} are not those that the stream began with, and would change every "
        f"value. Leave out {option('X_test')}, or start another stream."
    )


def _like_classes(y: Any, stream: "Stream") -> Any:
    """Labels as text where the stream's are: one file alone may hold only those like numbers."""
    classes = stream.problem.coding.classes if len(stream) else None
    if classes is None or not all(isinstance(label, str) for label in classes):
        return y
    return y.astype(str) if y.dtype.kind in "iu" else y


def _check(
    state: Path,
    flags: StreamFlags,
    keep: int | None,
    removals: list[bool],
    outputs: list[Path | None],
) -> None:
    used = [flags.table.train, flags.table.test, flags.run.checkpoint]
    if any(removals) and (flags.table.train is not None or not state.exists() or all(removals)):
        name = "--undo" if removals[0] else "--withdraw"
        raise InputError(f"{name} takes a stream that exists and no file. Make two calls.")
    if flags.table.train is None and (outputs[0] or keep is not None or not state.exists()):
        raise InputError(f"Name the file to append: apportion stream {state} FILE.")
    if keep is not None and keep < 0:
        raise InputError(f"{option('keep', keep)} is no count of rows. Give 0 or more.")
    if flags.table.train is not None:
        check_outputs(used, (state, [".npz"]))
    check_outputs([*used, state], *((path, RESULTS) for path in outputs))


def _typed(context: typer.Context) -> dict[str, Any]:
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {n: context.params[n] for n, s in sources.items() if s and s.name != "DEFAULT"}


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    """One call at a time. The system releases the lock however its holder ends."""
    from filelock import FileLock, Timeout

    target = state.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another call to finish with {printable(state)}.", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield
