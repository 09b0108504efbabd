"""Shapley and proportional values of a game that can only be read along orders of its players.

A game is a function from orders (count, players) to the worth of each of their prefixes.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Game = Callable[[np.ndarray], np.ndarray]

# A coalition worth less than this share of the whole is worth nothing. Proportional values are
# defined there as a limit, which a small positive worth reaches.
LEAST_WORTH = 1e-9
# Proportional values are sampled by so many Markov chains, over so many sweeps.
CHAINS, SWEEPS = 16, 256


@dataclass(frozen=True)
class Values:
    """For each player: its worth alone, what the rest lose without it, and its Shapley value."""

    first: np.ndarray
    total: np.ndarray
    shapley: np.ndarray


@functools.cache
def _chains(players: int) -> np.ndarray:
    """The fewest orders that have every coalition as a prefix: a symmetric chain decomposition."""
    chains: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((), ())]
    for new in range(players):
        longer = [(start, (*steps, new)) for start, steps in chains]
        chains = longer + [((*start, new), steps[:-1]) for start, steps in chains if steps]
    return np.array([list(dict.fromkeys([*a, *b, *range(players)])) for a, b in chains])


def _can_list(players: int, most_orders: int) -> bool:
    return math.comb(players, players // 2) <= most_orders


def _worths(game: Game, players: int) -> np.ndarray:
    """Of every coalition, numbered by its players' bits."""
    orders, worth = _chains(players), np.zeros(1 << players)
    worth[(1 << orders).cumsum(1)] = game(orders)
    return worth


def _latin_orders(players: int, most_orders: int) -> np.ndarray:
    """Random orders that put each player in each place equally often, with their reverses."""
    rng, turns = np.random.default_rng(0), np.arange(players)[:, None]
    squares = [
        rng.permutation(players)[(turns + rng.permutation(players)) % players]
        for _ in range(max(1, most_orders // (2 * players)))
    ]
    orders = np.concatenate(squares)
    return np.concatenate([orders, orders[:, ::-1]]) if most_orders >= 2 * players else orders


def _gains(orders: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """What each player adds in each order, given the worths of its prefixes."""
    return np.take_along_axis(np.diff(worth, prepend=0), orders.argsort(), 1)


def shapley_values(game: Game, players: int, most_orders: int) -> Values:
    """Exact if about `most_orders` orders can hold every coalition, and else sampled."""
    if _can_list(players, most_orders):
        worth, bits = _worths(game, players), 1 << np.arange(players)[:, None]
        coalitions = np.arange(len(worth))
        gains = worth[coalitions | bits] - worth
        sizes = (coalitions & bits > 0).sum(0).clip(max=players - 1)
        chance = 1 / (players * np.array([math.comb(players - 1, k) for k in range(players)]))
        alone, without = worth[bits[:, 0]], worth[coalitions[-1] - bits[:, 0]]
        return Values(alone, worth[-1] - without, gains @ chance[sizes])
    orders = _latin_orders(players, most_orders)
    gains = _gains(orders, game(orders))
    everyone = np.arange(players)
    first, last = ((orders[:, k, None] == everyone).argmax(0) for k in (0, -1))
    return Values(gains[first, everyone], gains[last, everyone], gains.mean(0))


def proportional_values(game: Game, players: int, most_orders: int) -> np.ndarray:
    """Average increments, with each order weighted by the inverse product of its prefixes' worths.

    Of the game of total indices, these are the proportional marginal effects of Herin, Il Idrissi,
    Chabridon and Iooss (2024).
    """
    if _can_list(players, most_orders):
        worth, bits = _worths(game, players), 1 << np.arange(players)
        worth = worth.clip(LEAST_WORTH * worth[-1])
        log_potential = np.zeros(len(worth))
        for coalition in range(1, len(worth)):
            smaller = log_potential[coalition - bits[coalition & bits > 0]]
            log_potential[coalition] = np.logaddexp.reduce(smaller) - math.log(worth[coalition])
        return np.exp(log_potential[len(worth) - 1 - bits] - log_potential[-1])

    return _sampled_proportional_values(game, players)


def _sampled_proportional_values(game: Game, players: int) -> np.ndarray:
    """By Metropolis moves. A swap of neighbours changes one prefix, so many are tried at once."""
    rng = np.random.default_rng(0)
    shapley = shapley_values(game, players, players).shapley
    least = LEAST_WORTH * shapley.sum()
    # The law of the orders if the game were additive.
    orders = (np.log(shapley.clip(least)) + rng.gumbel(size=(CHAINS, players))).argsort()
    worth, found = game(orders).clip(least), []
    for sweep in range(SWEEPS):
        at, swapped = np.arange(sweep % 2, players - 1, 2), orders.copy()
        swapped[:, at], swapped[:, at + 1] = orders[:, at + 1], orders[:, at]
        proposed = game(swapped).clip(least)
        accepted = np.zeros(orders.shape, bool)
        accepted[:, at] = rng.random((CHAINS, len(at))) * proposed[:, at] < worth[:, at]
        worth = np.where(accepted, proposed, worth)
        orders = np.where(accepted | np.roll(accepted, 1, 1), swapped, orders)
        found.append(_gains(orders, worth).mean(0))
    return np.mean(found[SWEEPS // 4 :], 0)
