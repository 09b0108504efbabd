"""Whether a table shows so little noise that it may be a simulator's. It compiles nothing."""

from dataclasses import replace

import numpy as np

from .runs import Runs

# Some surrogate must leave less than this share of the variance.
QUIET = 0.03
# The quick kernel's length for all inputs together, in standard deviations, and its nuggets.
LENGTH, NUGGETS = 3.0, np.logspace(-8, -1, 8)
MOST_RUNS = 200


def is_quiet(runs: Runs) -> bool:
    """Whether a kernel with no learnt settings predicts each run well from the others."""
    runs = runs.first(MOST_RUNS)
    T, scales = runs.axes(runs.X), [replace(runs.logarithm, power=power) for power in (0.0, 1.0)]
    square = (T**2).sum(0)
    distance = (square[:, None] + square - 2 * T.T @ T) / len(T)
    values, vectors = np.linalg.eigh(np.exp(-distance / LENGTH**2 / 2))
    gains = 1 / (values.clip(0) + NUGGETS[:, None])
    for scale in scales:
        z = scale.forward(runs.y)
        left_out = (gains * ((z - z.mean()) @ vectors)) @ vectors.T / (gains @ (vectors**2).T)
        if runs.error(scale.inverse(z - left_out)).min() < QUIET:
            return True
    return False
