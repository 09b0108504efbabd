"""Runs bootstrap replicates in chunks, vmapped and shared among the devices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ..core.adaptive.estimator import Estimate
from ..core.analysis import resampling
from ..core.analysis.resampling import Candidates, Replicate
from ..core.arrays import take
from ..core.blocks import map_items, on_mesh
from ..core.dictionary.plan import Plan
from ..core.dictionary.terms import Atoms
from .devices import chunk_sizes, place, require_memory, run_chunks, shared_mesh
from .driver import Driver, pad
from .planning import ladder
from .programs import Program

_group_moments = Program(resampling.group_moments)


@partial(Program, static=3)
def _replicates(
    plan: Plan,
    at_once: int,
    mesh: Mesh | None,
    given: tuple,
    entries: tuple,
    seed: jax.Array,
    numbers: jax.Array,
) -> Replicate:
    def one(given: tuple, entries: tuple, seed: jax.Array, number: jax.Array) -> Replicate:
        key = resampling.replicate_key(seed, number)
        data, y, candidates, reference = given
        found = resampling.replicate(plan, data, y, candidates, reference, key)
        return replace(found, components=found.components[entries])

    def every(numbers: jax.Array, *shared: Any) -> Replicate:
        return map_items(partial(one, *shared), numbers, at_once, mesh)

    return on_mesh(every, mesh)(numbers, given, entries, seed)


def compact(fit: Estimate) -> Candidates:
    """Drop the unused slots, which every replicate would pay for."""
    slots = np.flatnonzero(fit.terms[:, 0] >= 0)
    kept = np.flatnonzero(fit.head | np.isfinite(fit.log_variance))
    size, atoms = ladder(len(kept), 128), take(fit.atoms, kept)
    owner = np.asarray(np.searchsorted(slots, atoms.owner), np.int32)
    return Candidates(
        terms=pad(fit.terms[slots], ladder(len(slots), 16), fill=-1),
        atoms=Atoms(
            pad(atoms.inputs, size),
            pad(atoms.index, size),
            pad(owner, size, fill=-1),
            pad(atoms.entry, size),
        ),
        log_variance=pad(fit.log_variance[kept], size, fill=-np.inf),
        head=pad(fit.head[kept], size),
        noise=fit.noise,
        ridge=fit.ridge,
        inflation=pad(fit.inflation[slots], ladder(len(slots), 16), fill=1),
    )


def run_bootstrap(
    driver: Driver,
    output: int,
    candidates: Candidates,
    entries: tuple[np.ndarray, np.ndarray],
    count: int,
    seed: int,
    on_progress: Callable[[int], object],
) -> Replicate:
    """Draw `count` replicates, keeping the coefficients at the (term, atom) `entries`."""
    kept, atoms, mesh = len(entries[0]), len(candidates.head), shared_mesh()
    require_memory(
        f"keeping {count:,} replicates", "ask for fewer", device=0, host=16.0 * count * kept
    )
    groups = driver.reference and _group_moments(
        driver.reference, *place((candidates.terms, candidates.atoms), driver.plan.mesh)
    )
    given = place((driver.data, driver.Y[output], candidates, groups), mesh)
    places = place(tuple(pad(side, ladder(kept, 4 * atoms)) for side in entries), mesh)
    rows = min(driver.Y.shape[1], 8192)
    at_once, per_call = chunk_sizes(
        count, atoms * (2 * rows + 12 * atoms), driver.plan.budget, mesh, loops=True
    )

    def run(start: int) -> Replicate:
        numbers = np.arange(start, start + per_call, dtype=np.uint32)
        found = jax.device_get(
            _replicates(driver.plan, at_once, mesh, given, places, np.uint32(seed), numbers)
        )
        return take(replace(found, components=found.components[:, :kept]), slice(count - start))

    chunks = []
    for chunk in run_chunks(run, range(0, count, per_call)):
        chunks.append(chunk)
        on_progress(len(chunk.S))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)
