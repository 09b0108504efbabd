"""Evaluates a fit and its replicates on a measure, for conditional indices and probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import numpy as np

from .._data.columns import Encoding
from .._data.measure import Measure
from .._runtime.conditional.analysis import Conditional, Function, conditional_indices
from .._runtime.integrals.copula import Copula
from .._runtime.programs import Program
from ..core.analysis.resampling import replicate_key, reweighted
from .components import Bootstrap, Surrogate
from .emulation.emulator import MOST_DRAWS, Emulator
from .emulation.events import Event
from .emulation.integration import Integral, Tail

# Under a law, proportional marginal effects are taken on so many of its points.
PROPORTIONAL_ROWS = 4096
# An event's indices need it to happen in so many rows, and not to happen in as many.
FEWEST_EVENTS = 5


@Program
def _weights(
    weights: jax.Array, clusters: jax.Array | None, seed: jax.Array, number: jax.Array
) -> jax.Array:
    return reweighted(weights, replicate_key(seed, number), clusters)


def rows_of(measure: Measure, columns: np.ndarray) -> np.ndarray:
    """Some of the user's columns, (columns, m)."""
    source = {i: k for k, copies in enumerate(measure.sources) for i in copies}
    return measure.X[[source[i] for i in columns.tolist()]]


@dataclass(frozen=True)
class Subject:
    """What an analysis needs of a fit."""

    encoding: Encoding
    surrogate: Surrogate
    explained: float
    """The share of the variance that the terms have."""
    bootstrap: Bootstrap | None
    emulator: Emulator
    is_sum: bool
    """Whether the emulator is just the sum of the terms."""

    def _replicate_weights(self, measure: Measure) -> Iterator[np.ndarray]:
        assert self.bootstrap is not None
        for number in self.bootstrap.numbers[:MOST_DRAWS]:
            key = np.uint32(self.bootstrap.seed), np.uint32(number)
            yield np.asarray(_weights(measure.weights, measure.clusters, *key), float)

    def _chance(self, values: np.ndarray, event: Event) -> np.ndarray:
        return self.emulator.noise.chance(values, event.limit, event.side)

    def on_rows(self, measure: Measure, player: np.ndarray, event: Event | None) -> Conditional:
        """The conditional indices on a measure's rows, of the output or of an event."""
        X = rows_of(measure, self.emulator.columns)
        # An input that acts only beyond the terms needs a term of its own, which is zero.
        lone = [(i,) for i in np.setdiff1d(self.emulator.acting, self.surrogate.columns).tolist()]

        def terms(surrogate: Surrogate, explained: float, rows: Measure = measure) -> Function:
            # In the output's own units, squares could overflow.
            parts = replace(surrogate, scale=1.0).components(rows_of(rows, surrogate.columns))
            return Function(parts.sum(0), surrogate.terms, parts, explained)

        def whole(
            surrogate: Surrogate, values: np.ndarray, weights: np.ndarray, rows: Measure = measure
        ) -> Function:
            if event is None:
                explained = float(self.emulator.explained(values, weights))
                values = values / (self.surrogate.scale or 1)
            else:
                values = self._chance(values, event)
                mean, square = (np.average(values**k, weights=weights) for k in (1, 2))
                explained = (square - mean**2) / (mean - mean**2 or 1)
            own = terms(surrogate, explained, rows)
            parts = np.vstack([own.components, np.zeros((len(lone), len(values)))])
            return Function(values, own.terms + lone, parts, explained)

        def replicates() -> Iterator[tuple[np.ndarray, Function]]:
            drawn, draws = self.bootstrap, self.emulator.each_draw(X)
            assert drawn is not None
            for k, weights in enumerate(self._replicate_weights(measure)):
                if plain:
                    yield weights, terms(drawn.replicate(k), drawn.S[k].sum())
                elif (values := next(draws, None)) is not None:
                    yield weights, whole(drawn.replicate(k), values, weights)

        def fit_on(rows: Measure) -> Function:
            if plain:
                return terms(self.surrogate, self.explained, rows)
            values = self.emulator.values(rows_of(rows, self.emulator.columns))
            return whole(self.surrogate, values, rows.weights, rows)

        plain = self.is_sum and event is None
        function = fit_on(measure)
        if event:
            chance = float(np.average(function.values, weights=measure.weights))
            rows = 1 / (measure.weights @ measure.weights)
            _require_event(min(chance, 1 - chance) * rows >= FEWEST_EVENTS)
        categorical = np.isin(np.arange(len(self.encoding.names)), list(self.encoding.levels))
        drawn = replicates if self.bootstrap else None
        # An event lies in the tails, where the tests of a copula see least.
        elsewhere = None if event else fit_on
        found = conditional_indices(measure, categorical, player, function, drawn, elsewhere)
        return found if event is None else replace(found, estimate=found.estimate[:3])

    def on_law(self, copula: Copula, player: np.ndarray, event: Event | None) -> Conditional:
        """The conditional indices under a declared law, of the output or of an event."""
        integral = Integral(self.emulator, copula)
        if not len(self.emulator.columns):
            draws = np.zeros((2, 3, 0)) if self.bootstrap else None
            return Conditional(np.zeros(0, int), np.zeros((3 if event else 4, 0)), draws)
        if event:
            tail = Tail(integral, event)
            _require_event(tail.rarer > 0)
            return integral.conditional(player, tail.shares)
        found = integral.conditional(player, integral.shares)
        if self.is_sum:
            # The emulator's noise holds the fit's own error too, which is no part of the output.
            ratio = self.explained / (found.estimate[2].sum() or 1)
            draws = None if found.draws is None else ratio * found.draws
            found = replace(found, estimate=ratio * found.estimate, draws=draws)
        # These need the total of every set of inputs, which a regression gives far more cheaply.
        X = copula.at(integral.scores(PROPORTIONAL_ROWS), integral.inputs)
        weights = np.full(PROPORTIONAL_ROWS, 1 / PROPORTIONAL_ROWS)
        measure = Measure(X, weights, integral.inputs[:, None].tolist(), is_reference=True)
        rough = replace(self, bootstrap=None).on_rows(measure, player, None)
        effects = np.zeros(len(found.players))
        effects[np.searchsorted(found.players, rough.players)] = rough.estimate[3]
        effects *= found.estimate[2].sum() / (effects.sum() or 1)
        return replace(found, estimate=np.vstack([found.estimate, effects]))

    def probability(self, on: Measure | Copula, event: Event) -> tuple[float, np.ndarray | None]:
        """The event's probability on a measure's rows or under a law, and its draws."""
        if isinstance(on, Copula):
            if len(self.emulator.columns):
                return Tail(Integral(self.emulator, on), event).probability()
            on = Measure(np.zeros((0, 1)), np.ones(1, np.float32), [])
        X = rows_of(on, self.emulator.columns)

        def mean(values: np.ndarray, weights: np.ndarray) -> float:
            return float(np.average(self._chance(values, event), weights=weights))

        estimate = mean(self.emulator.values(X), on.weights)
        if not self.bootstrap:
            return estimate, None
        draws = map(mean, self.emulator.each_draw(X), self._replicate_weights(on))
        return estimate, np.fromiter(draws, float)


def _require_event(happens: bool) -> None:
    if not happens:
        raise ValueError(
            "the output almost never passes that limit, or almost always does, so the event has no "
            "indices: move the limit, or fit with a `Law` as the reference if there is none"
        )
