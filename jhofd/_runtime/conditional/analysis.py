"""From a function's values on a measure's rows to its conditional indices.

Inputs fall into blocks that neither depend on each other nor interact. Each block is a game of
its own, which spares the indices the chance correlations between blocks, and keeps the games small.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np

from ..._data.measure import Measure
from ..devices import one_blas_thread
from . import copula, games
from .dependence import Screen, Tie, connected, critical_z, find_links, find_ties, known_at
from .dictionary import Dictionary, explained_by

Term = tuple[int, ...]

MOST_INPUTS = 256
ROWS_PER_INPUT = 3
# Enough to list every coalition of thirteen players. A replicate needs less: it is compared with
# the fit along the same orders.
ORDERS = 2048
REPLICATE_ORDERS = 20
# Dependence is looked for in at most so many cells of the table, or so many rows if that is more.
SCREENED_CELLS = 1 << 24
SCREENED_ROWS = 4096


@dataclass(frozen=True)
class Function:
    """A function on a measure's rows. It may be any function of the columns that its terms hold."""

    values: np.ndarray
    """(m,)."""
    terms: list[Term]
    """The user's columns on which each component depends."""
    components: np.ndarray
    """(terms, m): its parts, or any other functions that help to predict it."""
    explained: float
    """The share of the output's variance that it has, to which the Shapley effects sum."""

    def completed(self, with_remainder: bool) -> "Function":
        """With one more component, for all that the others miss."""
        if not (with_remainder and self.terms):
            return self
        everything = tuple(sorted({i for term in self.terms for i in term}))
        components = np.vstack([self.components, self.values - self.components.sum(0)])
        return replace(self, terms=[*self.terms, everything], components=components)

    @property
    def is_sum(self) -> bool:
        """Whether its components add up to it, but for a constant."""
        return bool(np.var(self.values - self.components.sum(0)) <= 1e-8 * np.var(self.values))


@dataclass(frozen=True)
class Conditional:
    """The indices of the players that matter, as shares of the output's variance."""

    players: np.ndarray
    estimate: np.ndarray
    """(4, players): first-order, total, Shapley and proportional marginal effects."""
    draws: np.ndarray | None = None
    """(replicates, 3, players)."""


@dataclass(frozen=True)
class _Rows:
    """A measure, as the analysis reads it."""

    X: np.ndarray
    sources: list[list[int]]
    categorical: np.ndarray
    weights: np.ndarray
    size: float
    """How many equally weighted points of the inputs' space the rows are worth."""

    @staticmethod
    def of(measure: Measure, categorical: np.ndarray) -> "_Rows":
        weights = mass = measure.weights / measure.weights.sum(dtype=float)
        if measure.clusters is not None:
            # The analysis reads no output, so only rows that repeat a point count for less.
            probe = np.random.default_rng(0).random((len(measure.X), 1))
            marks = (np.nan_to_num(measure.X) * probe).sum(0)
            mass = np.bincount(np.unique(marks, return_inverse=True)[1], weights)
        kinds = categorical[[copies[0] for copies in measure.sources]]
        return _Rows(measure.X, measure.sources, kinds, weights, float(1 / (mass @ mass)))


@dataclass(frozen=True)
class _Block:
    """Inputs that belong together. Each copy of an input counts as one."""

    rows: _Rows
    inputs: np.ndarray
    """Places in the rows' X."""
    player: np.ndarray
    links: np.ndarray
    terms: list[int]
    holds: np.ndarray
    """(terms, inputs)."""
    values: np.ndarray
    """The sum of its components."""

    @cached_property
    def ties(self) -> list[Tie]:
        rows, at = self.rows, self.inputs
        return find_ties(rows.X[at], rows.weights, rows.categorical[at], self.links)

    @cached_property
    def dictionary(self) -> Dictionary:
        rows, at = self.rows, self.inputs
        return Dictionary.of(
            rows.X[at],
            rows.weights,
            rows.categorical[at],
            self.links,
            self.holds,
            self.values,
            rows.size,
        )


def _covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = (values - (values @ weights)[:, None]) * np.sqrt(weights)
    return centred @ centred.T


def _are_correlated(parts: np.ndarray, weights: np.ndarray, size: float) -> bool:
    """Whether the blocks' functions covary, as when many weak dependences add up."""
    parts = parts - (parts @ weights)[:, None]
    with_rest = parts * (parts.sum(0) - parts)
    products = np.vstack([with_rest, with_rest.sum(0)])
    threshold = critical_z(4 * len(products))
    return bool((size * (products @ weights) ** 2 > threshold**2 * (products**2 @ weights)).any())


def _find_blocks(
    rows: _Rows, player: np.ndarray, function: Function
) -> tuple[list[_Block], np.ndarray]:
    """The blocks, and any inputs that depend on theirs but found no room in them."""
    if not function.terms:
        return [], np.zeros(0, int)
    source = {i: k for k, copies in enumerate(rows.sources) for i in copies}
    active = sorted({source[i] for term in function.terms for i in term})
    weights, size = rows.weights, rows.size
    count = max(SCREENED_ROWS, SCREENED_CELLS // len(rows.X))
    screened = np.random.default_rng(0).permutation(len(weights))[:count]
    some = weights[screened] / weights[screened].sum()
    screen = Screen(rows.X[:, screened], some, rows.categorical, min(size, 1 / (some @ some)))
    inputs, links, others = find_links(screen, active, min(MOST_INPUTS, int(size / ROWS_PER_INPUT)))

    # Each copy of an input is a player of its own, as closely linked to the others as can be.
    members = [(k, i) for k, j in enumerate(inputs) for i in rows.sources[j]]
    at, column = np.array(members).T
    links = np.where(at[:, None] == at, np.sqrt(size), links[np.ix_(at, at)])
    np.fill_diagonal(links, 0)
    holds = np.array([np.isin(column, term) for term in function.terms])
    found = connected((links > 0) | (holds.T.astype(float) @ holds > 0))
    found = [block for block in found if holds[:, block].any()]
    parts = np.array([function.components[holds[:, block].any(1)].sum(0) for block in found])
    if len(found) > 1 and _are_correlated(parts, weights, size):
        found = [np.concatenate(found)]

    def build(block: np.ndarray) -> _Block:
        terms = np.flatnonzero(holds[:, block].any(1)).tolist()
        own_links, held = links[np.ix_(block, block)], holds[terms][:, block]
        values = function.components[terms].sum(0)
        return _Block(
            rows, inputs[at[block]], player[column[block]], own_links, terms, held, values
        )

    return list(map(build, found)), others


class _Game:
    """One block's c, as a game among its players."""

    def __init__(self, block: _Block, components: np.ndarray, weights: np.ndarray, size: float):
        self.players, self._place = np.unique(block.player, return_inverse=True)
        own = components[block.terms]
        self.variance = float(_covariance(own.sum(0)[None], weights)[0, 0])
        self.is_trivial = len(self.players) == 1 or not self.variance
        if not self.is_trivial:
            sums = block.dictionary.moments(own, weights)
            self._ties = block.ties
            self._increments = partial(block.dictionary.increments, sums, size)

    def gains(self, rank: np.ndarray) -> np.ndarray:
        """Each player's increment, when they come by `rank` (orders, players). Ties come as one."""
        if self.is_trivial:
            return np.full(rank.shape, self.variance / rank.shape[1])
        steps, repeat = np.unique(
            rank.argsort(kind="stable").argsort(), return_inverse=True, axis=0
        )
        found = self._increments(known_at(steps[:, self._place], self._ties))
        return np.take_along_axis(found, steps, 1)[repeat.ravel()]

    def __call__(self, orders: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.gains(orders.argsort()), orders, 1).cumsum(1)


def _shares(played: Sequence[_Game], players: np.ndarray, orders: int) -> np.ndarray:
    """(blocks, 3, players): each block's first-order, total and Shapley variances."""
    found = np.zeros((len(played), 3, len(players)))
    for own, game in zip(found, played):
        values = games.shapley_values(game, len(game.players), orders)
        own[:, np.searchsorted(players, game.players)] = values.first, values.total, values.shapley
    return found


def _proportional(played: Sequence[_Game], players: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Proportional marginal effects. The inputs that f ignores get none, and are never known."""

    def lost(orders: np.ndarray) -> np.ndarray:
        """The total index of each prefix: what the players after it leave unexplained."""
        rank = np.full((len(orders), len(players)), len(players))
        rank[:, active] = orders[:, ::-1].argsort()
        gains = np.zeros(rank.shape)
        for game in played:
            at = np.searchsorted(players, game.players)
            gains[:, at] += game.gains(rank[:, at])
        return np.take_along_axis(gains[:, active], orders, 1).cumsum(1)

    found = np.zeros(len(players))
    found[active] = games.proportional_values(lost, len(active), ORDERS)
    return found


def _games(
    blocks: list[_Block], function: Function, elsewhere: Callable[[Measure], Function] | None
) -> list[_Game]:
    """Each block's game: on points from its copula if that fits, and else on the rows."""
    rows, played = blocks[0].rows, {}
    points = {
        k: X
        for k, block in enumerate(blocks if elsewhere else [])
        if not rows.categorical[block.inputs].any()
        and (X := copula.copula_rows(rows.X[block.inputs], rows.weights, block.links, rows.size))
        is not None
    }
    if elsewhere and points:
        # A kernel, which only narrow tables have, also reads inputs that do not act.
        narrow = np.arange(len(rows.X) * (len(rows.X) <= MOST_INPUTS))
        inputs = np.unique(np.concatenate([narrow, *(block.inputs for block in blocks)]))
        count = 1 << copula.LOG2_POINTS
        X, equal = np.repeat(rows.X[inputs, :1], count, 1), np.full(count, 1 / count)
        for k, drawn in points.items():
            X[np.searchsorted(inputs, blocks[k].inputs)] = drawn
        sources = [rows.sources[i] for i in inputs]
        components = elsewhere(Measure(X, equal, sources)).components
        # Evenly spread points leave next to nothing to chance.
        even = _Rows(X, sources, rows.categorical[inputs], equal, float(count) ** 2)
        for k in points:
            own = blocks[k].terms
            if copula.moments_agree(function.components[own], rows.weights, components[own]):
                at, values = np.searchsorted(inputs, blocks[k].inputs), components[own].sum(0)
                block = replace(blocks[k], rows=even, inputs=at, values=values)
                played[k] = _Game(block, components, equal, even.size)
    return [
        played.get(k) or _Game(block, function.components, rows.weights, rows.size)
        for k, block in enumerate(blocks)
    ]


def _estimate(played: Sequence[_Game], players: np.ndarray, active: np.ndarray) -> np.ndarray:
    """(4, players), as shares of the function's variance."""
    if not (variance := sum(game.variance for game in played)):
        return np.zeros((4, len(players)))
    proportional = _proportional(played, players, np.searchsorted(players, active))
    # Chance can take an index below zero, and rounding just above it.
    found = np.vstack([_shares(played, players, ORDERS).sum(0), proportional])
    found[found < games.LEAST_WORTH * variance] = 0
    found[2:] *= variance / found[2:].sum(1, keepdims=True)
    return found / variance


def _changes(
    blocks: list[_Block],
    fit: Function,
    replicates: Iterable[tuple[np.ndarray, Function]],
    players: np.ndarray,
) -> np.ndarray:
    """How each replicate moves the indices away from the fit's, (replicates, 3, players)."""

    def play(weights: np.ndarray, function: Function, size: float) -> tuple[np.ndarray, ...]:
        weights = weights / weights.sum(dtype=float)
        played = [_Game(block, function.components, weights, size) for block in blocks]
        parts = np.array([function.components[block.terms].sum(0) for block in blocks])
        covariance = _covariance(parts, weights)
        own = covariance.diagonal()
        return _shares(played, players, REPLICATE_ORDERS), own, covariance.sum(1) - own

    size = blocks[0].rows.size
    shares, own, shared = play(blocks[0].rows.weights, fit, size)
    base, found = shares.sum(0) * fit.explained / (own.sum() or 1), []
    for weights, function in replicates:
        # Reweighting fits noise a second time, so each atom explains twice as much by chance.
        shares, own, moved = play(weights, function, size / 2)
        # The rows cannot rule out a weak dependence between blocks. To first order, it adds its
        # covariance twice to a first-order index, not at all to a total, and once to Shapley's.
        change = np.divide(moved - shared, own, out=np.zeros_like(own), where=own > 0)
        drawn = np.einsum("bkp,bk->kp", shares, 1 + np.outer(change, [2, 0, 1]))
        found.append(drawn * function.explained / (drawn[2].sum() or 1) - base)
    return np.array(found)


@one_blas_thread()
def conditional_indices(
    measure: Measure,
    categorical: np.ndarray,
    player: np.ndarray,
    function: Function,
    replicates: Callable[[], Iterable[tuple[np.ndarray, Function]]] | None = None,
    elsewhere: Callable[[Measure], Function] | None = None,
) -> Conditional:
    """The indices of a function of the measure's inputs.

    Args:
        measure: the rows.
        categorical: (columns,), which of the user's columns hold categories.
        player: (columns,), the number of each column's group, or its own.
        function: the fit on those rows.
        replicates: gives each replicate's row weights and function. They have the same terms as
            each other, and the fit's are among those.
        elsewhere: gives the fit on other rows, so that a copula that fits a sample can be used.
    """
    first = next(iter(replicates()))[1] if replicates else function
    if not first.terms:
        return Conditional(np.zeros(0, int), np.zeros((4, 0)), replicates and np.zeros((2, 3, 0)))
    with_remainder = not (function.is_sum and first.is_sum)
    rows, whole = _Rows.of(measure, categorical), function.completed(with_remainder)
    blocks, others = _find_blocks(rows, player, whole)
    drawn_blocks: list[_Block] = []
    if replicates:
        components = np.zeros_like(first.components)
        components[[first.terms.index(term) for term in function.terms]] = function.components
        fit = replace(function, terms=first.terms, components=components).completed(with_remainder)
        drawn_blocks = _find_blocks(rows, player, fit)[0]
    involved = [block.player for block in blocks + drawn_blocks]
    players = np.unique(np.concatenate(involved + [player[rows.sources[i]] for i in others]))
    active = np.unique(player[[i for term in function.terms for i in term]])

    def on_points(points: Measure) -> Function:
        assert elsewhere is not None
        return elsewhere(points).completed(with_remainder)

    may_smooth = elsewhere and measure.clusters is None and not measure.is_reference
    with jax.enable_x64(jax.default_backend() != "tpu"):
        played = _games(blocks, whole, on_points if may_smooth else None) if blocks else []
        estimate = _estimate(played, players, active)
        for i in others:
            at = np.searchsorted(players, player[rows.sources[i]])
            alone = explained_by(
                rows.X[i], rows.weights, rows.categorical[i], whole.values, rows.size
            )
            estimate[0, at] = estimate[0, at].clip(alone)
        estimate *= function.explained
        if not replicates:
            return Conditional(players, estimate)
        completed = ((w, drawn.completed(with_remainder)) for w, drawn in replicates())
        changes = _changes(drawn_blocks, fit, completed, players)
    return Conditional(players, estimate, estimate[:3] + changes)
