"""Opening whatever apportion stored."""

from inspect import signature
from typing import Any

import apportion
from apportion.core import storage
from apportion.core.errors import InputError, option
from apportion.core.game import Game

_CLASSES = {
    "valuation": "Valuation",
    "cell valuation": "CellValuation",
    "explanation": "Explanation",
    "stream": "Stream",
    "dynamic": "Dynamic",
}


def load(
    path: storage.PathLike,
    *,
    game: Game | None = None,
    model: Any = None,
    scoring: Any = None,
    embed: Any = None,
) -> Any:
    """Open a stored result, stream or dynamic valuation.

    Parameters
    ----------
    path : path
        A file that `save` wrote, in this release or an earlier one.
    game, model, scoring, embed : optional
        Files hold no code, so a `Stream` or `Dynamic` that used your own needs it again.

    Returns
    -------
    Valuation, CellValuation, Explanation, Stream or Dynamic
        Whichever was saved.

    Examples
    --------
    >>> import tempfile, apportion as ap
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ap.shapley(ap.games.Voting([2, 1, 1], 3)).save(f"{folder}/votes.npz")
    ...     ap.load(f"{folder}/votes.npz").values.round(2)
    array([0.67, 0.17, 0.17])
    """
    kind = storage.kind_of(path)
    if kind not in _CLASSES:
        raise InputError(f"{path} holds a {kind}, not a result. Name a file written by `save`.")
    opener = getattr(apportion, _CLASSES[kind]).load
    code = {"game": game, "model": model, "scoring": scoring, "embed": embed}
    given = {keyword: item for keyword, item in code.items() if item is not None}
    if unused := given.keys() - signature(opener).parameters.keys():
        raise InputError(f"The {kind} in {path} takes no {option(min(unused))}. Leave it out.")
    return opener(path, **given)
