"""The estimator of `jhofd.fit` as one pure function, for a user's own jit and vmap."""

import enum
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from ..analysis.resampling import replicate_key
from ..arrays import Leaf, pytree
from ..bases.families import Basis
from ..bases.splines import sketch
from ..blocks import pad_rows
from ..config import Config
from ..dictionary.plan import Plan
from ..expansion import Expansion
from ..fitted import Fit, check_shapes, normalised
from ..stages import Capacity, Runner
from .bootstrap import debiased, find_candidates, replicate
from .estimator import Reference, finish, run_rounds
from .planning import Search, make_plan, make_search
from .preparation import input_units, prepare, standardise_outputs
from .regression.links import Target

MEMORY = 1 << 27
# A block of work is this share of the working memory.
BLOCKS = 8


class Status(enum.IntEnum):
    """How a fit ended."""

    SETTLED = 0
    UNSETTLED = 1
    """At the limit of rounds, so that small terms may be missing."""
    OUTGROWN = 2
    """The fit is void: run it again with the capacity that it `needed`."""
    FAILED = 3
    """y is constant, a value is not finite, or the precision was too low."""


@pytree
class Draws:
    """A bootstrap of the indices, whose terms include the near misses."""

    terms: Leaf
    S: Leaf
    """(replicates, slots)."""
    selected: Leaf


@pytree
class AdaptiveFit(Fit):
    """The result of `adaptive_hofd`."""

    terms: Leaf = None
    """(slots, order): each slot's inputs, ascending, and padded with -1."""
    expansion: Leaf = None
    intercept: Leaf = None
    variance: Leaf = None
    """Of y; with a reference, that of the fitted function there plus the noise's."""
    S: Leaf = None
    structural: Leaf = None
    r2: Leaf = None
    """The R^2 to expect on new rows."""
    detection_limit: Leaf = None
    status: Leaf = None
    """A `Status`."""
    needed: Leaf = None
    """The three sizes of a `Capacity` that the fit called for."""
    draws: Draws | None = None
    units: Leaf = None
    """Each input's centre and scale."""

    def encode(self, columns: Array) -> Array:
        return (columns - self.units[0][:, None]) / self.units[1][:, None]


def adaptive_hofd(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    order: int = 2,
    clusters: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: ArrayLike = 0,
    basis: Basis | None = None,
    config: Config = Config(),  # noqa: B008
    capacity: Capacity = Capacity(),  # noqa: B008
    memory: int = MEMORY,
) -> AdaptiveFit:
    """Boosting followed by an empirical-Bayes refit, as in `jhofd.fit`. Works under jit and vmap.

    Args:
        X: numeric inputs, (n, p). In float32, centre columns that lie far from zero beforehand.
        y: output, (n,).
        weights: of the rows, (n,).
        order: the most inputs in a term: 1, 2 or 3.
        clusters: (n,) integers from 0 to n - 1; rows that share one depend on each other.
        reference: inputs alone, (m, p), on which the fit is decomposed.
        bootstrap: how many replicates to put in `draws`.
        seed: of the bootstrap.
        basis: each input's functions, in place of the splines.
        config: the estimator's settings.
        capacity: the sizes of the arrays. Check `status` to see whether they were enough.
        memory: bytes of working memory, beside the model's own arrays.

    >>> X = jax.random.normal(jax.random.key(0), (500, 3))
    >>> fit = adaptive_hofd(X, X[:, 0] * X[:, 2])
    >>> Status(fit.status).name, fit.terms[fit.S.argmax()].tolist()
    ('SETTLED', [0, 2])
    """
    X, y = check_shapes(X, y, weights=weights, clusters=clusters)
    if order not in (1, 2, 3):
        raise ValueError(f"order must be 1, 2 or 3, not {order!r}")
    if reference is not None and np.shape(reference)[1:] != X.shape[1:]:
        raise ValueError(f"reference must be (m, {X.shape[1]}), not {np.shape(reference)}")
    levels = np.zeros(X.shape[1], int)
    search = make_search(levels, order, config, len(levels))
    budget = memory // (BLOCKS * X.dtype.itemsize)
    plan = make_plan(len(y), levels, search, config, budget, basis)
    search = replace(search, possible=search.possible.astype(y.dtype))
    given = X, y, normalised(weights, y), clusters, reference, seed
    return _fit(plan, Capacity(*map(int, capacity)), bootstrap, search, *given)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _fit(
    plan: Plan,
    capacity: Capacity,
    bootstrap: int,
    search: Search,
    X: Array,
    y: Array,
    weights: Array,
    clusters: Array | None,
    inputs: Array | None,
    seed: Array,
) -> AdaptiveFit:
    finite = jnp.isfinite(X).all() & jnp.isfinite(y).all()
    sketches = sketch(jnp.sort(jnp.where(weights[None] > 0, X.T, jnp.nan)))
    numeric = jnp.ones(len(sketches), bool)
    fit = AdaptiveFit(units=input_units(sketches, numeric))
    with jax.default_matmul_precision("highest"):
        (y,), (mean,), (scale,) = standardise_outputs(y[None], weights)
    run = Runner(capacity)
    columns, weights = pad_rows(fit.encode(X.T)), pad_rows(weights, "constant")
    data = prepare(run, plan, columns, weights, fit.encode(sketches), ~numeric, search)
    reference = None
    if inputs is not None:
        equal = pad_rows(jnp.full(len(inputs), 1 / len(inputs), y.dtype), "constant")
        rows = pad_rows(fit.encode(inputs.T.astype(y.dtype)))
        reference = Reference.of(data.sample.basis, rows, equal, plan.budget, len(inputs))

    target = Target(pad_rows(y), *jnp.zeros(2, y.dtype))
    state = run_rounds(run, plan, data, target, None if clusters is None else pad_rows(clusters))
    found = finish(run, plan, data, target, state, reference)
    needed, draws = found.needed, None
    if bootstrap:
        candidates = find_candidates(run, plan, data, target, state, found, reference)

        def draw(number: Array) -> tuple[Array, Array]:
            one = replicate(
                plan, data.sample, target, candidates, reference, replicate_key(seed, number)
            )
            return one.S, one.selected

        S, selected = lax.map(draw, jnp.arange(bootstrap, dtype=jnp.uint32))
        draws = Draws(candidates.terms, debiased(S, candidates.S), selected)
        needed = jnp.maximum(needed, candidates.needed)
    faults = {
        Status.FAILED: ~(
            finite & (scale > 0) & jnp.isfinite(found.indices.S.sum() + found.detection_limit)
        ),
        Status.OUTGROWN: (needed > np.array(capacity)).any(),
        Status.UNSETTLED: state.progress.rounds >= plan.config.most_rounds,
    }
    atoms = found.atoms
    return replace(
        fit,
        terms=found.terms,
        expansion=Expansion(
            data.sample.basis,
            atoms.inputs,
            atoms.index,
            None,
            scale * found.components,
            scale * found.offsets,
        ),
        intercept=mean + scale * found.intercept,
        variance=scale**2 * found.variance,
        S=found.indices.S,
        structural=found.indices.structural,
        r2=found.r2,
        detection_limit=found.detection_limit,
        status=jnp.select(list(faults.values()), list(map(int, faults)), int(Status.SETTLED)),
        needed=needed,
        draws=draws,
    )
