"""Weighs the default fit against the surrogates that suit a simulator's few, quiet runs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from .._data.table import Table
from .._results.emulation.emulator import MOST_DRAWS, Emulator, Member
from .._results.emulation.members import Spline
from .._results.model import Model
from .._results.sensitivity import rows_of
from . import kernels, screening
from .models import decomposed, with_emulator
from .polynomials import fit_polynomials
from .runs import Candidate, Runs

if TYPE_CHECKING:
    from .._fitting.job import Job

# The other surrogates learn from at most so many runs. Under a law, that may beat splines on more.
MOST_RUNS, MOST_RUNS_UNDER_LAW = kernels.ROWS[-1], 4096
# An error that nothing needs to improve on, as a share of the variance.
EXACT = 1e-6
# Weights go as the errors to minus this power, and one under this is not worth its time.
SHARPNESS, LEAST_WEIGHT = 3, 0.15
# Polynomials are of log y if the kernel's power of y is under this.
NEARLY_LOG = 0.2
# Draws of the terms' indices, each of which takes values on all the measure's rows.
MOST_REPLICATES = 1000


def _runs(table: Table, output: int, model: Model) -> Runs:
    """If there are too many inputs, the default fit's come first, and then the most correlated."""
    ranked = dict.fromkeys([*table.inputs[model.surrogate.columns], *range(len(table.X))])
    inputs = np.array(list(ranked))[: kernels.INPUTS]
    inputs = inputs[np.argsort(table.columns[inputs])]
    columns, y = (
        table.columns[inputs],
        table.y_mean[output] + table.y_scale[output] * table.Y[output].astype(float),
    )
    rows, which = np.unique(np.vstack([y, table.X[inputs]]), axis=1, return_inverse=True)
    order = np.random.default_rng(0).permutation(rows.shape[1])
    return Runs(
        columns=columns,
        X=rows[1:, order],
        zero=-table.encoding.centre[columns] / table.encoding.scale[columns],
        categorical=table.levels[inputs] > 0,
        y=rows[0, order],
        weights=np.bincount(which.ravel(), table.weights)[order],
    ).first(MOST_RUNS)


def _may_differ(model: Model, job: Job) -> bool:
    """Whether the options and the table leave room for another surrogate."""
    table, n, asked = job.table, job.table.rows.used, job.settings
    if asked.basis or asked.pairs is not None or asked.excluded:
        return False
    small = n <= (MOST_RUNS_UNDER_LAW if job.law else MOST_RUNS)
    # The others have no notion of gaps, and validate on single rows. TPUs have no float64.
    single = table.clusters is None and (bool(job.law) or not model.rows.clusters)
    plain = single and not table.encoding.gaps and jax.default_backend() != "tpu"
    return small and plain and bool(model.surrogate.scale) and 1 - model.r2 > EXACT


def _candidates(runs: Runs, job: Job) -> list[Candidate]:
    """The kernel, and then the polynomials if they could do better."""
    rng, law = np.random.default_rng(0), None
    if job.measure.is_reference:
        law = rows_of(job.measure, runs.columns)
        law = law if job.law else law[:, rng.permutation(law.shape[1])]
    anchors = law if law is not None else rng.permuted(np.tile(runs.X, kernels.ANCHORS), axis=1)
    kernel = kernels.fit_kernel(runs, anchors)
    if kernel.error < EXACT or runs.categorical.any():
        return [kernel]
    factors = kernel.member.mean.functions.factors  # type: ignore[union-attr]
    slopes = np.sqrt(factors.weight) / factors.length
    shares = (1 / len(slopes) + slopes / slopes.sum()) / 2
    logged = kernel.member.transform.power < NEARLY_LOG  # type: ignore[union-attr]
    return [kernel, fit_polynomials(runs, law, shares, logged)]


def _weights(errors: np.ndarray) -> np.ndarray:
    errors = np.nan_to_num(errors, nan=np.inf).clip(np.finfo(float).eps)
    weights = (errors.min() / errors) ** SHARPNESS
    weights *= weights >= LEAST_WEIGHT * weights.sum()
    return weights / weights.sum()


def refine(model: Model, job: Job, output: int) -> Model:
    """The model of the best average of surrogates, which may be the default fit as it is."""
    if not _may_differ(model, job):
        return model
    runs, error = _runs(job.table, output, model), 1 - model.r2
    likely = job.law and job.table.rows.used <= MOST_RUNS
    if not (np.ptp(runs.y) and (likely or error < screening.QUIET or screening.is_quiet(runs))):
        return model
    own = model.function.members[0]
    drawn = model.bootstrap and Spline.drawn(model.bootstrap, model.intercept)

    def splines(count: int, _: np.random.Generator) -> Spline:
        assert drawn is not None
        return drawn.some(np.arange(count) % drawn.count)

    candidates = [Candidate(own, error, splines), *_candidates(runs, job)]
    errors = np.array([candidate.error for candidate in candidates])
    weights = _weights(errors)
    if weights[0] > 1 / 2:
        return model

    # Each member has its weight's part of the draws, of which the emulator keeps the first.
    rng, count, members, every = (
        np.random.default_rng(job.seed),
        min(job.bootstrap, MOST_REPLICATES),
        [],
        [],
    )
    kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    for k, part in zip(kept, np.diff(np.r_[0, weights[kept].cumsum() * count].round().astype(int))):
        member = Member(
            float(weights[k]), candidates[k].member.mean, candidates[k].member.transform
        )
        draws = candidates[k].draw(part, rng) if count else None
        every.append(replace(member, draws=draws))
        members.append(
            replace(
                member,
                draws=draws and draws.some(slice(part * MOST_DRAWS // max(count, MOST_DRAWS))),
            )
        )
    # The kernel's nugget is the noise, unless another surrogate shows that there is less.
    error, noise = float(weights[kept] @ errors[kept]), candidates[1].noise
    assert noise is not None
    noise = replace(noise, sd=noise.sd * min(1.0, error / (errors[1] or 1)) ** 0.5)
    emulator = Emulator(tuple(members), noise)
    model = replace(model, r2=1 - error)
    if not job.measure.is_reference:
        # On the runs themselves the values are y's, which the default fit has decomposed.
        return with_emulator(
            model, emulator, emulator.values(rows_of(job.measure, emulator.columns))
        )
    model = replace(model, detection_limit=min(model.detection_limit, error), settled=True)
    draws = (
        Emulator(tuple(every), noise).draws(rows_of(job.measure, emulator.columns))
        if count
        else None
    )
    return decomposed(emulator, model, job.decompose, draws)
