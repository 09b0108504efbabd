"""Which interactions deserve HOGS, when there are too many to list."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import first
from ..blocks import as_columns, count_tiles, cross_moments, map_items, pair_tiles, sum_rows
from .plan import Plan
from .sample import Sample
from .terms import orders

# A sweep only ranks, and HOGS rescores what it keeps, so an accelerator may use its fast products.
RANKING = "default"


def _energy(scores: Array) -> Array:
    """Sum squared scores (a, b, ...) over both inputs' functions, favouring the smooth ones."""
    ranks = np.ndindex(*scores.shape[:2])
    return sum(
        (scores[a, b] ** 2 * ((a + 1) * (b + 1)) ** -0.5 for a, b in ranks),
        jnp.zeros((), scores.dtype),
    )


def _holds(pairs: Array, term: Array) -> Array:
    """Whether each term (terms, order) holds one of the pairs."""
    return (pairs[None, :, :, None] == term[:, None, None, :]).any(-1).all(-1).any(-1)


def _best(merit: Array, names: Array, axis: int) -> tuple[Array, Array]:
    """The largest merit along an axis and its name; cheaper than argmax on a large array."""
    best = merit.max(axis, keepdims=True)
    return best.squeeze(axis), jnp.where(merit == best, names, -1).max(axis)


def sweep_pairs(
    plan: Plan, sample: Sample, residual: Array, active: Array, excluded: Array
) -> Array:
    """Score all pairs' raw products against the residual, and keep each input's best partners.

    Partners are judged three ways: by the raw score; by the score scaled up for correlation, which
    hides an interaction inside the raw product; and the same among the `active` inputs (p,) only.
    """
    p, k = len(sample.X), plan.screened[0]
    count = count_tiles(p, k, 4 * plan.budget // k**2)
    if plan.mesh is not None:
        count = min(-(-count // plan.mesh.size) * plan.mesh.size, p)
    left, right = map(jnp.asarray, pair_tiles(p, count))
    usable = jnp.append(jnp.isfinite(sample.basis.log_frequency[:, 1]), False)

    def tile(inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        i, j = inputs

        def block(rows: tuple[Array, ...]) -> tuple[Array, Array]:
            stored, w, r = rows
            f, g = (stored[side, 1 : k + 1].swapaxes(0, 1) for side in inputs)
            scores = cross_moments(f * (w * r)[None, None], as_columns(g), g.shape, RANKING)
            return scores, cross_moments(
                f[:1] * w[None, None], as_columns(g[:1]), (1, len(j)), RANKING
            )

        rows = (sample.stored, sample.weights, residual)
        scores, correlation = sum_rows(block, rows, max(2048, 4 * plan.budget // (k * len(j))))
        allowed = usable[i][:, None] & usable[j][None] & (i[:, None] != j[None])
        if len(excluded):
            both = jnp.concatenate([excluded, excluded[:, ::-1]])
            at_i, at_j = (side[:, None] == both[None, :, s] for s, side in enumerate(inputs))
            allowed &= at_i.astype(jnp.float32) @ at_j.astype(jnp.float32).T == 0
        raw = jnp.where(allowed, _energy(scores), -1)
        # For Gaussians, HOGS leaves ((1 - rho^2) / (1 + rho^2))^2 of a product's variance.
        shared = (correlation[0, 0] ** 2).clip(0, 0.98)
        scaled = raw * ((1 + shared) / (1 - shared)) ** 2
        found = [
            _best(merit, names, axis)
            for axis, names in ((1, j[None]), (0, i[:, None]))
            for merit in (raw, scaled, jnp.where(active[names], scaled, -1))
        ]
        merit, partner = (
            jnp.concatenate([jnp.stack(x[:3]), jnp.stack(x[3:])], 1) for x in zip(*found)
        )
        return merit.T, partner.T

    at_once = 4 * plan.budget // (k * right.shape[1] * (k * left.shape[1] + len(residual)))
    merit, partner = map_items(tile, (left, right), at_once, plan.mesh)
    owner = jnp.concatenate([left, right], 1)
    best = jnp.full((p, 3), -1, merit.dtype).at[owner].max(merit)
    chosen = (
        jnp.full((p, 3), -1, jnp.int32).at[owner].max(jnp.where(merit == best[owner], partner, -1))
    )

    # Chance alone lifts every correlated pair under the second rule, so it keeps them all.
    kept, few = [], min(p, plan.config.kept_pairs)
    for rule, most in enumerate([few, p, few]):
        value, i = lax.top_k(best[:, rule], most)
        kept.append(_term(value > 0, i, chosen[i, rule]))
    return jnp.concatenate(kept)


def _term(exists: Array, *inputs: Array) -> Array:
    return jnp.where(exists[:, None], jnp.sort(jnp.stack(inputs, 1), 1), -1)


def extend_pairs(
    plan: Plan, sample: Sample, residual: Array, terms: Array, strength: Array, excluded: Array
) -> Array:
    """Try every input as the third of each anchor pair, and keep the best few.

    The anchors are the model's pairs and all pairs of its strongest inputs, by `strength` (p,).
    """
    k, few = plan.screened[1], min(plan.config.anchors, len(strength))
    value, strongest = lax.top_k(strength, few)
    a, b = np.triu_indices(few, 1)
    slot, found = first(orders(terms) == 2, few**2)
    anchors = jnp.concatenate(
        [_term(value[b] > 0, strongest[a], strongest[b]), _term(found, *terms[slot, :2].T)]
    )
    index = jnp.indices((k, k), jnp.int32).reshape(2, -1).T + 1

    def block(rows: Sample, r: Array) -> Array:
        products = rows.products(anchors.clip(0)[None], index[:, None], k + 1)
        others = rows.functions(k + 1)[:, 1:].swapaxes(0, 1)
        weighted = products * (rows.weights * r)[None, None]
        return cross_moments(weighted, as_columns(others), others.shape, RANKING)

    width = 2 * k * k * len(anchors) + 2 * sample.cost(len(sample.X), k + 1)
    merit = _energy(sample.sum(block, width, residual))
    repeats = (anchors[:, :, None] == jnp.arange(len(sample.X))[None, None]).any(1)
    thirds = -(-few // 2)
    value, third = lax.top_k(jnp.where(repeats | (anchors[:, :1] < 0), -1, merit), thirds)
    triples = _term(value.ravel() > 0, *anchors.repeat(thirds, 0).T, third.ravel())
    return jnp.where(_holds(excluded, triples)[:, None], -1, triples)
