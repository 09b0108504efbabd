"""Seeded problems that differ in kind, for the benchmarks that hunt for weak spots."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

FRESH_ROWS = 10_000
ROWS, INPUTS, NOISES = (20, 50, 150, 400, 1000, 2000), (3, 8, 15, 30), (0.0, 0.05, 0.3, 0.7)

Array = np.ndarray


def _chain(correlation: float) -> Callable[[Array, Array], Array]:
    return lambda last, new: correlation * last + np.sqrt(1 - correlation**2) * new


# How each Gaussian score follows from the one before it and a new one.
DEPENDENCE = {
    "independent": _chain(0.0),
    "0.5": _chain(0.5),
    "0.9": _chain(0.9),
    "0.999": _chain(0.999),
    "-0.8": _chain(-0.8),
    "curved": lambda last, new: special.ndtri(
        stats.rankdata(abs(last) + 0.3 * new) / (len(new) + 1)
    ),
}
MARGINS: dict[str, Callable[[Array], Array]] = {
    "uniform": special.ndtr,
    "normal": lambda z: z,
    "lognormal": np.exp,
    "heavy tails": lambda z: stats.t.ppf(special.ndtr(z), 4),
    "zero-inflated": lambda z: (z - 0.3).clip(0),
    "discrete": lambda z: np.floor(5 * special.ndtr(z)),
    "categories": lambda z: np.floor(8 * special.ndtr(z)),
}
SMOOTH = (lambda t: t, np.tanh, lambda t: np.sin(2 * t), lambda t: np.exp(-(t**2)))
ROUGH = (np.abs, lambda t: 1.0 * (t > 0.4), lambda t: t.clip(0), lambda t: np.sin(4 * t))
SIGNALS = ("sparse", "kinks", "dense lines", "dense curves", "pairs")


@dataclass(frozen=True)
class Generated:
    """A table, new rows from its law, and for a sum of main effects their true indices."""

    kind: dict[str, object]
    X: pd.DataFrame
    y: Array
    fresh_X: pd.DataFrame
    fresh_y: Array
    truth: dict[tuple[int], float]

    def fresh_r2(self, predictions: Array) -> float:
        """Of predictions at the new rows."""
        return float(
            1 - np.mean((np.asarray(predictions) - self.fresh_y) ** 2) / self.fresh_y.var()
        )


def _unit(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def generate(seed: int) -> Generated:
    """The problem with this number."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return list(options)[rng.integers(len(options))]

    n, p, dependence, margin, signal, noise = map(
        pick, (ROWS, INPUTS, DEPENDENCE, MARGINS, SIGNALS, NOISES)
    )
    scores = [rng.standard_normal(n + FRESH_ROWS)]
    while len(scores) < p:
        scores.append(DEPENDENCE[dependence](scores[-1], rng.standard_normal(n + FRESH_ROWS)))
    labelled = [margin == "categories" and i % 3 == 0 for i in range(p)]
    other = "normal" if margin == "categories" else margin
    columns = [MARGINS[margin if label else other](z) for label, z in zip(labelled, scores)]
    # A label's effect has no order.
    t = [
        _unit(rng.standard_normal(8)[x.astype(int)] if label else x)
        for label, x in zip(labelled, columns)
    ]

    active = rng.permutation(p)[: max(3, 2 * p // 3) if "dense" in signal else 3].tolist()
    shapes = {"kinks": ROUGH, "dense lines": SMOOTH[:1]}.get(signal, SMOOTH)
    parts = {i: pick((-1, 1)) * rng.uniform(0.5, 1) * _unit(pick(shapes)(t[i])) for i in active}
    f = sum(parts.values())
    if signal == "pairs":
        f = f + _unit(np.tanh(t[active[0]]) * t[active[1]])
        f = f + _unit(np.sin(t[active[2]]) * np.tanh(t[pick(sorted({*range(p)} - {active[2]}))]))
    y = f + f.std() * np.sqrt(noise / (1 - noise)) * rng.standard_normal(len(f))
    truth = {(i,): (1 - noise) * float(part @ f / (f @ f)) for i, part in parts.items()}

    X = pd.DataFrame({f"x{i}": x for i, x in enumerate(columns)})
    X = X.astype({name: "category" for name, label in zip(X, labelled) if label})
    kind = {"n": n, "p": p, "dependence": dependence, "inputs": margin, "signal": signal}
    return Generated(
        kind | {"noise": noise}, X[:n], y[:n], X[n:], y[n:], {} if signal == "pairs" else truth
    )
