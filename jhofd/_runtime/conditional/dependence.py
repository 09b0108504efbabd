"""Which inputs depend on those that a function uses, as far as the rows can tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

# The chance of linking any two independent inputs. A false link costs only a little precision.
FALSE_LINKS = 0.05
WAVES = 4
MOST_LEVELS = 32
ROWS_PER_PARTIAL = 3
MOST_PARTIALS = 1000
INPUTS_AT_ONCE = 256
GLANCE = 256
# The share of an input's variance that a linear tie may leave unexplained.
LINEAR_SLACK = 1e-8

# An input, and some others of which it is a function.
Tie = tuple[int, list[int]]


def critical_z(tests: int) -> float:
    """The z-score that none of so many one-sided tests is likely to pass by chance."""
    return -NormalDist().inv_cdf(FALSE_LINKS / max(1, tests))


def _z_of_chi_square(statistic: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's normal approximation."""
    freedom = np.maximum(freedom, 1)
    variance = 2 / (9 * freedom)
    return (np.cbrt(statistic / freedom) - 1 + variance) / np.sqrt(variance)


def _correlation(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = (X - (X @ weights)[:, None]) * np.sqrt(weights)
    values /= np.linalg.norm(values, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return values @ values.T


@dataclass(frozen=True)
class Screen:
    """Tests of independence between the inputs X (p, m), on rows worth `size` independent ones."""

    X: np.ndarray
    weights: np.ndarray
    categorical: np.ndarray
    size: float

    def _features(self, i: int) -> np.ndarray:
        """Orthonormal functions of an input, times the root weights. Ranks keep them bounded."""
        gaps = np.isnan(self.X[i])
        codes = np.unique(self.X[i], return_inverse=True)[1]
        mass = np.bincount(codes, self.weights)
        if self.categorical[i]:
            raw = codes == np.argsort(-mass, kind="stable")[:MOST_LEVELS, None]
        else:
            rank = (mass.cumsum() - mass / 2)[codes]
            raw = np.cos(np.pi * np.arange(1, WAVES + 1)[:, None] * rank)
            raw = np.vstack([raw, gaps]) if gaps.any() else raw
        centred = (raw - (raw @ self.weights)[:, None]) * np.sqrt(self.weights)
        # Gram-Schmidt by QR keeps the smoothest function first.
        basis, triangle = np.linalg.qr(centred.T)
        return basis.T[abs(triangle.diagonal()) > 1e-6].astype(np.float32)

    def _stacked(self, inputs: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Some inputs' features, and the matrix (inputs, features) of their owners."""
        each = [self._features(i) for i in inputs]
        owner = np.repeat(np.arange(len(each)), list(map(len, each)))
        return np.concatenate(each), (owner == np.arange(len(each))[:, None]).astype(np.float32)

    def scores(self, some: Sequence[int], others: Sequence[int]) -> np.ndarray:
        """z-scores (some, others) against independence."""
        left, left_owner = self._stacked(some)
        found = []
        for start in range(0, len(others), INPUTS_AT_ONCE):
            right, right_owner = self._stacked(others[start : start + INPUTS_AT_ONCE])
            squares = self.size * (left @ right.T) ** 2
            freedom = np.outer(left_owner.sum(1), right_owner.sum(1))
            any_kind = _z_of_chi_square(left_owner @ squares @ right_owner.T, freedom)
            monotone = np.sqrt(squares[np.ix_(left_owner.argmax(1), right_owner.argmax(1))])
            found.append(np.where(freedom > 0, np.maximum(any_kind, monotone), 0))
        return np.concatenate(found, 1)

    @cached_property
    def _plain(self) -> np.ndarray:
        return ~self.categorical & ~np.isnan(self.X).any(1)

    def partial_scores(self, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first inputs of `ranked`, and the z-scores of their partial correlations.

        Two inputs can be independent until a third is known, as when that one is their sum.
        """
        inputs = ranked[self._plain[ranked]][
            : min(MOST_PARTIALS, int(self.size / ROWS_PER_PARTIAL))
        ]
        precision = np.linalg.inv(
            _correlation(self.X[inputs], self.weights) + LINEAR_SLACK * np.eye(len(inputs))
        )
        root = np.sqrt(precision.diagonal())
        return inputs, abs(precision) / np.outer(root, root) * np.sqrt(self.size - len(inputs))


def find_links(
    screen: Screen, active: list[int], most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The active inputs, then those that depend on them, strongest first and `most` in all.

    Returns them, their matrix of z-scores, which is 0 where no dependence shows, and the dependent
    inputs for which there was no room.
    """
    p = len(screen.X)
    threshold = critical_z(4 * len(active) * p)
    strength = screen.scores(active, range(p)).max(0)
    strength[active] = np.inf
    pool, partial = screen.partial_scores(np.argsort(-strength, kind="stable"))
    with_active = partial[np.isin(pool, active)].max(0, initial=0)
    strength[pool] = np.maximum(strength[pool], with_active)
    dependent = np.argsort(-strength, kind="stable")[: (strength > threshold).sum()]
    inputs, others = np.split(dependent, [max(len(active), most)])
    links = screen.scores(inputs.tolist(), inputs.tolist())
    _, here, there = np.intersect1d(inputs, pool, return_indices=True)
    at = np.ix_(here, here)
    links[at] = np.maximum(links[at], partial[np.ix_(there, there)])
    np.fill_diagonal(links, 0)
    return inputs, np.where(links > threshold, links, 0), others


def _follow(cause: np.ndarray, effects: np.ndarray, by_levels: bool) -> np.ndarray:
    """Which effects are a monotone function of the cause, or any function of its few levels."""
    order = np.argsort(cause)
    steps, repeats = np.diff(effects[:, order]), np.diff(cause[order]) == 0
    monotone = (steps >= 0).all(1) | (steps <= 0).all(1)
    return (steps[:, repeats] == 0).all(1) & (monotone | by_levels)


def _linear_ties(X: np.ndarray, weights: np.ndarray, inputs: np.ndarray) -> Iterator[Tie]:
    correlation, free = _correlation(X[inputs], weights), np.zeros(0, int)
    for k, with_others in enumerate(correlation):
        slopes = np.linalg.solve(correlation[np.ix_(free, free)], with_others[free])
        if with_others[k] - slopes @ with_others[free] > LINEAR_SLACK:
            free = np.append(free, k)
        else:
            tied = inputs[[k, *free[slopes**2 > np.sqrt(LINEAR_SLACK)]]].tolist()
            yield from ((i, [j for j in tied if j != i]) for i in tied if len(tied) > 1)


def find_ties(
    X: np.ndarray, weights: np.ndarray, categorical: np.ndarray, links: np.ndarray
) -> list[Tie]:
    """The inputs that others determine. No dictionary is as exact as knowing that."""
    ties = list(_linear_ties(X, weights, np.flatnonzero(~categorical & ~np.isnan(X).any(1))))
    X = np.nan_to_num(X, nan=np.nanmax(X) + 1)
    for j, cause in enumerate(X):
        by_levels, effects = 2 * len(np.unique(cause)) < len(cause), np.flatnonzero(links[j])
        for rows in (slice(GLANCE), slice(None)):
            effects = effects[_follow(cause[rows], X[effects, rows], by_levels)]
        ties += [(i, [j]) for i in effects.tolist()]
    return ties


def known_at(ranks: np.ndarray, ties: list[Tie]) -> np.ndarray:
    """The step at which each input is known, (orders, inputs), be it through others."""
    known, before = ranks.copy(), None
    while ties and not np.array_equal(known, before):  # type: ignore[arg-type]
        before = known.copy()
        for i, causes in ties:
            known[:, i] = np.minimum(known[:, i], known[:, causes].max(1))
    return known


def connected(linked: np.ndarray) -> list[np.ndarray]:
    """The connected sets of a symmetric boolean matrix."""
    label = np.arange(len(linked))
    while (
        lower := np.minimum(label, np.where(linked, label, len(label)).min(1))
    ).sum() < label.sum():
        label = lower[lower]
    return [np.flatnonzero(label == k) for k in np.unique(label)]
