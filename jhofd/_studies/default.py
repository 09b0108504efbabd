"""The estimator of `fit` as a study's method."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._runtime.devices import block_budget
from .._runtime.planning import FIRST_CAPACITY, grown
from ..core import Capacity, adaptive_hofd
from ..core.adaptive.pure import BLOCKS
from .source import Source
from .trials import Fitted, Resampling, in_slots

# Roughly: each input's functions, the pairs that are shortlisted, and the atoms of each.
FUNCTIONS, FEWEST_PAIRS, PAIR_ATOMS = 32, 200, 60


@dataclass(frozen=True)
class Default:
    """`core.adaptive_hofd`. It takes no argument."""

    order: int
    capacity: Capacity = FIRST_CAPACITY

    def elements(self, n: int, p: int) -> int:
        """About how many array elements one fit holds."""
        atoms, pairs = self.capacity.atoms, min(math.comb(p, 2), max(FEWEST_PAIRS, 3 * p))
        columns = 4 * p * FUNCTIONS + 3 * atoms + PAIR_ATOMS * pairs
        return n * columns + 20 * (atoms**2 + p**2)

    def with_room(self, needed: np.ndarray) -> "Default":
        """With a capacity that holds what each of some fits needed."""
        return replace(self, capacity=grown(self.capacity, Capacity(*needed.max(0).tolist())))

    def identity(self, source: Source, argument: None) -> dict[str, Any]:
        """What a checkpoint knows the method by."""
        return {"method": "default", "order": self.order}

    def __call__(
        self, X: Array, y: Array, reference: Array | None, argument: None, bootstrap: Resampling
    ) -> Fitted:
        fit = adaptive_hofd(
            X,
            y,
            order=self.order,
            reference=reference,
            bootstrap=bootstrap.replicates,
            seed=jax.random.bits(bootstrap.key, dtype=jnp.uint32),
            capacity=self.capacity,
            memory=BLOCKS * block_budget() * X.dtype.itemsize,
        )
        draws = in_slots(fit.terms, fit.draws.terms, fit.draws.S) if fit.draws else None
        indices = fit.terms, fit.S, fit.structural
        return Fitted(*indices, draws, fit.r2, fit.needed, fit.predict, fit.components)
