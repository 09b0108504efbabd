"""Every output's fit, and its way from there to a finished model."""

import itertools
from dataclasses import replace

from .._results.model import Model
from .._runtime.devices import progress_bar, run_chunks
from .._runtime.driver import Outcome
from .._surrogates.models import under_law
from .._surrogates.refinement import refine
from .findings import findings
from .job import Job
from .resolution import allow_for_levels


def fit_outputs(job: Job, progress: bool) -> list[Outcome]:
    """The default estimator's fit of each output."""
    driver = job.driver
    targets = [driver.target(y) for y in job.table.Y]
    if len(targets) == 1:
        with progress_bar("rounds of boosting", None, progress) as bar:
            return [driver.fit(targets[0], bar.update)]
    chunks = [targets[k : k + driver.lanes] for k in range(0, len(targets), driver.lanes)]
    outcomes = []
    with progress_bar("outputs", len(targets), progress) as bar:
        for outcome in itertools.chain.from_iterable(run_chunks(driver.fit_together, chunks)):
            outcomes.append(outcome)
            bar.update()
    return outcomes


def finished(job: Job, output: int, outcome: Outcome) -> Model:
    """The model of one output, with its intervals and findings."""
    model = job.model(output, outcome)
    if job.bootstrap:
        model = replace(model, bootstrap=job.resample(output, outcome))
    model = allow_for_levels(job, outcome, refine(model, job, output))
    if job.law:
        model = under_law(model, *job.declared)
    return replace(model, findings=(*model.findings, *findings(job.table, output, outcome, model)))
