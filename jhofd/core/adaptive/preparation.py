"""The part of a default fit that needs only the inputs: their bases, and HOGS on listed terms."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf, pytree
from ..bases.families import Basis, orthonormalise
from ..bases.splines import SmoothBasis, raw_moments, smooth_basis
from ..blocks import map_items
from ..dictionary.listed import Dictionary, build_dictionary
from ..dictionary.partners import Partners, find_partners
from ..dictionary.plan import Plan
from ..dictionary.sample import SPLINE_COST, Sample
from ..stages import Runner, stage
from .planning import Search

# All the inputs' functions stay evaluated if they fit in so many blocks of work.
STORED_BLOCKS = 8


@pytree
class Data:
    """All that depends on the inputs alone, and so serves every output."""

    sample: Sample
    size: Leaf
    """The effective number of rows."""
    search: Search
    dictionaries: tuple[Dictionary | None, ...]
    partners: Partners


def input_units(sketches: Leaf, numeric: Leaf) -> tuple[Leaf, Leaf]:
    """The centre and scale of each `numeric` input, from its sketch, in NumPy or JAX."""
    xp, middle = sketches.__array_namespace__(), sketches.shape[1] // 2
    half_range = sketches[:, -1] / 2 - sketches[:, 0] / 2
    centre = xp.where(numeric, sketches[:, middle], 0)
    return centre, xp.where(numeric & (half_range > 0), half_range, 1)


def standardise_outputs(Y: Leaf, weights: Leaf) -> tuple[Leaf, Leaf, Leaf]:
    """Outputs (k, n) with mean zero and variance one, and their means and standard deviations."""
    xp, mean = Y.__array_namespace__(), Y @ weights
    Y = Y - mean[:, None]
    # Squares of the values themselves could overflow.
    peak = abs(Y).max(1)
    scale = peak * xp.sqrt((Y / xp.where(peak > 0, peak, 1)[:, None]) ** 2 @ weights)
    return Y / xp.where(scale > 0, scale, 1)[:, None], mean, scale


@stage(static=1)
def _raw_moments(
    plan: Plan, X: Array, weights: Array, sketches: Array, categorical: Array
) -> tuple[Array, ...]:
    cost = SPLINE_COST * plan.functions
    block = max(64, plan.budget // cost)

    def one(column: tuple[Array, ...]) -> tuple[Array, ...]:
        x, *others = column
        return raw_moments(
            x, weights, *others, splines=plan.splines, size=plan.functions, block=block
        )

    return map_items(
        one, (X, sketches, categorical), plan.budget // (cost * min(len(weights), block))
    )


@stage(static=1, effort=0)
def _bases(plan: Plan, raw: tuple[Array, ...], categorical: Array) -> SmoothBasis:
    most = plan.budget // (SPLINE_COST * plan.functions**2)
    return map_items(
        lambda one: partial(smooth_basis, shapes=plan.config.shapes)(*one),
        (*raw, categorical),
        most,
    )


def _in_family(family: Basis, weights: Array, column: tuple[Array, SmoothBasis]) -> SmoothBasis:
    """A numeric input's basis in the user's family. A category keeps its own."""
    x, basis = column
    own, categorical = orthonormalise(family, x, weights), basis.categorical
    spare = (0, len(basis.log_frequency) - len(own.log_frequency))
    log_frequency = jnp.pad(own.log_frequency, spare, constant_values=jnp.inf)
    return replace(
        own,
        categorical=categorical,
        coefficients=jnp.where(categorical, basis.coefficients, jnp.pad(own.coefficients, spare)),
        log_frequency=jnp.where(categorical, basis.log_frequency, log_frequency),
    )


@stage(static=1)
def _evaluate(plan: Plan, basis: SmoothBasis, X: Array, weights: Array, search: Search) -> Data:
    p, n = X.shape
    if plan.family is not None:
        most = plan.budget // (SPLINE_COST * plan.functions * n)
        basis = map_items(partial(_in_family, plan.family, weights), (X, basis), most)
    screening = [k + 1 for k, terms in zip(plan.screened, search.listed) if terms is None]
    fits = p * n * plan.functions <= STORED_BLOCKS * plan.budget
    store = plan.functions if fits else max(screening, default=0)
    sample = Sample.of(basis, X, weights, plan.budget, store)
    dictionaries = tuple(
        None if terms is None else build_dictionary(sample, terms, functions)
        for terms, functions in zip(search.listed, plan.screened)
    )
    partners = find_partners(sample, plan.config.partners)
    return Data(sample, 1 / (weights @ weights), search, dictionaries, partners)


def prepare(
    run: Runner,
    plan: Plan,
    X: Array,
    weights: Array,
    sketches: Array,
    categorical: Array,
    search: Search,
) -> Data:
    """Fit the bases to standardised X (p, n), and run HOGS on the interactions that are listed."""
    raw = run(_raw_moments)(plan, X, weights, sketches, categorical)
    return run(_evaluate)(plan, run(_bases)(plan, raw, categorical), X, weights, search)
