"""Inputs that determine each other, so that the split of an index between them is arbitrary."""

from collections.abc import Iterable, Iterator

import numpy as np

from .clusters import same_rows
from .table import Table

MOST_ROWS = 2000
MOST_LINEAR = 500
# With fewer distinct rows the table is one of levels, and its repeats are the evidence.
FEWEST_DISTINCT = 50
# The share of an input's variance that may stay unexplained in a tie.
LINEAR_SLACK = 1e-7
# Rows that would show two unrelated inputs to be so. With fewer, no tie is claimed.
LEAST_SIGNS = 14
# Rounding may explain up to this share of an input's variance in a tie.
MOST_ROUNDING = 0.01


def _slack(values: np.ndarray) -> np.ndarray:
    """The share of each input's variance that a tie may leave: twice what its rounding adds."""
    steps = np.diff(np.sort(values[:, :MOST_ROWS]))
    step = steps.min(1, where=steps > 0, initial=np.ptp(values))
    return (2 * step**2 / 12 / values.var(1).clip(1e-300)).clip(LINEAR_SLACK, MOST_ROUNDING)


def _linear(X: np.ndarray, inputs: np.ndarray) -> Iterator[set[int]]:
    """Sets in which some linear combination is constant."""
    values = X[inputs].astype(float)
    # One row of far outliers would pass for the whole variance, so such rows are scaled down.
    typical = np.quantile(abs(values[:, :MOST_ROWS]), 0.9, axis=1, keepdims=True)
    scale = 1 / (abs(values) / np.where(typical > 0, typical, np.inf)).max(0).clip(10)
    centred = (values - (values @ scale**2 / (scale @ scale))[:, None]) * scale
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    slack = _slack(values)
    centred /= np.sqrt(slack)[:, None]
    variance, directions = np.linalg.eigh(centred @ centred.T)
    null = directions[:, variance < 1]
    # An input that tied ones merely predict well has a small part in their null space.
    unexplained = slack / (directions**2 / variance.clip(1e-8)).sum(1)
    null[unexplained > np.minimum(1e3 * slack, 3 * MOST_ROUNDING)] = 0
    for row in abs(null @ null.T) > 1e-3 / len(inputs):
        yield set(inputs[row].tolist())


def _turns(steps: np.ndarray) -> np.ndarray:
    rises, falls = steps > 0, steps < 0
    return (rises[:, 1:] & falls[:, :-1] | falls[:, 1:] & rises[:, :-1]).sum(1)


class _Ranked:
    """Inputs (p, n) on shuffled rows, and what each would do by chance along another's order."""

    def __init__(self, X: np.ndarray) -> None:
        self.X, self.order = X, np.argsort(X, kind="stable")
        self.repeats = np.diff(np.take_along_axis(X, self.order, 1)) == 0
        self.repeated = self.repeats.sum(1)
        steps = np.diff(X)
        self.change_rate, self.turns = (steps != 0).mean(1), _turns(steps)

    def determines(self, cause: slice, effect: slice, least: int) -> np.ndarray:
        """Whether an effect is a function of a cause, on rows enough for `least` signs."""
        steps = np.diff(np.take_along_axis(self.X[effect], self.order[cause], 1))
        repeated, turns = self.repeated[cause], self.turns[effect]
        by_level = ~(self.repeats[cause] & (steps != 0)).any(1)
        by_level &= repeated * self.change_rate[effect] >= least
        # A function of x seldom turns back as x rises.
        along_curve = (2 * repeated < steps.shape[1]) & (16 * _turns(steps) <= turns)
        return by_level | along_curve & (turns >= least)

    def related(self, i: int, least: int) -> np.ndarray:
        """The inputs that are functions of input i, or of which it is one."""
        one, every = slice(i, i + 1), slice(None)
        found = self.determines(one, every, least) | self.determines(every, one, least)
        found[i] = False
        return np.flatnonzero(found)


def _is_rerun(table: Table, X: np.ndarray, i: int, j: int) -> bool:
    """Whether two numeric inputs go together only because whole points were run again."""
    pairs = np.unique(X[[i, j]], axis=1)
    one_to_one = all(len(np.unique(side)) == len(side) for side in pairs)
    if (
        table.levels[[i, j]].any()
        or not one_to_one
        or not LEAST_SIGNS < pairs.shape[1] < X.shape[1]
    ):
        return False
    shuffled = np.random.default_rng(0).permutation(pairs, axis=1)
    return not len(_Ranked(shuffled).related(0, 1))


def merged(links: Iterable[set[int]]) -> list[set[int]]:
    """Join the sets that share a member."""
    sets: list[set[int]] = []
    for link in filter(None, links):
        sets = [s for s in sets if not s & link] + [link.union(*(s for s in sets if s & link))]
    return sets


def _distinct_rows(X: np.ndarray) -> np.ndarray:
    """Some shuffled rows. Among repeated runs, every input would pass for a function of any."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(X.shape[1])[:MOST_ROWS]
    some = X[:MOST_LINEAR, rows]
    first = np.unique((some * rng.random((len(some), 1))).sum(0), return_index=True)[1]
    return rows[np.sort(first)] if len(first) >= FEWEST_DISTINCT else rows


def find_ties(table: Table, active: list[int]) -> list[tuple[int, ...]]:
    """The tied sets, as the user's columns, that hold one of the `active` inputs."""
    X, n = table.X, table.X.shape[1]
    if table.encoding.gaps:
        X = np.nan_to_num(X)
    rows = _distinct_rows(X)
    glance = _Ranked(X[:, rows[:100]])
    links: list[set[int]] = [{i} for i in active]
    for i in active:
        # A glance at a few rows rules out nearly every input.
        if len(suspects := glance.related(i, 1)):
            closer = _Ranked(X[np.ix_(np.append(suspects, i), rows)])
            related = suspects[closer.related(len(suspects), LEAST_SIGNS)].tolist()
            links.append({i, *(j for j in related if not _is_rerun(table, X[:, rows], i, j))})
    numeric = np.flatnonzero(table.levels == 0)
    if len(numeric) > min(MOST_LINEAR, len(rows) - 3):
        numeric = np.intersect1d(numeric, active)
    if 1 < len(numeric) < min(len(rows) - 2, same_rows(X[np.ix_(numeric, rows)]).max() + 1):
        checked = X if n * len(numeric) ** 2 < 1e9 else X[:, rows]
        links += _linear(checked, numeric)

    sets = merged(links)
    columns = (sorted(c for i in s for c in table.sources[i]) for s in sets if s & set(active))
    return sorted(tuple(tied) for tied in columns if len(tied) > 1)
