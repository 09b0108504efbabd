"""The best estimate of the function, when that is more than the sum of the components."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import jax
import numpy as np

from ...core.surrogates.transforms import Logit, Power, Transform
from .members import Linear, Spline

# With so many draws, an interval's width is known to about a twentieth.
MOST_DRAWS = 200
MOST_VALUES = 1 << 23


@dataclass(frozen=True)
class Noise:
    """How the output scatters round its mean f: by sd |(f - origin) / unit|^power.

    That is normal noise on a transformed scale, or at power 1/2 a count's. A yes-or-no output's
    follows from its mean.
    """

    family: str = "normal"
    """Or "count", or "yes-or-no"."""
    sd: float = 0.0
    origin: float = 0.0
    unit: float = 1.0
    power: float = 0.0

    def spread(self, f: Any) -> Any:
        """The standard deviation at f."""
        if self.family == "yes-or-no":
            return np.sqrt(f * (1 - f))
        return self.sd * np.maximum(abs((f - self.origin) / self.unit), 1e-12) ** self.power

    def chance(self, f: np.ndarray, limit: float, side: int, fails: bool = False) -> np.ndarray:
        """Of an output above the limit if `side` is 1, or below it if -1; or that this `fails`."""
        from scipy.special import gammainc, gammaincc, ndtr

        if self.family == "yes-or-no":
            yes, no = ((side * (y - limit) > 0) != fails for y in (1, 0))
            return f * yes + (1 - f) * no
        if self.family == "count":
            # Poisson's tail, on a scale that allows for a variance other than the mean.
            count = max(0.0, np.floor(limit) + 1 if side > 0 else np.ceil(limit))
            tail = gammainc if (side > 0) != fails else gammaincc
            return tail(count / self.sd**2, np.maximum(f, 1e-300) / self.sd**2)
        spread, margin = self.spread(limit), side * (f - limit)
        if not spread:
            return 1.0 * ((margin > 0) != fails)
        return ndtr((-margin if fails else margin) / spread)


@dataclass(frozen=True)
class Member:
    """One surrogate in an average."""

    weight: float
    mean: Linear | Spline
    transform: Transform | None = None
    """Of y, on whose scale the surrogate is."""
    draws: Linear | Spline | None = None

    def describe(self) -> str:
        """The surrogate and its scale, in words."""
        scale = self.transform
        if isinstance(scale, Logit):
            return f"{self.mean.name} on the log odds"
        if not isinstance(scale, Power) or round(scale.power, 1) == 1:
            return self.mean.name
        if round(scale.power, 1) == 0:
            return f"{self.mean.name} on a log scale"
        return f"{self.mean.name} on a Box-Cox scale of power {scale.power:.1f}"

    def restored(self, z: Any) -> Any:
        """Values on y's own scale."""
        return z if self.transform is None else self.transform.inverse(z)


@dataclass(frozen=True)
class Emulator:
    """An average of surrogates, as a function of standardised rows X, (columns, m)."""

    members: tuple[Member, ...]
    noise: Noise

    @cached_property
    def columns(self) -> np.ndarray:
        """The user's columns that it reads."""
        parts = [part for own in self.members for part in (own.mean, own.draws) if part]
        return reduce(np.union1d, [part.columns for part in parts], np.zeros(0, int))

    @property
    def acting(self) -> np.ndarray:
        """Those of them that the estimate reads; draws may read more."""
        return reduce(np.union1d, [member.mean.columns for member in self.members])

    @property
    def work(self) -> int:
        """About how many operations one row takes."""
        return sum(member.mean.work for member in self.members)

    @property
    def has_draws(self) -> bool:
        return self.members[0].draws is not None

    def describe(self) -> str:
        """What is averaged, and with which weights."""
        if len(self.members) == 1:
            return self.members[0].describe()
        return ", ".join(f"{member.weight:.0%} {member.describe()}" for member in self.members)

    def _rows(self, part: Linear | Spline, X: Any) -> Any:
        return X[np.searchsorted(self.columns, part.columns)]

    def values(self, X: np.ndarray) -> np.ndarray:
        """The estimate, (m,)."""
        parts = [own.restored(own.mean.values(self._rows(own.mean, X))) for own in self.members]
        return np.array([member.weight for member in self.members]) @ parts

    def draws(self, X: np.ndarray) -> np.ndarray:
        """(draws, m). Each member has its weight's part of them, so they show any disagreement."""
        return np.array(list(self.each_draw(X)))

    def each_draw(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """The rows of `draws`, with few enough in memory at a time."""
        step = max(1, MOST_VALUES // X.shape[1])
        for member in self.members:
            if drawn := member.draws:
                for start in range(0, drawn.count, step):
                    some = drawn.some(slice(start, start + step))
                    yield from member.restored(some.values(self._rows(drawn, X)))

    def traced(self, X: jax.Array) -> jax.Array:
        """`values`, in JAX."""
        parts = [own.restored(own.mean.traced(self._rows(own.mean, X))) for own in self.members]
        return reduce(jax.lax.add, (own.weight * part for own, part in zip(self.members, parts)))

    def explained(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The share of the output's variance that these values, (..., m), have on weighted rows."""
        weights = weights / weights.sum(-1, float, keepdims=True)
        centred = values - (values * weights).sum(-1, keepdims=True)
        # In the output's own units, squares could overflow.
        unit = abs(centred).max() or 1.0
        signal = ((centred / unit) ** 2 * weights).sum(-1)
        whole = signal + ((self.noise.spread(values) / unit) ** 2 * weights).sum(-1)
        return signal / np.where(whole > 0, whole, 1)


@dataclass(frozen=True)
class Rest:
    """What an emulator holds beyond a model's terms: higher orders, and terms too small to keep."""

    S: float
    """Its share of the output's variance."""
    held: np.ndarray
    """(inputs,): the part of it in which each input has a hand."""

    @property
    def portions(self) -> np.ndarray:
        """(inputs,): how it is shared out among them."""
        return self.held / (self.held.sum() or 1)
