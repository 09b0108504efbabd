"""The default estimator: rounds of boosting and refitting, then the decomposition.

`start`, `advance` and `finish` are pure and of fixed shape, so a driver may loop over them, vmap
them, or call `estimate`, which chains them.
"""

import jax.numpy as jnp
from jax import Array, lax

from ..analysis.decomposition import choose_heads, possible_heads
from ..arrays import Leaf, full_precision, pytree
from ..dictionary.plan import Capacity, Plan
from ..dictionary.sample import Moments, Sample
from ..dictionary.terms import Atoms, menu_frequencies, order_atoms, orders
from ..indices import Indices, indices
from .preparation import Data
from .rounds import State, advance, start
from .selection import tolls


@pytree
class Estimate:
    """A decomposed fit of a y that has mean zero and variance one."""

    terms: Leaf
    atoms: Atoms
    log_variance: Leaf
    """The atoms' priors; -inf for one that is there only to be projected on."""
    head: Leaf
    components: Leaf
    """(terms, atoms) coefficients."""
    offsets: Leaf
    """What centres each component."""
    intercept: Leaf
    indices: Indices
    variance: Leaf
    """Of y, on the rows that the indices refer to."""
    noise: Leaf
    ridge: Leaf
    inflation: Leaf
    prediction_error: Leaf
    """The mean squared error expected on new rows."""
    needed: Leaf


def _prediction_error(data: Data, state: State) -> Array:
    """Leave-one-out error, plus the optimism of having chosen terms and priors on the same rows."""
    toll = tolls(state.terms, data.search.possible)[orders(state.terms)]
    # A term that only just paid its toll may owe all of its evidence to luck.
    surplus = state.gain - toll
    luck = (toll + 4) * jnp.exp(-(surplus - 4).clip(0) / (toll + 8)) * (surplus > 0)
    spent = jnp.where(state.terms[:, 0] >= 0, 1 + luck, 0).sum()
    return state.validation.error * (1 + 2 * spent / data.size)


def summarise(
    components: Array, moments: Moments, noise: Array | None
) -> tuple[Array, Indices, Array]:
    """The components' means and indices, and Var(Y): given `noise`, that is Var(f) + noise."""
    covariance = components @ moments.covariance @ components.T
    variance = moments.y_variance if noise is None else covariance.sum() + noise
    return components @ moments.mean, indices(covariance, variance), variance


@full_precision
def finish(
    plan: Plan, span: int, data: Data, y: Array, state: State, reference: Sample | None
) -> Estimate:
    """Decompose the fit on the reference, or else on the sample, with room for `span` atoms."""
    terms, model, basis = state.terms, state.model, data.sample.basis
    exists = menu_frequencies(plan, terms, basis.log_frequency)[1]
    measure = (reference or data.sample).for_terms(terms)
    size = 1 / (measure.weights @ measure.weights)
    categories = (basis.categorical[terms] | (terms < 0)).all(1)
    heads = possible_heads(plan, terms, exists, categories, size)
    slot, entry = model.atoms.owner, model.atoms.entry
    slot = jnp.where(slot >= 0, slot, len(terms))
    log_variance = jnp.log(model.noise / data.size / model.penalty)
    fitted = (
        jnp.zeros((*heads.shape, 3), y.dtype)
        .at[slot, entry]
        .set(
            jnp.stack([jnp.ones_like(log_variance), model.coefficients, log_variance], 1),
            mode="drop",
        )
    )
    wanted = heads | (fitted[..., 0] > 0)
    atoms, source = order_atoms(plan, terms, wanted, span)
    used = atoms.owner >= 0
    is_fitted, coefficients, log_variance = jnp.where(used[:, None], fitted[source], 0).T
    moments = measure.moments(atoms, None if reference else y)
    head, components = choose_heads(
        plan, terms, atoms, heads[source] & used, categories, coefficients, measure, moments
    )
    offsets, shares, variance = summarise(components, moments, model.noise if reference else None)
    return Estimate(
        terms=terms,
        atoms=atoms,
        log_variance=jnp.where(is_fitted > 0, log_variance, -jnp.inf),
        head=head,
        components=components,
        offsets=offsets,
        intercept=model.intercept + offsets.sum(),
        indices=shares,
        variance=variance,
        noise=model.noise,
        ridge=model.ridge,
        inflation=state.validation.inflation,
        prediction_error=_prediction_error(data, state),
        needed=state.needed.at[2].set(wanted.sum(dtype=jnp.int32)),
    )


def estimate(plan: Plan, capacity: Capacity, data: Data, y: Array) -> Estimate:
    """The whole fit of a standardised y as one program. It stops if it outgrows `capacity`."""

    def going(state: State) -> Array:
        return ~state.done & (state.needed <= jnp.array(capacity)).all()

    state = lax.while_loop(
        going,
        lambda state: advance(plan, data, y, state, jnp.array(False))[0],
        start(plan, capacity, y.dtype),
    )
    return finish(plan, capacity.span, data, y, state, None)
