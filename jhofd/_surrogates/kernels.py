"""Fits the product kernel to runs, and validates it."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from .._results.emulation.emulator import Member, Noise
from .._results.emulation.members import Linear, evaluate
from .._runtime.programs import Program
from ..core.arrays import take
from ..core.surrogates import evidence
from ..core.surrogates.kernel import Kernel, posterior_root
from ..core.surrogates.transforms import Power
from .runs import WIDENING, Candidate, Runs

# Tables are padded to these sizes, so that a few programs serve all.
ROWS, INPUTS = (64, 128, 256, 512), 64
EVALUATIONS = 150
# Few runs are validated in more folds, since each run then counts for more.
FEW_RUNS, FOLDS_OF_FEW, FOLDS_OF_MANY = 128, 5, 2
ANCHORS = 256
# Settings that gain so much log evidence for each run, over pure noise, owe little to any one run.
DECISIVE = 1.0

_learn = Program(evidence.learn, vectorised=True)
_root = Program(posterior_root, static=1)


def _pad(array: np.ndarray, *shape: int) -> np.ndarray:
    return np.pad(array, [(0, size - own) for size, own in zip(shape, array.shape)])


def _posterior(runs: Runs, rows: Any, start: np.ndarray, evaluations: int) -> evidence.Posterior:
    """Of some of the runs, with the settings that so many evaluations find from `start`."""
    log_y = runs.logarithm.forward(runs.y[rows])
    size = next(size for size in ROWS if size >= len(log_y))
    table = evidence.Runs(
        coordinates=_pad(runs.axes(runs.X[:, rows]), INPUTS, size),
        count=np.int64(len(runs.X)),
        categorical=_pad(runs.categorical, INPUTS),
        log_spread=_pad(runs.axes.spread * runs.axes.logged, INPUTS),
        log_y=_pad(log_y - log_y.mean(), size),
        used=_pad(np.ones_like(log_y), size),
    )
    with jax.enable_x64(True):
        return jax.device_get(_learn(start, table, np.int64(evaluations)))


def _mean(runs: Runs, rows: Any, posterior: evidence.Posterior) -> tuple[Linear, Power]:
    """The posterior's mean, and the scale that it is on."""
    centres, own = runs.axes(runs.X[:, rows]), runs.logarithm
    kernel = Kernel(runs.axes, take(posterior.factors, slice(len(centres))), centres)
    unit = own.unit * float(np.exp(own.forward(runs.y[rows]).mean()))
    coefficients = posterior.coefficients[: centres.shape[1]]
    mean = Linear(runs.columns, kernel, float(posterior.mean), coefficients)
    return mean, Power(own.origin, unit, float(posterior.power))


def fit_kernel(runs: Runs, anchors: np.ndarray) -> Candidate:
    """The posterior at the settings of most evidence. `anchors` (columns, m) stand for the law.

    Leaving one run out flatters a kernel whose many settings were chosen with that run. So each
    fold's runs are left out, one at a time, under settings learnt without the fold.
    """
    (count, n), every = runs.X.shape, slice(None)
    folds = FOLDS_OF_FEW if n <= FEW_RUNS else FOLDS_OF_MANY
    centre = np.zeros(evidence.SHARED + evidence.OWN * INPUTS)
    predictions, surprise = np.empty(n), np.empty(n)
    tried = [first := _posterior(runs, every, centre, EVALUATIONS)]
    gain = np.log(runs.logarithm.forward(runs.y).std()) - first.loss / n
    start = first.deviations if gain > DECISIVE else centre
    for held in runs.folds(folds):
        learnt = _posterior(runs, ~held, start, EVALUATIONS)
        tried.append(own := _posterior(runs, every, learnt.deviations, 1))
        scale, residuals = replace(runs.logarithm, power=float(own.power)), own.left_out[:n][held]
        predictions[held] = scale.inverse(scale.forward(runs.y[held]) - residuals)
        factored = np.isfinite(own.loss)
        if len(np.unique(runs.clusters)) < n or not factored:
            # A run's cluster would give it away, and settings that fail on all the runs give no
            # residuals. So the fold is left out whole.
            mean, scale = _mean(runs, ~held, learnt)
            predictions[held] = scale.inverse(mean.values(runs.X[:, held]))
        surprise[held] = residuals**2 * own.precision[:n][held] / own.variance if factored else 1
    best = _posterior(runs, every, min(tried, key=lambda own: own.loss).deviations, EVALUATIONS)

    mean, scale = _mean(runs, every, best)

    def draw(draws: int, rng: np.random.Generator) -> Linear:
        points = np.hstack([runs.X, np.resize(anchors.T, (ANCHORS, count)).T])
        wider = replace(mean.functions, centres=runs.axes(points))  # type: ignore[call-arg]
        size = next(size for size in ROWS if size >= n) + ANCHORS
        covariance = np.eye(size)
        covariance[-n - ANCHORS :, -n - ANCHORS :] = evaluate(wider, points)
        with jax.enable_x64(True):
            root = np.asarray(_root(ANCHORS, covariance, best.nugget))[-n - ANCHORS :]
        # At least as wide as the errors that validation saw.
        spread = WIDENING * np.sqrt(best.variance * max(1, surprise.mean()))
        deviations = spread * rng.standard_normal((draws, ANCHORS)) @ root.T
        coefficients = _pad(mean.coefficients, n + ANCHORS) + deviations
        return replace(mean, functions=wider, coefficients=coefficients)

    sd = abs(scale.unit) * float(best.nugget * best.variance) ** 0.5
    noise = Noise("normal", sd, scale.origin, scale.unit, 1 - scale.power)
    return Candidate(Member(1.0, mean, scale), float(runs.error(predictions)), draw, noise)
