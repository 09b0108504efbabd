"""What a reader should know about one output's fit, as far as the rows show it."""

import itertools
from collections.abc import Iterator

import numpy as np

from .._data.clusters import SERIES, same_rows
from .._data.outliers import dominant_rows, name_rows
from .._data.table import Table
from .._data.ties import merged
from .._results.model import Model
from .._results.summary import listing
from .._runtime.driver import Outcome
from .links import POOR_FIT, SKEWED

# A share of the variance that is worth a remark.
NOTABLE = 0.05
PROBED_INPUTS, PROBED_ROWS = 12, 5000
MOST_NEAR_TIES = 5


def _dependence(table: Table, output: int, outcome: Outcome) -> Iterator[str]:
    if outcome.clusters is None:
        return
    if cause := table.dependence if table.clusters is not None else SERIES:
        yield f"{cause}, so the R^2 and the intervals count clusters of rows."
    if (largest := np.bincount(outcome.clusters, table.weights).max()) > 1 / 2:
        yield f"One cluster holds {largest:.0%} of the rows, so no interval is safe."
    point, y = same_rows(table.X), table.Y[output].astype(float)
    counts = np.bincount(point)
    if (freedom := len(y) - len(counts)) and table.clusters is not None:
        noise = ((y - (np.bincount(point, y) / counts)[point]) ** 2).sum() / freedom
        if noise > 0.0005:
            yield f"In {freedom:,} repeats of a point, pure noise is {noise:.3f} of the variance."


def _near_ties(table: Table, outcome: Outcome, model: Model) -> Iterator[str]:
    fit = outcome.estimate
    mains = (fit.terms >= 0).sum(1) == 1
    links = [
        {i, *others[others >= 0].tolist()}
        for i, others in zip(fit.terms[mains, 0].tolist(), fit.stand_ins[mains, 0])
    ]
    found = []
    for inputs in merged(links):
        columns = {column for i in inputs for column in table.sources[i]}
        if len(inputs) > 1 and not any(columns <= set(tied) for tied in model.ties):
            found.append(
                (sum(S for u, S in zip(model.terms, model.S) if set(u) <= columns), sorted(columns))
            )
    for joint, near in sorted(found, key=lambda item: -abs(item[0]))[:MOST_NEAR_TIES]:
        yield (
            f"Near ties: {listing(model.names[i] for i in near)}. The data can hardly tell them "
            f"apart, so the split between them is in doubt. Their joint index is {joint:.3f}."
        )


def _higher_order(table: Table, residual: np.ndarray, order: int, model: Model) -> bool:
    """Whether some product of one more input than a term may hold scores beyond chance."""
    active = dict.fromkeys(table.inputs[[i for term in model.terms for i in term]].tolist())
    probed = list(active | dict.fromkeys(range(min(PROBED_INPUTS, len(table.X)))))[:PROBED_INPUTS]
    X, residual = np.nan_to_num(table.X[probed, :PROBED_ROWS]), residual[:PROBED_ROWS]
    X = X - X.mean(1, keepdims=True)
    scores = [
        X[list(u)].prod(0) * residual for u in itertools.combinations(range(len(X)), order + 1)
    ]
    chance = 2 * np.log(max(1, len(scores)) / (NOTABLE / 10))
    return any(score.sum() ** 2 > chance * (score @ score) for score in scores)


def _remedies(table: Table, output: int, outcome: Outcome, model: Model) -> Iterator[str]:
    """Only the causes of a poor fit that the rows give some sign of."""
    if model.r2 >= POOR_FIT:
        return
    y, w, order = table.Y[output], table.weights, outcome.estimate.terms.shape[1]
    state = outcome.state
    residual = np.asarray(state.working.weights) * (
        np.asarray(state.working.y) - np.asarray(state.predictions.fitted)
    )
    if order < 3 and _higher_order(table, residual[: len(y)], order, model):
        yield f"The residuals show interactions of {order + 1} inputs: try order={order + 1}."
    positive = table.y_mean[output] + table.y_scale[output] * y.min() > 0
    if positive and not outcome.target.link and w @ y**3 > SKEWED:
        yield "The output is positive and very skewed: its log may be explained far better."
    if model.detection_limit > NOTABLE:
        yield f"An index under {model.detection_limit:.2f} can go unseen: more rows would help."
    elif 1 - model.unexplained - model.r2 > NOTABLE:
        yield "The fit explains its own rows better than it will new ones: more rows would help."


def findings(table: Table, output: int, outcome: Outcome, model: Model) -> Iterator[str]:
    """Sentences for the summary."""
    if output in table.faults:
        yield f"This output was set aside: {table.faults[output]}."
        return
    yield from _dependence(table, output, outcome)
    yield from _near_ties(table, outcome, model)
    rows, share = dominant_rows(table.Y[output], table.weights)
    if len(rows) and output not in table.classes:
        yield (
            f"{share:.0%} of the variance lies in {name_rows(table.row_labels, rows)}, so another "
            "sample could give quite other indices, and no interval is safe."
        )
    if table.y_scale[output]:
        yield from _remedies(table, output, outcome, model)
