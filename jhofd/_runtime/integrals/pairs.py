"""Conditional indices from pairs of points that share the inputs in a set A.

Take two independent points. Their twin has the first one's scores in A, and what those leave
undetermined from the second. Then c(A) = Var(E[f | X_A]) is the covariance of f at the first point
and at the twin. Under a Gaussian copula, the twin is the second point plus the regression on A of
the two points' difference.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .copula import correlated, normal_points

Evaluate = Callable[[np.ndarray], np.ndarray]
"""From scores (inputs, m) to the values (functions, m) of one function or of many draws."""
Worth = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""c at each point, (functions, m), but for a constant: from the twins' values, their scores, and
for each run of points a root (runs, inputs, inputs) of the covariance that is still unknown."""

# Each order of the players takes a Cholesky factor: at most so many entries in all.
MOST_ENTRIES = 1 << 21
# With so few players, every set of them is visited in place of a sample of their orders.
FEW_PLAYERS = 6


@dataclass(frozen=True)
class Pairs:
    """Two independent sets of scores, (inputs, m) with m a power of two."""

    evaluate: Evaluate
    correlation: np.ndarray
    player: np.ndarray
    """(inputs,): each one's group, numbered from zero."""
    first: np.ndarray
    second: np.ndarray

    @property
    def players(self) -> int:
        return int(self.player.max()) + 1

    def shift(self, known: np.ndarray) -> np.ndarray:
        """What takes the second points to their twins, for the inputs marked as known."""
        R = self.correlation
        slopes = np.linalg.solve(R[np.ix_(known, known)], R[known]).T
        return slopes @ (self.first - self.second)[known]

    def shapley(self, worth: Worth, *ends: np.ndarray) -> np.ndarray:
        """(functions, players): the mean gain in `worth` that each player brings to the twin.

        `ends` are the values at the second points and at the first: with nothing known, and all.
        Each run of points takes one order and its reverse, which is exact in the order for
        interactions of two independent inputs.
        """
        inputs, m = self.first.shape
        count = min(m, 1 << (MOST_ENTRIES // inputs**2).bit_length())
        turns = normal_points(count, self.players, seed=1).argsort().argsort()
        # In their own sequence, the orders would be in step with the points.
        turns = np.random.default_rng(0).permutation(turns)
        difference = (self.first - self.second).reshape(inputs, count, -1).transpose(1, 0, 2)
        found = np.zeros((len(ends[0]), self.players))
        for turn in (turns, self.players - 1 - turns):
            order = turn[:, self.player].argsort()
            lower = np.linalg.cholesky(self.correlation[order[:, :, None], order[:, None]])
            lower = np.take_along_axis(lower, order.argsort()[:, :, None], 1)
            news, arrival = np.linalg.solve(lower, difference), np.sort(turn[:, self.player])
            before = worth(ends[0], self.second, lower)
            for k in range(self.players):
                shift = (lower @ (news * (arrival <= k)[:, :, None])).transpose(1, 0, 2)
                twin = self.second + shift.reshape(-1, m)
                values = ends[1] if k == self.players - 1 else self.evaluate(twin)
                now = worth(values, twin, lower * (arrival > k)[:, None])
                found += (now - before).reshape(len(now), count, -1).sum(2) @ (turn == k)
                before = now
        return found / (2 * m)


def evaluations(players: int) -> int:
    """About how many each pair of points takes."""
    return 2**players if players <= FEW_PLAYERS else 4 * players


def from_subsets(closed: Callable[[tuple[int, ...]], Any], players: int) -> np.ndarray:
    """(..., 3, players): first-order, total and Shapley values, from c at every non-empty set."""
    sets = [A for k in range(players) for A in itertools.combinations(range(players), k + 1)]
    c = {(): 0.0} | {A: closed(A) for A in sets}
    found = np.zeros((*np.shape(c[sets[0]]), 3, players))
    for A in sets:
        orders = players * math.comb(players - 1, len(A) - 1)
        weights = [len(A) == 1, len(A) == players, 1 / orders]
        for k, i in enumerate(A):
            found[..., i] += np.multiply.outer(c[A] - c[A[:k] + A[k + 1 :]], weights)
    return found


def variance_shares(
    evaluate: Evaluate, correlation: np.ndarray, player: np.ndarray, m: int
) -> np.ndarray:
    """(functions, 3, players): first-order, total and Shapley indices, from m pairs."""
    # The leading coordinates of a Sobol' sequence are the most even, so both points get some.
    white = normal_points(m, 2 * len(correlation), seed=0).T
    first, second = correlated(correlation, white[::2]), correlated(correlation, white[1::2])
    pairs = Pairs(evaluate, correlation, player, first, second)
    a, b = evaluate(first), evaluate(second)

    def closed(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares that the known inputs explain alone, and that the rest of the point does.

        The two points and their two twins are a 2 x 2 table. Its contrasts give shares that are
        exact when they are zero or one, and so have small errors near there.
        """
        shift = pairs.shift(known)
        u, v = evaluate(second + shift), evaluate(first - shift)
        own, rest, both = (((a + c) ** 2).sum(1) for c in (u - v - b, v - u - b, b - u - v))
        return _ratio(own - both, own + rest), _ratio(rest - both, own + rest)

    everyone = tuple(range(pairs.players))
    shares = {(): np.zeros(len(a)), everyone: np.ones(len(a))}

    def share(A: tuple[int, ...]) -> np.ndarray:
        if A not in shares:
            known = np.isin(player, A)
            shares[A], rest = closed(known)
            if not correlation[np.ix_(known, ~known)].any():
                shares[tuple(k for k in everyone if k not in A)] = rest
        return shares[A]

    if pairs.players <= FEW_PLAYERS:
        return from_subsets(share, pairs.players)
    found = np.zeros((len(a), 3, pairs.players))
    for k in everyone:
        found[:, 0, k], found[:, 1, k] = share((k,)), 1 - share(everyone[:k] + everyone[k + 1 :])
    # A plane through f makes much the same chance errors, and its own c is known.
    slopes = np.linalg.lstsq((first - second).T, (a - b).T)[0].T

    def worth(values: np.ndarray, twin: np.ndarray, root: np.ndarray) -> np.ndarray:
        exact = 2 * ((slopes @ root) ** 2).sum(2).T.repeat(m // len(root), 1)
        return (slopes @ (first - twin)) ** 2 - exact - (a - values) ** 2

    gains = pairs.shapley(worth, b, a)
    found[:, 2] = _ratio(gains, gains.sum(1, keepdims=True))
    return found


def event_shares(pairs: Pairs, weights: np.ndarray) -> np.ndarray:
    """Likewise for an event, whose chance at each point is what `pairs` evaluates.

    The first points may crowd where the event happens, with `weights` (m,) to make up for it: only
    there does the product of the chances at a point and at its twin count.
    """
    a, b = pairs.evaluate(pairs.first), pairs.evaluate(pairs.second)
    mass = a * weights
    probability = mass.sum(1)

    def closed(known: np.ndarray) -> np.ndarray:
        return (mass * (pairs.evaluate(pairs.second + pairs.shift(known)) - b)).sum(1)

    found, whole = np.zeros((len(a), 3, pairs.players)), (mass * (a - b)).sum(1)
    for k in range(pairs.players):
        found[:, 0, k] = closed(pairs.player == k)
        found[:, 1, k] = whole - closed(pairs.player != k)
    found[:, 2] = pairs.shapley(lambda values, *_: len(weights) * mass * values, b, a)
    variance = probability - (mass * b).sum(1)
    return _ratio(found, variance[:, None, None])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.inf)
