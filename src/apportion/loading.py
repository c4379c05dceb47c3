"""Opening whatever apportion stored."""

from typing import Any

import apportion
from apportion.core import storage
from apportion.core.errors import InputError

_CLASSES = {
    "valuation": "Valuation",
    "cell valuation": "CellValuation",
    "explanation": "Explanation",
    "stream": "Stream",
    "dynamic": "Dynamic",
}


def load(path: storage.PathLike, **missing: Any) -> Any:
    """Open a stored result, stream or dynamic valuation.

    Files hold no code, so an object that used your own model or utility needs it again, by keyword.
    """
    kind = storage.kind_of(path)
    if kind not in _CLASSES:
        raise InputError(f"{path} holds a {kind}, not a result. Name a file written by `save`.")
    return getattr(apportion, _CLASSES[kind]).load(path, **missing)
