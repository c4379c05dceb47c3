"""Sums and ratios over groups of rows, which no order of the rows changes."""

from __future__ import annotations

import numpy as np

from apportion.core.arrays import Array, Bools, Floats, Ints


def paired(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs of two numbers, in order, as firsts and seconds; and each one's place."""
    width = int(second.max()) + 1
    codes, places = np.unique(first * width + second, return_inverse=True)
    return codes // width, codes % width, places.reshape(first.shape)


def net(group_of: Ints, values: Floats | Bools, groups: int = 0) -> Floats:
    """Each group's sum, added from the least up so that the players' order changes no bit."""
    order = np.argsort(values)
    return np.bincount(group_of[order], values[order], groups).astype(np.float64)


def ratio(parts: Array, wholes: Array, otherwise: float = 0) -> Floats:
    """Their quotients, where both are finite and the whole is above 0."""
    known = np.isfinite(parts) & (wholes > 0) & np.isfinite(wholes)
    return np.divide(parts, wholes, out=np.full(known.shape, float(otherwise)), where=known)


def normalised(claims: Floats) -> Floats:
    """Each claim's part of all; 0 where there are none."""
    return ratio(claims, np.sort(claims).sum(axis=-1, keepdims=True))
