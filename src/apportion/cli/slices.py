"""`--by`: the columns that say where and when rows came from."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from apportion.cli.arguments import listed, load_table
from apportion.cli.flags import FileFlags, PlayerFlags, TableFlags, flag


@dataclass(frozen=True, kw_only=True)
class SliceFlags:
    """How the rows are divided into sources and periods."""

    by: Annotated[
        list[str] | None, flag("A,B", "Sources or dates to sum up by. They are no features.")
    ] = None
    period: Annotated[
        str | None, flag("PERIOD", "For dates in --by: day, week, month or year.")
    ] = None


def sliced(
    table: TableFlags, files: FileFlags, slices: SliceFlags
) -> tuple[TableFlags, dict[str, Any]]:
    """The flags with the columns of `--by` out of the features, and those columns by name."""
    names = listed(slices.by)
    if names and table.train.suffix.lower() != ".npz":
        table = replace(table, ignore=[*(table.ignore or ()), *(slices.by or ())])
    # Tiers by period are read as dates where they are dates, and else as names.
    return table, {
        name: load_table(table, PlayerFlags(tier=name, tier_period="day"), files).tiers
        for name in names
    }
