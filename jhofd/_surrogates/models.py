"""From an emulator to a model on y's own scale."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from .._results.emulation.emulator import MOST_DRAWS, Emulator, Member, Noise, Rest
from .._results.emulation.members import Spline
from .._results.model import Model
from .._results.sensitivity import rows_of
from .._runtime.integrals.copula import Copula
from ..core.surrogates.transforms import Logit, Power, Transform

Decompose = Callable[..., Model]
"""A job's `decompose`."""

# The rest is traced to its inputs on so many of the measure's rows.
TRACED_ROWS = 2048


def with_emulator(model: Model, emulator: Emulator, values: np.ndarray) -> Model:
    """A model whose terms are part of an emulator, which has `values` on the measure's rows."""
    assert model.measure is not None
    share = float(emulator.explained(values, model.measure.weights)) - float(model.S.sum())
    return replace(model, emulator=emulator, rest=Rest(max(0.0, share), _held(model, emulator)))


def _held(model: Model, emulator: Emulator) -> np.ndarray:
    """Each input's total index in the rest: how much that changes when the input is shuffled."""
    assert model.measure is not None
    columns, terms = np.union1d(emulator.columns, model.surrogate.columns), model.surrogate
    rng, weights = np.random.default_rng(0), model.measure.weights.astype(float)
    rows = rng.choice(len(weights), (2, TRACED_ROWS), p=weights / weights.sum())
    X, other = (rows_of(replace(model.measure, X=model.measure.X[:, at]), columns) for at in rows)

    def rest(X: np.ndarray) -> np.ndarray:
        whole = emulator.values(X[np.searchsorted(columns, emulator.columns)])
        parts = model.intercept + terms.total(X[np.searchsorted(columns, terms.columns)])
        return (whole - parts) / (terms.scale or 1)

    before, held = rest(X), np.zeros(len(model.names))
    for i in emulator.acting:
        after = rest(np.where((columns == i)[:, None], other, X))
        held[i] = np.var(before - after) / (np.var(before) + np.var(after) or 1)
    return held.clip(max=1)


def decomposed(
    emulator: Emulator,
    model: Model,
    decompose: Decompose,
    draws: np.ndarray | None,
    numbers: np.ndarray | None = None,
) -> Model:
    """`model` with the emulator, and with its components on the measure in place of its own."""
    assert model.measure is not None
    values = emulator.values(rows_of(model.measure, emulator.columns))
    noise = float(emulator.noise.spread(values) ** 2 @ model.measure.weights)
    return with_emulator(
        decompose(model, values, noise, draws, numbers, emulator.columns), emulator, values
    )


def under_law(model: Model, copula: Copula, mismatches: Iterable[str]) -> Model:
    """The model with its declared law, and with notes on how the runs plainly differ from that."""
    notes = [f"The runs do not come from the law: {found}." for found in mismatches]
    link = model.link and replace(model.link, copula=copula)
    return replace(model, copula=copula, link=link, findings=(*notes, *model.findings))


def from_link(
    linked: Model, link: str, decompose: Decompose, r2: float, dispersion: float = 1.0
) -> Model:
    """The model on y's own scale of a fit to its "logit", its "log" rate or its "gamma" mean.

    `r2` is on y's scale too, and `dispersion` is a count's variance over its mean.
    """
    unit = float(np.exp(linked.intercept)) if link == "gamma" else 1.0
    links: dict[str, tuple[Transform, Noise]] = {
        "logit": (Logit(), Noise("yes-or-no")),
        "log": (Power(), Noise("count", dispersion**0.5, power=0.5)),
        "gamma": (Power(unit=unit), Noise("normal", unit * dispersion**0.5, unit=unit, power=1.0)),
    }
    transform, noise = links[link]

    def in_unit(spline: Spline) -> Spline:
        return replace(spline, intercept=spline.intercept - float(np.log(unit)))

    drawn = linked.bootstrap
    draws = in_unit(Spline.drawn(drawn, linked.intercept)) if drawn else None
    mean = in_unit(Spline(linked.surrogate, linked.intercept))
    kept = draws.some(slice(MOST_DRAWS)) if draws else None
    emulator, every = (Emulator((Member(1.0, mean, transform, d),), noise) for d in (kept, draws))
    scale = "log odds" if link == "logit" else "log of the mean"
    note = f"These indices are of the {scale}. The R^2 is that of the output itself."
    model = replace(linked, r2=r2, link=replace(linked, findings=(*linked.findings, note)))
    if drawn is None:
        return decomposed(emulator, model, decompose, None)
    assert linked.measure is not None
    X = rows_of(linked.measure, emulator.columns)
    values = np.fromiter(every.each_draw(X), (float, X.shape[1]), len(drawn.S))
    return decomposed(emulator, model, decompose, values, drawn.numbers)
