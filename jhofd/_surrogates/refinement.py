"""Weighs the default fit against the surrogates that suit a simulator's few, quiet runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from .._data.table import Table
from .._results.components import CANCELLING
from .._results.emulation.emulator import MOST_DRAWS, Emulator, Member, Noise
from .._results.emulation.members import Spline
from .._results.fitted import Fitted
from .._results.model import Model
from .._results.sensitivity import rows_of
from ..core.surrogates.kernel import Kernel
from ..core.surrogates.transforms import Power, Transform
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
SHARPNESS, LEAST_WEIGHT = 2, 0.15
# Validation overstates the kernel's error by about this much more than the others'.
KERNEL_PESSIMISM = 1.7
# Polynomials are of log y if the kernel's power of y is under this.
NEARLY_LOG = 0.2
# Draws of the terms' indices, each of which takes values on all the measure's rows.
MOST_REPLICATES = 1000
# With more than this left, a table is noisy, and better served by a fit that selects its terms.
POOR = 0.5
FEWEST_RUNS, MOST_OUTPUTS = 10, 8
UNDECLARED = (
    "These runs look like a simulator's. Most of the indices' error comes from taking so few rows "
    "as the inputs' law: declare the law, or give a reference, to remove it."
)


def _runs(table: Table, output: int, model: Model) -> Runs:
    """If there are too many inputs, the default fit's come first, and then the most correlated."""
    ranked = dict.fromkeys([*table.inputs[model.surrogate.columns], *range(len(table.X))])
    inputs = np.array(list(ranked))[: kernels.INPUTS]
    inputs = inputs[np.argsort(table.columns[inputs])]
    columns, rows = table.columns[inputs], np.vstack([table.y[output], table.X[inputs]])
    rows, first, which = np.unique(rows, True, True, axis=1)
    order = np.random.default_rng(0).permutation(len(first))
    clusters = order if table.clusters is None else table.clusters[first[order]]
    return Runs(
        columns=columns,
        X=rows[1:, order],
        zero=-table.encoding.centre[columns] / table.encoding.scale[columns],
        categorical=table.levels[inputs] > 0,
        y=rows[0, order],
        weights=np.bincount(which.ravel(), table.weights)[order],
        clusters=clusters,
    )


def _may_differ(model: Model, job: Job) -> bool:
    """Whether the options and the table leave room for another surrogate."""
    table, asked = job.table, job.settings
    if asked.surrogate != "auto" or asked.basis or asked.pairs is not None or asked.excluded:
        return False
    if model.function.noise.family == "yes-or-no":
        return False
    # The others have no notion of gaps, and need float64, which a TPU lacks.
    if table.encoding.gaps or jax.default_backend() == "tpu":
        return False
    if not model.surrogate.scale or 1 - model.r2 < EXACT:
        return False
    if job.law:
        return table.rows.used <= MOST_RUNS_UNDER_LAW
    # With no reference the others would take seconds for each output, and change only predictions.
    if len(table.Y) > MOST_OUTPUTS and not job.measure.is_reference:
        return False
    # Inputs so collinear that their effects cancel are measurements, and no simulator's design.
    if model.structural.sum() > CANCELLING:
        return False
    return table.rows.used <= MOST_RUNS and not model.rows.clusters


def _splines(model: Fitted, error: float, transform: Transform | None) -> Candidate:
    def draw(count: int, _: np.random.Generator) -> Spline:
        assert model.bootstrap is not None
        drawn = Spline.drawn(model.bootstrap, model.intercept)
        return drawn.some(np.arange(count) % drawn.count)

    return Candidate(Member(1.0, Spline(model.surrogate, model.intercept), transform), error, draw)


def _default(model: Model, error: float) -> Candidate:
    if model.link is None:
        return _splines(model, error, None)
    # The link's own model is of log y, and its member's transform may be in another unit.
    return _splines(model.link, error, Power())


def _transformed_splines(job: Job, output: int, scale: Power) -> Candidate:
    y, w = job.table.y[output], job.table.weights
    z = scale.forward(y)
    model, outcome = job.transformed(output, z)
    held_out = np.asarray(outcome.state.predictions.held_out, float)[: len(y)]
    predictions = scale.inverse(z @ w + model.surrogate.scale * held_out)
    # Its own R^2 allows for the choice of terms, which predictions left out one at a time do not.
    optimism = (1 - model.r2) / (((z - z @ w) / model.surrogate.scale - held_out) ** 2 @ w)
    error = ((predictions - y) / job.table.y_scale[output]) ** 2 @ w * max(1, optimism)
    return _splines(model, float(error), scale)


def _candidates(every: Runs, job: Job, output: int) -> Iterator[Candidate]:
    """The kernel, and then the others if they could do better. It tells them which scale to use."""
    runs, rng, law = every.first(MOST_RUNS), np.random.default_rng(0), None
    if job.measure.is_reference:
        law = rows_of(job.measure, runs.columns)
        law = law if job.law else law[:, rng.permutation(law.shape[1])]
    anchors = law if law is not None else rng.permuted(np.tile(runs.X, kernels.ANCHORS), axis=1)
    yield (kernel := kernels.fit_kernel(runs, anchors))
    if kernel.error < EXACT:
        return
    functions, scale = kernel.member.mean.functions, kernel.member.transform  # type: ignore[union-attr]
    assert isinstance(functions, Kernel) and isinstance(scale, Power)
    if not runs.categorical.any():
        slopes = np.sqrt(functions.factors.weight) / functions.factors.length
        shares = (1 / len(slopes) + slopes / slopes.sum()) / 2
        yield fit_polynomials(runs, law, shares, scale.power < NEARLY_LOG)
    # Splines can beat a kernel on its own scale only by the rows or the inputs that it lacks.
    more = len(runs.y) < len(every.y) or len(runs.X) < len(job.table.X)
    if more and scale.power < 1 - NEARLY_LOG:
        yield _transformed_splines(job, output, replace(every.logarithm, power=scale.power))


def _weights(errors: np.ndarray) -> np.ndarray:
    errors = np.nan_to_num(errors, nan=np.inf).clip(np.finfo(float).eps)
    weights = (errors.min() / errors) ** SHARPNESS
    weights *= weights >= LEAST_WEIGHT * weights.sum()
    return weights / weights.sum()


def _average(
    candidates: list[Candidate], weights: np.ndarray, noise: Noise, draws: int, seed: int
) -> Emulator:
    """The heaviest first, each with its weight's part of the draws."""
    kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    rng, parts = (
        np.random.default_rng(seed),
        np.diff((draws * weights[kept]).cumsum().round(), prepend=0),
    )
    members = (
        replace(
            candidates[k].member,
            weight=float(weights[k]),
            draws=candidates[k].draw(int(part), rng) if draws else None,
        )
        for k, part in zip(kept, parts)
    )
    return Emulator(tuple(members), noise)


def refine(model: Model, job: Job, output: int) -> Model:
    """The model of the best average of surrogates, which may be the default fit as it is."""
    if not _may_differ(model, job):
        return model
    runs, error = _runs(job.table, output, model), 1 - model.r2
    likely = job.law and len(runs.y) <= MOST_RUNS
    if not (likely or error < screening.QUIET or screening.is_quiet(runs)):
        return model
    if len(np.unique(runs.clusters)) < FEWEST_RUNS or not np.ptp(runs.y[:MOST_RUNS]):
        return model
    default = _default(model, error)
    candidates = [default, *_candidates(runs, job, output)]
    errors = np.array([candidate.error for candidate in candidates])
    weights = _weights(errors / np.where(np.arange(len(errors)) == 1, KERNEL_PESSIMISM, 1))
    error = float(weights @ np.nan_to_num(errors, posinf=0))
    if weights[0] == 1 or (weights[0] > 1 / 2 and not job.measure.is_reference):
        return model
    # The others know nothing of a count's noise, or of noise that a cluster shares.
    plain = job.table.clusters is None and model.function.noise.family == "normal"
    if error > (POOR if plain else screening.QUIET):
        return model

    # The kernel's nugget is the noise, unless another surrogate shows that there is less.
    noise = candidates[1].noise
    assert noise is not None
    noise = replace(noise, sd=noise.sd * min(1.0, error / (errors[1] or 1)) ** 0.5)
    average = partial(_average, candidates, weights, noise, seed=job.seed)
    emulator, model = (
        average(min(job.bootstrap, MOST_DRAWS)),
        replace(model, r2=1 - error, link=None),
    )
    X = rows_of(job.measure, emulator.columns)
    if not job.measure.is_reference:
        # On the runs themselves the values are y's, which the default fit has decomposed.
        model = replace(model, findings=(*model.findings, UNDECLARED))
        return with_emulator(model, emulator, emulator.values(X))
    model = replace(model, detection_limit=min(model.detection_limit, error), settled=True)
    draws = average(min(job.bootstrap, MOST_REPLICATES)).draws(X) if job.bootstrap else None
    return decomposed(emulator, model, job.decompose, draws)
