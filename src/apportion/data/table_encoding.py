"""Encodings of tables: all columns' features, as a matrix or in their frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Bools, Floats, Ints, Keys
from apportion.core.columns import dense
from apportion.core.errors import InputError, Refusals, listing, shown
from apportion.core.printing import counted
from apportion.data.contents import (
    Content,
    content_cells,
    content_kinds,
    fit_contents,
    side_by_side,
    weights,
)
from apportion.data.encoding import (
    ContentOptions,
    Encoding,
    OutlierTransform,
    Takes,
    divisors,
    offset_of,
    outlier_notes,
)
from apportion.data.features import (
    Cyclic,
    Feature,
    Numeric,
    OneHot,
    Ordinal,
    Quantity,
    Zeros,
    centre_and_spread,
    fit_features,
)
from apportion.data.inputs import BATCH, TEST, read
from apportion.data.suspects import category_notes, leaving_out, refuse_ids, refuse_totals
from apportion.data.table import ColumnSample, Table, as_table, plain_name
from apportion.files.spelling import DATES, NUMBERS, TEXT

_WIDE = 256  #: more one-hot columns than this make the result sparse
_BLOCK_ROWS = 4096
_PARTS_OF_TIME = {None: "date", 1: "time of day", 7: "time of the week"}  #: by period


@dataclass(frozen=True, eq=False)
class TableEncoding(Encoding):
    """A table as a matrix: its numeric features, then the one-hot columns, then its contents."""

    columns: Sequence[Any]
    features: Sequence[Feature]
    scale: bool
    notes: tuple[str, ...] = ()
    #: Whether each column's first number is moved to that column's position, and the rest behind.
    in_place: bool = False
    contents: Sequence[Content] = ()  #: of the columns that hold text, vectors or images
    factors: Sequence[float] = ()  #: by which each of those is multiplied

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        table = as_table(read(X, part), self.columns, part)
        refuse_totals(table)
        blocks, cells = [self._ordinary(table)] if self.features else [], {}
        for one, factor in zip(self.contents, self.factors, strict=True):
            matrix = one.matrix(column := table.columns[one.name])
            cells[one.name] = content_cells(column, one.kind, matrix)
            blocks.append(matrix if factor == 1 else matrix * factor)
        matrix, order = side_by_side(blocks), self._order
        if (np.diff(order) < 0).any():
            dense = isinstance(matrix, np.ndarray)
            matrix = matrix.take(order, axis=1) if dense else matrix[:, order].sorted_indices()
        return matrix, table.keys(cells)

    def filled(self, X: Any) -> dict[int, Bools]:
        found: dict[int, Bools] = {}
        sources, places, start = self._unmoved_sources, np.argsort(self._order), 0
        for feature in *self._numeric, *self._one_hot:
            if (fill := self._fill(feature)) is not None:
                gaps = dense(X[:, [places[start]]]).ravel() == fill
                found |= {int(sources[start]): gaps} if gaps.any() else {}
            start += getattr(feature, "width", 1)
        return found

    @property
    def times(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for feature, place in zip(self._numeric, np.argsort(self._order).tolist(), strict=False):
            if feature.kind in (DATES, Cyclic.kind):
                part = _PARTS_OF_TIME[getattr(feature, "period", None)]
                found.setdefault(f"the {part} in {shown(feature.name)}", []).append(place)
        return found

    def _fill(self, feature: Feature) -> float | None:
        """What a gap becomes in the feature's first column, if that tells it from other cells."""
        if isinstance(feature, OneHot):
            return 1.0 if feature.known[0] == "" else None
        if isinstance(feature, Cyclic) or not feature.spread:
            return None
        return 0.0 if self.scale else feature.centre

    @property
    def kinds(self) -> Mapping[Any, str] | None:
        kinds = {one.name: one.kind for one in self.contents}
        return {name: kinds[name] for name in self.columns if name in kinds}

    def _ordinary(self, table: Table) -> Any:
        widths = np.array([feature.width for feature in self._one_hot], dtype=np.int64)
        width, sparse = len(self._numeric) + widths.sum(), widths.sum() > _WIDE
        moved = bool((np.diff(self._order) < 0).any())
        table.require_room(
            8 * len(self.features)
            + (1 + moved) * (12 * len(self.features) if sparse else 8 * width)
        )
        numbers = [self._numbers(feature, table) for feature in self._numeric]
        starts = len(numbers) + np.cumsum(widths) - widths
        ones = [
            start + feature.positions(table.columns[feature.name])
            for start, feature in zip(starts, self._one_hot, strict=True)
        ]
        return (_sparse if sparse else _dense)(numbers, ones, (table.shape[0], width))

    @property
    def sources(self) -> Ints:
        return self._unmoved_sources[self._order]

    @property
    def _order(self) -> Ints:
        sources = self._unmoved_sources
        everything = np.arange(len(sources))
        if not self.in_place:
            return everything
        firsts = np.unique(sources, return_index=True)[1]
        return np.concatenate([firsts, np.delete(everything, firsts)])

    @property
    def _unmoved_sources(self) -> Ints:
        place = {name: position for position, name in enumerate(self.columns)}
        features: list[Any] = [*self._numeric, *self._one_hot, *self.contents]
        widths = [getattr(feature, "width", 1) for feature in features]
        return np.repeat([place[feature.name] for feature in features], widths)

    @property
    def offset(self) -> float:
        centres = np.array([feature.centre for feature in self._numeric])
        spreads = np.array([feature.spread for feature in self._numeric])
        return offset_of(centres, spreads) if self.scale else 0.0

    @property
    def _numeric(self) -> list[Numeric]:
        return [feature for feature in self.features if not isinstance(feature, OneHot)]

    @property
    def _one_hot(self) -> list[OneHot]:
        return [feature for feature in self.features if isinstance(feature, OneHot)]

    def _numbers(self, feature: Numeric, table: Table) -> Floats:
        values = feature.values(table.columns[feature.name])
        if np.isnan(values.min()):
            values = np.where(np.isnan(values), feature.centre, values)
        return (values - feature.centre) / divisors(feature.spread) if self.scale else values


@dataclass(frozen=True, eq=False)
class FrameEncoding(TableEncoding):
    """A table as pandas, for a model that encodes it itself. Only `features` are changed."""

    flat: bool = False  #: whether the model reads a single series

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        table = as_table(read(X, part), self.columns, part)
        frame = table.frame
        if self.features or list(frame.columns) != list(self.columns):
            frame = frame.reindex(columns=self.columns)
        for feature in self._numeric:
            values = feature.values(table.columns[feature.name])
            frame[feature.name] = (values - feature.centre) / divisors(feature.spread)
        return frame.iloc[:, 0] if self.flat else frame, table.keys()

    def filled(self, X: Any) -> dict[int, Bools]:
        return {}

    @property
    def sources(self) -> Ints:
        return np.arange(len(self.columns))

    @property
    def kinds(self) -> None:
        return None


def fit_table(
    train: Table,
    rows: Ints | slice,
    test: Any,
    scale: bool | None,
    takes: Takes,
    options: ContentOptions,
) -> TableEncoding:
    """See `prepare.fit_encoding`."""
    train.require_room(0)
    names = tuple(train.columns)
    refusals, tests = Refusals(), None
    if test is not None:
        with refusals.collected():
            tests = as_table(test, names, TEST)
    samples = {
        name: ColumnSample(column, rows, tests.columns[name] if tests else None)
        for name, column in train.columns.items()
    }
    stacked = train.flat and getattr(train.frame.iloc[0, 0], "ndim", 0) > 1
    if takes == "frames" and not (options.given or stacked):
        refusals.refuse()
        numeric = [sample for sample in samples.values() if scale and sample.train.holds == NUMBERS]
        features = [feature for sample in numeric for feature in fit_features(sample)]
        features, changes = _without_outliers(features, samples, takes)
        done = (f"Standardised {counted(len(features), 'column')} of numbers.",) if features else ()
        return FrameEncoding(names, features, bool(scale), done + changes, flat=train.flat)
    for table in filter(None, (train, tests)):
        with refusals.collected():
            refuse_totals(table)
    kinds = content_kinds(samples, options.named)
    features = _checked_features({n: s for n, s in samples.items() if n not in kinds}, refusals)
    if not features and not kinds:
        raise InputError("No feature column has any value. Give columns that describe the rows.")
    contents = fit_contents(samples, {n: kinds[n] for n in sorted(kinds, key=_place)}, options)
    plain = [feature.kind for feature in features] == [NUMBERS] * len(names)
    gaps = {c.name for sample in samples.values() for c in sample.columns if not c.present.all()}
    own_model = takes != "encoded"
    if scale is None:
        scale = not (own_model and plain and all(sample.complete for sample in samples.values()))
    features, changes = _without_outliers(features, samples, takes) if scale else (features, ())
    notes = _notes([name for name in names if name not in kinds], features, bool(scale), gaps)
    notes += changes + tuple(one.note for one in contents)
    notes += tuple(n for f in features if f.kind == TEXT for n in category_notes(samples[f.name]))
    others = len({feature.name for feature in features})
    factors, weighing = weights(contents, samples, others, bool(scale))
    if own_model:  # its settings may refer to columns by position
        features += [Zeros(name) for name, sample in samples.items() if not sample.filled]
    else:  # so that not even rounding depends on the order of the columns
        features.sort(key=lambda feature: _place(feature.name))
    return TableEncoding(
        names, features, bool(scale), notes + weighing, own_model, contents, factors
    )


def _checked_features(samples: dict[Any, ColumnSample], refusals: Refusals) -> list[Feature]:
    """The features of all columns, or one refusal of everything that is wrong."""

    def checked(name: Any) -> Sequence[Feature]:
        found = fit_features(samples[name])
        if found and found[0].kind in (NUMBERS, TEXT):
            refuse_ids(samples[name], categories=found[0].kind == TEXT)
        return found

    features = refusals.each(samples, checked)
    refused = [name for name in samples if name not in features]
    refusals.refuse(leaving_out(refused) if len(refused) > 1 and features else "")
    return [feature for found in features.values() for feature in found]


def _without_outliers(
    features: list[Feature], samples: dict[Any, ColumnSample], takes: Takes
) -> tuple[list[Feature], tuple[str, ...]]:
    """The features, changed where a few cells would set the spread, and notes that say so."""
    changed: dict[Any, Quantity] = {}
    for feature in features:
        if isinstance(feature, Quantity):
            values = samples[feature.name].gather(feature.values)
            if transform := OutlierTransform.fit(values, takes):
                moments = centre_and_spread(transform(values))
                changed[feature] = Quantity(feature.name, feature.kind, *moments, transform)
    notes = outlier_notes({f.name: f.taming for f in changed.values() if f.taming})
    return [changed.get(feature, feature) for feature in features], notes


def _place(name: Any) -> tuple[Any, ...]:
    return (0, name) if isinstance(name, int) else (1, str(plain_name(name)), str(name))


def _notes(
    names: Sequence[Any], features: Sequence[Feature], scale: bool, gaps: set[Any]
) -> tuple[str, ...]:
    def named(kind: str) -> list[Any]:
        return list(dict.fromkeys(feature.name for feature in features if feature.kind == kind))

    numeric = [feature.name for feature in features if isinstance(feature, Quantity | Ordinal)]
    used = {feature.name for feature in features}
    steps = [
        (numeric if scale else [], "standardised {count}"),
        (named(OneHot.kind), "one-hot encoded {count} as categories ({all})"),
        (named(Ordinal.kind), "ranked the ordered categories of {names}"),
        (named(DATES), "read {names} as dates"),
        (named(Cyclic.kind), "added the time of day and of the week for {names}"),
        ([name for name in numeric if name in gaps], "filled gaps in {names} with the mean"),
        ([name for name in names if name not in used], "left out {names} for lack of values"),
    ]
    done = "; ".join(
        step.format(
            count=counted(len(chosen), "column"), names=listing(chosen, 3), all=listing(chosen, 30)
        )
        for chosen, step in steps
        if chosen
    )
    return (f"{done[0].upper()}{done[1:]}.",) if done else ()


def _dense(numbers: list[Floats], ones: list[Ints], shape: tuple[int, int]) -> Floats:
    matrix = np.zeros(shape)
    for start in range(0, shape[0], _BLOCK_ROWS):  # a block stays in cache while it is filled
        rows = slice(start, start + _BLOCK_ROWS)
        block = matrix[rows]
        if numbers:
            block[:, : len(numbers)] = np.transpose([values[rows] for values in numbers])
        row_starts = np.arange(0, block.size, shape[1])
        for positions in ones:
            block.reshape(-1)[row_starts + positions[rows]] = 1.0
    return matrix


def _sparse(numbers: list[Floats], ones: list[Ints], shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    rows, stored = shape[0], len(numbers) + len(ones)
    # scikit-learn's trees and liblinear take only 32-bit indices.
    index = np.int32 if rows * stored < 2**31 else np.int64
    data = _dense(numbers, [], (rows, stored))
    data[:, len(numbers) :] = 1.0
    indices = np.empty((rows, stored), dtype=index)
    indices[:, : len(numbers)] = np.arange(len(numbers))
    indices[:, len(numbers) :] = np.transpose(ones)
    bounds = np.arange(0, data.size + 1, stored, dtype=index)
    return csr_array((data.ravel(), indices.ravel(), bounds), shape=shape)
