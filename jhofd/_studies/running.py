"""Runs one cell's replications in chunks, on every device, and brings their results to the host."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from .._results.intervals import interval
from .._runtime.devices import block_budget, chunk_sizes, place, run_chunks, shared_mesh
from ..core.arrays import take
from .default import Default
from .grid import Cell
from .trials import Found, Lanes, run_trials

MOST_ORDER = 3


class Chunk(NamedTuple):
    """Some finished fits. The fields from `fit` on have a row for each selected term."""

    fits: np.ndarray
    """Their numbers, which run through the whole grid."""
    failed: np.ndarray
    scores: np.ndarray
    fit: np.ndarray
    terms: np.ndarray
    S: np.ndarray
    structural: np.ndarray
    ends: np.ndarray
    """Of each interval, or NaN without a bootstrap."""

    @staticmethod
    def join(chunks: list["Chunk"]) -> "Chunk":
        """Several chunks as one."""
        return Chunk(*map(np.concatenate, zip(*chunks)))

    def between(self, start: int, stop: int) -> "Chunk":
        """The fits from `start` up to `stop`, in order, and numbered from zero."""

        def pick(numbers: np.ndarray, *fields: np.ndarray) -> list[np.ndarray]:
            rows = np.flatnonzero((start <= numbers) & (numbers < stop))
            rows = rows[np.argsort(numbers[rows], kind="stable")]
            return [numbers[rows] - start, *(field[rows] for field in fields)]

        return Chunk(*pick(self.fits, self.failed, self.scores), *pick(*self[3:]))


def widened(terms: np.ndarray) -> np.ndarray:
    """Terms of any order in one width, so that methods can share a chunk."""
    return np.pad(terms, ((0, 0), (0, MOST_ORDER - terms.shape[1])), constant_values=-1)


def _lanes(cell: Cell, bootstrap: int) -> tuple[Lanes, int]:
    """The layout of a call, and how many replications it takes."""
    source, mesh, budget = cell.source, shared_mesh(), block_budget()
    elements = cell.method.elements(source.n + source.reference_rows, source.p)
    loops, replicates = isinstance(cell.method, Default), 1
    if bootstrap and not loops:
        turns = -(-bootstrap // chunk_sizes(bootstrap, elements, budget, None, loops)[0])
        replicates = -(-bootstrap // turns)
    fits, per_call = chunk_sizes(
        source.replications, elements * replicates, budget, mesh, loops or bootstrap > 0
    )
    return Lanes(fits, replicates, bootstrap, mesh), per_call


def _chunk(found: Found, fits: np.ndarray, level: float) -> Chunk:
    sound, used = found.sound.copy(), found.terms[..., 0] >= 0
    ends = np.full((*used.shape, 2), np.nan, found.S.dtype)
    if found.draws is not None:
        for k in np.flatnonzero(sound):
            draws = found.draws[k][:, used[k]].astype(float)
            draws = draws[np.isfinite(draws).all(1)]
            sound[k] = 2 * len(draws) > found.draws.shape[1]
            if sound[k]:
                ends[k, used[k]] = np.transpose(interval(found.S[k, used[k]], draws, level))
    row, slot = at = np.nonzero(used & sound[:, None])
    scores = np.where(sound[:, None], found.scores, np.nan)
    terms = widened(found.terms[row, slot])
    return Chunk(
        fits, ~sound, scores, fits[row], terms, found.S[at], found.structural[at], ends[at]
    )


def run_cell(
    cell: Cell, waiting: np.ndarray, first_fit: int, bootstrap: int, level: float
) -> Iterator[Chunk]:
    """Run the waiting replications. In the whole grid, replication 0 is fit `first_fit`."""
    if not len(waiting):
        return
    source, (lanes, per_call) = cell.source, _lanes(cell, bootstrap)
    shared = cell.argument, source.fresh, source.shared_reference(), np.uint32(source.seed)
    shared = place(shared, lanes.mesh)

    def run(numbers: np.ndarray, cell: Cell) -> tuple[Chunk, Cell]:
        samples = source.samples(np.resize(numbers, per_call), lanes.mesh)
        while True:
            found = jax.device_get(run_trials(cell.method, lanes, samples, shared))
            found = take(found, slice(len(numbers)))
            method = cell.method.with_room(found.needed)
            if method == cell.method:
                return _chunk(found, first_fit + numbers, level), cell
            cell = replace(cell, method=method)

    # Capacity changes the rounding, so it is set by the same fits whether or not a study resumes.
    first = np.arange(min(per_call, source.replications))
    chunk, sized = run(first, cell)
    if np.array_equal(first, waiting[: len(first)]):
        waiting = waiting[len(first) :]
        yield chunk
    chunks = [waiting[k : k + per_call] for k in range(0, len(waiting), per_call)]
    yield from run_chunks(lambda numbers: run(numbers, sized)[0], chunks)
