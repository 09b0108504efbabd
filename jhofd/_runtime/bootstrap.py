"""Runs bootstrap replicates in chunks, vmapped and shared among the devices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ..core.adaptive.bootstrap import Candidates, Replicate, replicate
from ..core.adaptive.planning import ladder
from ..core.adaptive.regression.links import Target
from ..core.analysis.resampling import replicate_key
from ..core.arrays import take
from ..core.blocks import LONGEST_SUM, map_items, on_mesh
from ..core.dictionary.plan import Plan
from .devices import chunk_sizes, place, require_memory, run_chunks, shared_mesh
from .driver import Driver, pad
from .programs import Program


@partial(Program, static=3)
def _replicates(
    plan: Plan, at_once: int, mesh: Mesh | None, shared: tuple, lanes: tuple[jax.Array, Any]
) -> Replicate:
    def one(shared: tuple, lane: tuple[jax.Array, Any]) -> Replicate:
        (given, entries, seed, spread), (number, drawn) = shared, lane
        drawn = None if drawn is None else (drawn, spread)
        sample, target, candidates, reference = given
        key = replicate_key(seed, number)
        found = replicate(plan, sample, target, candidates, reference, key, drawn)
        return replace(found, components=found.components[entries])

    def every(lanes: tuple, shared: tuple) -> Replicate:
        return map_items(partial(one, shared), lanes, at_once, mesh)

    return on_mesh(every, mesh)(lanes, shared)


def run_bootstrap(
    driver: Driver,
    target: Target,
    candidates: Candidates,
    entries: tuple[np.ndarray, np.ndarray],
    numbers: np.ndarray,
    seed: int,
    on_progress: Callable[[int], object],
    drawn: np.ndarray | None = None,
    spread: float = 1.0,
) -> Replicate:
    """The replicates with these numbers, keeping the coefficients at the (term, atom) `entries`.

    `drawn` (replicates, n) holds a surrogate's draws, if the target holds its values.
    """
    count, kept, mesh, dtype = len(numbers), len(entries[0]), shared_mesh(), target.y.dtype
    atoms, pieces, n = candidates.model.penalty.size, candidates.pieces.owner.size, len(target.y)
    require_memory(
        f"keeping {count:,} replicates", "ask for fewer", device=0, host=16.0 * count * kept
    )
    places = tuple(pad(side, ladder(kept, 4 * atoms)) for side in entries)
    given = driver.data.sample, target, candidates, driver.reference(driver.data)
    shared = place((given, places, np.uint32(seed), np.array(spread, dtype)), mesh)
    elements = pieces * (3 * min(n, LONGEST_SUM) + 12 * pieces + atoms)
    at_once, per_call = chunk_sizes(count, elements, driver.plan.budget, mesh, loops=True)

    def run(start: int) -> Replicate:
        at = np.arange(start, start + per_call) % count
        values = None if drawn is None else pad(drawn[at].astype(dtype), per_call, n)
        lanes = numbers[at].astype(np.uint32), values
        found = jax.device_get(_replicates(driver.plan, at_once, mesh, shared, lanes))
        return take(replace(found, components=found.components[:, :kept]), slice(count - start))

    chunks = []
    for chunk in run_chunks(run, range(0, count, per_call)):
        chunks.append(chunk)
        on_progress(len(chunk.S))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)
