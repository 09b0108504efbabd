"""The event that an output passes a limit, and its probability."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ..components import Bootstrap


@dataclass(frozen=True)
class Event:
    """The output is above the limit if `side` is 1, and below it if that is -1."""

    limit: float
    side: int

    @staticmethod
    def of(above: object, below: object) -> "Event":
        """Check a user's options."""
        if (above is None) == (below is None):
            raise ValueError("give one limit, as either above= or below=")
        name, limit, side = ("above", above, 1) if below is None else ("below", below, -1)
        number = limit.item() if getattr(limit, "shape", None) == () else limit  # type: ignore[attr-defined]
        if not (isinstance(number, Real) and math.isfinite(number)):
            raise ValueError(f"{name} must be a finite number, not {limit!r}")
        return Event(float(number), side)

    def describe(self, target: str) -> str:
        """As an inequality."""
        return f"{target} {'>' if self.side > 0 else '<'} {self.limit:.6g}"


@dataclass(frozen=True)
class Probability:
    """The chance of an event. `float()` gives the estimate; a bootstrap adds `low` and `high`."""

    event: str
    estimate: float
    low: float | None = None
    high: float | None = None
    level: float = 0.95

    def with_interval(self, draws: np.ndarray, bootstrap: Bootstrap, level: float) -> "Probability":
        """Taken on the arcsine scale, where even a small probability's draws are fairly even."""
        estimate, draws = (np.arcsin(np.sqrt(np.clip(p, 0, 1))) for p in (self.estimate, draws))
        ends = np.sin(np.clip(bootstrap.interval(estimate, draws, level), 0, np.pi / 2)) ** 2
        return replace(self, low=float(ends[0]), high=float(ends[1]), level=level)

    def __float__(self) -> float:
        return self.estimate

    def __format__(self, form: str) -> str:
        return format(self.estimate, form) if form else repr(self)

    def __repr__(self) -> str:
        text = f"P({self.event}) = {_digits(self.estimate)}"
        if self.low is None or self.high is None:
            return text
        return (
            f"{text} ({100 * self.level:g}% interval {_digits(self.low)} to {_digits(self.high)})"
        )


def _digits(probability: float) -> str:
    """Three digits of the probability, or of what it lacks of one."""
    return f"1 - {1 - probability:.3g}" if 0.999 < probability < 1 else f"{probability:.3g}"
