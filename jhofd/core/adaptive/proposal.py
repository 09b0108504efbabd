"""Boosting proposes terms, and a forward path proposes straight lines that only act together."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from ..arrays import Leaf, divide, pytree, take
from ..boosting import Path, boost
from ..config import Config
from ..dictionary.terms import orders
from ..stages import stage
from .regression.selection import singly, thresholds
from .shortlist import Listing, Overlaps, roughness

# One round's moments cannot resolve a residual below this share of the variance that it began with.
LEAST_LEFT = 1e-3
# The strengths that are tried for a prior that all the lines share.
SHARED_STRENGTHS = np.array([0.3, 1, 3, 10, 30, 300, 1e4, 1e6])


@pytree
class Proposals:
    """Terms to admit, each with the atom that spoke for it. An unused one's term is all -1."""

    term: Leaf
    index: Leaf
    """The atom's ranks; -1 stands for every function of a category."""
    variance: Leaf
    """The atom's squared coefficient."""
    spill: Leaf
    """The squared coefficients that the terms within it need, to cancel their share of it."""
    bare: Leaf
    """Whether only that atom is proposed, and none a little rougher."""
    pooled: Leaf

    @staticmethod
    def of(term: Array, index: Array, taken: Array, variance: Array, **others: Leaf) -> "Proposals":
        """The `taken` ones of some atoms."""
        fields: dict[str, Leaf] = {
            "variance": variance,
            "spill": 0 * variance,
            "bare": False,
            "pooled": False,
        } | others
        fields = {name: jnp.broadcast_to(value, taken.shape) for name, value in fields.items()}
        return Proposals(jnp.where(taken[:, None], term, -1), index, **fields)

    @staticmethod
    def join(*lists: "Proposals") -> "Proposals":
        """Several lists as one."""
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *lists)


def _boost(config: Config, given: Overlaps, entry: Array, preference: Array, size: Array) -> Path:
    """Boost unit atoms, taking only steps that pass their `entry` threshold."""
    unit = jnp.sqrt(divide(1.0, given.gram.diagonal()))
    gram, negligible = given.gram * jnp.outer(unit, unit), config.negligible

    def choose(state: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, variance = state
        best = ((scores**2 - negligible) * preference / entry).argmax()
        significant = size * (scores[best] ** 2 - negligible) > entry[best] * variance
        return best, jnp.where(significant, scores[best], 0)

    def subtract(state: tuple[Array, Array], best: Array, step: Array) -> tuple[tuple, Array]:
        scores, variance = state
        variance = jnp.maximum(
            variance - step * (2 * scores[best] - step), LEAST_LEFT * given.noise
        )
        return (scores - step * gram[best], variance), variance

    rates = jnp.full(config.shortlist, config.shrinkage, unit.dtype)
    return boost(choose, subtract, (given.scores * unit, given.noise), rates)


def _forward(gram: Array, scores: Array, free: Array, penalty: Array) -> tuple[Array, ...]:
    """Forward selection among the `free` atoms under a ridge penalty: a pivoted Cholesky factor.

    Returns each step's atom, the variance that it explains, and the log of its Occam factor.
    """

    def step(state: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        factor, scores, left, free = state
        best = jnp.where(free, scores**2 / (left + penalty), -1).argmax()
        pivot = left[best] + penalty
        column = (gram[best] - factor[:, best] @ factor) / jnp.sqrt(pivot)
        score = scores[best] / jnp.sqrt(pivot)
        after = scores - score * column, (left - column**2).clip(0), free.at[best].set(False)
        return (factor.at[k].set(column), *after), (best, score**2, jnp.log(pivot / penalty))

    start: tuple[Array, ...] = 0 * gram, scores, gram.diagonal(), free
    return lax.scan(step, start, jnp.arange(len(gram)))[1]


def _joint_lines(
    config: Config, lines: Listing, given: Overlaps, terms: Array, possible: Array, size: Array
) -> tuple[Proposals, Array]:
    """The lines of the most probable model with a shared prior, and the noise that it leaves.

    Taking every line is ridge regression, so the evidence weighs a dense start against sparse ones.
    """
    count, dtype = len(lines.term), size.dtype
    mains = jnp.where(orders(terms) == 1, terms[:, 0], -1)
    gram, scores = given.gram[:count, :count], given.scores[:count]
    free = (lines.term[:, :1] != mains[None]).all(1) & (scores != 0)
    size /= divide(given.clustering[:count] @ free, free.sum().astype(dtype)).clip(1)
    rows, penalties = (size - 1).clip(1), 1 / (SHARED_STRENGTHS * 1.0).astype(dtype)
    best, explained, occam = jax.vmap(_forward, (None, None, None, 0))(
        gram, scores, free, penalties
    )
    left = (1 - (explained - config.negligible).clip(0).cumsum(1) / given.misfit).clip(LEAST_LEFT)

    k, held = np.arange(1, count + 1, dtype=dtype), (mains >= 0).sum().astype(dtype)
    rest = (possible[1] - held).clip(0)

    def deviance(share: Leaf) -> Array:
        noise = (share * given.misfit).clip(*given.noise_range)
        return share * given.misfit / noise + jnp.log(noise)

    def log_prior(k: Leaf) -> Array:
        return gammaln(k + 1) + gammaln((rest - k).clip(0) + 1)

    evidence = (
        rows * (deviance(1.0) - deviance(left))
        - occam.cumsum(1)
        + 2 * (log_prior(k) - log_prior(0))[None]
    )
    evidence = jnp.where((k <= free.sum())[None], evidence, -jnp.inf)
    at = strength, last = jnp.unravel_index(evidence.argmax(), evidence.shape)
    # A single line is for boosting to propose.
    joint = (evidence[at] > 2 * config.strong_evidence) & (last > 0)
    noise = jnp.where(joint, (given.misfit * left[at]).clip(*given.noise_range), given.noise)
    taken = joint & (k <= last + 1)

    # Lines that would mostly fail one by one, yet beat every sparse choice, are kept together.
    sparse = jnp.where((2 * k <= free.sum())[None], evidence, 0).max()
    weak = size * explained[strength] < config.strong_evidence * noise
    dense = (evidence[at] > sparse + config.strong_evidence) & (2 * (weak & taken).sum() > last)
    chosen, variance = take(lines, best[strength]), noise / size / jnp.asarray(penalties)[strength]
    return Proposals.of(chosen.term, chosen.index, taken, variance, bare=True, pooled=dense), noise


def _back_to_pool(
    config: Config, lines: Listing, given: Overlaps, dense: Array, possible: Array, size: Array
) -> Proposals:
    """The lines that belong to a `dense` background, but were tried alone and dropped."""
    count = len(lines.term)
    scores, norms = given.scores[:count], given.gram.diagonal()[:count]
    useful = size * scores**2 > config.extra_threshold * given.noise * norms
    # Lines that screening picked from many would pass so low a bar by chance.
    taken = useful & dense & (possible[1] <= count)
    variance = given.noise / size
    return Proposals.of(
        lines.term, lines.index, taken, variance + 0 * norms, bare=True, pooled=True
    )


@stage(static=2, effort=0)
def propose(
    config: Config,
    inputs: int,
    listing: Listing,
    given: Overlaps,
    terms: Array,
    pooled: Array,
    possible: Array,
    size: Array,
    leniency: Leaf,
) -> tuple[Proposals, Path, Array]:
    """Propose terms whose atoms reach their entry thresholds times `leniency`.

    Also returns the boosting path, whose atoms are terms, and the noise variance that is left.
    """
    term, order, contrast = listing.term, orders(listing.term), listing.partner >= 0
    threshold = thresholds(config, singly(terms, pooled), possible, joining=1) + config.entry_margin
    # Products of unbounded inputs rest on few rows. The refit's validation has the last word.
    uneven = jnp.where(order > 1, given.sandwich.clip(1, config.most_sandwich_ratio + 1), 1)
    entry = leniency * threshold[order] * (1 + contrast) + roughness(config, listing.index, size)
    entry *= jnp.maximum(uneven if config.sandwich else 1, given.clustering)
    entry = jnp.where(given.lines_only & (listing.index.sum(1) > 1), jnp.inf, entry)
    # Exact ties go to the earlier input, not to rounding.
    preference = 1 - config.tolerance / 10 * term.clip(0).sum(1).astype(size.dtype) / possible[1]
    path = _boost(config, given, entry, preference, size)

    best, taken, noise = path.atom, path.step != 0, path.variance[-1]
    square = divide(path.step**2, given.gram.diagonal()[best])
    own, spill, index = (
        square * listing.gain[best],
        square * listing.spill[best],
        listing.index[best],
    )
    partner = term[best].at[:, 0].set(listing.partner[best])
    found = [
        Proposals.of(term[best], index, taken, own, spill=spill),
        Proposals.of(partner, index, taken & contrast[best], spill),
    ]
    if config.joint_lines:
        lines = take(replace(listing, whole=None), slice(min(config.lines, inputs)))
        joint, left = _joint_lines(config, lines, given, terms, possible, size)
        # Under a dense background, a line must show in a later round that it stands out from it.
        among = (joint.pooled[0] & (index.sum(1) == 1))[:, None]
        found = [replace(some, term=jnp.where(among, -1, some.term)) for some in found]
        found += [joint, _back_to_pool(config, lines, given, pooled.any(), possible, size)]
        noise = jnp.minimum(noise, left)
    if whole := listing.whole:
        wide = jnp.pad(whole.terms, ((0, 0), (0, 1)), constant_values=-1)[:, : term.shape[1]]
        passes = whole.evidence > leniency * threshold[orders(wide)]
        found.append(Proposals.of(wide, -(wide >= 0).astype(index.dtype), passes, whole.variance))
    return Proposals.join(*found), Path(term[best], path.step, path.variance), noise
