"""The atoms on which a function is projected, for one block of inputs that belong together."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from ...core.analysis import conditional
from ...core.bases.splines import sketch
from ..programs import Program
from .dependence import critical_z

SPLINES = 16
ROWS_AT_ONCE = 2048
ORDERS_AT_ONCE = (8, 64)
MOST_ATOMS = 512
ROWS_PER_ATOM = 4
# A number with no more values than this gets every function of them.
FEW_VALUES = 32
# A pair's products go up to this degree.
PAIR_DEGREE = 5
# What a product's degree is multiplied by to rank it among the functions of one input.
PAIR_COST = 1.5
# A category's functions have no order of smoothness: so many count as one degree.
LEVELS_PER_DEGREE = 6
# A function that plainly covaries with f ranks as one of this degree, however rough it is.
PROMOTED = 2

_smooth_functions = Program(conditional.smooth_functions, static=1)
_moments = Program(conditional.moments)
_increments = Program(conditional.increments)


def _padded(array: np.ndarray, *shape: int) -> np.ndarray:
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _rung(size: int, lowest: int) -> int:
    """A power of two, or one and a half of one, so that few shapes are compiled."""
    power = max(lowest, 1 << (size - 1).bit_length())
    return power * 3 // 4 if size <= power * 3 // 4 and power > 4 * lowest else power


def _waves(x: np.ndarray, distinct: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Orthonormal functions that span all those of a few distinct values: a line, then waves."""
    codes = np.searchsorted(distinct, x)
    count = np.arange(len(distinct))
    waves = np.cos(np.pi * np.outer(count + 0.5, count) / len(distinct))
    waves[:, 1:2] = distinct[:, None]
    root = np.sqrt(np.bincount(codes, weights))[:, None]
    return (np.linalg.qr(waves * root)[0] / root).T[1:, codes]


def _splines(x: np.ndarray) -> np.ndarray:
    # The span of the functions is all that matters, so a spread of the values serves to fit them.
    ordered = np.sort(x)
    spread = ordered[np.linspace(0, len(x) - 1, ROWS_AT_ONCE).round().astype(int)]
    given = spread, np.full(ROWS_AT_ONCE, 1 / ROWS_AT_ONCE), sketch(ordered)
    blocks = _padded(x, len(x) + -len(x) % ROWS_AT_ONCE).reshape(-1, ROWS_AT_ONCE)
    values = np.concatenate([_smooth_functions(SPLINES, *given, at) for at in blocks], 1)[
        :, : len(x)
    ]
    # The smoothest function is only nearly straight, and a linear relation needs it exactly so.
    values[0] = (x - spread.mean()) / spread.std()
    return values[values.any(1)]


def _functions(
    x: np.ndarray, weights: np.ndarray, categorical: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An input's centred functions (count, m), and each one's degree."""
    if categorical:
        codes = np.unique(x, return_inverse=True)[1]
        mass = np.bincount(codes, weights)
        levels = np.argsort(-mass, kind="stable")[:-1, None]
        values = (codes == levels) - mass[levels]
        return values.astype(np.float32), 1 + np.arange(len(levels)) // LEVELS_PER_DEGREE
    gaps = np.isnan(x)
    present = x[~gaps].astype(float)
    distinct = np.unique(present)
    few = len(distinct) <= FEW_VALUES
    own = _waves(present, distinct, weights[~gaps]) if few else _splines(present)
    values, degrees = np.zeros((len(own), len(x))), np.arange(1, len(own) + 1)
    values[:, ~gaps] = own
    if gaps.any():
        values, degrees = np.vstack([gaps - weights @ gaps, values]), np.append(1, degrees)
    return values.astype(np.float32), degrees


def explained_by(
    x: np.ndarray, weights: np.ndarray, categorical: bool, values: np.ndarray, size: float
) -> float:
    """The share of the variance of `values` that one input explains."""
    root = np.sqrt(weights)
    design = np.vstack([root, _functions(x, weights, categorical)[0] * root]).T
    target = (values - values @ weights) * root
    solution, _, rank, _ = np.linalg.lstsq(design, target)
    left = ((target - design @ solution) ** 2).sum() / (target @ target)
    return max(0, 1 - left * size / max(1, size - rank + 1))


def _pairs(links: np.ndarray, terms: Sequence[Sequence[int]]) -> dict[tuple[int, int], float]:
    """The pairs whose products can show in a conditional mean, each with a relevance up to 1."""
    strength = links / max(1, links.max())
    near = strength + np.eye(len(links))
    active = sorted({i for term in terms for i in term})
    # Two inputs interact where they depend on each other or on one active input, or where they
    # stand in for the two sides of a term.
    relevance = np.maximum(strength, (near[active, :, None] * near[active, None]).max(0))
    for i, j in {pair for term in terms for pair in itertools.permutations(term, 2)}:
        relevance = np.maximum(relevance, np.outer(near[i], near[j]))
    return {(i, j): relevance[i, j] for i, j in np.argwhere(np.triu(relevance, 1)).tolist()}


@dataclass(frozen=True)
class Dictionary:
    """Functions of single inputs and products of two, which f's own components join."""

    functions: np.ndarray
    """(count, m)."""
    factors: np.ndarray
    """(atoms, 2): places among the functions, with -1 for the constant."""
    inputs: np.ndarray
    """(components + atoms, inputs): on which of the block's inputs each depends."""

    @staticmethod
    def of(
        X: np.ndarray,
        weights: np.ndarray,
        categorical: np.ndarray,
        links: np.ndarray,
        holds: np.ndarray,
        f: np.ndarray,
        size: float,
    ) -> "Dictionary":
        """As many atoms as `size` independent rows can bear, the smoothest first.

        `links` (p, p) are the inputs' z-scores of dependence, and `holds` (terms, p) says on which
        inputs each component of f (m,) depends.
        """
        p, terms = len(X), [np.flatnonzero(held).tolist() for held in holds]
        each, degrees = zip(*(_functions(x, weights, c) for x, c in zip(X, categorical)))
        owner = np.repeat(np.arange(p), list(map(len, degrees)))
        functions, degree = np.concatenate(each), np.concatenate(degrees)
        centred = (f - f @ weights).astype(np.float32)
        weighted = (centred * weights).astype(np.float32)
        chance = np.einsum("km,km,m->k", functions, functions, weighted * centred) / size
        plain = (functions @ weighted) ** 2 > critical_z(2 * len(degree)) ** 2 * chance
        cost = np.where(plain, degree.clip(max=PROMOTED), degree)
        low = [np.flatnonzero((owner == i) & (degree < PAIR_DEGREE)).tolist() for i in range(p)]
        ranked = [(float(d), k, -1) for k, d in enumerate(cost)] + [
            (PAIR_COST * (degree[a] + degree[b]) / relevance, a, b)
            for (i, j), relevance in _pairs(links, terms).items()
            for a, b in itertools.product(low[i], low[j])
            if degree[a] + degree[b] <= PAIR_DEGREE
        ]
        room = max(p, min(MOST_ATOMS - 2 - len(terms), int(size / ROWS_PER_ATOM)))
        factors = np.array([atom[1:] for atom in sorted(ranked)[:room]], int).reshape(-1, 2)
        inputs = (np.append(owner, -1)[factors, None] == np.arange(p)).any(1)
        used = np.unique(factors[factors >= 0])
        factors = np.where(factors < 0, -1, np.searchsorted(used, factors))
        return Dictionary(functions[used], factors, np.vstack([holds, inputs]))

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The core's `factors` and `inputs`: the constant, f and its components come first."""
        own = 2 + len(self.inputs) - len(self.factors)
        factors = np.vstack(
            [np.arange(own)[:, None] * [1, 0], np.where(self.factors < 0, 0, self.factors + own)]
        )
        atoms, steps = _rung(len(factors), 16), _rung(self.inputs.shape[1], 16)
        inputs = np.pad(self.inputs, ((2, 0), (0, 0)))
        return _padded(factors.astype(np.int32), atoms, 2), _padded(inputs, atoms, steps)

    def moments(self, components: np.ndarray, weights: np.ndarray) -> jax.Array:
        """Of the atoms and of f, the sum of the `components` (terms, m)."""
        factors, sums = self._layout[0], 0
        for start in range(0, len(weights), ROWS_AT_ONCE):
            at = slice(start, start + ROWS_AT_ONCE)
            own = components[:, at]
            table = np.vstack([np.ones(own.shape[1]), own.sum(0), own, self.functions[:, at]])
            table = _padded(table, len(factors), ROWS_AT_ONCE)
            sums = sums + np.asarray(_moments(table, factors, _padded(weights[at], ROWS_AT_ONCE)))
        return jax.device_put(sums)

    def increments(self, sums: jax.Array, size: float, ranks: np.ndarray) -> np.ndarray:
        """What each step adds to c, for `ranks` (orders, inputs) that give each input's step."""
        inputs = self._layout[1]
        at_once = ORDERS_AT_ONCE[len(ranks) >= 2 * ORDERS_AT_ONCE[1]]
        padded = _padded(
            ranks.astype(np.int32), len(ranks) + -len(ranks) % at_once, inputs.shape[1]
        )
        found = [
            _increments(sums, inputs, np.float64(size), some)
            for some in np.split(padded, len(padded) // at_once)
        ]
        return np.concatenate(found)[: len(ranks)]
