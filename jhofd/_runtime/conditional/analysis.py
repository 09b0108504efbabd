"""From a function's values on a measure's rows to its conditional indices.

Inputs fall into blocks that neither depend on each other nor interact. Each block is a game of
its own, which spares the indices the chance correlations between blocks, and keeps the games small.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from ..._data.measure import Measure
from ..devices import one_blas_thread
from . import games
from .dependence import Screen, connected, critical_z, find_links
from .dictionary import Dictionary

Term = tuple[int, ...]

MOST_INPUTS = 256
ROWS_PER_INPUT = 3
# Enough to list every coalition of twelve players. A replicate needs less: it is compared with
# the fit along the same orders.
ORDERS = 1024
REPLICATE_ORDERS = 8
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
        if not with_remainder:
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
class _Block:
    player: np.ndarray
    """Of each of its inputs."""
    terms: list[int]
    dictionary: Dictionary


def independent_rows(measure: Measure) -> float:
    """How many independent, equally weighted rows the measure is worth."""
    weights = measure.weights.astype(float)
    if measure.clusters is not None:
        weights = np.bincount(measure.clusters, weights)
    return float(weights.sum() ** 2 / (weights @ weights))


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
    measure: Measure, categorical: np.ndarray, player: np.ndarray, function: Function
) -> list[_Block]:
    columns = np.concatenate(measure.sources)
    source = np.repeat(np.arange(len(measure.sources)), list(map(len, measure.sources)))
    source_of = dict(zip(columns.tolist(), source.tolist()))
    categorical = categorical[[copies[0] for copies in measure.sources]]
    weights, size = measure.weights.astype(float), independent_rows(measure)
    weights /= weights.sum()

    count = max(SCREENED_ROWS, SCREENED_CELLS // len(measure.X))
    rows = np.random.default_rng(0).permutation(len(weights))[:count]
    some = weights[rows] / weights[rows].sum()
    screen = Screen(measure.X[:, rows], some, categorical, min(size, 1 / (some @ some)))
    active = sorted({source_of[i] for term in function.terms for i in term})
    inputs, links = find_links(screen, active, min(MOST_INPUTS, int(size / ROWS_PER_INPUT)))

    # Each copy of an input is a player of its own, as closely linked to the others as can be.
    members = [(k, i) for k, j in enumerate(inputs) for i in measure.sources[j]]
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
        own = inputs[at[block]]
        places = [np.flatnonzero(holds[k, block]).tolist() for k in terms]
        dictionary = Dictionary.of(
            measure.X[own], weights, categorical[own], links[np.ix_(block, block)], places, size
        )
        return _Block(player[column[block]], terms, dictionary)

    return list(map(build, found))


class _Game:
    """One block's c, as a game among its players."""

    def __init__(self, block: _Block, components: np.ndarray, weights: np.ndarray, size: float):
        self.players, self._place = np.unique(block.player, return_inverse=True)
        own = components[block.terms]
        self.variance = float(_covariance(own.sum(0)[None], weights)[0, 0])
        self.is_trivial = len(self.players) == 1 or not self.variance
        if not self.is_trivial:
            sums = block.dictionary.moments(own, weights)
            self._increments = partial(block.dictionary.increments, sums, size)

    def gains(self, rank: np.ndarray) -> np.ndarray:
        """Each player's increment, when they come by `rank` (orders, players). Ties come as one."""
        if self.is_trivial:
            return np.full(rank.shape, self.variance / rank.shape[1])
        steps, repeat = np.unique(
            rank.argsort(kind="stable").argsort(), return_inverse=True, axis=0
        )
        found = self._increments(steps[:, self._place])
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


def _estimate(
    blocks: list[_Block],
    measure: Measure,
    function: Function,
    players: np.ndarray,
    active: np.ndarray,
) -> np.ndarray:
    weights, size = measure.weights / measure.weights.sum(dtype=float), independent_rows(measure)
    played = [_Game(block, function.components, weights, size) for block in blocks]
    if not (variance := sum(game.variance for game in played)):
        return np.zeros((4, len(players)))
    proportional = _proportional(played, players, np.searchsorted(players, active))
    # Chance can take an index below zero, where none lies.
    found = np.vstack([_shares(played, players, ORDERS).sum(0), proportional]).clip(0)
    found[2:] *= variance / found[2:].sum(1, keepdims=True)
    return found * function.explained / variance


def _changes(
    blocks: list[_Block],
    measure: Measure,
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

    size = independent_rows(measure)
    shares, own, shared = play(measure.weights, fit, size)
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
) -> Conditional:
    """The indices of a function of the measure's inputs.

    Args:
        measure: the rows.
        categorical: (columns,), which of the user's columns hold categories.
        player: (columns,), the number of each column's group, or its own.
        function: the fit on those rows.
        replicates: gives each replicate's row weights and function. They have the same terms as
            each other, and the fit's are among those.
    """
    first = next(iter(replicates()))[1] if replicates else function
    if not first.terms:
        return Conditional(np.zeros(0, int), np.zeros((4, 0)), replicates and np.zeros((2, 3, 0)))
    with_remainder = not (function.is_sum and first.is_sum)
    with jax.enable_x64(jax.default_backend() != "tpu"):
        whole = function.completed(with_remainder)
        blocks = _find_blocks(measure, categorical, player, whole) if function.terms else []
        drawn_blocks = []
        if replicates:
            components = np.zeros_like(first.components)
            components[[first.terms.index(term) for term in function.terms]] = function.components
            fit = replace(function, terms=first.terms, components=components).completed(
                with_remainder
            )
            drawn_blocks = _find_blocks(measure, categorical, player, fit)
        players = np.unique(np.concatenate([block.player for block in blocks + drawn_blocks]))
        active = np.unique(player[[i for term in function.terms for i in term]])
        estimate = _estimate(blocks, measure, whole, players, active)
        if not replicates:
            return Conditional(players, estimate)
        completed = ((w, drawn.completed(with_remainder)) for w, drawn in replicates())
        changes = _changes(drawn_blocks, measure, fit, completed, players)
    return Conditional(players, estimate, estimate[:3] + changes)
