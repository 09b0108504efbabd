"""The default estimator: `start`, rounds of `advance`, and `finish`, under any runner."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..analysis.decomposition import Decomposition, Pieces, choose_heads
from ..arrays import Leaf, divide, membership, pytree
from ..bases.splines import SmoothBasis
from ..config import Config
from ..dictionary.partners import Partners
from ..dictionary.plan import Plan
from ..dictionary.sample import Sample
from ..dictionary.terms import Atoms, orders
from ..indices import Indices
from ..stages import Runner, stage
from .preparation import Data
from .regression.links import Target
from .regression.posterior import Posterior
from .regression.selection import singly, thresholds
from .regression.validation import centred
from .rounds import State, advance, start

REPLICATED_ROWS = 4096


@pytree
class Estimate:
    """A decomposed fit, in the units of the target."""

    terms: Leaf
    atoms: Atoms
    components: Leaf
    """(terms, atoms) coefficients."""
    offsets: Leaf
    """What centres each component."""
    intercept: Leaf
    indices: Indices
    variance: Leaf
    """Of the output, on the rows that the indices refer to."""
    r2: Leaf
    """The R^2 to expect on new rows, on the output's own scale."""
    detection_limit: Leaf
    """The index below which a main effect is likely to be missed."""
    stand_ins: Leaf
    """(terms, order, partners): inputs that could replace each of a term's own, or -1."""
    needed: Leaf
    """The capacity that the fit called for. If that is more than it had, the fit is void."""


@pytree
class Reference:
    """The rows on which a fit is decomposed, if they are not its own."""

    rows: Sample
    some: Sample
    """Few enough of them to evaluate for each replicate."""
    spread: Leaf
    """The sampling error of all the rows, over that of as many random ones as `some` has."""

    @staticmethod
    def of(
        basis: Any, X: Leaf, weights: Leaf, budget: int, count: int, exact: bool = False
    ) -> "Reference":
        """From `count` rows of X (p, m), then padding. `exact` rows are a quasi-random sequence."""
        # An even stride could keep in step with a grid, and a sorted table has no typical start.
        taken = np.arange(len(weights))
        if count > REPLICATED_ROWS:
            order = taken if exact else np.random.default_rng(0).permutation(count)
            taken = order[:REPLICATED_ROWS]
        few = weights[taken] / weights[taken].sum()
        rows, some = (
            Sample(basis, X, w, np.zeros((len(X), 0, len(w)), X.dtype), budget)
            for X, w in [(X, weights), (X[:, taken], few)]
        )
        spread = 0 if exact else min(1, REPLICATED_ROWS / count) ** 0.5
        return Reference(rows, some, np.array(spread, X.dtype))

    def on(self, basis: SmoothBasis) -> "Reference":
        """The same rows with these bases."""
        return Reference(
            replace(self.rows, basis=basis), replace(self.some, basis=basis), self.spread
        )


def run_rounds(run: Runner, plan: Plan, data: Data, target: Target, clusters: Leaf | None) -> State:
    """Search and refit until a round gains nothing."""
    first = start(run, plan, data, target, clusters)
    return run.loop(lambda state: advance(run, plan, data, target, state), first)


def _search_freedom(config: Config, evidence: Array, threshold: Array) -> Array:
    """The degrees of freedom spent on choosing each term (Tibshirani, 2015).

    A false term that passes has fitted about as much noise as its threshold asks. The chance that
    a term is false falls with its surplus, the more slowly the wider the search was.
    """
    surplus, fitted_noise = evidence - threshold, threshold + config.entry_margin
    return jnp.where(surplus > 0, fitted_noise * jnp.exp(-surplus / fitted_noise), 0)


def find_stand_ins(config: Config, partners: Partners, terms: Array, strength: Array) -> Array:
    """The partners that can hardly be told from a term's inputs, given its squared z-score."""
    others = partners.inputs[terms]
    apart = 1 - partners.correlation[terms, :, 0] ** 2
    # A weak term costs little to swap for any input at all, so the two must also be alike.
    close = (apart * strength[:, None, None] < config.stand_in_threshold) & (apart < config.rivalry)
    fresh = (others[..., None] != terms[:, None, None]).all(-1)
    return jnp.where(close & fresh & (terms >= 0)[..., None], others, -1)


@stage(static=1, effort=0)
def _report(
    config: Config,
    target: Target,
    rows: tuple[Array, Array, Partners],
    state: State,
    pieces: Pieces,
    found: Decomposition,
    heads: Array,
    elsewhere: Array | None,
) -> Estimate:
    weights, possible, partners = rows
    (terms, evidence), model = (state.selection.terms, state.selection.evidence), state.model
    threshold = thresholds(config, singly(terms, state.selection.pooled), possible)
    spent = config.prior_freedom + _search_freedom(config, evidence, threshold[orders(terms)])
    spent = jnp.where((terms[:, 0] >= 0) & ~state.selection.pooled, spent, 0).sum()
    error = weights @ (target.y - target.mean(state.predictions.held_out)) ** 2
    error *= 1 + 2 * spent / state.progress.size
    r2 = 1 - divide(error, weights @ (target.y - weights @ target.y) ** 2)
    if elsewhere is not None and target.link is None:
        r2 = jnp.minimum(r2, 1 - divide(elsewhere, found.variance))
    unit = model.noise / state.progress.size
    own = membership(model.atoms.owner, len(terms), unit) @ model.coefficients**2
    # An effect two standard errors past the entry threshold is nearly always found.
    visible = (jnp.sqrt(threshold[1] + config.entry_margin) + 2) ** 2
    return Estimate(
        terms=terms,
        atoms=pieces.listed(),
        components=pieces.on_atoms(found.parts, model.coefficients),
        offsets=found.offsets,
        intercept=model.y_mean - model.mean @ model.coefficients + found.offsets.sum(),
        indices=found.indices,
        variance=found.variance,
        r2=r2,
        detection_limit=((visible * unit + config.negligible) / found.variance).clip(max=1),
        stand_ins=find_stand_ins(config, partners, terms, own / unit),
        needed=jnp.append(state.progress.needed, heads),
    )


@stage()
def _error_on(rows: Sample, terms: Array, model: Posterior, size: Array) -> Array:
    """The mean predictive variance on these rows, which grows where there are no runs."""

    def block(rows: Sample) -> Array:
        return ((model.root @ centred(rows, model)) ** 2).sum(0) @ rows.weights

    spread = rows.for_terms(terms).sum(block, 2 * rows.design_cost(model.atoms))
    return model.noise * (1 + spread / size)


def decompose_fit(
    run: Runner,
    plan: Plan,
    data: Data,
    target: Target,
    terms: Array,
    model: Posterior,
    reference: Reference | None,
) -> tuple[Pieces, Array, Decomposition, Array]:
    """`choose_heads` on the reference, or else on the sample."""
    measure = reference.rows if reference else data.sample
    y = measure.weights if reference else target.y
    # Away from the sample, or on a link's scale, there is no y whose variance could be taken.
    modelled = bool(reference or target.link)
    variance = model.noise if modelled else target.noise, np.array(modelled)
    return choose_heads(run, plan, measure, y, (terms, model.atoms, model.coefficients), variance)


def finish(
    run: Runner, plan: Plan, data: Data, target: Target, state: State, reference: Reference | None
) -> Estimate:
    """Decompose the fit, and say how far to trust it."""
    terms, model = state.selection.terms, state.model
    pieces, _, found, heads = decompose_fit(run, plan, data, target, terms, model, reference)
    rows = data.sample.weights, data.search.possible, data.partners
    size = state.progress.size
    elsewhere = run(_error_on)(reference.some, terms, model, size) if reference else None
    state = replace(state, clusters=None)  # so that one program serves fits with and without
    return run(_report)(plan.config, target, rows, state, pieces, found, heads, elsewhere)
