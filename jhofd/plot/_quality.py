"""Plots of how a fit went: the boosting path, and predictions against observations."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from .._data.columns import as_table, read_outputs
from .._results.model import Model
from ..core import GreedyFit
from . import _canvas as canvas
from ._canvas import BLUE, GREY, SERIES, plain
from ._fits import CoreModel, one_model
from ._inputs import complete, read, some_of

ROWS_PER_BIN, MOST_BINS = 30, 20


def _greedy_steps(fit: GreedyFit) -> pd.DataFrame:
    """The steps of the published algorithm, laid out like `Model.path`."""
    inputs = np.asarray(fit.path.atom.inputs).tolist()
    terms = [":".join(f"x{i}" for i in sorted(term) if i >= 0) for term in inputs]
    left = np.asarray(fit.path.variance, float) / (float(fit.variance) or np.nan)
    return pd.DataFrame({"term": terms, "unexplained": left}, range(1, len(terms) + 1)).dropna()


def path(model: Model | GreedyFit, ax: Axes | None = None) -> Axes:
    """The share of variance left after each boosting step, marked by the term that took the step.

    Dotted lines part a model's rounds, each of which ends in a refit. A dashed line shows where a
    `GreedyFit` stops, if that is before the end.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.path(jhofd.fit(X, y)).get_xlabel()
    'Boosting step'
    """
    is_core = isinstance(one_model(model), CoreModel)
    if isinstance(model, GreedyFit):
        steps = _greedy_steps(model)
        breaks, style, meaning = [int(model.stop)] * (int(model.stop) < len(steps)), "--", "stop"
    elif is_core:
        raise TypeError("this fit keeps no path: those of jhofd.fit and greedy_hofd do")
    else:
        steps = model.path()
        breaks, style, meaning = list(steps.index[steps["round"].diff() > 0] - 0.5), ":", "refit"
    if steps.empty:
        return canvas.blank(ax, "Boosting took no step.")
    left, ax = steps["unexplained"], canvas.axes(ax)
    ax.plot([0, *left.index], [1, *left], color=GREY, linewidth=1)
    gains = (left.shift(fill_value=1) - left).groupby(steps["term"]).sum()
    shown, entries = gains.index[canvas.largest(gains, len(SERIES))], []
    for term, series in zip(shown, SERIES):
        (marks,) = ax.plot(left[steps["term"] == term], linestyle="", ms=4, zorder=3, **series)
        entries.append((marks, canvas.term_name(term, 22)))
    if others := len(gains) - len(shown):
        (marks,) = ax.plot(left[~steps["term"].isin(shown)], ".", color=GREY, ms=4)
        entries.append((marks, canvas.counted(others, "other term")))
    lines = [ax.axvline(at, color=GREY, linestyle=style, linewidth=1) for at in breaks]
    canvas.legend(ax, entries + [(line, meaning) for line in lines[:1]])
    if left.min() < 0.05:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Boosting step", ylabel="Unexplained share of variance")
    return ax


def predictions(model: Model, X: Any, y: Any, ax: Axes | None = None, *, most: int = 5000) -> Axes:
    """Predicted against observed values, at `most` rows drawn at random.

    y is the output, or a table that holds it by name. Rows with no prediction are left out.
    A yes-or-no output is drawn as the share of yeses among rows with like predictions.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.predictions(jhofd.fit(X, y), X, y).get_ylabel()
    'Predicted y'
    """
    model = one_model(model, X)
    X, y = as_table(X, "X"), as_table(y, "y")
    if isinstance(y, pd.DataFrame) and model.target in map(str, y):
        y = y.rename(columns=str)[[model.target]]
    if y.shape != (len(X), 1):
        raise ValueError(f"y must be one column of {len(X)} rows, like X, not of shape {y.shape}")
    rows = some_of(len(X), most)
    observed, predicted = complete(
        np.vstack(
            [
                read_outputs(y).values[:, rows],
                model.predict_encoded(read(model.encoding, X.take(rows, axis=0))),
            ]
        )
    )
    ax, count = canvas.axes(ax, 4.4), len(observed)
    if np.unique(observed).tolist() == [0, 1]:
        bins = np.array_split(np.argsort(predicted), np.clip(count // ROWS_PER_BIN, 2, MOST_BINS))
        rates, chances = ([values[b].mean() for b in bins] for values in (observed, predicted))
        ax.scatter(rates, chances, 24, BLUE)
        ax.set_title(f"means of {len(bins)} groups of rows", loc="right", size="small")
    else:
        opacity = float(np.clip(12 / np.sqrt(count), 0.1, 0.9))
        ax.scatter(observed, predicted, 12, BLUE, alpha=opacity, linewidths=0, rasterized=True)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(limits, limits, color=canvas.ink(ax), linewidth=0.8)
    ax.set(xlim=limits, ylim=limits, aspect="equal", ylabel=f"Predicted {plain(model.target)}")
    canvas.label_x(ax, f"Observed {plain(model.target)}", (len(X) - count, "row"))
    if spread := np.ptp(observed):
        r2 = 1 - np.mean(((observed - predicted) / spread) ** 2) / np.var(observed / spread)
        scores = f"R² on these rows: {r2:z.3f}"
        scores += f"\nExpected on new rows: {model.r2:z.3f}" * bool(np.isfinite(model.r2))
        ax.text(0.03, 0.98, scores, va="top", size="small", transform=ax.transAxes)
    return ax
