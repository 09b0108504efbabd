"""One input's law, from a scipy distribution or a list of values, as a map from a normal score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from .._data.columns import label
from .._runtime.integrals.copula import FARTHEST_SCORE

# Values kept with a few digits can be off by this share of their input's spread.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Distribution:
    """A scipy distribution, of the frozen kind or of the newer classes."""

    cdf: Callable
    quantile: Callable
    upper_quantile: Callable
    support: tuple[float, float]
    pmf: Callable | None
    """None if it is continuous."""

    def at(self, z: np.ndarray) -> np.ndarray:
        """The values at normal scores z. Each half is read from its own tail, to keep digits."""
        tail = ndtr(-abs(z).clip(max=FARTHEST_SCORE))
        values = np.empty(z.shape)
        values[z <= 0] = self.quantile(tail[z <= 0])
        values[z > 0] = self.upper_quantile(tail[z > 0])
        return values

    def steps(self, z: np.ndarray) -> np.ndarray | None:
        """The scores within the range of z at which a discrete input changes value."""
        return None if self.pmf is None else ndtri(self.cdf(np.unique(self.at(z))[:-1]))

    def ranks(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(X < x) and P(X <= x); NaN for a value that the law cannot take."""
        x, (low, high) = pd.to_numeric(x, errors="coerce").astype(float), self.support
        if self.pmf is not None:
            x = np.where(abs(x - x.round()) < ROUNDING, x.round(), x)
        upto, mass = self.cdf(x), 0 if self.pmf is None else self.pmf(x)
        slack = ROUNDING * float(self.quantile(0.75) - self.quantile(0.25))
        possible = (low - slack <= x) & (x <= high + slack) if self.pmf is None else mass > 0
        return np.where(possible, upto - mass, np.nan), np.where(possible, upto, np.nan)


@dataclass(frozen=True)
class Choice:
    """Listed numbers or categories. A copula sees them in the order given."""

    values: np.ndarray
    cumulative: np.ndarray
    """(values + 1,), from zero to one."""

    def at(self, z: np.ndarray) -> np.ndarray:
        """The values at normal scores z."""
        return self.values[np.searchsorted(self.steps(z), z)]

    def steps(self, z: np.ndarray) -> np.ndarray:
        """The scores at which the input changes value."""
        return ndtri(self.cumulative[1:-1])

    def ranks(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(X < x) and P(X <= x); NaN for a value that is not listed."""
        if self.values.dtype.kind in "fi" and x.dtype.kind == "f":
            listed = np.sort(self.values)
            near = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, x)]
            x = np.where(abs(x - near) <= ROUNDING * np.ptp(listed), near, x)
        place = {label(value): k for k, value in enumerate(self.values)}
        at = np.array([place.get(label(value), -1) for value in x], int)
        return np.append(self.cumulative[:-1], np.nan)[at], np.append(self.cumulative[1:], np.nan)[
            at
        ]


Marginal = Distribution | Choice


def as_marginal(given: Any, name: str) -> Marginal:
    """Check one input's declaration."""
    if isinstance(given, Real | str):
        given = [given]
    if isinstance(given, list | tuple | range | np.ndarray):
        values, first, counts = np.unique(given, return_index=True, return_counts=True)
        given = {values[k].item(): counts[k] / counts.sum() for k in np.argsort(first)}
    if isinstance(given, Mapping):
        return _choice(given, name)
    names = ("cdf", "icdf", "iccdf") if hasattr(given, "icdf") else ("cdf", "ppf", "isf")
    try:
        cdf, quantile, upper_quantile = (getattr(given, method) for method in names)
        median, (low, high) = np.asarray(quantile(0.5)), given.support()
    except (AttributeError, TypeError) as error:
        raise ValueError(
            f"the law of {name!r} must be a scipy distribution with its parameters, such as "
            f"scipy.stats.norm(0, 1), or a list of values, not {given!r}"
        ) from error
    if median.ndim or not np.isfinite(median):
        raise ValueError(
            f"the law of {name!r} has parameters that scipy cannot use: give one number for each, "
            "and a positive scale"
        )
    discrete = hasattr(given, "pmf") and given.pmf(median) > 0
    support = float(low), float(high)
    return Distribution(cdf, quantile, upper_quantile, support, given.pmf if discrete else None)


def _choice(chances: Mapping, name: str) -> Choice:
    sound = all(isinstance(chance, Real) and float(chance) >= 0 for chance in chances.values())
    if not (sound and abs(sum(chances.values()) - 1) < 1e-3):
        raise ValueError(
            f"the law of {name!r} must map values to probabilities that sum to one, "
            f"not {dict(chances)!r}"
        )
    kept = {value: chance for value, chance in chances.items() if chance > 0}
    cumulative = np.cumsum([0.0, *kept.values()])
    return Choice(np.array(list(kept)), cumulative / cumulative[-1])
