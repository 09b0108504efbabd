"""Weighted points that stand for a law, and crowd into one tail of a function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .copula import correlated, normal_points

FIRST_POINTS = 1 << 17
# Each level keeps the highest points, and grows a chain of so many states from each.
SEEDS, STATES, MOVES_PER_STATE = 4096, 8, 2
# The levels end once the event is worth so many points, or is rarer than a law's table can tell.
ENOUGH, RAREST = 1000, 1e-12
# How many times the variance of independent points a level's chains have, roughly.
CHAIN_VARIANCE = 3
FIRST_STRIDE, ACCEPTANCE = 0.6, 0.4


@dataclass(frozen=True)
class Points:
    """Scores (inputs, m), the function's values there, and weights that sum to one."""

    scores: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    def thinned(self, importance: np.ndarray, count: int) -> "Points":
        """So many of them, drawn in proportion to weight times importance, and reweighted."""
        mass = np.cumsum(self.weights * importance)
        at = np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])
        return Points(self.scores[:, at], self.values[at], mass[-1] / count / importance[at])

    def relative_error(self, chances: np.ndarray) -> float:
        """Of their weighted mean, were each level's points independent but for their chains."""
        mass, levels = self.weights * chances, len(np.unique(self.weights)) - 1
        own = (mass @ mass) / (mass.sum() ** 2 or 1)
        return float(np.sqrt(own + levels * CHAIN_VARIANCE / SEEDS))

    def tail(self) -> np.ndarray:
        """For each point, the probability of a value at least as high."""
        order, found = np.argsort(-self.values), np.empty(len(self.values))
        found[order] = np.cumsum(self.weights[order])
        return found


def spread(height: Callable[[np.ndarray], np.ndarray], correlation: np.ndarray) -> Points:
    """Quasi-random points of equal weight, for a function `height` of the scores."""
    scores = correlated(correlation, normal_points(FIRST_POINTS, len(correlation), seed=2).T)
    return Points(scores, height(scores), np.full(FIRST_POINTS, 1 / FIRST_POINTS))


def climb(
    points: Points,
    height: Callable[[np.ndarray], np.ndarray],
    chance: Callable[[np.ndarray], np.ndarray],
    correlation: np.ndarray,
) -> Points:
    """Add ever higher points until an event is resolved, by subset simulation (Au and Beck).

    The event's `chance` rises with the function's value.
    """
    rng, stride, levels = np.random.default_rng(0), FIRST_STRIDE, []
    while points.weights.sum() > RAREST:
        chances = chance(points.values)
        level = np.partition(points.values, -SEEDS - 1)[-SEEDS - 1]
        above = points.values > level
        if chances.sum() ** 2 > ENOUGH * (chances @ chances) or not above.any():
            break
        levels.append(
            Points(points.scores[:, ~above], points.values[~above], points.weights[~above])
        )
        seeds = np.resize(np.flatnonzero(above), SEEDS)
        z, values, states = points.scores[:, seeds], points.values[seeds], []
        for move in range(STATES * MOVES_PER_STATE):
            # This move leaves the law as it is, so it is accepted whenever it stays high.
            noise = correlated(correlation, rng.standard_normal(z.shape))
            moved = np.sqrt(1 - stride**2) * z + stride * noise
            kept = (heights := height(moved)) > level
            z, values = np.where(kept, moved, z), np.where(kept, heights, values)
            stride = min(1.0, stride * np.exp(kept.mean() - ACCEPTANCE))
            states += [(z, values)] * ((move + 1) % MOVES_PER_STATE == 0)
        weights = np.full(SEEDS * STATES, points.weights[above].sum() / (SEEDS * STATES))
        z, values = (np.concatenate(part, -1) for part in zip(*states))
        points = Points(z, values, weights)
    parts = zip(*((own.scores, own.values, own.weights) for own in [*levels, points]))
    return Points(*(np.concatenate(part, -1) for part in parts))
