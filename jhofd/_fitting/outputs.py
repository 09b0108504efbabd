"""Every output's fit, and its way from there to a finished model."""

from dataclasses import replace

from .._results.model import Model
from .._runtime.devices import progress_bar, run_chunks
from .._runtime.driver import Outcome
from .._surrogates.models import from_link, under_law
from .._surrogates.refinement import refine
from .findings import findings
from .job import Job
from .links import dispersion, first_target, with_log_link
from .resolution import allow_for_levels


def fit_outputs(job: Job, progress: bool) -> list[Outcome]:
    """The default estimator's fit of each output."""
    driver, count = job.driver, len(job.table.Y)
    targets = [first_target(job, k) for k in range(count)]
    if count == 1:
        with progress_bar("rounds of boosting", None, progress) as bar:
            return [with_log_link(job, 0, driver.fit(targets[0], bar.update))]

    def fit(outputs: list[int]) -> dict[int, Outcome]:
        found = driver.fit_together([targets[k] for k in outputs])
        return {k: with_log_link(job, k, outcome) for k, outcome in zip(outputs, found)}

    alike = [[k for k in range(count) if targets[k].link == link] for link in (None, "logit")]
    chunks = [own[k : k + driver.lanes] for own in alike for k in range(0, len(own), driver.lanes)]
    outcomes: dict[int, Outcome] = {}
    with progress_bar("outputs", count, progress) as bar:
        for found in run_chunks(fit, chunks):
            outcomes |= found
            bar.update(len(found))
    return [outcomes[k] for k in range(count)]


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
