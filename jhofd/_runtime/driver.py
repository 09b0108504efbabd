"""A table on the device, and the default estimator's fits of it."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from .._data.clusters import serial_blocks, serial_inputs
from .._data.measure import Measure
from .._data.table import Table
from .._data.ties import find_ties
from ..core.adaptive.bootstrap import Candidates, find_candidates
from ..core.adaptive.estimator import Estimate, Reference, finish, run_rounds
from ..core.adaptive.planning import Pair, ladder, make_plan, make_search
from ..core.adaptive.preparation import Data, prepare
from ..core.adaptive.regression.links import Target
from ..core.adaptive.rounds import State, Trace, held_out_by
from ..core.arrays import full_precision, take
from ..core.bases.families import Basis
from ..core.bases.splines import SmoothBasis
from ..core.config import Config
from ..core.dictionary.plan import Plan
from ..core.dictionary.sample import Moments, Sample
from ..core.dictionary.terms import Atoms
from ..core.stages import Capacity, Runner
from .devices import block_budget, on_cpu, place, shared_mesh
from .planning import FIRST_CAPACITY, first_capacity, padded_inputs, padded_rows, with_room
from .programs import Program
from .runner import HostRunner, Rehearsal

MOST_LANES = 64

_rehearsed: set[Hashable] = set()


class Settings(NamedTuple):
    """The user's choices about the estimator, with pairs as the table's inputs."""

    order: int
    pairs: Collection[Pair] | None
    excluded: Collection[Pair]
    basis: Basis | None
    config: Config
    surrogate: str


@dataclass(frozen=True)
class Outcome:
    """One target's fit."""

    target: Target
    estimate: Estimate
    """On the host."""
    state: State
    capacity: Capacity
    traces: list[Trace]
    clusters: np.ndarray | None
    """Those of the table, or stretches of a series if the residuals called for them."""
    calibration: tuple[float, float] = (0.0, 1.0)
    """With a link, the offset and the factor that turn the expansion into the link's value."""


def pad(array: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """Extend the leading axes of an array to `shape`."""
    blank = np.full((*shape, *array.shape[len(shape) :]), fill, array.dtype)
    blank[tuple(map(slice, array.shape))] = array
    return blank


@partial(Program, static=2)
def _side_by_side(
    plan: Plan, capacity: Capacity, data: Data, targets: Target, clusters: Any
) -> State:
    return jax.vmap(lambda one: run_rounds(Runner(capacity), plan, data, one, clusters))(targets)


@Program
@full_precision
def _moments(sample: Sample, atoms: Atoms) -> Moments:
    return sample.moments(
        lambda rows: rows.design(atoms), sample.design_cost(atoms), sample.weights
    )


class Driver:
    """A table's inputs on the device, ready for any number of targets."""

    def __init__(self, table: Table, settings: Settings, reference: Measure | None) -> None:
        (p, n), dtype, config = table.X.shape, table.X.dtype, settings.config
        self.table, self._measure = table, reference
        self.ties = cache(lambda active: find_ties(table, list(active)))
        p, n = padded_inputs(p, n), padded_rows(n)
        self._first = first_capacity(p)
        search = make_search(
            table.levels, settings.order, config, p, settings.pairs, settings.excluded
        )
        gaps = bool(set(table.encoding.gaps) - set(table.encoding.levels))
        if gaps and settings.basis is not None:
            raise ValueError("a basis of your own cannot take missing values: pass missing='drop'")
        self.plan = make_plan(n, table.levels, search, config, block_budget(), settings.basis, gaps)
        if search.listed and search.listed[0] is None:
            self.plan = replace(self.plan, mesh=shared_mesh())
        arrays = (
            pad(table.X, p, n),
            pad(table.weights, n),
            pad(table.sketches, p),
            pad(table.levels > 0, p),
        )
        given = self._place((*arrays, replace(search, possible=search.possible.astype(dtype))))
        # A CPU gains nothing from lanes that wait for each other.
        alone = on_cpu() or self.plan.mesh is not None
        self.lanes = 1 if alone else min(max(1, self.plan.budget // (n * max(64, p))), MOST_LANES)
        self._rows, self._shapes = n, prepare(Rehearsal(self._first), self.plan, *given)
        self._rehearse(self._first, self.target(table.Y[0]), table.fitted_clusters, whole=False)
        self.data = prepare(self._runner(self._first), self.plan, *given)

    def _place(self, tree: Any) -> Any:
        return place(tree, self.plan.mesh)

    def _padded(self, clusters: np.ndarray | None) -> np.ndarray | None:
        return None if clusters is None else pad(clusters.astype(np.int32), self._rows)

    @cached_property
    def basis(self) -> SmoothBasis:
        """The inputs' functions, on the host."""
        return jax.device_get(self.data.sample.basis)

    @cached_property
    def _reference(self) -> Reference | None:
        if (rows := self._measure) is None:
            return None
        count = len(rows.weights)
        p, m = self._shapes.sample.X.shape[0], padded_rows(count)
        found = Reference.of(
            None, pad(rows.X, p, m), pad(rows.weights, m), self.plan.budget, count, rows.exact
        )
        return self._place(found)

    def reference(self, data: Data) -> Reference | None:
        """The reference, if there is one, with the bases of the data."""
        return self._reference and self._reference.on(data.sample.basis)

    def target(
        self, y: np.ndarray, link: str | None = None, noise: float = 0, least: float = 0
    ) -> Target:
        """A target with values y at the table's rows."""
        dtype = self.table.X.dtype
        return Target(
            pad(y.astype(dtype), self._rows), np.array(noise, dtype), np.array(least, dtype), link
        )

    def _rehearse(self, capacity: Capacity, target: Target, clusters: Any, whole: bool) -> None:
        """Start compiling the rounds, and for the `whole` fit its end too."""
        shapes = self._shapes.sample.X.shape, self._shapes.search.long.shape, target.y.dtype
        key = (
            self.plan,
            capacity,
            target.link,
            clusters is None,
            self._measure is None,
            whole,
            shapes,
        )
        if self.plan.mesh is None and key not in _rehearsed:
            _rehearsed.add(key)
            run, data = Rehearsal(capacity), self._shapes
            state = run_rounds(run, self.plan, data, target, self._padded(clusters))
            if whole:
                finish(run, self.plan, data, target, state, self.reference(data))

    @cached_property
    def _serial(self) -> bool:
        return self.table.clusters is None and serial_inputs(self.table.X)

    def fit(self, target: Target, on_round: Callable[[], object] | None = None) -> Outcome:
        """Fit one target."""
        traces, n = [], len(self.table.weights)
        clusters = self.table.fitted_clusters

        def after_round(state: State, trace: Trace) -> State:
            nonlocal clusters
            traces.append(trace)
            if on_round:
                on_round()
            if target.least_noise or not self._serial:
                return state
            residual = np.asarray(state.working.y) - np.asarray(state.predictions.fitted)
            blocks = serial_blocks(residual[:n] * np.asarray(state.working.weights)[:n] ** 0.5)
            # Stretches only ever grow, so that the rounds end.
            if blocks is None or (clusters is not None and blocks[-1] >= clusters[-1]):
                return state
            # What was fitted to rows taken as independent is no record to beat.
            records = {"least_noise": np.array(np.inf, residual.dtype), "most_terms": np.int32(0)}
            clusters, progress = blocks, replace(state.progress, busy=np.array(True), **records)
            return replace(state, clusters=self._padded(blocks), progress=progress)

        run = HostRunner(
            self._first,
            lambda room: self._rehearse(room, target, clusters, False),
            after_round,
        )
        self._rehearse(run.capacity, target, clusters, whole=False)
        state = run_rounds(run, self.plan, self.data, self._place(target), self._padded(clusters))
        return self._finish(target, state, run.capacity, traces, clusters)

    def fit_together(self, targets: list[Target]) -> list[Outcome]:
        """Fit up to `lanes` targets with one link side by side. Their paths are not kept."""
        if len(targets) == 1 or self._serial:
            return list(map(self.fit, targets))
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *targets)
        clusters = self.table.fitted_clusters

        def attempt(room: Capacity) -> tuple[State, np.ndarray]:
            states = _side_by_side(self.plan, room, self.data, stacked, self._padded(clusters))
            states = jax.device_get(states)
            return states, np.pad(states.progress.needed, ((0, 0), (0, 1)))

        states, room = with_room(attempt, FIRST_CAPACITY)
        return [
            self._finish(one, take(states, k), room, [], clusters) for k, one in enumerate(targets)
        ]

    def _runner(self, capacity: Capacity) -> HostRunner:
        return HostRunner(capacity, lambda _: None, lambda state, _: state)

    def _finish(
        self, target: Target, state: State, capacity: Capacity, traces: list[Trace], clusters: Any
    ) -> Outcome:
        self._rehearse(capacity, target, clusters, whole=True)
        run = self._runner(capacity)
        if clusters is None and (clusters := self.table.clusters) is not None:
            state = held_out_by(run, self.plan, self.data, state, self._padded(clusters))
        found = finish(run, self.plan, self.data, target, state, self.reference(self.data))
        estimate, traces = jax.device_get((found, traces))
        return Outcome(target, estimate, state, run.capacity, traces, clusters)

    def moments(self, atoms: Atoms) -> tuple[np.ndarray, np.ndarray]:
        """Some atoms' means and covariances on the table's rows."""
        count = len(atoms.owner)
        padded = jax.tree.map(lambda leaf: pad(leaf, ladder(count, FIRST_CAPACITY.atoms)), atoms)
        found = jax.device_get(_moments(self.data.sample, self._place(padded)))
        return found.mean[:count].astype(float), found.covariance[:count, :count].astype(float)

    def candidates(self, fit: Outcome) -> Candidates:
        """The fit from which a bootstrap's replicates step."""
        run, reference = self._runner(fit.capacity), self.reference(self.data)
        found = find_candidates(
            run, self.plan, self.data, fit.target, fit.state, fit.estimate, reference
        )
        return replace(found, clusters=self._padded(fit.clusters))
