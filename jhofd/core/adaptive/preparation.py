"""The part of a default fit that needs only the inputs: their bases, and HOGS on listed terms."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf, pytree
from ..bases.families import orthonormalise
from ..bases.splines import SmoothBasis, fit_smooth_basis
from ..blocks import map_items
from ..dictionary.listed import Dictionary, build_dictionary
from ..dictionary.partners import Partners, find_partners
from ..dictionary.plan import Plan
from ..dictionary.sample import SPLINE_COST, Sample
from ..stages import stage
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


def _fit_basis(plan: Plan, block: int, weights: Array, column: tuple[Array, ...]) -> SmoothBasis:
    x, order_statistics, categorical = column
    size = plan.functions
    basis = fit_smooth_basis(
        x,
        weights,
        order_statistics,
        categorical,
        splines=plan.splines,
        size=size,
        block=block,
        shapes=plan.config.shapes,
    )
    if plan.family is None:
        return basis
    own = orthonormalise(plan.family, x, weights)
    spare = (0, size - len(own.log_frequency))
    log_frequency = jnp.pad(own.log_frequency, spare, constant_values=jnp.inf)
    return replace(
        own,
        categorical=categorical,
        coefficients=jnp.where(categorical, basis.coefficients, jnp.pad(own.coefficients, spare)),
        log_frequency=jnp.where(categorical, basis.log_frequency, log_frequency),
    )


@stage(static=1)
def prepare(
    plan: Plan, X: Array, weights: Array, sketches: Array, categorical: Array, search: Search
) -> Data:
    """Fit the bases to standardised X (p, n), and run HOGS on the interactions that are listed."""
    (p, n), cost = X.shape, SPLINE_COST * plan.functions
    block = max(64, plan.budget // cost)
    basis = map_items(
        lambda column: _fit_basis(plan, block, weights, column),
        (X, sketches, categorical),
        plan.budget // (cost * min(n, block)),
    )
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
