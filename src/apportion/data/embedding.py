"""What `embed=` names: a pretrained model or the user's function, and the vectors it gives."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from apportion.core.arrays import Array, Keys
from apportion.core.columns import dense, untensored, widened
from apportion.core.errors import InputError, option
from apportion.core.memory import require_memory
from apportion.data.pretrained import Pretrained, VectorCache
from apportion.engine.progress import Progress

_BATCH = {"text": 256, "images": 32}


@dataclass(eq=False)
class Embedder:
    """Turns texts or images into vectors, each different one once."""

    name: str
    model: Pretrained | None  #: None for a function
    progress: bool | None = None
    function: Any = field(default=None, init=False)  #: not stored, as files hold no code
    #: The last keys and vectors of each column and table, which fitting and encoding share.
    _recent: dict[Any, tuple[Keys, Array]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, embed: Any, progress: bool | None = None) -> Self:
        """Check the user's argument, and download the model that it names."""
        if isinstance(embed, cls):
            return embed
        if isinstance(embed, str | os.PathLike):
            return cls(os.fspath(embed), Pretrained.find(embed, progress), progress)
        if not callable(function := getattr(embed, "encode", embed)):
            raise InputError(
                f"embed is a {type(embed).__name__}. Give a model's name on the Hugging Face hub, "
                "its folder, or a function. Vectors that you have already go in the features."
            )
        embedder = cls(getattr(embed, "__name__", type(embed).__name__), None, progress)
        embedder.function = function
        return embedder

    def restore(self, embed: Any) -> None:
        """After loading: take the user's function again, or the model from another place."""
        if embed is None and self.model is None:
            raise InputError(
                f"The stored values need your function {self.name}, and files hold no code. "
                "Give it again: apportion.load(path, embed=...)."
            )
        if embed is not None:
            given = Embedder.of(embed, self.progress)
            if given._identity != self._identity:
                raise InputError(
                    f"The stored values come from {self.name}, and embed is another: {given.name}. "
                    "Give the same, since other vectors would change every value."
                )
            self.model, self.function = given.model, given.function

    @property
    def _identity(self) -> str:
        return self.model.digest if self.model else self.name

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    def reads(self, kind: str) -> bool:
        """Whether it takes "text", or "images"."""
        return self.model is None or self.model.reads == kind

    def vectors(self, source: Any, kind: str, keys: Keys, item: Callable[[int], Any]) -> Array:
        """A row for each key of a `source`. `item` fetches the text or image at a position."""
        recent = self._recent.get(source)
        if recent is None or not np.array_equal(recent[0], keys):
            recent = self._recent[source] = keys, self._vectors(kind, keys, item)
        return recent[1]

    def _vectors(self, kind: str, keys: Keys, item: Callable[[int], Any]) -> Array:
        # In the order of their keys, so that the order of the rows does not even change rounding.
        distinct, first, places = np.unique(keys, return_index=True, return_inverse=True)
        unit = "texts embedded" if kind == "text" else "images embedded"
        matrix, step = None, _BATCH[kind]
        with VectorCache(self.model) as cache, Progress(self.progress, unit) as progress:
            for start in range(0, len(distinct), step):
                some = distinct[start : start + step]
                found = cache.get(some)
                if new := [at for at, vector in enumerate(found) if vector is None]:
                    vectors = self._computed([item(first[start + at]) for at in new])
                    cache.put(some[new], vectors)
                    for at, vector in zip(new, vectors, strict=True):
                        found[at] = vector
                block = np.array(found)
                if matrix is None:
                    purpose = f"Embedding {len(keys):,} rows"
                    require_memory(2 * len(keys) * block[0].nbytes, purpose, "Use fewer rows.")
                    matrix = np.empty((len(distinct), block.shape[1]), block.dtype)
                self.require_width(block, matrix.shape[1])
                matrix[start : start + step] = block
                progress.update(start + len(some), len(distinct))
        assert matrix is not None
        return matrix[places]

    def require_width(self, vectors: Array, width: int) -> None:
        """Refuse vectors of another length than earlier ones."""
        if vectors.shape[1] != width:
            raise InputError(
                f"{self.name} gave vectors of {vectors.shape[1]:,} numbers, and earlier of "
                f"{width:,}. Give {option('embed')} a function whose vectors have one length."
            )

    def _computed(self, items: list[Any]) -> Array:
        function = self.model.embed if self.model else self.function
        given = untensored(function(items))
        try:
            vectors = widened(np.asarray(dense(given)))
        except ValueError:
            found = "vectors of different lengths"
        else:
            if vectors.ndim != 2 or len(vectors) != len(items) or not vectors.size:
                found = f"an array of shape {vectors.shape}"
            elif vectors.dtype.kind not in "biuf" or not np.isfinite(vectors).all():
                found = "something other than finite numbers"
            else:
                return vectors.astype(np.promote_types(vectors.dtype, np.float32))
        raise InputError(
            f"{self.name} gave {found} for a list of {len(items):,}. Give {option('embed')} a "
            "function that returns a row of numbers for each."
        )
