"""One output's runs in float64, and the scales on which a simulator's tend to be simple."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._results.emulation.emulator import Member, Noise
from .._results.emulation.members import Linear, Spline
from ..core.surrogates.kernel import Axes
from ..core.surrogates.transforms import Power

# Zero is the origin of y's powers if it lies within so many ranges. Otherwise a point just past the
# end of the shorter tail is, by this share of the range.
FARTHEST_ORIGIN, MARGIN = 20, 0.2
# An input's logarithm goes on straight under this share of the run that is nearest to zero.
FLOOR = 0.5
# Draws hold a surrogate's settings or terms fixed. On simulators of six kinds, intervals needed
# to be about this much wider to allow for that.
WIDENING = 1.3


@dataclass(frozen=True)
class Runs:
    """Distinct runs in an order that owes nothing to the table's, so that any slice is random."""

    columns: np.ndarray
    """The user's, ascending."""
    X: np.ndarray
    """(columns, n), standardised."""
    zero: np.ndarray
    """(columns,): where each input's zero lies on that scale."""
    categorical: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray
    """A number that runs share if they depend on each other."""

    def folds(self, count: int) -> np.ndarray:
        """(count, n): which runs each fold holds out."""
        return np.unique(self.clusters, return_inverse=True)[1] % count == np.arange(count)[:, None]

    def first(self, n: int) -> "Runs":
        """At most so many of them."""
        weights = self.weights[:n] / self.weights[:n].sum()
        return replace(
            self, X=self.X[:, :n], y=self.y[:n], weights=weights, clusters=self.clusters[:n]
        )

    @cached_property
    def axes(self) -> Axes:
        """Logarithms of the inputs that have one sign, since outputs are often their products."""
        own = self.X - self.zero[:, None]
        nearest = np.take_along_axis(own, abs(own).argmin(1)[:, None], 1)[:, 0]
        logged = (own * nearest[:, None] > 0).all(1) & ~self.categorical
        slope = 1 / np.where(logged, FLOOR * nearest, 1)
        raw = Axes(slope, -self.zero * slope, logged, 0 * slope, np.ones_like(slope))(self.X)
        return Axes(slope, -self.zero * slope, logged, raw.mean(1), _positive(raw.std(1)))

    @cached_property
    def logarithm(self) -> Power:
        """The log of y from its origin, in the unit that gives it mean zero."""
        y, span = self.y, np.ptp(self.y)
        side, origin = np.sign(y[0]), 0.0
        if not 0 < (side * y).min() < FARTHEST_ORIGIN * span:
            side = 1 if (((y - y.mean()) / span) ** 3).sum() > 0 else -1
            origin = side * ((side * y).min() - MARGIN * span)
        return Power(float(origin), float(side * np.exp(np.log(side * (y - origin)).mean())), 0.0)

    def error(self, predictions: np.ndarray) -> np.ndarray:
        """The mean square error of predictions (..., n), over y's variance."""
        span, w = np.ptp(self.y), self.weights
        return ((predictions - self.y) / span) ** 2 @ w / (((self.y - self.y @ w) / span) ** 2 @ w)


def _positive(spread: np.ndarray) -> np.ndarray:
    return np.where(spread > 0, spread, 1)


@dataclass(frozen=True)
class Candidate:
    """A surrogate, and its error on runs that had no part in any of its choices."""

    member: Member
    error: float
    draw: Callable[[int, np.random.Generator], Linear | Spline]
    """So many draws from its posterior."""
    noise: Noise | None = None
