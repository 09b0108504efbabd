"""The outputs of a curve or a field, as weighted sums of the fits of a few of them.

This is an interpolative decomposition (Cheng, Gimbutas, Martinsson and Rokhlin, 2005).
"""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from .._runtime.driver import Driver, Outcome
from ..core.adaptive.regression.validation import Predictions
from ..core.dictionary.terms import Atoms
from ..core.indices import Indices

# Below this many outputs, or with more than this share as pivots, too little time is saved.
FEWEST_OUTPUTS, MOST_PIVOTS = 16, 0.4
# A sum may err so many times as much as its pivots do. Past that the output gets its own fit.
WORSE = 2.0


def choose_pivots(Y: np.ndarray, weights: np.ndarray, negligible: float) -> list[int]:
    """A few of the standardised outputs Y (k, n) that span the rest, or none if no few do."""
    rest = Y * np.sqrt(weights, dtype=float)
    pivots: list[int] = []
    while len(Y) >= FEWEST_OUTPUTS and len(pivots) <= MOST_PIVOTS * len(Y):
        left = np.einsum("kn,kn->k", rest, rest)
        if left.max() < negligible:
            return pivots
        # Ties go to the earlier output, not to rounding.
        pivots.append(best := int((left > (1 - negligible) * left.max()).argmax()))
        rest -= np.outer(rest @ rest[best] / left[best], rest[best])
    return []


def _on_shared_atoms(fits: list[Outcome]) -> tuple[np.ndarray, Atoms, np.ndarray]:
    """All the fits' terms and atoms, and their components (fits, terms, atoms) on those."""
    terms, atoms, values = [], [], []
    for fit in (outcome.estimate for outcome in fits):
        slot, atom = np.nonzero(fit.components)
        terms.append(fit.terms[slot])
        atoms.append(np.hstack([fit.atoms.inputs[atom], fit.atoms.index[atom]]))
        values.append(fit.components[slot, atom])
    (every_term, slot), (every_atom, atom) = (
        np.unique(np.concatenate(rows), axis=0, return_inverse=True) for rows in (terms, atoms)
    )
    components = np.zeros((len(fits), len(every_term), len(every_atom)))
    which = np.arange(len(fits)).repeat(list(map(len, values)))
    components[which, slot.ravel(), atom.ravel()] = np.concatenate(values)
    unowned = np.zeros(len(every_atom), np.int32)
    inputs, index = np.hsplit(every_atom, 2)
    return every_term, Atoms(inputs, index, unowned, unowned), components


def _orthogonal(within: np.ndarray, covariance: np.ndarray, negligible: float) -> np.ndarray:
    """The matrix that makes components orthogonal to those `within` them, and drops tiny ones."""
    large = covariance.diagonal() > negligible
    kept = large | within[large].any(0)
    mixing = np.diag(1.0 * kept)
    for u in sorted(np.flatnonzero(kept & within.any(1)), key=lambda u: -within[u].sum()):
        lower = mixing[within[u]]
        shift = np.linalg.lstsq(lower @ covariance @ lower.T, lower @ covariance @ mixing[u])[0]
        mixing[u] -= shift @ lower
        mixing[within[u]] += shift[:, None] * lower
    return mixing


def interpolate(
    driver: Driver, pivots: dict[int, Outcome], outputs: list[int]
) -> Iterator[tuple[int, Outcome]]:
    """The outcome of each of these outputs that the pivots' fits give as well as their own."""
    table, fits, negligible = driver.table, list(pivots.values()), driver.plan.config.negligible
    terms, atoms, components = _on_shared_atoms(fits)
    if not len(terms):
        return
    mean, gram = driver.moments(atoms)
    pieces = components.reshape(-1, len(mean))
    gram = (pieces @ gram @ pieces.T).reshape(*components.shape[:2], *components.shape[:2])
    sets = [set(term[term >= 0]) for term in terms]
    within = np.array([[v < u for v in sets] for u in sets])

    w, dtype = table.weights.astype(float), table.X.dtype
    sums = np.linalg.lstsq((table.Y[list(pivots)] * w**0.5).T, (table.Y[outputs] * w**0.5).T)[0]
    fitted, held_out = np.stack(
        [jax.tree.leaves(jax.device_get(fit.state.predictions)) for fit in fits], 1
    )
    stated = 1 - np.array([fit.estimate.r2 for fit in fits])
    seen = (table.Y[list(pivots)] - held_out[:, : len(w)]) ** 2 @ w
    intercepts = np.array([fit.estimate.intercept for fit in fits])
    for output, own in zip(outputs, sums.T):
        error = (table.Y[output] - own @ held_out[:, : len(w)]) ** 2 @ w
        if not own.any() or error > WORSE * np.average(seen, weights=own**2) + negligible:
            continue
        # Noisy pivots are shrunk, which an output without their noise should not inherit.
        curve = own @ (fitted[:, : len(w)] - (fitted[:, : len(w)] @ w)[:, None])
        own = own * ((curve * w) @ table.Y[output] / ((curve * w) @ curve or 1))
        covariance = np.tensordot(own, np.tensordot(own, gram, (0, 2)), 1)
        mixing = _orthogonal(within, covariance, negligible)
        kept = mixing.any(1)
        parts = (mixing @ np.tensordot(own, components, 1))[kept]
        covariance = (mixing @ covariance @ mixing.T)[np.ix_(kept, kept)]
        nearest, target = fits[abs(own).argmax()], driver.target(table.Y[output])
        same = (terms[kept, None] == nearest.estimate.terms[None]).all(-1)
        stand_ins = nearest.estimate.stand_ins[same.argmax(1)]
        estimate = replace(
            nearest.estimate,
            terms=terms[kept],
            atoms=atoms,
            components=parts.astype(dtype),
            offsets=(parts @ mean).astype(dtype),
            intercept=own @ intercepts,
            indices=Indices(covariance.sum(1).astype(dtype), covariance.diagonal().astype(dtype)),
            # The pivots' own R^2 also allows for their choice of terms.
            r2=1 - error * max(1, stated @ own**2 / (seen @ own**2 or 1)),
            stand_ins=np.where(same.any(1)[:, None, None], stand_ins, -1),
        )
        state = replace(
            nearest.state,
            working=replace(nearest.state.working, y=target.y),
            predictions=Predictions(own @ fitted, own @ held_out),
        )
        yield output, replace(nearest, target=target, estimate=estimate, state=state, traces=[])
