"""The flags of `apportion stream`, and which of them a stream remembers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from apportion.cli.flags import (
    FileFlags,
    MethodFlags,
    ModelFlags,
    PlayerFlags,
    RunFlags,
    TableFlags,
    flag,
)
from apportion.core.errors import InputError, option

#: Flags that the first call fixes, and flags that later calls may leave out or change.
_FIXED = ("test_weights", "no_scale", "task", "seed", *vars(ModelFlags()), *vars(MethodFlags()))
_COLUMNS = ("label", "id", "ignore", "categories", "group", "order_weights")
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
