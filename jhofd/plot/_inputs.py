"""The user's rows, as the plots need them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.columns import Encoding, as_table, label
from .._results.model import Model
from .._results.outputs import Models


def require_one(model: Model) -> None:
    """Raise for the models of several outputs."""
    if isinstance(model, Models):
        raise TypeError(f"this plot shows one output: pass models[{next(iter(model))!r}], say")


def some_of(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, the same at every call."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def read(encoding: Encoding, X: Any) -> np.ndarray:
    """The values (inputs, m) of X, with NaN for a category that the fit never saw.

    The training table itself holds such categories if the fit dropped all their rows.
    """
    table = as_table(X, "X")
    named = encoding.named and isinstance(table, pd.DataFrame)
    frame = pd.DataFrame(table, copy=False).copy(deep=False)
    known = {encoding.names[i]: levels for i, levels in encoding.levels.items()}
    for k, name in zip(range(frame.shape[1]), map(str, frame if named else encoding.names)):
        if name in known:
            column = frame.iloc[:, k]
            seen = [value for value in column.dropna().unique() if label(value) in known[name]]
            frame.isetitem(k, column.where(column.isin(seen)))
    return replace(encoding, named=named).read(frame, "X").values


def complete(values: np.ndarray) -> np.ndarray:
    """The rows of `values` (columns, m) in which nothing is missing."""
    values = values[:, np.isfinite(values).all(0)]
    if not values.size:
        raise ValueError("no row is complete: pass rows like those that the model was fitted on")
    return values
