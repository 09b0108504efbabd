"""The user's rows, as the plots need them."""

from typing import Any

import numpy as np

from .._data.columns import UNSEEN, Encoding


def some_of(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def read(encoding: Encoding, X: Any) -> np.ndarray:
    """The values (inputs, m) of X, with NaN for a category that the fit never saw.

    The training table itself holds such categories if the fit dropped all their rows.
    """
    values = encoding.read(X, "X", used=()).values
    for i in encoding.levels:
        values[i, values[i] == UNSEEN] = np.nan
    return values


def complete(values: np.ndarray) -> np.ndarray:
    """The rows of `values` (columns, m) in which nothing is missing."""
    values = values[:, np.isfinite(values).all(0)]
    if not values.size:
        raise ValueError("no row is complete: pass rows like those that the model was fitted on")
    return values
