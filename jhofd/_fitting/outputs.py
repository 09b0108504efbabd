"""Every output's fit, and its way from there to a finished model."""

from collections.abc import Callable
from dataclasses import replace

from .._results.model import Model
from .._runtime.devices import progress_bar, run_chunks
from .._runtime.driver import Outcome
from .._surrogates.models import from_link, under_law
from .._surrogates.refinement import refine
from .findings import findings
from .interpolation import choose_pivots, interpolate
from .job import Job
from .links import dispersion, first_target, with_best_link
from .resolution import allow_for_levels


def _fit_each(job: Job, outputs: list[int], on_fits: Callable[[int], object]) -> dict[int, Outcome]:
    driver, targets = job.driver, {k: first_target(job, k) for k in outputs}

    def fit(outputs: list[int]) -> dict[int, Outcome]:
        return dict(zip(outputs, driver.fit_together([targets[k] for k in outputs])))

    alike = [[k for k in outputs if targets[k].link == link] for link in (None, "logit")]
    chunks = [own[k : k + driver.lanes] for own in alike for k in range(0, len(own), driver.lanes)]
    outcomes: dict[int, Outcome] = {}
    for found in run_chunks(fit, chunks):
        outcomes |= found
        on_fits(len(found))
    return outcomes


def fit_outputs(job: Job, progress: bool, resampled: bool) -> list[Outcome]:
    """The default estimator's fit of each output. Those to be `resampled` each need their own."""
    table, count, pivots = job.table, len(job.table.Y), []
    if count == 1:
        with progress_bar("rounds of boosting", None, progress) as bar:
            return [with_best_link(job, 0, job.driver.fit(first_target(job, 0), bar.update))]
    if not (resampled or job.measure.is_reference or table.classes):
        pivots = choose_pivots(table.Y, table.weights, job.settings.config.negligible)
    with progress_bar("outputs", count, progress) as bar:
        found = _fit_each(job, pivots, bar.update)
        if pivots:
            found |= dict(interpolate(job.driver, found, sorted(set(range(count)) - set(found))))
            bar.update(len(found) - len(pivots))
        found |= _fit_each(job, sorted(set(range(count)) - set(found)), bar.update)
        return [with_best_link(job, k, found[k]) for k in range(count)]


def finished(job: Job, output: int, outcome: Outcome) -> Model:
    """The model of one output, with its intervals and findings."""
    model = job.model(output, outcome)
    if job.bootstrap:
        model = replace(model, bootstrap=job.resample(output, outcome))
    if link := outcome.target.link:
        model = from_link(model, link, job.decompose, model.r2, dispersion(job, outcome))
    model = allow_for_levels(job, outcome, refine(model, job, output))
    if job.law:
        model = under_law(model, *job.declared)
    return replace(model, findings=(*model.findings, *findings(job.table, output, outcome, model)))
