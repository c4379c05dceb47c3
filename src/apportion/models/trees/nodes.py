"""Fitted trees of any library as one table of nodes, with rows as their splits see them."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from apportion.core.arrays import Array, Floats, Ints
from apportion.core.memory import require_memory
from apportion.models.internals import histogram_input, histogram_nodes
from apportion.models.trees.kinds import FOREST, TREE, kind_of, single_trees, tree_input
from apportion.models.trees.saved import xgboost_categories, xgboost_model

#: A row goes left if its number is at most `threshold`. A split with `words` is on categories
#: instead, and sends left those whose bit is set in that many words from `first_word`.
#: Children count from their tree's root, and a leaf has `left` below 0.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        *((name, "i4") for name in ("column", "left", "right", "first_word", "words")),
        ("gap_left", "?"),
    ],
    align=True,
)
_LIGHTGBM_ZERO = float(np.float32(1e-35))


class UnreadableTrees(Exception):
    """The model is no sum of plain trees. The message follows "because"."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """Trees whose leaves sum to a model's raw scores, up to a constant, and some rows."""

    nodes: Array  #: of `NODE`, tree by tree
    leaves: Floats  #: (nodes, outputs of one tree): what each leaf adds
    starts: Ints  #: tree t is `nodes[starts[t]:starts[t + 1]]`
    targets: Ints  #: for each tree, which output it adds to; 0 if it adds to all
    words: Array  #: the sets of categories, as 32 bits each
    columns: Floats  #: (columns, rows): those that a split reads, with NaN for a gap
    sources: Ints  #: the place of each of these among the model's features
    rounding: float  #: of the model's own sums, relative to their terms


def has_trees(model: Any) -> bool:
    """Whether `read_ensemble` knows this kind of model."""
    return _kind(model) is not None


def read_ensemble(model: Any, X: Any) -> Ensemble:
    """The trees of a fitted model or a native booster. `X` is what it would predict on."""
    return _READERS[str(_kind(model))](model, X)


def _kind(model: Any) -> str | None:
    home, name = type(model).__module__.partition(".")[0], type(model).__name__
    general = home in _READERS and re.search("Ranker|Model|^Booster|^CatBoost$", name)
    return home if general else kind_of(model)


def _ensemble(
    nodes: Array,
    leaves: Floats,
    sizes: Iterable[int],
    features: Any,
    *,
    targets: Ints | None = None,
    words: Any = (),
    sources: Ints | None = None,
    rounding: float = 1e-9,
    absent: float = 0.0,
) -> Ensemble:
    """Of the (rows, columns) features, only those in a split are kept.

    `absent` is what a sparse matrix holds where it stores nothing.
    """
    read = np.where(nodes["left"] < 0, -1, nodes["column"]) + 1
    in_use = np.bincount(read, minlength=features.shape[1] + 1)[1:] > 0
    nodes["column"] = np.append(0, np.cumsum(in_use) - 1)[read]
    used, starts, rows = np.flatnonzero(in_use), np.cumsum([0, *sizes]), features.shape[0]
    require_memory(16 * rows * len(used), "The table", "Give fewer rows at a time.")
    if hasattr(features, "nnz"):
        cells, columns = features.tocsc()[:, used].tocoo(), np.full((len(used), rows), absent)
        columns[cells.col, cells.row] = cells.data
    else:
        columns = np.ascontiguousarray(features.T[used], float)
    return Ensemble(
        nodes=nodes,
        leaves=np.ascontiguousarray(leaves.reshape(len(nodes), -1), float),
        starts=starts,
        targets=np.zeros(len(starts) - 1, int) if targets is None else targets,
        words=np.array(words, np.uint32),
        columns=columns,
        sources=used if sources is None else sources[used],
        rounding=rounding,
    )


def _nodes(**fields: Any) -> Array:
    nodes = np.zeros(len(fields["left"]), NODE)
    for name, values in fields.items():
        nodes[name] = values
    return nodes


def _bits(categories: Any) -> Array:
    """A set of whole numbers from 0 up, as words."""
    flags = np.zeros(32 * (int(np.max(categories, initial=0)) // 32 + 1), bool)
    flags[categories] = True
    return np.packbits(flags, bitorder="little").view("<u4")


def _coded(frame: Any, known: dict[Any, Any]) -> Any:
    """A pandas frame with its categories as codes: among the `known` ones, or else its own."""
    frame = frame.copy(deep=False)
    for name in frame.select_dtypes("category"):
        column = frame[name].cat.set_categories(known.get(name, frame[name].cat.categories))
        frame[name] = column.cat.codes.where(column.notna())
    return frame.to_numpy(dtype=float, na_value=np.nan)


def _sklearn(members: list[Any], weight: float, X: Any, targets: Ints | None = None) -> Ensemble:
    trees = [member.tree_ for member in members]
    sizes = [tree.node_count for tree in trees]
    nodes, stops = np.zeros(sum(sizes), NODE), np.cumsum(sizes)
    leaves = np.empty((len(nodes), trees[0].value[0].size))
    for tree, start, stop in zip(trees, stops - sizes, stops, strict=True):
        own = nodes[start:stop]
        own["left"], own["right"] = tree.children_left, tree.children_right
        own["column"], own["threshold"] = tree.feature, tree.threshold
        own["gap_left"] = tree.missing_go_to_left
        leaves[start:stop] = weight * tree.value.reshape(len(own), -1)
    return _ensemble(nodes, leaves, sizes, tree_input(X), targets=targets)


def _forest(model: Any, X: Any) -> Ensemble:
    return _sklearn(single_trees(model), 1 / len(single_trees(model)), X)


def _gradient_boosting(model: Any, X: Any) -> Ensemble:
    if model.init not in (None, "zero"):
        raise UnreadableTrees("its trees start from another model's predictions")
    targets = np.indices(model.estimators_.shape)[1].ravel()
    return _sklearn(list(model.estimators_.flat), model.learning_rate, X, targets)


def _histogram_boosting(model: Any, X: Any) -> Ensemble:
    trees, sets = histogram_nodes(model)
    own, sizes = np.concatenate(trees), list(map(len, trees))
    earlier_sets = np.cumsum([0, *map(len, sets)])[:-1].repeat(sizes)
    words = np.concatenate(sets)
    nodes = _nodes(
        left=np.where(own["is_leaf"], -1, own["left"].astype(int)),
        right=own["right"],
        column=own["feature_idx"],
        threshold=own["num_threshold"],
        gap_left=own["missing_go_to_left"],
        first_word=words.shape[1] * (earlier_sets + own["bitset_idx"]),
        words=words.shape[1] * own["is_categorical"],
    )
    features, sources = histogram_input(model, X)
    targets = np.arange(len(trees)) % model.n_trees_per_iteration_
    return _ensemble(
        nodes, own["value"], sizes, features, targets=targets, words=words.ravel(), sources=sources
    )


def _lightgbm(model: Any, X: Any) -> Ensemble:
    """Its text lists each tree's splits and its leaves apart. Here the leaves come second."""
    booster = getattr(model, "booster_", model)
    text = booster.model_to_string().partition("\nend of trees")[0]
    if "\nis_linear=1" in text:
        raise UnreadableTrees("its leaves hold linear models")

    def field(name: str, kind: Any = int) -> Array:
        return np.fromstring(" ".join(re.findall(f"\n{name}=(.+)", text)), kind, sep=" ")

    counts = field("num_leaves")
    sizes, tree = 2 * counts - 1, np.arange(len(counts)).repeat(counts - 1)
    is_split = np.tile([True, False], len(counts)).repeat(np.c_[counts - 1, counts].ravel())
    left, right = (
        np.where(child < 0, counts[tree] - 1 + ~child, child)
        for child in (field("left_child"), field("right_child"))
    )
    column, threshold = field("split_feature"), field("threshold", float)
    decision = field("decision_type")  # bits: on categories, gaps go left, and what a gap is
    categorical, zero_is_gap, no_gaps = decision & 1 > 0, decision >> 2 == 1, decision >> 2 == 0
    gap_left = np.where(no_gaps, threshold >= 0, decision & 2 > 0) & ~categorical
    splits = _nodes(left=left, right=right, column=column, threshold=threshold, gap_left=gap_left)
    lengths = np.diff(field("cat_boundaries"))
    lengths = lengths[lengths > 0]  # each tree's boundaries start again from 0
    sets = np.cumsum([0, *field("num_cat")])[tree[categorical]] + threshold[categorical].astype(int)
    splits["words"][categorical] = lengths[sets]
    splits["first_word"][categorical] = (np.cumsum(lengths) - lengths)[sets]
    nodes, leaves = _nodes(left=np.full(len(is_split), -1)), np.zeros(len(is_split))
    nodes[is_split], leaves[~is_split] = splits, field("leaf_value", float)
    width = booster.num_model_per_iteration()
    if "\naverage_output" in text:
        leaves /= len(counts) // width
    targets, words = np.arange(len(counts)) % width, field("cat_threshold")
    features = _lightgbm_input(booster, X)
    found = _ensemble(nodes, leaves, sizes, features, targets=targets, words=words)
    for at in np.flatnonzero(np.isin(found.sources, column[zero_is_gap & ~categorical])):
        found.columns[at, np.abs(found.columns[at]) <= _LIGHTGBM_ZERO] = np.nan
    return found


def _lightgbm_input(booster: Any, X: Any) -> Any:
    if hasattr(X, "iloc"):
        known = zip(X.select_dtypes("category"), booster.pandas_categorical or (), strict=False)
        return _coded(X, dict(known))
    whole = isinstance(X, np.ndarray) and X.dtype.kind in "iu"  # which it rounds
    return X if hasattr(X, "nnz") else np.asarray(X).astype(np.float32 if whole else float)


def _xgboost(model: Any, X: Any) -> Ensemble:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    grower = xgboost_model(booster)["gradient_booster"]
    if grower["name"] == "gblinear":
        raise UnreadableTrees("it is a gblinear booster, which has no trees")
    stored = grower.get("gbtree", grower)["model"]
    trees = stored["trees"]
    if booster is not model and (best := booster.attr("best_iteration")):
        trees = trees[: stored["iteration_indptr"][int(best) + 1]]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise UnreadableTrees("its leaves hold several outputs each")

    def field(name: str) -> Array:
        return np.concatenate([tree[name] for tree in trees])

    sizes = [len(tree["left_children"]) for tree in trees]
    conditions = field("split_conditions").astype(np.float32)  # a leaf's is its value
    # Its own rule is "left if below", and "right if among the categories". So children swap there.
    left, right, swapped = field("left_children"), field("right_children"), field("split_type") > 0
    swapped &= left >= 0
    nodes = _nodes(
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        column=field("split_indices"),
        threshold=np.nextafter(conditions, -np.inf),
        gap_left=(field("default_left") > 0) ^ swapped,
    )
    words: list[int] = []
    for tree, root in zip(trees, np.cumsum([0, *sizes]), strict=False):
        sets = (tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
        for node, first, count in zip(*sets, strict=True):
            bits = _bits(tree["categories"][first : first + count])
            nodes["first_word"][root + node], nodes["words"][root + node] = len(words), len(bits)
            words.extend(bits)
    weights = np.array(grower.get("weight_drop", stored.get("weight_drop", np.ones(len(trees)))))
    found = _ensemble(
        nodes,
        conditions * weights[: len(trees)].astype(float).repeat(sizes),
        sizes,
        _xgboost_input(booster, X).astype(np.float32),
        targets=np.array(stored["tree_info"][: len(trees)], int),
        words=words,
        rounding=1e-7 * (len(trees) + 32),
        absent=np.nan,
    )
    found.columns[found.columns == np.float32(getattr(model, "missing", np.nan))] = np.nan
    return found


def _xgboost_input(booster: Any, X: Any) -> Any:
    if not hasattr(X, "columns"):
        return X
    frame = X if hasattr(X, "iloc") else X.to_pandas()
    known = xgboost_categories(booster)
    return _coded(frame, {frame.columns[at]: names for at, names in known.items()})


def _catboost(model: Any, X: Any) -> Ensemble:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        stored = json.loads(path.read_bytes())
    splits, categorical = _catboost_splits(stored["features_info"]), model.get_cat_feature_indices()
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    features = _catboost_input(X, categorical)
    if "trees" in stored:
        if categorical:
            raise UnreadableTrees("categories are read only under grow_policy='SymmetricTree'")
        trees, words = [_nested_tree(tree, splits) for tree in stored["trees"]], []
    else:
        trees = stored["oblivious_trees"]
        levels = [[split["split_index"] for split in tree["splits"] or ()] for tree in trees]
        words = _probe_categories(model, X, features, splits, levels)
        trees = [
            _symmetric_tree(splits[own[::-1]], tree["leaf_values"])
            for tree, own in zip(trees, levels, strict=True)
        ]
    nodes, leaves = (np.concatenate(parts) for parts in zip(*trees, strict=True))
    sizes = [len(own) for own, _ in trees]
    return _ensemble(nodes, leaves * stored["scale_and_bias"][0], sizes, features, words=words)


def _catboost_input(X: Any, categorical: list[int]) -> Any:
    """Each category that occurs gets a code."""
    import pandas as pd

    if hasattr(X, "nnz"):
        return X.astype(np.float32)
    frame = pd.DataFrame(X).copy(deep=False)
    for place in categorical:
        frame.isetitem(place, pd.factorize(frame.iloc[:, place])[0])
    return frame.to_numpy(np.float32, na_value=np.nan)


def _catboost_splits(info: dict[str, Any]) -> Array:
    """Its distinct splits, as it numbers them. One on categories has a word, but no set as yet."""
    if info.keys() & {"text_features", "embedding_features"}:
        raise UnreadableTrees("it reads text or embeddings")
    numbers, categories = info.get("float_features", []), info.get("categorical_features", [])
    splits = [
        (border, one["flat_feature_index"], 0, 0, 0, 0, one["nan_value_treatment"] != "AsTrue")
        for one in numbers
        for border in one["borders"] or ()
    ]
    columns = [one["flat_feature_index"] for one in categories for _ in one.get("values", ())]
    for statistic in info.get("ctrs", ()):
        first, *others = statistic["elements"]
        if others:
            raise UnreadableTrees(
                "it splits on combinations of columns, which max_ctr_complexity=1 prevents"
            )
        column = categories[first["cat_feature_index"]]["flat_feature_index"]
        columns += [column] * len(statistic["borders"])
    return np.array(splits + [(0, column, 0, 0, 0, 1, False) for column in columns], NODE)


def _probe_categories(
    model: Any, X: Any, codes: Array, splits: Array, levels: list[list[int]]
) -> list[int]:
    """Fill in the sets of `splits`. Bit k of a leaf's index says that level k sent a row right."""
    seen_at = {at: (tree, k) for tree, own in enumerate(levels) for k, at in enumerate(own)}
    words: list[int] = []
    for column in model.get_cat_feature_indices():
        if own := [at for at in seen_at if splits[at]["column"] == column]:
            one_of_each = np.unique(codes[:, column], return_index=True)[1]
            leaves = model.calc_leaf_indexes(getattr(X, "iloc", X)[one_of_each])
            for at in own:
                tree, level = seen_at[at]
                bits = _bits(np.flatnonzero(leaves[:, tree] >> level & 1 == 0))
                splits["first_word"][at], splits["words"][at] = len(words), len(bits)
                words.extend(bits)
    return words


def _symmetric_tree(splits: Array, values: list[float]) -> tuple[Array, Floats]:
    """All nodes of a level share a split. `splits` starts from the root."""
    inner = 2 ** len(splits) - 1
    nodes = _nodes(left=np.full(2 * inner + 1, -1))
    nodes[:inner] = splits.repeat(2 ** np.arange(len(splits)))
    nodes["left"][:inner], nodes["right"][:inner] = np.arange(1, len(nodes)).reshape(-1, 2).T
    leaves = np.reshape(values, (inner + 1, -1))
    return nodes, np.vstack([np.zeros_like(leaves[1:]), leaves])


def _nested_tree(root: dict[str, Any], splits: Array) -> tuple[Array, Floats]:
    found = [root]
    for node in found:
        found += [node["left"], node["right"]] if "split" in node else []
    inner = np.array(["split" in node for node in found])
    nodes = _nodes(left=np.full(len(found), -1))
    nodes[inner] = splits[[node["split"]["split_index"] for node in found if "split" in node]]
    nodes["left"][inner], nodes["right"][inner] = np.arange(1, len(nodes)).reshape(-1, 2).T
    leaves = np.zeros((len(found), np.size(found[-1]["value"])))
    leaves[~inner] = [np.ravel(node["value"]) for node in found if "split" not in node]
    return nodes, leaves


_READERS: dict[str, Callable[[Any, Any], Ensemble]] = {
    TREE: _forest,
    FOREST: _forest,
    "gradient boosting": _gradient_boosting,
    "histogram boosting": _histogram_boosting,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
}
