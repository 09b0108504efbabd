"""Which outputs get a link: yes-or-no ones always, and others where held-out rows favour it."""

from dataclasses import replace

import numpy as np

from .._runtime.driver import Outcome
from ..core.adaptive.regression.links import Target
from .job import Job

POOR_FIT, SKEWED = 0.8, 1.5
NEWTON_STEPS = 30


def first_target(job: Job, output: int) -> Target:
    """What to fit first."""
    if output in job.table.classes and job.settings.surrogate == "auto":
        return job.driver.target(job.table.y[output], "logit")
    return job.driver.target(job.table.Y[output])


def _predicted(job: Job, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    found, n = outcome.state.predictions, len(job.table.weights)
    return np.asarray(found.fitted)[:n].astype(float), np.asarray(found.held_out)[:n].astype(float)


def _calibrated(job: Job, output: int, outcome: Outcome) -> Outcome:
    """Stretch log odds whose held-out values are clearly too timid (Platt, 1999).

    A Gaussian prior holds them back where the classes are nearly separated.
    """
    y, w, size = (
        job.table.y[output],
        job.table.weights,
        float(np.asarray(outcome.state.progress.size)),
    )
    # These targets keep the stretch finite under perfect separation.
    soft = np.where(y > 0, 1 - 1 / (size * (w @ y) + 2), 1 / (size * (1 - w @ y) + 2))
    design = np.stack([np.ones_like(y), _predicted(job, outcome)[1]])

    def chance(line: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -line @ design))

    def deviance(line: np.ndarray) -> float:
        return 2 * size * w @ (np.logaddexp(0, line @ design) - soft * (line @ design))

    line = first = np.array([0.0, 1.0])
    for _ in range(NEWTON_STEPS):
        p = chance(line)
        step = np.linalg.lstsq(design * (w * p * (1 - p)) @ design.T, design @ (w * (soft - p)))[0]
        line = line + step / max(1, abs(step).max())
    if not (
        line[1] > 1 and deviance(first) - deviance(line) > 2 * job.settings.config.strong_evidence
    ):
        return outcome
    left = (
        (1 - outcome.estimate.r2) * (w @ (y - chance(line)) ** 2) / (w @ (y - chance(first)) ** 2)
    )
    return replace(
        outcome, estimate=replace(outcome.estimate, r2=1 - left), calibration=tuple(line.tolist())
    )


def with_best_link(job: Job, output: int, first: Outcome) -> Outcome:
    """The fit to keep, given that of the `first_target`."""
    return (_calibrated if first.target.link else _with_log_link)(job, output, first)


def _with_log_link(job: Job, output: int, plain: Outcome) -> Outcome:
    """The better of the plain fit and, for a count or a skewed amount, one with a log link.

    Whole numbers that never reach zero are more often measurements, and are not tried.
    """
    table, y, w = job.table, job.table.y[output], job.table.weights
    counts = (
        y.min() == 0 and not (y % 1).any() and plain.estimate.r2 < 1 - job.settings.config.tolerance
    )
    amounts = y.min() > 0 and w @ table.Y[output] ** 3 > SKEWED and plain.estimate.r2 < POOR_FIT
    if job.settings.surrogate != "auto" or not (counts or amounts) or not table.y_scale[output]:
        return plain
    # An amount's squares could overflow in its own units.
    unit = 1.0 if counts else float(table.y_mean[output])
    linked = job.driver.fit(job.driver.target(y / unit, "log" if counts else "gamma"))
    linked = replace(linked, calibration=(float(np.log(unit)), 1.0))
    if not np.isfinite(linked.estimate.r2) or (linked.estimate.terms < 0).all():
        return plain
    rate, held_out = (np.exp(values) for values in _predicted(job, linked))
    fitted, other = (
        (table.y_mean[output] + table.y_scale[output] * v) / unit for v in _predicted(job, plain)
    )
    y = y / unit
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
