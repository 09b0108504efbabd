"""An emulator under a declared law: its conditional indices, and an event's chance and indices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._runtime.conditional.analysis import Conditional
from ..._runtime.integrals import pairs, tails
from ..._runtime.integrals.copula import Copula, correlated, normal_points
from .emulator import Emulator
from .events import Event

# The pairs of points for an estimate: as many as so much work buys, within these limits.
WORK, FEWEST_PAIRS, MOST_PAIRS = 1 << 29, 1 << 13, 1 << 17
# What each input adds to the work of an evaluation.
OVERHEAD = 40
# Draws need fewer, since each is compared with the estimate on the same points.
DRAW_PAIRS, DRAW_POINTS = 1 << 11, 1 << 14
PILOT_POINTS = 256


def _scatter(shape: tuple[int, ...]) -> np.ndarray:
    """Normal scores that carry an integral's own error into its draws."""
    return np.random.default_rng(0).standard_normal(shape)


@dataclass(frozen=True)
class Integral:
    """An emulator as a function of the scores of the inputs that bear on it."""

    emulator: Emulator
    copula: Copula

    @cached_property
    def inputs(self) -> np.ndarray:
        """Those that move it most come first, and get a Sobol' sequence's most even coordinates."""
        columns = self.emulator.columns
        white = normal_points(PILOT_POINTS, 2 * len(columns), seed=0).T
        X, other = (self.copula.at(scores, columns) for scores in np.split(white, 2))
        before = self.emulator.values(X)
        moved = [
            abs(self.emulator.values(np.where((columns == i)[:, None], other, X)) - before).sum()
            for i in columns
        ]
        return self.copula.bearing_on(columns[np.argsort(moved, kind="stable")[::-1]])

    @cached_property
    def correlation(self) -> np.ndarray:
        return self.copula.correlation[np.ix_(self.inputs, self.inputs)]

    def scores(self, count: int, seed: int = 0) -> np.ndarray:
        """(inputs, count) quasi-random scores."""
        return correlated(self.correlation, normal_points(count, len(self.inputs), seed).T)

    def values(self, scores: np.ndarray, drawn: bool = False) -> np.ndarray:
        """(functions, m): the estimate at the scores, and then its draws if asked."""
        columns = self.emulator.columns
        X = self.copula.at(scores[np.argsort(self.inputs[: len(columns)])], columns)
        return np.vstack([self.emulator.values(X), *([self.emulator.draws(X)] if drawn else [])])

    def conditional(self, player: np.ndarray, shares: Callable) -> Conditional:
        """First-order, total and Shapley indices, by `shares(place, pairs, drawn)`."""
        players, place = np.unique(player[self.inputs], return_inverse=True)
        work = pairs.evaluations(len(players)) * (self.emulator.work + OVERHEAD * len(place))
        count = min(max(1 << (WORK // work).bit_length(), FEWEST_PAIRS), MOST_PAIRS)
        estimate, draws = shares(place, count, False)[0].clip(0, 1), None
        if self.emulator.has_draws:
            found = shares(place, DRAW_PAIRS, True)
            # The fewer points' error shows about how much is left in the estimate.
            error = np.sqrt(((found[0] - estimate) ** 2).mean(0) * DRAW_PAIRS / count)
            draws = estimate + found[1:] - found[0] + error * _scatter(found[1:].shape)
        return Conditional(players, estimate, draws)

    def shares(self, place: np.ndarray, count: int, drawn: bool) -> np.ndarray:
        """(functions, 3, players): shares of the output's variance, from so many pairs."""
        values = self.values(self.scores(min(count, DRAW_POINTS)), drawn)
        explained = self.emulator.explained(values, np.ones(values.shape[1]))
        # In the output's own units, squares could overflow.
        unit = np.ptp(values[0]) or 1.0
        return explained[:, None, None] * pairs.variance_shares(
            lambda scores: self.values(scores, drawn) / unit, self.correlation, place, count
        )


class Tail:
    """An event under the law, or its complement if that is the rarer: their indices are alike."""

    def __init__(self, integral: Integral, event: Event) -> None:
        self.integral, self.event, self.flipped = integral, event, False
        points = tails.spread(lambda scores: integral.values(scores)[0], integral.correlation)
        self.flipped = bool(self.chance(points.values).mean() > 0.5)
        side = -event.side if self.flipped else event.side
        self.points = tails.climb(
            replace(points, values=side * points.values),
            lambda scores: side * integral.values(scores)[0],
            lambda heights: self.chance(side * heights),
            integral.correlation,
        )
        self.chances = self.chance(side * self.points.values)
        self.rarer = float(self.points.weights @ self.chances)

    def chance(self, values: np.ndarray) -> np.ndarray:
        """Of the rarer event, where the emulator has these values."""
        noise = self.integral.emulator.noise
        return noise.chance(values, self.event.limit, self.event.side, self.flipped)

    def _for_draws(self, count: int) -> tails.Points:
        """As many points for each tenfold of rarity, since a draw's event may be far likelier."""
        return self.points.thinned(1 / (self.points.tail() + self.rarer), count)

    def near_limit(self, count: int) -> tails.Points:
        """Points whose own tail is within a few times of the event's probability."""
        tail = self.points.tail()
        distance = np.log(tail / max(self.rarer, tail.min()))
        return self.points.thinned(np.exp(-(distance**2) / 2) / tail, count)

    def probability(self) -> tuple[float, np.ndarray | None]:
        """The event's probability, and its draws if the emulator has any."""
        draws = None
        if self.integral.emulator.has_draws:
            points = self._for_draws(DRAW_POINTS)
            found = self.chance(self.integral.values(points.scores, True)) @ points.weights
            draws = found[1:] * (self.rarer / found[0] if found[0] else 1)
            draws *= np.exp(self.points.relative_error(self.chances) * _scatter(draws.shape))
            draws = 1 - draws if self.flipped else draws
        return 1 - self.rarer if self.flipped else self.rarer, draws

    def shares(self, place: np.ndarray, count: int, drawn: bool) -> np.ndarray:
        """(functions, 3, players): shares of the variance of the event's indicator."""
        own = self.integral
        points = self._for_draws(2 * count) if drawn else self.points.thinned(self.chances, count)

        def evaluate(scores: np.ndarray) -> np.ndarray:
            return self.chance(own.values(scores, drawn))

        # Neighbours would share an order of the inputs and lie alike among the second points.
        mixed = np.random.default_rng(0).permutation(len(points.weights))
        first, second = points.scores[:, mixed], own.scores(len(mixed))
        return pairs.event_shares(
            pairs.Pairs(evaluate, own.correlation, place, first, second), points.weights[mixed]
        )
