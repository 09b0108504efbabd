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

SPLINES = 16
ROWS_AT_ONCE = 2048
ORDERS_AT_ONCE = (8, 64)
MOST_ATOMS = 512
ROWS_PER_ATOM = 4
# An input's functions, and a pair's products, up to these degrees.
MOST_DEGREE = 10
PAIR_DEGREE = 5
# What a product's degree is multiplied by to rank it among the functions of one input.
PAIR_COST = 1.5
# A category's functions have no order of smoothness: so many count as one degree.
LEVELS_PER_DEGREE = 6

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


def _functions(
    x: np.ndarray, weights: np.ndarray, categorical: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An input's functions (count, m), and each one's degree."""
    gaps = np.isnan(x)
    if categorical:
        codes = np.unique(x, return_inverse=True)[1]
        mass = np.bincount(codes, weights)
        levels = np.argsort(-mass, kind="stable")[:-1, None]
        values = (codes == levels) - mass[levels]
        return values.astype(np.float32), 1 + np.arange(len(levels)) // LEVELS_PER_DEGREE
    if gaps.all():
        return np.zeros((0, len(x)), np.float32), np.zeros(0, int)
    ordered = np.sort(x[~gaps])
    # The span of the functions is all that matters, so a spread of the values serves to fit them.
    spread = ordered[np.linspace(0, len(ordered) - 1, ROWS_AT_ONCE).round().astype(int)]
    equal = np.full(ROWS_AT_ONCE, 1 / ROWS_AT_ONCE)
    at = _padded(np.nan_to_num(x), len(x) + -len(x) % ROWS_AT_ONCE).reshape(-1, ROWS_AT_ONCE)
    given = [np.asarray(each, float) for each in (spread, equal, sketch(ordered))]
    values = np.concatenate(
        [_smooth_functions(SPLINES, *given, rows.astype(float)) for rows in at], 1
    )
    values = values[:MOST_DEGREE, : len(x)] * ~gaps
    # The smoothest function is only nearly straight, and a linear tie needs it exactly so.
    values[0] = np.where(gaps, 0, x - spread.mean()) / (np.ptp(spread) or 1)
    values = values[values.any(1)]
    degrees = np.arange(1, len(values) + 1)
    if gaps.any():
        values, degrees = np.vstack([gaps - weights @ gaps, values]), np.append(1, degrees)
    return values.astype(np.float32), degrees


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
        terms: Sequence[Sequence[int]],
        size: float,
    ) -> "Dictionary":
        """As many atoms as `size` independent rows can bear, the smoothest first."""
        p = len(X)
        if p == 1 and len(terms) == 1:
            return Dictionary(X[:0], np.zeros((0, 2), int), np.ones((1, 1), bool))
        functions, degrees = zip(*(_functions(x, weights, c) for x, c in zip(X, categorical)))
        owner = np.repeat(np.arange(p), list(map(len, degrees)))
        degree = np.concatenate(degrees)
        low = [np.flatnonzero((owner == i) & (degree < PAIR_DEGREE)).tolist() for i in range(p)]
        ranked = [(float(d), k, -1) for k, d in enumerate(degree)] + [
            (PAIR_COST * (degree[a] + degree[b]) / relevance, a, b)
            for (i, j), relevance in _pairs(links, terms).items()
            for a, b in itertools.product(low[i], low[j])
            if degree[a] + degree[b] <= PAIR_DEGREE
        ]
        room = max(p, min(MOST_ATOMS - 2 - len(terms), int(size / ROWS_PER_ATOM)))
        factors = np.array([atom[1:] for atom in sorted(ranked)[:room]], int).reshape(-1, 2)
        inputs = (np.append(owner, -1)[factors, None] == np.arange(p)).any(1)
        held = np.array([np.isin(np.arange(p), term) for term in terms])
        used = np.unique(factors[factors >= 0])
        factors = np.where(factors < 0, -1, np.searchsorted(used, factors))
        return Dictionary(np.concatenate(functions)[used], factors, np.vstack([held, inputs]))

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
        return np.concatenate(found)[: len(ranks), : ranks.max() + 1]
