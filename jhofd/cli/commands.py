"""What each command does."""

import sys
import textwrap
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import jhofd

from .._data.options import warn
from .._results.summary import listing
from .answers import Answers
from .columns import CLUSTERS
from .interrupts import clean_up_first
from .loading import Job, load_inputs, load_job
from .writing import as_csv, check_paths, write_text

RESULT_FILES = ("csv", "shares", "sensitivity", "save", "json", "report")
DEMO_ROWS = 1000
DEMO_BEFORE = f"""\
How far does a river rise above its dyke? Here are {DEMO_ROWS:,} runs of a flood model
whose inputs depend on each other: high flows tend to come with a smooth bed.

  Q   highest flow of the year     Hd  height of the dyke
  Ks  smoothness of the bed        Cb  level of the bank
  Zv  level of the bed downstream  L   length of the stretch
  Zm  level of the bed upstream    B   width of the river
"""
DEMO_AFTER = """
    S is a term's share of the output's variance: {first} matters most, with {share:.0%}. The
    structural part is the term's own variance, and the correlative part comes from moving together
    with other terms. It is negative for Q and Ks, because a smooth bed carries a high flow away.
"""


def demo(options: Namespace) -> None:
    """Fit the flood model, and say how to read the result."""
    print(DEMO_BEFORE, flush=True)
    flood = jhofd.problems.flood()
    X, y = map(np.asarray, flood.sample(0, DEMO_ROWS))
    model = jhofd.fit(pd.DataFrame(X, columns=flood.names), pd.Series(y, name="overflow"))
    reading = " ".join(DEMO_AFTER.format(first=model.labels[0], share=model.S[0]).split())
    next_step = "For your own table: jhofd fit FILE --target NAME --report report.html"
    print(model, textwrap.fill(reading, 80), next_step, sep="\n\n")


def fit(options: Namespace) -> None:
    """Fit a table, write the files asked for, and print the summary."""
    paths = {f"--{name}": getattr(options, name) for name in RESULT_FILES}
    check_paths([options.file, options.y_file, options.reference, options.law], paths)
    job = load_job(options)
    for reason, note in _set_aside_notes(job).items():
        if reason == CLUSTERS:
            warn(f"{note} If the rows are independent, use --ignore.")
        else:
            warn(f"{note} To choose the inputs yourself, use --inputs.")

    def before_bootstrap(result: "jhofd.Model | jhofd.Models") -> None:
        """These stand until the intervals come, so an interrupted bootstrap loses only itself."""
        _write_results(result, job, options)
        if sys.stderr.isatty() and not options.quiet:
            print(f"{result}\n", file=sys.stderr)

    result = jhofd.fit(
        job.data.X,
        job.data.y,
        order=options.order,
        reference=job.reference,
        weights=job.data.weights,
        clusters=job.data.clusters,
        bootstrap=options.bootstrap,
        seed=options.seed,
        pairs=job.pairs,
        exclude=job.exclude,
        missing=options.missing,
        infinite=options.infinite,
        progress=not options.quiet,
        on_fit=before_bootstrap,
    )
    # Files come first, so that a reader who closes the pipe early does not lose them.
    answers = _write_results(result, job, options)
    if not options.quiet:
        print(result, flush=True)
        for block in answers.blocks():
            print(f"\n{block}", flush=True)


def _write_results(result: "jhofd.Model | jhofd.Models", job: Job, options: Namespace) -> Answers:
    """Write the files asked for, the quickest first."""
    sides = {"above": options.above, "below": options.below}
    answers = Answers(result, job.groups, {k: v for k, v in sides.items() if v is not None})
    if options.csv:
        write_text(options.csv, as_csv(result.indices()))
    if options.shares:
        write_text(options.shares, as_csv(answers.outputs.shares()))
    if options.sensitivity:
        write_text(options.sensitivity, as_csv(answers.sensitivity()))
    if options.save:
        with clean_up_first():
            result.save(options.save)
    if options.json:
        write_text(options.json, answers.as_json(job.data.set_aside))
    if options.report:
        from .._io.report import render_report  # matplotlib is slow to import

        notes = list(_set_aside_notes(job).values())
        write_text(options.report, render_report(result, job.data.X, job.data.y, notes))
    return answers


def predict(options: Namespace) -> None:
    """Print or write a saved model's predictions, labelled by the file's line numbers."""
    check_paths([options.model, options.file], {"--csv": options.csv})
    result = jhofd.load(options.model)
    models = [result] if isinstance(result, jhofd.Model) else result.models
    X = load_inputs(options, models[0].encoding)
    table = pd.DataFrame(result.predict(X), X.index, [model.target for model in models])
    if gaps := table.isna().any(axis=1).sum():
        warn(
            f"{gaps} of {len(table)} rows lack an input that the model uses, so have no prediction"
        )
    _print_or_write(table, options.csv)


def design(options: Namespace) -> None:
    """Print or write the runs to make, numbered so that a file of outputs can name them."""
    check_paths([options.law], {"--csv": options.csv})
    runs = jhofd.Law.read(options.law).design(options.runs, options.seed)
    key = "run id" if "run" in runs else "run"
    _print_or_write(runs.set_axis(pd.RangeIndex(1, len(runs) + 1, name=key)), options.csv)


def _print_or_write(table: pd.DataFrame, path: Path | None) -> None:
    if path:
        write_text(path, as_csv(table))
    else:
        print(as_csv(table), end="")


def _set_aside_notes(job: Job) -> dict[str, str]:
    """A sentence for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in job.data.set_aside.items():
        names.setdefault(reason, []).append(name)
    return {reason: f"Set aside as {reason}: {listing(found)}." for reason, found in names.items()}
