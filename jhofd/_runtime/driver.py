"""Runs the default estimator on the device, round by round, growing its capacity as needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._data.table import Table
from ..core.adaptive import estimator, rounds
from ..core.adaptive.estimator import Estimate
from ..core.adaptive.preparation import Data, Search, prepare
from ..core.adaptive.rounds import State, Trace
from ..core.arrays import take
from ..core.blocks import map_items, on_mesh
from ..core.dictionary.plan import Capacity, Plan
from ..core.dictionary.sample import Sample
from .devices import on_cpu, place, shared_mesh
from .planning import first_capacity, make_plan, padded_inputs, padded_rows, with_room
from .programs import Program

MOST_LANES = 64

_prepare = Program(prepare, static=1)


@partial(Program, static=1)
def _advance(
    plan: Plan, data: Data, Y: jax.Array, states: State, doubtful: jax.Array
) -> tuple[State, Trace]:
    def one(data: Data, doubtful: jax.Array, lane: tuple[jax.Array, State]) -> tuple[State, Trace]:
        y, state = lane
        new, trace = rounds.advance(plan, data, y, state, doubtful)
        if len(Y) > 1:
            new = jax.tree.map(partial(jnp.where, state.done & ~doubtful), state, new)
        return new, trace

    def every(lanes: tuple[jax.Array, State], *shared: Any) -> tuple[State, Trace]:
        return map_items(partial(one, *shared), lanes, len(Y))

    return on_mesh(every, plan.mesh)((Y, states), data, doubtful)


@partial(Program, static=2)
def _finish(
    plan: Plan, span: int, data: Data, Y: jax.Array, states: State, reference: Sample | None
) -> Estimate:
    return map_items(
        lambda lane: estimator.finish(plan, span, data, lane[0], lane[1], reference),
        (Y, states),
        len(Y),
    )


def pad(array: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """Extend the leading axes of an array to `shape`."""
    return _overlay(array, np.full((*shape, *array.shape[len(shape) :]), fill, array.dtype))


def _overlay(small: np.ndarray, blank: np.ndarray) -> np.ndarray:
    blank[tuple(map(slice, small.shape))] = small
    return blank


@dataclass(frozen=True)
class Outcome:
    """One output's fit, on the host."""

    estimate: Estimate
    traces: list[Trace]
    settled: bool
    candidates: Estimate | None
    """The fit with the terms that nearly made it, if a bootstrap is to follow."""


class Driver:
    """A table's inputs on the device, ready for any number of outputs."""

    def __init__(self, table: Table, search: Search, reference: np.ndarray | None) -> None:
        (p, n), dtype = table.X.shape, table.X.dtype
        self.plan = make_plan(n, table.levels, search)
        if search.listed and search.listed[0] is None:
            self.plan = replace(self.plan, mesh=shared_mesh())
        self.capacity = first_capacity(n)
        p, n = padded_inputs(p), padded_rows(n)
        arrays = (
            pad(table.X, p, n),
            pad(table.weights, n),
            pad(table.sketches, p),
            pad(table.levels > 0, p),
        )
        search = replace(search, possible=search.possible.astype(dtype))
        given = self._place((*arrays, search))
        self.Y = pad(table.Y, len(table.Y), n)
        # A CPU gains nothing from lanes that wait for each other.
        fitting = max(1, self.plan.budget // (n * max(64, p)))
        self.lanes = 1 if on_cpu() else min(len(self.Y), fitting, MOST_LANES)
        shapes = _prepare.shapes(self.plan, *given)
        self.reference = None if reference is None else self._sample(shapes, reference)
        _prepare.foresee(self.plan, *given)
        self._foresee(shapes, self.capacity)
        self.data = _prepare(self.plan, *given)
        if self.reference:
            self.reference = replace(self.reference, basis=self.data.sample.basis)

    def _sample(self, data: Data, rows: np.ndarray) -> Sample:
        p, m = len(data.sample.X), padded_rows(rows.shape[1])
        weights = pad(np.full(rows.shape[1], 1 / rows.shape[1], rows.dtype), m)
        X, weights, stored = self._place(
            (pad(rows, p, m), weights, np.zeros((p, 0, m), rows.dtype))
        )
        return Sample(data.sample.basis, X, weights, stored, self.plan.budget)

    def _empty(self, room: Capacity) -> State:
        one = rounds.start(self.plan, room, self.Y.dtype)
        return jax.tree.map(lambda leaf: np.repeat(leaf[None], self.lanes, 0), one)

    def _foresee(self, data: Data, room: Capacity) -> None:
        if self.plan.mesh is None:
            Y, states = self.Y[: self.lanes], self._empty(room)
            _advance.foresee(self.plan, data, Y, states, np.array(False))
            _finish.foresee(self.plan, room.span, data, Y, states, self.reference)

    def _place(self, tree: Any) -> Any:
        return place(tree, self.plan.mesh)

    def fit(
        self, outputs: np.ndarray, doubts: bool, on_round: Callable[[], object]
    ) -> list[Outcome]:
        """Fit `lanes` outputs side by side."""
        Y, capacity = self._place(self.Y[outputs]), self.capacity
        states = self._place(self._empty(capacity))

        def advance(doubtful: bool, room: Capacity) -> tuple[tuple[State, Trace], np.ndarray]:
            before = states
            if room[:2] != (states.terms.shape[1], states.model.penalty.shape[1]):
                self._foresee(self.data, room)
                before = self._place(jax.tree.map(_overlay, states, self._empty(room)))
            after, trace = _advance(self.plan, self.data, Y, before, np.array(doubtful))
            return (after, trace), np.asarray(after.needed)

        def finish(room: Capacity) -> tuple[Estimate, np.ndarray]:
            found = jax.device_get(
                _finish(self.plan, room.span, self.data, Y, states, self.reference)
            )
            return found, found.needed

        traces = []
        while not np.asarray(states.done).all():
            (states, trace), capacity = with_room(partial(advance, False), capacity)
            traces.append(trace)
            on_round()
        estimates, capacity = with_room(finish, capacity)
        taken, traces = jax.device_get((states.rounds, traces))
        candidates = None
        if doubts:
            (states, _), capacity = with_room(partial(advance, True), capacity)
            candidates, _ = with_room(finish, capacity)
        return [
            Outcome(
                take(estimates, k),
                take(traces[:last], k),
                last < rounds.MOST_ROUNDS,
                take(candidates, k),
            )
            for k, last in enumerate(taken.tolist())
        ]
