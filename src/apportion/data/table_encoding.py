"""Encodings of tables: into a matrix, or left as a frame for a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.errors import InputError, Refusals, listing
from apportion.data.column import Sample
from apportion.data.encoding import MEASURES_DISTANCES, Encoding, Takes
from apportion.data.features import (
    FEATURES,
    Blank,
    Cycle,
    Feature,
    Measure,
    Numeric,
    OneHot,
    Rank,
    fit_features,
)
from apportion.data.inputs import BATCH, TEST, read
from apportion.data.scaling import Taming, divisors, offset_of, taming_notes
from apportion.data.suspects import leaving_out, refuse_ids, refuse_totals
from apportion.data.table import Table, as_table, plain_name
from apportion.files.spelling import DATES, NUMBERS

#: More one-hot columns than this make the result sparse.
_WIDE = 256
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class TableEncoding(Encoding):
    """A table as a float64 matrix: its numeric features first, then the one-hot columns."""

    columns: Sequence[Any]
    features: Sequence[Feature]
    scale: bool
    notes: tuple[str, ...] = ()
    #: Whether each column's first number is moved to that column's position, and the rest behind.
    in_place: bool = False

    def keyed(self, X: Any, part: str = BATCH) -> tuple[Any, Keys]:
        table = as_table(read(X, part), self.columns, part)
        refuse_totals(table)
        widths = np.array([feature.width for feature in self._one_hot], dtype=np.int64)
        width, sparse = len(self._numeric) + widths.sum(), widths.sum() > _WIDE
        order = self._order
        moved = bool((np.diff(order) < 0).any())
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
        matrix: Any = (_sparse if sparse else _dense)(numbers, ones, (table.shape[0], width))
        if moved:
            matrix = matrix[:, order].sorted_indices() if sparse else matrix.take(order, axis=1)
        return matrix, table.keys()

    def state(self) -> dict[str, Any]:
        features = [(type(feature).__name__, asdict(feature)) for feature in self.features]
        return {**vars(self), "features": features}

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
        widths = [1] * len(self._numeric) + [feature.width for feature in self._one_hot]
        features: list[Feature] = [*self._numeric, *self._one_hot]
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

    @property
    def sources(self) -> Ints:
        return np.arange(len(self.columns))


def fit_table(
    train: Table, rows: Ints | slice, test: Any, scale: bool | None, takes: Takes
) -> TableEncoding:
    """See `Encoding.fit`."""
    train.require_room(0)
    names = tuple(train.columns)
    refusals, tests = Refusals(), None
    if test is not None:
        with refusals.collected():
            tests = as_table(test, names, TEST)
    samples = {
        name: Sample(column, rows, tests.columns[name] if tests else None)
        for name, column in train.columns.items()
    }
    if takes == "frames":
        refusals.refuse()
        numeric = [sample for sample in samples.values() if scale and sample.train.holds == NUMBERS]
        features = _tamed([f for sample in numeric for f in fit_features(sample)], samples, takes)
        done = (f"Standardised {_count(features)} of numbers.",) if features else ()
        return FrameEncoding(
            names, features, bool(scale), done + _taming_notes(features), flat=train.flat
        )
    for table in filter(None, (train, tests)):
        with refusals.collected():
            refuse_totals(table)
    features = _checked_features(samples, refusals)
    if not features:
        raise InputError("No feature column has any value. Give columns that describe the rows.")
    plain = len(features) == len(names) and all(_kind(feature) == NUMBERS for feature in features)
    gaps = {name for name, sample in samples.items() if not _complete(sample)}
    own_model = takes != "encoded"
    if scale is None:
        scale = not (own_model and plain and all(sample.complete for sample in samples.values()))
    if scale:
        features = _tamed(features, samples, takes)
    notes = _notes(names, features, bool(scale), gaps) + _taming_notes(features)
    if own_model:  # its settings may refer to columns by position
        features += [Blank(name) for name, sample in samples.items() if not sample.filled]
    else:  # so that not even rounding depends on the order of the columns
        features.sort(key=lambda feature: _place(feature.name))
    return TableEncoding(names, features, bool(scale), notes, in_place=own_model)


def restore_table(state: dict[str, Any]) -> TableEncoding:
    """See `Encoding.from_state`."""
    features = [_restored(kind, **fields) for kind, fields in state["features"]]
    return (FrameEncoding if "flat" in state else TableEncoding)(**{**state, "features": features})


def _restored(feature: str, /, **fields: Any) -> Feature:
    if fields.get("taming"):
        fields["taming"] = Taming(**fields["taming"])
    return FEATURES[feature](**fields)


def _checked_features(samples: dict[Any, Sample], refusals: Refusals) -> list[Feature]:
    """The features of all columns, or one refusal of everything that is wrong."""
    features: dict[Any, Sequence[Feature]] = {}
    for name, sample in samples.items():
        with refusals.collected():
            found = fit_features(sample)
            if found and _kind(found[0]) in (NUMBERS, OneHot):
                refuse_ids(sample, categories=isinstance(found[0], OneHot))
            features[name] = found
    refused = [name for name in samples if name not in features]
    refusals.refuse(leaving_out(refused) if len(refused) > 1 and features else "")
    return [feature for found in features.values() for feature in found]


def _tamed(features: list[Feature], samples: dict[Any, Sample], takes: Takes) -> list[Feature]:
    distances = takes in MEASURES_DISTANCES
    return [
        f.tamed(samples[f.name], distances=distances) if isinstance(f, Measure) else f
        for f in features
    ]


def _taming_notes(features: list[Feature]) -> tuple[str, ...]:
    return taming_notes((f.name, f.taming) for f in features if isinstance(f, Measure) and f.taming)


def _place(name: Any) -> tuple[Any, ...]:
    return (0, name) if isinstance(name, int) else (1, str(plain_name(name)), str(name))


def _kind(feature: Feature) -> Any:
    return feature.kind if isinstance(feature, Measure) else type(feature)


def _complete(sample: Sample) -> bool:
    return all(column.present.all() for column in sample.columns)


def _notes(
    names: Sequence[Any], features: Sequence[Feature], scale: bool, gaps: set[Any]
) -> tuple[str, ...]:
    def named(*kinds: Any) -> list[Any]:
        return list(dict.fromkeys(f.name for f in features if _kind(f) in kinds))

    numeric = [feature.name for feature in features if isinstance(feature, Measure | Rank)]
    used = {feature.name for feature in features}
    steps = [
        (numeric if scale else [], "standardised {count}"),
        (named(OneHot), "one-hot encoded {count} as categories ({all})"),
        (named(Rank), "ranked the ordered categories of {names}"),
        (named(DATES), "read {names} as dates"),
        (named(Cycle), "added the time of day and of the week for {names}"),
        ([name for name in numeric if name in gaps], "filled gaps in {names} with the mean"),
        ([name for name in names if name not in used], "left out {names} for lack of values"),
    ]
    done = "; ".join(
        step.format(count=_count(chosen), names=listing(chosen, 3), all=listing(chosen, 30))
        for chosen, step in steps
        if chosen
    )
    return (f"{done[0].upper()}{done[1:]}.",) if done else ()


def _count(columns: Sequence[Any]) -> str:
    return f"{len(columns):,} column{'s' * (len(columns) != 1)}"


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
