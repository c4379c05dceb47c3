"""Who derives from whom: `after=`, parsed and checked once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from apportion.core.errors import InputError, listing, option, shown

#: For each name, the names that come directly before it.
After: TypeAlias = Mapping[Any, Any]
#: The same for players' positions. Those who have parents are listed, each after its own.
Parents: TypeAlias = dict[int, list[int]]


def parse_after(after: After | None, names: Iterable[Any], noun: str) -> dict[Any, list[Any]]:
    """Each name's parents, with parents listed before their children.

    The user may type a name as text, and give one parent without a list. `noun` says what `names`
    are, such as "owners".
    """
    if after is None:
        return {}
    if not isinstance(after, Mapping):
        raise InputError(
            f"{option('after')} is a {type(after).__name__}. "
            "Give a dict such as {'B': ['A']}, which says that B comes after A."
        )
    names = list(dict.fromkeys(names))
    known = {str(name): name for name in names} | {name: name for name in names}

    def find(typed: Any) -> Any:
        try:
            return known[typed]
        except (KeyError, TypeError):
            raise InputError(
                f"{option('after')} names {shown(typed)}, which is not among the {noun}. "
                f"Choose from {listing(names, 10)}."
            ) from None

    parents: dict[Any, list[Any]] = {}
    for child, stated in after.items():
        several = isinstance(stated, Iterable) and not isinstance(stated, str | bytes)
        parents.setdefault(find(child), []).extend(map(find, stated if several else [stated]))
    place = {name: i for i, name in enumerate(names)}  # so that the dict's order plays no part
    parents = {n: sorted(set(parents[n]), key=place.__getitem__) for n in names if n in parents}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        circle = " after ".join(map(shown, error.args[1][::-1][:10]))
        raise InputError(
            f"{option('after')} goes in a circle: {circle}{' ...' * (len(error.args[1]) > 10)}. "
            "Take one of these links out."
        ) from None
    return {name: parents[name] for name in order if parents.get(name)}


def restricted(parents: Mapping[Any, list[Any]], places: Mapping[Any, int]) -> Parents:
    """The lineage among those who have `places`. It holds also through those who have none."""
    nearest: dict[Any, list[int]] = {}
    for child, direct in parents.items():
        found = ([places[one]] if one in places else nearest.get(one, []) for one in direct)
        nearest[child] = sorted(set().union(*found))
    return {places[child]: found for child, found in nearest.items() if found and child in places}


def ancestors(parents: Mapping[Any, list[Any]]) -> dict[Any, set[Any]]:
    """Everybody whom each name derives from, directly or not. `parents` is from `parse_after`."""
    found: dict[Any, set[Any]] = {}
    for child, direct in parents.items():
        found[child] = set(direct).union(*(found.get(parent, ()) for parent in direct))
    return found
