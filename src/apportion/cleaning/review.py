"""Which labels are wrong?"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.cleaning.evidence import HOLDOUT, Choices, Trial, choices, on_held_rows, set_aside
from apportion.cleaning.leaks import hiding_notes
from apportion.cleaning.reviewed import Review
from apportion.cleaning.slices import Division
from apportion.core.arrays import Array, Bools, ColumnLike, Ints, Keys, Seed, TableLike
from apportion.core.errors import InputError, Message, listing, option
from apportion.core.memory import require_memory
from apportion.data.copies import copied_rows
from apportion.data.dataset import Dataset, Rows
from apportion.data.encoding import Embed, Encoding, Names
from apportion.data.labels import Labels
from apportion.data.mapped import selected, stacked
from apportion.data.players import Players
from apportion.data.prepare import require_same_order, row_ids
from apportion.data.suspects import HIDES_ERRORS
from apportion.engine.progress import Progress
from apportion.engine.settings import Settings
from apportion.models.adapters import GameOptions, adapt, training_features
from apportion.models.scores import Scoring
from apportion.valuation.problem import Problem
from apportion.valuation.retraining import shares

if TYPE_CHECKING:
    from apportion.cleaning.noise import Noise

_LEAST_ROWS = 10
_SAMPLE_ROWS = 2000  #: that show what kind of labels and columns a table has


def review(
    X: TableLike | None,
    y: ColumnLike,
    X_test: TableLike | None = None,
    y_test: ColumnLike | None = None,
    *,
    model: Any = None,
    probabilities: TableLike | None = None,
    groups: ColumnLike | None = None,
    ids: ColumnLike | None = None,
    scoring: Scoring = None,
    holdout: float = HOLDOUT,
    level: float = 0.95,
    scale: bool | None = None,
    text: Names = None,
    embed: Embed = None,
    task: str | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Review:
    """Give each row the chance that its label is wrong, and a better label.

    Several kinds of model predict each row from the others. Their pooled belief, and the rate of
    wrong labels that fits it best, give the chances.

    Parameters
    ----------
    X, y : table and column
        The rows to review, as for `value_data`. Labels may be classes or quantities. `X` may be
        None if there are `probabilities`, or precomputed distances from a test set.
    X_test, y_test : table and column, optional
        Rows whose labels you trust. Only they can show errors that follow a pattern.
    model : estimator, optional
        The model that you ship. It joins the others, and is retrained for the evidence, which by
        default is about five nearest neighbours.
    probabilities : table, optional
        Your own out-of-fold predictions, which join the others: a column for each class, named by
        it or in sorted order, or one column of targets. Rows for `X_test` follow those for `X`.
    groups : column, optional
        Rows of one group, such as a patient's, never vouch for each other. Nor do copies.
    scoring : str, callable or Probability, optional
        The score that decides in the evidence. By default accuracy or R².
    holdout : float, default 1/3
        The share of the trusted rows, or else of all rows, that a trial run sets aside for the
        evidence. 0 spares the trial. The chances are the same either way.
    level : float, default 0.95
        The confidence of the intervals.
    ids, scale, text, embed, task
        As for `value_data`, except that small whole numbers are quantities if they scatter as
        counts do, and no `model`, `probabilities` or `scoring` takes them for classes.
    rng, n_jobs, progress
        The run, as for `shapley`.

    Returns
    -------
    Review
        Each row's `chance`, whether it is `flagged`, its `suggested` label, and the `evidence`.

    Notes
    -----
    As many rows are flagged as make the expected F1 highest, and none with a chance under 0.1. Rare
    classes are protected: a row needs a higher chance to be flagged if it looks like its rare
    class, and a lower one if it would join a rarer class. A class is judged only as far as the
    features predict it, and a note names those that are not judged.

    A row that is among the trusted rows takes its label from there.

    Examples
    --------
    >>> import numpy as np, apportion as ap
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + 6 * (np.arange(200) % 2)[:, None]
    >>> y = np.array(["cat", "dog"] * 100)
    >>> y[[7, 20]] = "cat", "dog"
    >>> review = ap.review(X, y, holdout=0)
    >>> np.flatnonzero(review.flagged).tolist(), review.suggested[review.flagged].tolist()
    ([7, 20], ['dog', 'cat'])
    """
    settings = Settings(rng=rng, n_jobs=n_jobs, progress=progress).seeded()
    trial, task = Trial(holdout, level, model, scoring), task or adapt(model).task
    if X is None and X_test is None and probabilities is not None:
        X, trial = probabilities, Trial(0, level)  # nothing can be retrained
    pairwise, X = model if X is None else None, training_features(X, X_test, model)
    problem = Problem.of(
        X, y, X_test, y_test, Players.of(X, groups=groups, ids=ids), settings, model=pairwise,
        scale=scale, text=text, embed=embed, task=task,
    )  # fmt: skip
    if task is None and scoring is None and probabilities is None:
        problem = heeding_counts(problem, y, settings)
    return review_of(problem, settings, trial, probabilities, ids)


def heeding_counts(problem: Problem, y: Any, settings: Settings) -> Problem:
    """With numeric targets in place of classes, if the user's labels `y` turn out to be counts."""
    data = problem.data
    if data.classes is None or problem.model.takes == "pairwise":
        return problem
    if not Labels.of(y, "y", len(data.train)).numeric:
        return problem
    from apportion.cleaning.counts import are_counts, as_targets, possible_counts

    possible = np.flatnonzero(possible_counts(data.labels(data.train.y)))
    if len(possible) < _LEAST_ROWS:
        return problem
    rows = data.train.take(possible[_sample(data.train.keys[possible])])
    found = are_counts(rows.X, data.labels(rows.y), _units(rows, None), settings.n_jobs)
    return as_targets(problem) if found else problem


def _sample(keys: Keys) -> Ints:
    """Some rows in a random order, which depends on neither their own order nor the seed."""
    return np.random.default_rng(0).permutation(np.argsort(keys))[:_SAMPLE_ROWS]


def review_of(
    problem: Problem,
    settings: Settings,
    trial: Trial,
    probabilities: Any = None,
    ids: Any = None,
    *,
    seeks_leaks: bool = True,
) -> Review:
    """As `review`. Groups are the problem's players, and `ids` name the rows of those."""
    if problem.model.takes == "pairwise" and not problem.data.train.X.size:
        return _seen_from_tests(problem, settings, trial, probabilities, ids)
    judge, players = trial.judge(problem), problem.players
    groups = players.of_row if players.grouped else None
    names = row_ids(problem.given, ids) if players.grouped else players.ids
    problem, encoding = problem.encoded_for(adapt(problem.model.knn))
    problem = replace(problem, options=GameOptions())
    problem = problem.with_rows(problem.data.train, Players.of(problem.given, ids=names))
    problem = replace(problem, players=replace(problem.players, id_name=players.id_name))
    data = problem.data
    _require_reviewable(data)
    stated = [] if probabilities is None else [_stated(probabilities, problem)]

    rows = data.train if data.test is None else _stacked(data.train, data.test)
    sure = np.arange(len(rows)) >= len(data.train)
    units = _units(rows, groups)
    if groups is not None and not np.ptp(units[~sure]):
        raise InputError(
            "All rows are in one group, or in groups that share copies, so none may judge another. "
            f"Remove the copies, or leave out {option('groups')}."
        )
    held, notes = set_aside(problem, trial.holdout, settings.generator(), units[~sure])
    own = None if trial.model is None else judge
    if stated and data.classes is not None and (stated[0].argmax(axis=1) == rows.y).all():
        notes.append(_echo_note())

    gaps = list(encoding.filled(rows.X).values()) if data.classes is None else []

    def noise_of(taken: Ints, stated: list[Array]) -> Noise:
        return _noise(data, rows, taken, units, own, stated, gaps, settings)

    evidence: Choices | None = None
    with Progress(settings.progress, "reviews") as shown:
        shown.update(0, runs := 2 if held.any() else 1)
        noise = _confirmed(noise_of(np.arange(len(rows)), stated), problem)
        shown.update(1, runs)
        if held.any():
            is_trial_run = data.test is None
            taken = np.flatnonzero(~held if is_trial_run else ~np.append(sure[~sure], held))
            tried = noise_of(taken, [])
            keep = ~tried.flagged()
            held_out = on_held_rows(judge, held)
            evidence = choices(
                held_out, keep, tried.suggested, trial.level, is_trial_run, settings.n_jobs
            )
            notes.insert(0, _trial_note(held, is_trial_run, bool(stated)))
            shown.update(2, runs)
    if seeks_leaks and problem.given is not probabilities and problem.model.takes != "pairwise":
        notes = [*_leak_notes(data, encoding, units, noise, settings), *notes]
    again = partial(_blind_to, replace(problem, players=players), settings, trial.level)
    model = judge.model.name
    return Review.of(problem, settings, noise, evidence, model, trial.level, notes, again)


def _seen_from_tests(
    problem: Problem, settings: Settings, trial: Trial, probabilities: Any, ids: Any
) -> Review:
    """With no distances among the rows, those to the test rows are their features."""
    data, judge = problem.data, trial.judge(problem)
    if not isinstance(data.scored.X, np.ndarray):
        raise InputError(
            "A sparse X_test says too little of the rows to review them. Give every distance in "
            "it, or give X, the square matrix of the distances among the training rows."
        )
    y = data.train.y if data.classes is None else data.classes[data.train.y]
    seen = Problem.of(data.scored.X.T, y, None, None, problem.players, settings, task=data.task)
    stated = None if probabilities is None else _stated(probabilities, problem)[: len(y)]
    found = review_of(seen, settings, Trial(0, trial.level), stated, ids, seeks_leaks=False)
    note = "Without X, rows were compared by their distances to the test rows."
    found = replace(found, model=judge.model.name, notes=(note, *found.notes))
    if not trial.holdout:
        return found
    tried = choices(
        judge, ~found.flagged, found._noise.suggested, trial.level, False, settings.n_jobs
    )
    return replace(found, evidence=tried)


def _blind_to(problem: Problem, settings: Settings, level: float, division: Division) -> Review:
    return review_of(division.hidden_from(problem), settings, Trial(0, level), seeks_leaks=False)


def _leak_notes(
    data: Dataset, encoding: Encoding, units: Ints, seen: Noise, settings: Settings
) -> list[str]:
    """About columns that hide wrong labels, unless a note names one already."""
    if any(HIDES_ERRORS in note for note in data.notes):
        return []
    some = _sample(data.train.keys)

    def noise_of(rows: Rows) -> Noise:
        return _noise(data, rows, np.arange(len(rows)), units[some], None, [], [], settings)

    return hiding_notes(data.train.take(some), encoding, seen, noise_of)


def _noise(
    data: Dataset,
    rows: Rows,
    taken: Ints,
    units: Ints,
    own: Problem | None,
    stated: list[Array],
    gaps: list[Bools],
    settings: Settings,
) -> Noise:
    """About the training rows among those `taken`, whatever order they came in."""
    from apportion.cleaning.members import Members  # these load scikit-learn
    from apportion.cleaning.suspicion import label_noise

    rng, classes = settings.generator(), 0 if data.classes is None else len(data.classes)
    content = taken >= len(data.train), units[taken], rows.y[taken], rows.feature_keys[taken]
    order = np.lexsort(content)
    # Identical rows of one unit are one piece of evidence.
    is_new = np.append(True, np.any([np.diff(one[order]) != 0 for one in content], axis=0))
    mix = rng.permutation(is_new.sum())
    shuffled, place = taken[order[is_new]][mix], np.argsort(mix)[is_new.cumsum() - 1]
    y, sure = rows.y[shuffled], shuffled >= len(data.train)
    members = Members(
        selected(rows.X, shuffled), y, classes, _dealt(units[shuffled], y, sure), np.ones(len(y)),
        int(rng.integers(2**31)), settings.n_jobs,
    )  # fmt: skip
    theirs = [one[shuffled] for one in stated]
    if own is not None:
        theirs.append(_own_predictions(own, shuffled, members.folds))
    noise = label_noise(members, sure, theirs, [one[shuffled] for one in gaps])
    return noise.take(place[np.argsort(order)][~content[0]])


def _units(rows: Rows, groups: Ints | None) -> Ints:
    """A number for each row, which copies share, and rows of one group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, copies = len(rows), np.flatnonzero(copied_rows(rows))
    groups = np.zeros(0, dtype=int) if groups is None else groups
    points = np.unique(rows.feature_keys[copies], return_inverse=True)[1]
    links = np.append(np.arange(len(groups)), copies), np.append(groups, count + points) + count
    graph = coo_array((np.ones(len(links[0])), links), (3 * count, 3 * count))
    units = connected_components(graph, directed=False)[1][:count]
    # Numbered by their content, so that the rows' order plays no part.
    order = np.lexsort((rows.y, rows.feature_keys))
    _, first, unit_of = np.unique(units[order], return_index=True, return_inverse=True)
    return first[unit_of][np.argsort(order)]


def _dealt(units: Ints, y: Array, sure: Bools) -> Ints:
    """The units renumbered class by class, so that folds which take them in turn share each."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    strata = y[first] if y.dtype.kind != "f" else np.zeros(len(first))
    return np.argsort(np.lexsort((first, strata, sure[first])))[unit_of]


def _stacked(first: Rows, second: Rows) -> Rows:
    if hasattr(first.X, "iloc"):
        import pandas as pd

        X = pd.concat([first.X, second.X])
        if hasattr(X, "columns"):  # categories that differ would become text
            X = X.astype(dict.fromkeys(first.X.select_dtypes("category"), "category"))
    elif hasattr(first.X, "tocsr"):
        from scipy.sparse import vstack

        X = vstack([first.X, second.X], format="csr")
    else:
        X = stacked(first.X, second.X)
    fields = ("y", "feature_keys", "keys")
    return Rows(X, *(np.append(getattr(first, name), getattr(second, name)) for name in fields))


def _own_predictions(own: Problem, rows: Ints, folds: Ints) -> Array:
    """What the user's model predicts for each of these rows, when trained on the other folds."""
    data = own.data
    both = data.train if data.test is None else _stacked(data.train, data.test)
    found = np.zeros((len(rows), 1 if data.classes is None else len(data.classes)))
    # A precomputed matrix has no columns for the trusted rows.
    teaches = (rows < len(data.train)) | (own.model.takes != "pairwise")
    for fold in np.unique(folds):
        train, asked = both.take(rows[teaches & (folds != fold)]), both.take(rows[folds == fold])
        equal = np.full(len(asked), 1 / len(asked))
        part = replace(data, train=train, test=asked, test_weights=equal)
        found[folds == fold] = shares(part, own.model.as_shipped)
    return found


def _stated(probabilities: Any, problem: Problem) -> Array:
    """The user's predictions, checked, with a column for each class in order."""
    data, name = problem.data, option("probabilities")
    require_same_order(probabilities, "probabilities", problem.given)
    labels = [] if data.classes is None else list(map(str, data.classes.tolist()))
    named = {str(column): column for column in getattr(probabilities, "columns", ())}
    if labels and set(labels) <= set(named):
        probabilities = probabilities[[named[label] for label in labels]]
    elif len(set(labels) & set(named)) and list(named) != list(map(str, range(len(named)))):
        raise InputError(
            f"{name} has no column for {listing(sorted(set(labels) - set(named)))}. Add it."
        )
    try:
        found = np.array(probabilities, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers alone ({error}).") from None
    found = found[:, None] if found.ndim == 1 else found
    if len(labels) == 2 and found.shape[1:] == (1,):
        found = np.hstack([1 - found, found])
    shape = len(data.train) + len(data.test or ()), len(labels) or 1
    if found.shape != shape:
        rows = "row" if data.test is None else "row, and then for each trusted row"
        raise InputError(
            f"{name} has the shape {found.shape}, and needs {shape}: one line for each {rows}, "
            f"with {'a column for each class' if labels else 'the predicted target'}."
        )
    valid = np.isfinite(found).all(axis=1)
    if labels:
        valid &= (found >= 0).all(axis=1) & (np.abs(found.sum(axis=1) - 1) < 0.05)
    if not valid.all():
        wanted = "probabilities that sum to 1" if labels else "a finite number"
        at = int(np.argmin(valid))
        raise InputError(f"{name} has {listing(found[at])} at position {at:,}. Give {wanted}.")
    return found


def _confirmed(noise: Noise, problem: Problem) -> Noise:
    """A row that is among the trusted ones has the label that it has there."""
    data = problem.data
    if data.test is None or not problem.copied_tests.any():
        return noise
    twins = data.test.take(np.flatnonzero(problem.copied_tests))
    keys, first = np.unique(twins.feature_keys, return_index=True)
    at = np.searchsorted(keys, data.train.feature_keys) % len(keys)
    known, truth = keys[at] == data.train.feature_keys, twins.y[first[at]]
    wrong = known & ~np.isin(data.train.keys, twins.keys)
    chance, suggested = (
        np.where(known, wrong, noise.chance),
        np.where(wrong, truth, noise.suggested),
    )
    return replace(noise, chance=chance, suggested=suggested)


def _require_reviewable(data: Dataset) -> None:
    count = len(data.train)
    if count < _LEAST_ROWS:
        raise InputError(
            f"{count} rows are too few to judge each other. Give {_LEAST_ROWS} or more."
        )
    if not np.ptp(data.train.y):
        raise InputError("All rows have one label, so none can look wrong. Check the label column.")
    if data.classes is not None:
        classes = len(data.classes)
        require_memory(
            classes * (40 * count + 80 * classes),
            f"Reviewing {count:,} rows of {classes:,} classes",
            "Review a part of the classes at a time.",
        )


def _echo_note() -> str:
    return Message(
        f"{option('probabilities')} agrees with every label. If its model was trained on these "
        "rows, it hides their errors: give out-of-fold predictions, or none."
    )


def _trial_note(held: Bools, is_trial_run: bool, has_probabilities: bool) -> str:
    scored = "them, wrong labels and all, which understates any gain" if is_trial_run else "them"
    without = f" and without {option('probabilities')}" * has_probabilities
    return Message(
        f"The evidence comes from a trial run, which set {held.sum():,} "
        f"{'rows' if is_trial_run else 'trusted rows'} aside, reviewed without them{without}, and "
        f"was scored on {scored}."
    )
