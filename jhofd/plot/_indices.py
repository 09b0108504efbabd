"""Plots of indices: by term, by pair, and along outputs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._results.model import Model
from .._results.outputs import Models
from . import _canvas as canvas
from ._canvas import GREY, NO_TERMS, ORANGE, SERIES, SKY, plain, term_name
from ._fits import one_model

INDEX = "Index S (share of variance)"


def indices(
    result: Model | Models,
    ax: Axes | None = None,
    *,
    most: int = 15,
    level: float = 0.95,
    X: Any = None,
) -> Axes:
    """The `most` largest indices, as bars of their structural and correlative parts.

    A negative part points left from zero. A dot marks the sum S, with its interval at `level`
    after a bootstrap. Several outputs give their aggregate, by `Models.weighting`. A fit of
    `jhofd.core` has its indices taken on the rows X.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> jhofd.plot.indices(jhofd.fit(X, y)).get_yticklabels()[0].get_text()
    'x1'
    """
    if isinstance(result, Models):
        table = result.aggregate(level, weights=result.weighting)
    else:
        table = one_model(result, X).indices(level)
    if table.empty:
        return canvas.blank(ax, NO_TERMS)
    shown = table.iloc[canvas.largest(table["S"], most)]
    ax, rows = canvas.axes(ax, canvas.height_of(len(shown))), np.arange(len(shown))
    S, structural, correlative = shown[["S", "structural", "correlative"]].to_numpy().T
    start = np.where(correlative > 0, structural, 0)
    entries: list[tuple[Any, str]] = [
        (ax.barh(rows, structural, 0.66, color=SKY), "structural"),
        (ax.barh(rows, correlative, 0.66, start, color=ORANGE), "correlative"),
    ]
    (dots,) = ax.plot(S, rows, "o", color=canvas.ink(ax), ms=4)
    intervals = canvas.whiskers(ax, rows, shown, "", canvas.ink(ax))
    entries.append((dots, "S" + f", {100 * level:g}% interval" * bool(intervals)))
    canvas.numbers(ax, [f"{value:z.3f}" for value in S])
    ax.use_sticky_edges = False
    canvas.name_rows(ax, list(map(term_name, shown.index)))
    canvas.label_x(ax, INDEX, (len(table) - len(shown), "smaller term"))
    canvas.legend_below(ax, entries)
    return ax


def pair_matrix(model: Model, ax: Axes | None = None, *, most: int = 10, X: Any = None) -> Axes:
    """The indices of pairs, as a triangle over the `most` inputs in the largest pairs.

    A cell without a number is a pair that was not selected. X is as in `indices`.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> ax = jhofd.plot.pair_matrix(jhofd.fit(X, y))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x1', 'x2']
    """
    model = one_model(model, X)
    pairs = {term: S for term, S in zip(model.terms, model.S) if len(term) == 2}
    if not pairs:
        return canvas.blank(ax, "The model has no pairs.")
    ranked = sorted(pairs, key=lambda pair: -abs(pairs[pair]))
    inputs = sorted(list(dict.fromkeys(i for pair in ranked for i in pair))[: max(most, 2)])
    if len(model.names) <= most:
        inputs = list(range(len(model.names)))
    shown = {
        (inputs.index(j) - 1, inputs.index(i)): S
        for (i, j), S in pairs.items()
        if i in inputs and j in inputs
    }
    size = len(inputs) - 1
    matrix = np.where(np.tri(size), 0.0, np.nan)
    matrix[tuple(zip(*shown))] = list(shown.values())

    ax, edges = canvas.axes(ax, 4.4), np.arange(size + 1) - 0.5
    canvas.heat_map(ax, edges, edges, matrix, INDEX).set(edgecolor=ax.get_facecolor(), linewidth=1)
    canvas.number_cells(ax, shown, 3, min(10, 66 / size))
    names = [plain(model.names[i], 18) for i in inputs]
    canvas.name_columns(ax, range(size), names[:-1])
    ax.set_yticks(range(size), names[1:])
    ax.set_ylim(edges[-1], edges[0])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    triples = sum(len(term) == 3 for term in model.terms)
    canvas.label_x(ax, "", (len(pairs) - len(shown), "smaller pair"), (triples, "triple"))
    return ax


def outputs(models: Models, ax: Axes | None = None, *, most: int = 6, level: float = 0.95) -> Axes:
    """The indices of the `most` largest terms along the outputs, and the sum of the others.

    Outputs that are one curve are joined by lines, on their numeric axis. A bootstrap adds
    intervals at `level`. A constant output leaves a gap.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> ax = jhofd.plot.outputs(jhofd.fit(X, {"ishigami": y, "line": X[:, 2]}))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['ishigami', 'line']
    """
    if not isinstance(models, Models):
        raise TypeError("this plot needs the models of several outputs: for one, use plot.indices")
    table = models.indices(level)
    if table.empty:
        return canvas.blank(ax, NO_TERMS)
    wide = table.pivot_table(index="output", columns="term", aggfunc="sum")
    wide = wide.reindex(list(models)).fillna(0.0)
    wide.loc[models.constant_outputs] = np.nan
    S = wide["S"]
    shown = S.columns[canvas.largest(S.abs().mean(), most)]

    ax, curve, entries = canvas.axes(ax), models.curve, []
    places = np.arange(len(models)) if curve is None else curve
    ax.axhline(0, color=GREY, linewidth=0.8)
    for k, term in enumerate(shown):
        cycle, series = divmod(k, len(SERIES))
        if curve is None:
            at = places + 0.5 * ((k + 0.5) / len(shown) - 0.5)
            style: dict[str, Any] = {"linestyle": "", "fillstyle": "none" if cycle else "full"}
        else:
            at = places
            style = {"linestyle": ["-", "--", "-."][cycle % 3], "markevery": 1 + len(at) // 25}
        (line,) = ax.plot(at, S[term].to_numpy(), markersize=4, **style, **SERIES[series])
        entries.append((line, term_name(term, 22)))
        if "low" in wide:
            ends = at, wide["low"][term], wide["high"][term]
            if curve is None:
                ax.vlines(*ends, line.get_color(), linewidth=1)
            else:
                ax.fill_between(*ends, color=line.get_color(), alpha=0.2, linewidth=0)
    if len(others := S.columns.difference(shown)):
        rest = S[others].sum(axis=1, skipna=False).to_numpy()
        (line,) = ax.plot(places, rest, "_" if curve is None else ":", color=GREY)
        entries.append((line, canvas.counted(len(others), "other term")))
    span = f", from {plain(models[0].target, 18)} to {plain(models[-1].target, 18)}"
    if curve is None:
        ticks, span = places[:: 1 + (len(places) - 1) // 20], ""
        canvas.name_columns(ax, ticks, [plain(models[k].target, 18) for k in ticks])
    ax.set(xlabel=f"Output{span}", ylabel=INDEX)
    canvas.legend(ax, entries)
    return ax
