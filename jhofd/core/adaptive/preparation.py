"""The part of a default fit that needs only the inputs: their bases, and HOGS on listed terms."""

from jax import Array

from ..arrays import Leaf, full_precision, pytree
from ..bases.splines import fit_smooth_basis
from ..blocks import map_items
from ..dictionary.listed import Dictionary, build_dictionary
from ..dictionary.plan import Plan
from ..dictionary.sample import SPLINE_COST, Sample


@pytree
class Search:
    """Where to look for interactions."""

    listed: tuple[Leaf | None, ...]
    """For pairs, then triples: every candidate, or None to screen them all."""
    excluded: Leaf
    """(k, 2): pairs that screening must pass over."""
    possible: Leaf
    """How many terms of order 0, 1, ... there are to choose from."""


@pytree
class Data:
    """All that depends on the inputs alone, and so serves every output."""

    sample: Sample
    size: Array
    """The effective number of rows."""
    search: Search
    dictionaries: tuple[Dictionary | None, ...]


@full_precision
def prepare(
    plan: Plan, X: Array, weights: Array, sketches: Array, categorical: Array, search: Search
) -> Data:
    """Fit the bases to X (p, n), and run HOGS on the interactions that can be listed."""
    (p, n), cost = X.shape, SPLINE_COST * plan.size
    block = max(64, plan.budget // cost)
    basis = map_items(
        lambda column: fit_smooth_basis(
            column[0], weights, *column[1:], splines=plan.splines, size=plan.size, block=block
        ),
        (X, sketches, categorical),
        plan.budget // (cost * min(n, block)),
    )
    screening = [k + 1 for k, terms in zip(plan.screened, search.listed) if terms is None]
    store = plan.size if p * n * plan.size <= 8 * plan.budget else max(screening, default=0)
    sample = Sample.of(basis, X, weights, plan.budget, store)
    dictionaries = tuple(
        None if terms is None else build_dictionary(sample, terms, functions)
        for terms, functions in zip(search.listed, plan.screened)
    )
    return Data(sample, 1 / (weights @ weights), search, dictionaries)
