"""Inputs that determine each other, so that the split of an index between them is arbitrary."""

from collections.abc import Iterator

import numpy as np

from ._table import Table

MOST_ROWS = 2000
MOST_LINEAR = 500
# The share of an input's variance that may stay unexplained in a tie.
LINEAR_SLACK = 1e-7


def _linear(X: np.ndarray, inputs: np.ndarray) -> Iterator[set[int]]:
    """Sets in which some linear combination is constant."""
    values = X[inputs].astype(float)
    # One row of far outliers would pass for the whole variance, so such rows are scaled down.
    typical = np.quantile(abs(values[:, :MOST_ROWS]), 0.9, axis=1, keepdims=True)
    scale = 1 / (abs(values) / np.where(typical > 0, typical, np.inf)).max(0).clip(10)
    centred = (values - (values @ scale**2 / (scale @ scale))[:, None]) * scale
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    variance, directions = np.linalg.eigh(centred @ centred.T)
    null = directions[:, variance < LINEAR_SLACK]
    for row in abs(null @ null.T) > 1e-3 / len(inputs):
        yield set(inputs[row].tolist())


def _functions_of(X: np.ndarray, i: int, others: np.ndarray) -> np.ndarray:
    """Which of the `others` are functions of input i: level by level, or along a curve."""
    order = np.argsort(X[i], kind="stable")
    repeats = np.diff(X[i, order]) == 0
    steps = np.diff(X[np.ix_(others, order)])
    moves = (steps != 0).any(1)
    if 2 * repeats.sum() >= len(order):
        return others[moves & (steps[:, repeats] == 0).all(1) & ((steps != 0).sum(1) > 1)]
    # A function of x turns back a few times as x rises; anything else, at two steps in three.
    direction = np.sign(steps)
    turns = (direction[:, 1:] * direction[:, :-1] < 0).sum(1)
    return others[(2 * (steps != 0).sum(1) > len(order)) & (turns <= len(order) // 25)]


def find_ties(table: Table, active: list[int]) -> list[tuple[int, ...]]:
    """The tied sets, as the user's columns, that hold one of the `active` inputs."""
    p, n = table.X.shape
    rows = np.random.default_rng(0).permutation(n)[:MOST_ROWS]
    few, everything = table.X[:, rows[:100]], np.arange(p)
    links: list[set[int]] = [{i} for i in active]
    for i in active:
        # A glance at a few rows rules out nearly every input.
        suspects = _functions_of(few, i, everything[everything != i])
        if len(suspects):
            links.append({i, *_functions_of(table.X, i, suspects).tolist()})
    numeric = np.flatnonzero(table.levels == 0)
    if len(numeric) > min(MOST_LINEAR, len(rows) - 3):
        numeric = np.intersect1d(numeric, active)
    if 1 < len(numeric) < len(rows) - 2:
        checked = table.X if n * len(numeric) ** 2 < 1e9 else table.X[:, rows]
        links += _linear(checked, numeric)

    sets: list[set[int]] = []
    for link in filter(None, links):
        sets = [s for s in sets if not s & link] + [link.union(*(s for s in sets if s & link))]
    columns = (sorted(c for i in s for c in table.sources[i]) for s in sets if s & set(active))
    return sorted(tuple(tied) for tied in columns if len(tied) > 1)
