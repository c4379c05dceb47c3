"""What to compare with where no peer applies."""

import numpy as np
from sklearn.metrics import pairwise_distances

_BLOCK = 125


def numpy_knn_shapley(X, y, X_test, y_test, k=5, metric="euclidean"):
    """The recursion of Jia et al. (2019), vectorised. It knows no tiers, ties or errors."""
    rank, values = np.arange(1, len(y) + 1), np.zeros(len(y))
    step = np.minimum(k, rank) / (rank * k)
    squared = {"squared": True} if metric == "euclidean" else {}
    for start in range(0, len(y_test), _BLOCK):
        some = slice(start, start + _BLOCK)
        order = np.argsort(pairwise_distances(X_test[some], X, metric, **squared), axis=1)
        drops = (y[order] == y_test[some, None]).astype(float)
        drops[:, :-1] -= drops[:, 1:]
        found = np.cumsum((drops * step)[:, ::-1], axis=1)[:, ::-1]
        values += np.bincount(order.ravel(), found.ravel(), len(y))
    return values / len(y_test)
