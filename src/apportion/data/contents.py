"""Columns of text, vectors or images: which they are, and the many numbers that each becomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from apportion.core.arrays import Array, Ints, Keys
from apportion.core.errors import InputError, Message, listing, option, shown
from apportion.core.memory import require_memory
from apportion.data.embedding import Embedder
from apportion.data.encoding import ContentOptions, centres_and_spreads
from apportion.data.images import SMALL_SIDE
from apportion.data.keys import matrix_keys, text_cells
from apportion.data.suspects import all_differ
from apportion.data.table import Column, ColumnSample, Table
from apportion.data.text import Tfidf, is_free_text
from apportion.data.vectors import read_vectors, vector_width
from apportion.files.spelling import TEXT, Text

IMAGES, VECTORS = "images", "vectors"
#: Texts share so few terms that all lie at nearly one distance. Only this much tells them apart.
_TERMS_VARIANCE = 1 / 4


@dataclass(frozen=True, eq=False)
class Terms:
    """Text as TF-IDF."""

    TAG = "Terms"
    name: Any
    tfidf: Tfidf
    kind = TEXT

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return self.tfidf.width

    @property
    def note(self) -> str:
        """What it does, as a sentence."""
        return f"Read column {shown(self.name)} as free text: TF-IDF of its words and characters."

    def matrix(self, column: Column) -> Any:
        """A row for each cell."""
        return self.tfidf.transform(*_texts(column))


@dataclass(frozen=True, eq=False)
class Vectors:
    """Vectors as they were given."""

    TAG = "Vectors"
    name: Any
    width: int
    kind = VECTORS

    @property
    def note(self) -> str:
        """What it does, as a sentence."""
        return f"Read column {shown(self.name)} as vectors of {self.width:,} numbers."

    def matrix(self, column: Column) -> Array:
        """A row for each cell."""
        return read_vectors(column, self.width)


@dataclass(frozen=True, eq=False)
class Pixels:
    """Images of one size, pixel by pixel."""

    TAG = "Pixels"
    name: Any
    shape: tuple[int, ...]
    kind = IMAGES

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return int(np.prod(self.shape))

    @property
    def note(self) -> str:
        """What it does, as a sentence."""
        return Message(
            f"Compared the images in column {shown(self.name)} by their pixels "
            f"({_size(self.shape)}). For photographs, give {option('embed')} a pretrained model."
        )

    def matrix(self, column: Column) -> Array:
        """A row for each cell. Bytes are divided by 256, which rounds nothing."""
        images = [self._in_own_colours(pixels) for pixels in column.images.pixels]
        unfit = np.array([pixels is None or pixels.shape != self.shape for pixels in images])
        _refuse_images(column, unfit, f"differs in size from the others ({_size(self.shape)})")
        require_memory(4 * len(images) * self.width, f"The {column.part}'s pixels", "Use fewer.")
        single = all(pixels.dtype != np.float64 for pixels in images)
        matrix = np.empty((len(images), self.width), np.float32 if single else np.float64)
        for row, pixels in zip(matrix, images, strict=True):
            row[:] = pixels.ravel()
        matrix *= np.array([[1 / 256 if p.dtype == np.uint8 else 1] for p in images], np.float32)
        return matrix

    def _in_own_colours(self, pixels: Any) -> Any:
        if pixels is not None and (*pixels.shape, 3) == self.shape:
            return np.repeat(pixels[..., None], 3, axis=2)
        if pixels is not None and pixels.shape == (*self.shape, 3):
            return pixels.mean(axis=2).astype(pixels.dtype)
        return pixels


@dataclass(frozen=True, eq=False)
class Embedded:
    """Text or images as the vectors that a model or a function gives them."""

    TAG = "Embedded"
    name: Any
    kind: str
    embedder: Embedder
    width: int

    @property
    def note(self) -> str:
        """What it does, as a sentence."""
        return (
            f"Embedded the {self.kind} in column {shown(self.name)} with {self.embedder.name}, as "
            f"{self.width:,} numbers."
        )

    def matrix(self, column: Column) -> Array:
        """A row for each cell."""
        vectors = _embedded(column, self.kind, self.embedder)
        self.embedder.require_width(vectors, self.width)
        return vectors


Content: TypeAlias = Terms | Vectors | Pixels | Embedded


def content_kinds(samples: Mapping[Any, ColumnSample], named: Sequence[Any] = ()) -> dict[Any, str]:
    """The columns that hold TEXT, IMAGES or VECTORS. Those `named` hold the first."""
    if unknown := [name for name in named if name not in samples]:
        raise InputError(
            f"{option('text')} names {listing(unknown)}, and the features are "
            f"{listing(samples, 20)}. Choose from those."
        )
    kinds = {
        name: TEXT if name in named else _evident_kind(sample)
        for name, sample in samples.items()
        if sample.filled
    }
    return {name: kind for name, kind in kinds.items() if kind}


def content_kinds_of(table: Table) -> dict[Any, str]:
    """The `content_kinds` that all of a table's rows show."""
    return content_kinds({n: ColumnSample(c, slice(None)) for n, c in table.columns.items()})


def content_keys(table: Table) -> Keys:
    """The keys that an encoding of the table's evident contents gives its rows."""
    kinds = content_kinds_of(table)
    return table.keys({name: content_cells(table.columns[name], kinds[name]) for name in kinds})


def fit_contents(
    samples: Mapping[Any, ColumnSample], kinds: Mapping[Any, str], options: ContentOptions
) -> list[Content]:
    """How to encode the columns of these `kinds`."""
    if options.embed is not None and not {TEXT, IMAGES} & set(kinds.values()):
        raise InputError(
            f"{option('embed')} needs text or images, and no feature holds any. Leave it out, "
            f"or name a column of text with {option('text')}."
        )
    embedder = options.embedder
    if embedder and embedder.model and embedder.model.reads not in kinds.values():
        raise InputError(
            f"{embedder.name} reads {embedder.model.reads}, which no feature holds. "
            f"Give {option('embed')} a model for these data."
        )
    return [_fit(samples[name], kind, embedder) for name, kind in kinds.items()]


def weights(
    contents: Sequence[Content], samples: Mapping[Any, ColumnSample], others: int, scale: bool
) -> tuple[list[float], tuple[str, ...]]:
    """A factor for each, so that it varies as `others` standardised columns do; and a note."""
    if not (contents and scale and (others or len(contents) > 1)):
        return [1.0] * len(contents), ()
    variances = [_variance(content, samples[content.name]) for content in contents]
    factors = [(max(others, 1) / (variance or 1)) ** 0.5 for variance in variances]
    names = listing(content.name for content in contents)
    if not others:
        return factors, (f"Gave {names} equal weights.",)
    rest = f"the {others:,} other columns together" if others > 1 else "the other column"
    return factors, (f"Weighted {'each of ' * (len(contents) > 1)}{names} as much as {rest}.",)


def _variance(content: Content, sample: ColumnSample) -> float:
    """That of its encoded columns together."""
    if isinstance(content, Terms):
        return _TERMS_VARIANCE
    matrix = sample.gather(content.matrix)
    blocks = (matrix[:, start : start + 16] for start in range(0, content.width, 16))  # for memory
    return float(sum((centres_and_spreads(block)[1] ** 2).sum() for block in blocks))


def content_cells(column: Column, kind: str, vectors: Array | None = None) -> Keys:
    """One word per cell, for `column_keys`: an image's is of its content, wherever that lies."""
    if kind == VECTORS:
        if vectors is None:
            vectors = read_vectors(column, vector_width(ColumnSample(column, slice(None))) or 0)
        return matrix_keys(vectors)[0]
    return column.images.keys if kind == IMAGES else column.cells()


def side_by_side(blocks: Sequence[Any]) -> Any:
    """One matrix of all their columns; sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    dense = all(isinstance(block, np.ndarray) for block in blocks)
    size = sum(block.size for block in blocks) * (8 if dense else 24)
    require_memory(size, "Joining the encoded columns", "Use fewer rows or columns.")
    if dense:
        return np.hstack(blocks)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(b, dtype=np.float64) for b in blocks], format="csr")


def _evident_kind(sample: ColumnSample) -> str | None:
    if sample.declared or sample.filled[0].holds != TEXT:
        return None
    if sample.filled[0].images.recognises(sample.head):
        return IMAGES
    if vector_width(sample):
        return VECTORS
    if any(column.holds_objects for column in sample.columns):
        return None
    own = replace(sample, test=None)  # test rows that repeat sentences make no categories of them
    is_text = is_free_text(sample.spellings) or (all_differ(own) and is_free_text(own.spellings))
    return TEXT if is_text and not sample.spellings.strays() else None


def _fit(sample: ColumnSample, kind: str, embedder: Embedder | None) -> Content:
    name = sample.train.name
    if kind == VECTORS:
        return Vectors(name, vector_width(sample) or 0)
    if embedder and embedder.reads(kind):
        return Embedded(name, kind, embedder, _embedded(sample.train, kind, embedder).shape[1])
    if kind == IMAGES:
        return Pixels(name, _usual_shape(sample))
    texts = sample.spellings.texts
    return Terms(name, Tfidf.fit(texts, sample.test.spellings.texts if sample.test else texts[:0]))


def _usual_shape(sample: ColumnSample) -> tuple[int, ...]:
    """In colour if any image is. The first one goes ahead, to refuse photographs at once."""
    first = replace(sample.train, series=sample.train.series.iloc[:1])
    for column in first, *sample.columns:
        large = np.array([pixels is None for pixels in column.images.pixels])
        _refuse_images(column, large, f"has more pixels than {SMALL_SIDE} by {SMALL_SIDE}")
    shapes = Counter(sample.gather(_shapes))
    shape = shapes.most_common(1)[0][0]
    return (*shape, 3) if (*shape, 3) in shapes else shape


def _shapes(column: Column) -> Array:
    shapes = (pixels.shape for pixels in column.images.pixels if pixels is not None)
    return np.fromiter(shapes, object, len(column.series))


def _refuse_images(column: Column, unfit: Array, fault: str) -> None:
    column.refuse(
        unfit,
        fault,
        "Only small images of one size are compared by their pixels. Give a pretrained model, as "
        f"in {option('embed', 'facebook/dinov2-small')}.",
    )


def _size(shape: Sequence[int]) -> str:
    return " by ".join(map(str, shape))


def _texts(column: Column) -> tuple[Text, Ints]:
    """The distinct texts, and each cell's position among them. A missing one is empty."""
    column.refuse(column.nested, "is no text", "Give each row one text.")
    texts = column.spellings.texts
    places = np.where(column.codes < 0, len(texts), column.codes)
    return pa.concat_arrays([texts, pa.array([""], texts.type)]), places


def _embedded(column: Column, kind: str, embedder: Embedder) -> Array:
    source = column.name, column.part
    if kind == IMAGES:
        return embedder.vectors(source, kind, column.images.keys, column.images.picture)
    texts, places = _texts(column)
    listed = texts.to_pylist()
    return embedder.vectors(source, kind, text_cells(listed)[places], lambda r: listed[places[r]])
