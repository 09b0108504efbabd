"""One replication of a study on the device: draw a sample, fit it, and give its indices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from .._runtime.programs import Program
from ..core import Capacity, adaptive_hofd
from ..core.arrays import Leaf
from ..core.bases.families import Basis
from ..core.blocks import map_items, on_mesh
from ..core.published import greedy_hofd

Sampler = Callable[[Array], tuple[Array, Array]]


class Found(NamedTuple):
    """A fit's term slots and their indices."""

    terms: Leaf
    S: Leaf
    structural: Leaf
    needed: Leaf
    sound: Leaf = True


@dataclass(frozen=True)
class Published:
    """The algorithm as published. Its argument is the shrinkage at each step."""

    basis: Basis
    steps: int
    stop: str | None
    split: int | None

    def elements(self, n: int, p: int) -> int:
        """About how many array elements one fit holds."""
        size = getattr(self.basis, "size", 8) + 1
        return n * (2 * p * size**2 + 3 * self.steps) + 4 * p**2 * size**3

    def __call__(self, X: Array, y: Array, rates: Array) -> Found:
        fit = greedy_hofd(
            X, y, basis=self.basis, steps=self.steps, shrinkage=rates, split=self.split
        )
        fit = fit.at_best(self.stop) if self.stop else fit
        shares = fit.indices(X[self.split :])
        return Found(fit.terms, shares.S, shares.structural, jnp.zeros(3, int))


@dataclass(frozen=True)
class Default:
    """The estimator of `fit`."""

    order: int
    capacity: Capacity

    def elements(self, n: int, p: int) -> int:
        """About how many array elements one fit holds."""
        atoms, pairs = self.capacity.atoms, min(math.comb(p, 2), max(200, 3 * p))
        return n * (4 * p * 32 + 3 * atoms + 60 * pairs) + atoms * (12 * atoms + 2000) + 20 * p**2

    def __call__(self, X: Array, y: Array, _: None) -> Found:
        fit = adaptive_hofd(X, y, order=self.order, capacity=self.capacity)
        return Found(fit.terms, fit.S, fit.structural, fit.needed)


@partial(Program, static=4)
def run_trials(
    method: Published | Default,
    sampler: Sampler | None,
    at_once: int,
    mesh: Mesh | None,
    draws: Any,
    argument: Any,
) -> Found:
    """Fit each of the `draws`: a (seed, replication number) for the sampler, or else an (X, y)."""

    def one(argument: Any, draw: tuple[Array, Array]) -> Found:
        X, y = sampler(replication_key(*draw)) if sampler else draw
        X, y = jnp.asarray(X, float), jnp.asarray(y, float)
        found = method(X, y, argument)
        finite = jnp.isfinite(X).all() & jnp.isfinite(y).all() & jnp.isfinite(found.S).all()
        return found._replace(sound=finite & (y.max() > y.min()))

    def every(draws: Any, argument: Any) -> Found:
        return map_items(partial(one, argument), draws, at_once, mesh)

    return on_mesh(every, mesh)(draws, argument)


def replication_key(seed: Any, number: Any) -> Array:
    """The key from which a replication draws its sample."""
    return jax.random.fold_in(jax.random.key(seed), number)
