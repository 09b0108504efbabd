"""The rows that stand for the inputs' law in a model's analyses."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Measure:
    """The sample's own rows, or a reference. A model keeps them in memory, and never saves them."""

    X: np.ndarray
    """(inputs, m), standardised by the model's encoding; NaN where "missing" is a value."""
    weights: np.ndarray
    """(m,), summing to one."""
    sources: list[list[int]]
    """For each input, the user's column and its exact copies. Constant columns have no input."""
    clusters: np.ndarray | None = None
    """(m,): the number of each row's cluster, from 0, if rows depend on each other."""
    is_reference: bool = False
    exact: bool = False
    """Whether the rows are a law's quasi-random points, which have no sampling error."""
