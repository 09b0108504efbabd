"""Which outputs get a link: yes-or-no ones always, and others where held-out rows favour it."""

import numpy as np

from .._runtime.driver import Outcome
from ..core.adaptive.regression.links import Target
from .job import Job

POOR_FIT, SKEWED = 0.8, 1.5


def first_target(job: Job, output: int) -> Target:
    """What to fit first."""
    if output in job.table.classes and job.settings.surrogate == "auto":
        return job.driver.target(job.table.y[output], "logit")
    return job.driver.target(job.table.Y[output])


def _predicted(job: Job, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    found, n = outcome.state.predictions, len(job.table.weights)
    return np.asarray(found.fitted)[:n].astype(float), np.asarray(found.held_out)[:n].astype(float)


def with_log_link(job: Job, output: int, plain: Outcome) -> Outcome:
    """The better of the plain fit and, for a count or a skewed amount, one with a log link.

    Whole numbers that never reach zero are more often measurements, and are not tried.
    """
    table, y, w = job.table, job.table.y[output], job.table.weights
    counts = (
        y.min() == 0 and not (y % 1).any() and plain.estimate.r2 < 1 - job.settings.config.tolerance
    )
    amounts = y.min() > 0 and w @ table.Y[output] ** 3 > SKEWED and plain.estimate.r2 < POOR_FIT
    if (
        plain.target.link
        or job.settings.surrogate != "auto"
        or not (counts or amounts)
        or not table.y_scale[output]
    ):
        return plain
    linked = job.driver.fit(job.driver.target(y, "log" if counts else "gamma"))
    if not np.isfinite(linked.estimate.r2) or (linked.estimate.terms < 0).all():
        return plain
    rate, held_out = (np.exp(values) for values in _predicted(job, linked))
    fitted, other = (
        table.y_mean[output] + table.y_scale[output] * v for v in _predicted(job, plain)
    )
    # Pearson's residuals weigh both fits alike, with a variance that follows the mean.
    variance = (rate + fitted.clip(0) + w @ y) ** (1 if counts else 2)
    gain = w * ((y - other) ** 2 - (y - held_out) ** 2) / variance
    # A fit that predicts negative values, or explains nothing, must be clearly better to stay.
    margin = np.linalg.norm(gain) * (fitted.min() < 0 or plain.estimate.r2 <= 0)
    return linked if gain.sum() + margin > 0 else plain


def dispersion(job: Job, outcome: Outcome) -> float:
    """The output's variance over what its link's family gives it."""
    noise = float(np.asarray(outcome.state.model.noise))
    if outcome.target.link == "log":
        return noise * float(job.table.weights @ np.exp(_predicted(job, outcome)[0]))
    return noise if outcome.target.link == "gamma" else 1.0
