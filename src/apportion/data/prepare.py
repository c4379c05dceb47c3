"""From the user's arguments to a checked `Dataset`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints, Keys
from apportion.core.columns import as_array, column, title, weight_column
from apportion.core.errors import InputError, Refusals, option, require_choice
from apportion.core.storage import from_state
from apportion.data.dataset import Dataset, Rows, balance
from apportion.data.encoding import ContentOptions, Embed, Encoding, MatrixEncoding, Takes
from apportion.data.inputs import BATCH, TEST, TRAINING, is_table, read
from apportion.data.keys import labelled_keys
from apportion.data.labels import (
    REGRESSION,
    Labels,
    decide_task,
    gap_notes,
    spelling_notes,
    stop_notes,
    stray_stops,
    with_classes,
)
from apportion.data.pairwise import PairwiseEncoding, refuse_pairwise
from apportion.data.suspects import leak_notes


@dataclass(frozen=True, eq=False)
class Coding:
    """How a dataset's features and labels were coded, so that later rows can follow."""

    encoding: Encoding
    classes: Array | None  #: None for regression
    stops: dict[str, str]  #: labels that were read without their final full stop

    def including(self, y: Any) -> Coding:
        """The same, with any new labels added after the known ones, which keep their codes."""
        if self.classes is None:
            return self
        labels = Labels.of(y, "y", y.shape[0] if hasattr(y, "tocsr") else len(y))
        return replace(self, classes=with_classes(self.classes, labels.respelled(self.stops)))

    def rows(self, X: Any, y: Any) -> Rows:
        """Later rows, whose labels are all among the classes."""
        features, keys = self.encoding.keyed(X, BATCH)
        return _rows(
            features, keys, _labels(y, "y", X, len(keys)).respelled(self.stops), self.classes
        )


def prepare(X: Any, y: Any, X_test: Any = None, y_test: Any = None, **options: Any) -> Dataset:
    """Check and encode training and test rows. The options are those of `prepare_with_coding`."""
    return prepare_with_coding(X, y, X_test, y_test, **options)[0]


def prepare_with_coding(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    first_tier: Ints,
    test_weights: Any = None,
    scale: bool | None = None,
    task: str | None = None,
    takes: Takes = "encoded",
    complete: bool = True,
    contents: ContentOptions | None = None,
) -> tuple[Dataset, Coding]:
    """Check and encode training and test rows, and say how it was done.

    Unless the training rows are `complete`, they may lack some of the test rows' classes.
    """
    if (X_test is None) != (y_test is None):
        raise InputError("A test set needs both X_test and y_test. Give both or neither.")
    if not complete:
        refuse_pairwise(takes, "Here rows are added later")
    features = read(X, TRAINING)
    test_features = None if X_test is None else read(X_test, TEST)
    refusals = Refusals()
    with refusals.collected():
        labels, test_labels = _labels(y, "y", X, features.shape[0]), None
        if test_features is not None:
            test_labels = _labels(y_test, "y_test", X_test, test_features.shape[0])
        classes, stops = None, {}
        notes: tuple[str, ...] = ()
        if decide_task(labels, test_labels, first_tier, task) != REGRESSION:
            stops = stray_stops(labels.distinct)
            labels = labels.respelled(stops)
            classes = with_classes(None, labels)
            notes = stop_notes(stops) + spelling_notes(classes) + gap_notes(classes)
            if test_labels is not None:
                test_labels = test_labels.respelled(stops)
                classes = classes if complete else with_classes(classes, test_labels)
                test_labels.require_among(classes)
        elif task is None:
            notes = ("The target is continuous, so the task is regression.",)
    with refusals.collected():
        encoding = fit_encoding(
            features,
            test_features,
            first_tier=first_tier,
            scale=scale,
            takes=takes,
            contents=contents,
        )
    refusals.refuse()

    train, test = _rows(*encoding.keyed(features, TRAINING), labels, classes), None
    notes = encoding.notes + notes + (() if takes == "pairwise" else leak_notes(features, train.y))
    if test_labels is not None:
        test = _rows(*encoding.keyed(test_features, TEST), test_labels, classes)
    require_same_order(test_weights, "test_weights", X if test is None else X_test)
    weights = scoring_weights(test_weights, train if test is None else test)
    dataset = Dataset(train, test, classes, weights, encoding.offset, notes)
    return dataset, Coding(encoding, classes, stops)


def fit_encoding(
    X: Any,
    X_test: Any = None,
    *,
    first_tier: Ints | None = None,
    scale: bool | None = None,
    takes: Takes = "encoded",
    contents: ContentOptions | None = None,
) -> Encoding:
    """Learn from the rows `first_tier` of `X` (all by default), and from `X_test`."""
    if not isinstance(scale, bool | np.bool_ | None):
        raise InputError(f"{option('scale', scale)} is unknown. Give True, False or None.")
    train = read(X, TRAINING)
    test = None if X_test is None else read(X_test, TEST)
    rows = slice(None) if first_tier is None or len(first_tier) == train.shape[0] else first_tier
    contents = contents or ContentOptions()
    if takes == "pairwise" and not contents.given:
        return PairwiseEncoding.fit(train, test, scale)
    if not is_table(train) or takes == "pairwise":
        if contents.given:
            keyword = option("text" if contents.named else "embed")
            raise InputError(f"The features are an array of numbers. Leave out {keyword}.")
        return MatrixEncoding.fit(train, rows, test, bool(scale), takes)
    from apportion.data.table_encoding import fit_table

    return fit_table(train, rows, test, scale, takes, contents)


def restore_coding(state: dict[str, Any], embed: Embed = None) -> Coding:
    """The coding that gave this `state`, with any function of the user's handed in again."""
    encoding = restore_encoding(state["encoding"])
    embedded = [one for one in getattr(encoding, "contents", ()) if hasattr(one, "embedder")]
    if embed is not None and not embedded:
        raise InputError(f"The stored rows were not embedded. Leave out {option('embed')}.")
    for content in embedded:
        content.embedder.restore(embed)
    return from_state(Coding, state, encoding=encoding)


def restore_encoding(state: dict[str, Any]) -> Encoding:
    """The encoding that gave this `state`. Only that of a table needs pandas."""
    if "features" not in state:
        return from_state(MatrixEncoding, state)
    from apportion.data.table_encoding import FrameEncoding, TableEncoding

    return from_state(TableEncoding | FrameEncoding, state)


def row_ids(X: Any, ids: Any = None) -> Array:
    """The `ids` keyword, else the frame's index, else positions."""
    shape = getattr(X, "shape", None)
    length = (shape if shape and isinstance(shape, tuple) else read(X, TRAINING).shape)[0]
    if ids is None:
        return as_array(X.index) if hasattr(X, "iloc") else np.arange(length)
    require_same_order(ids, "ids", X)
    return column(ids, "ids", length)


def require_same_order(values: Any, keyword: str, X: Any) -> None:
    """Refuse a pandas argument that holds the rows of the frame `X` in another order.

    Matching it by position or by index would each be wrong for someone.
    """
    if not (hasattr(values, "iloc") and hasattr(X, "iloc")):
        return
    ours, theirs = values.index, X.index
    if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
        raise InputError(
            f"{title(values, keyword)} has the index of the features in another order. Match the "
            f"rows by index with {keyword}.loc[features.index], or by position with "
            f"{keyword}.to_numpy()."
        )


def scoring_weights(test_weights: Any, scored: Rows) -> Floats:
    """The user's `test_weights` as shares of the rows that are scored."""
    equal = np.full(len(scored), 1 / len(scored))
    if test_weights is None:
        return equal
    if isinstance(test_weights, str):
        require_choice("test_weights", test_weights, ["balanced"])
        if scored.y.dtype.kind == "f":
            raise InputError(
                f"{option('test_weights', 'balanced')} needs classes, and this is regression. "
                "Give one weight per test row."
            )
        return balance(equal, scored.y)
    weights = weight_column(test_weights, "test_weights", len(scored), allow_zero=True)
    if not weights.any():
        raise InputError(f"{title(test_weights, 'test_weights')} is 0 in every row. Raise one.")
    weights /= weights.max()
    return weights / weights.sum()


def _labels(y: Any, keyword: str, X: Any, length: int) -> Labels:
    require_same_order(y, keyword, X)
    return Labels.of(y, keyword, length)


def _rows(features: Any, keys: Keys, labels: Labels, classes: Array | None) -> Rows:
    y, cells = labels.coded(classes)
    return Rows(features, y, keys, labelled_keys(keys, cells))
