"""The keywords that say how a game is solved, whatever the game."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from apportion.core.errors import InputError, option
from apportion.core.game import Game
from apportion.core.notices import COMPILE_NOTICE
from apportion.core.precedence import Precedence
from apportion.core.rules import LeastCore, parse_rule
from apportion.core.storage import PathLike, as_path
from apportion.estimators.base import Estimator
from apportion.estimators.least_core import CorePlanner
from apportion.estimators.lineage import LineagePlanner
from apportion.estimators.planner import Planner

_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.SeedSequence)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to compute and how, when to stop, and where to run."""

    rule: Any = "shapley"  #: a `Rule`, once it is checked
    method: Estimator | str = "auto"
    budget: int | None = None
    tol: float | None = None
    max_seconds: float | None = None
    rng: Any = 0
    n_jobs: int | None = None
    checkpoint: PathLike | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", parse_rule(self.rule))
        self._require("budget", lambda v: _positive(v) and v == int(v), "a whole number above 0")
        self._require("tol", _positive, "a number above 0, such as 0.1")
        self._require("max_seconds", _positive, "a number of seconds above 0")
        self._require("rng", _seeds, "a whole number from 0 up, or a numpy.random.Generator")
        self._require("n_jobs", lambda v: _whole(v) and v != 0, "a count, or -1 for all cores")
        self._require("checkpoint", _names_file, "the name of a file")
        self._require("progress", lambda v: isinstance(v, bool | np.bool_), "True or False")
        if self.budget is not None:
            object.__setattr__(self, "budget", int(self.budget))
        if self.checkpoint is not None:
            object.__setattr__(self, "checkpoint", as_path(self.checkpoint))
        COMPILE_NOTICE.wanted = self.progress is None or bool(self.progress)

    def _require(self, keyword: str, fits: Any, wanted: str) -> None:
        value = getattr(self, keyword)
        if value is not None and not fits(value):
            raise InputError(f"{option(keyword, value)} cannot be used. Give {wanted}.")

    def planner(self, game: Game, precedence: Precedence) -> Planner:
        """The planner for this game, under this rule and method."""
        kind = CorePlanner if isinstance(self.rule, LeastCore) else Planner
        return (LineagePlanner if precedence.parents else kind)(
            game, precedence, self.rule, self.method
        )

    def seeded(self) -> Settings:
        """With the seed drawn once, for several runs to share. A checkpoint may hold its own."""
        resumable = self.rng is None and self.checkpoint is not None
        return self if resumable else replace(self, rng=self.seed())

    def generator(self) -> np.random.Generator:
        """A new generator from the seed."""
        return np.random.default_rng(self.seed())

    def seed(self) -> int:
        """The root of all draws. Each call advances a generator, and with None each is fresh."""
        if _whole(self.rng):
            return int(self.rng)
        legacy = isinstance(self.rng, np.random.RandomState)
        return int.from_bytes((self.rng if legacy else np.random.default_rng(self.rng)).bytes(16))


def _whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _seeds(value: Any) -> bool:
    return isinstance(value, (*_GENERATORS, np.random.RandomState)) or (
        _whole(value) and value >= 0
    )


def _names_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and not as_path(value).is_dir()
