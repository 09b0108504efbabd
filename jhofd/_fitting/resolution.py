"""The doubt where a reference lies between the few levels at which an input was run."""

from dataclasses import replace

import numpy as np

from .._results.model import Model
from .._results.summary import listing
from .._runtime.driver import Outcome
from .job import Job

# Closer to a level than this share of the mean spacing, a value is on that level.
ON_LEVEL = 0.05


def _unresolved(job: Job, outcome: Outcome, i: int) -> float:
    """The variance that input i's levels are too few to show, as a share of the output's.

    k levels support k - 1 functions, and hide all rougher ones. As in spectral methods, the last
    one that is seen stands for them: so a fit that does not need it leaves no doubt.
    """
    if job.table.levels[i] or len(np.unique(job.table.sketches[i])) >= job.driver.plan.splines:
        return 0.0
    levels, x = np.unique(job.table.X[i]), job.measure.X[i]
    levels = levels[~np.isnan(levels)]
    if len(levels) >= job.driver.plan.splines:
        return 0.0
    between = abs(x[:, None] - levels[None]).min(1) > ON_LEVEL * np.diff(levels).mean()
    fit = outcome.estimate
    last = ((fit.atoms.inputs == i) & (fit.atoms.index >= len(levels) - 1)).any(1)
    return float(
        job.measure.weights @ between * (fit.components.sum(0)[last] ** 2).sum() / fit.variance
    )


def allow_for_levels(job: Job, outcome: Outcome, model: Model) -> Model:
    """Lower the R^2 and widen the intervals by what the runs cannot show."""
    if not job.measure.is_reference:
        return model
    terms, tolerance = outcome.estimate.terms, job.settings.config.tolerance
    doubts = {i: _unresolved(job, outcome, i) for i in np.unique(terms[terms >= 0]).tolist()}
    doubt = {
        column: d for i, d in doubts.items() if d > tolerance for column in job.table.sources[i]
    }
    if not doubt:
        return model
    total, drawn = min(1.0, sum(doubts.values())), model.bootstrap
    if drawn:
        # The hidden variance may go to any term of those inputs, and so dilute every other.
        own = np.array([max(doubt.get(i, 0) for i in term) for term in drawn.surrogate.terms])
        error = np.maximum(own, total * abs(drawn.S.mean(0))) / 2
        shake = np.random.default_rng(job.seed).standard_normal(drawn.S.shape)
        drawn = replace(drawn, S=drawn.S + error * shake)
    finding = (
        f"The reference lies between the few levels at which these were run: "
        f"{listing(model.names[i] for i in sorted(doubt))}. The R^2 and the intervals allow for "
        "that; runs at other levels would remove the doubt."
    )
    return replace(
        model, r2=model.r2 * (1 - total), bootstrap=drawn, findings=(*model.findings, finding)
    )
