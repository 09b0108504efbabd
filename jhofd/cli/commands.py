"""What each command does."""

import textwrap
import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

import jhofd

from .._results.summary import listing, printable
from .interrupts import clean_up_first
from .loading import load_inputs, load_job
from .writing import as_csv, as_json, check_paths, write_text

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
    check_paths(
        [options.file, options.y_file, options.reference],
        {f"--{name}": getattr(options, name) for name in ("csv", "json", "save", "report")},
    )
    job = load_job(options)
    X, y, weights, set_aside = job.data
    extra_notes = _set_aside_notes(set_aside)
    for note in extra_notes:
        warnings.warn(f"{note} To choose the inputs yourself, use --inputs.", stacklevel=1)
    result = jhofd.fit(
        X,
        y,
        order=options.order,
        reference=job.reference,
        weights=weights,
        bootstrap=options.bootstrap,
        seed=options.seed,
        pairs=job.pairs,
        exclude=job.exclude,
        missing=options.missing,
        progress=not options.quiet,
    )

    # Files come first, so that a reader who closes the pipe early does not lose them.
    if options.save:
        with clean_up_first():
            result.save(options.save)
    if options.csv:
        write_text(options.csv, as_csv(result.indices()))
    if options.json:
        write_text(options.json, as_json(result, job.groups, set_aside))
    if options.report:
        from .._io.report import render_report  # matplotlib is slow to import

        write_text(options.report, render_report(result, X, y, extra_notes))
    if not options.quiet:
        print(result)
        if job.groups:
            table = result.group_indices(job.groups).rename(index=printable)
            print("\n" + table.to_string(float_format="{:z.3f}".format))


def predict(options: Namespace) -> None:
    """Print or write a saved model's predictions, labelled by the file's line numbers."""
    check_paths([options.model, options.file], {"--csv": options.csv})
    result = jhofd.load(options.model)
    models = [result] if isinstance(result, jhofd.Model) else result.models
    X = load_inputs(options.file, options.sheet, models[0].encoding)
    table = pd.DataFrame(result.predict(X), X.index, [model.target for model in models])
    if gaps := table.isna().any(axis=1).sum():
        warnings.warn(
            f"{gaps} of {len(table)} rows lack an input that the model uses, so have no prediction",
            stacklevel=1,
        )
    if options.csv:
        write_text(options.csv, as_csv(table))
    else:
        print(as_csv(table), end="")


def _set_aside_notes(set_aside: dict[str, str]) -> list[str]:
    """A sentence for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in set_aside.items():
        names.setdefault(reason, []).append(name)
    return [f"Set aside as {reason}: {listing(found)}." for reason, found in names.items()]
