"""Switch off each ingredient of the default estimator in turn: `python benchmarks/ablation.py`.

The first four columns are means over generated problems. Each other one is a problem that some
ingredient exists for.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from generated import Generated, generate
from timing import header, index_error, row

import jhofd

PROBLEMS, SAMPLES, ROWS = 60, 20, 600
SWITCHES: dict[str, dict] = {
    "nothing": {},
    "parabola and log": {"shapes": False},
    "joint lines": {"joint_lines": False},
    "contrasts": {"partners": 0},
    "whole categories": {"long_categories": 0},
    "cancelling variance": {"cancelling": False},
    "sandwich variance": {"sandwich": False},
    "roughness penalty": {"roughness_penalty": 0.0},
    "learnt decay": {"decays": (4.0,), "decay_log_prior": (0.0,)},
    "entry margin": {"entry_margin": 0.0},
    "extra threshold": {"extra_threshold": 0.0},
    "negligible share": {"negligible": 0.0},
    "cut heads": {"head_threshold": 0.0},
    "priors' freedom": {"prior_freedom": 0.0},
}
Fit = Callable[..., jhofd.Model]


def problems() -> Iterator[Generated]:
    """Those of two padded shapes, since every switch compiles its own programs."""
    for problem in map(generate, itertools.count()):
        n, p = problem.X.shape
        if n in (150, 1000) and p <= 15 and problem.kind["inputs"] != "categories":
            yield problem


def on_generated(fit: Fit, problem: Generated) -> list[float]:
    model = fit(problem.X, problem.y)
    r2, found = problem.fresh_r2(model.predict(problem.fresh_X)), dict(zip(model.terms, model.S))
    if not problem.truth:
        return [r2, abs(model.r2 - r2), np.nan, np.nan]
    false = len(found.keys() - problem.truth.keys())
    return [r2, abs(model.r2 - r2), index_error(found, problem.truth), false]


def on_special(fit: Fit, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    X, noise = rng.standard_normal((ROWS, 12)), rng.standard_normal(ROWS)

    def correlated(correlation: float) -> np.ndarray:
        return np.c_[correlation * X[:, 1] + np.sqrt(1 - correlation**2) * X[:, 0], X[:, 1:]]

    a, b = (pair := correlated(0.8)).T[:2]
    pure = a * b - 0.8 / 1.64 * (a**2 + b**2)
    near = correlated(0.999)
    gap = np.sin(near[:, 0]) - np.sin(near[:, 1])
    label = rng.integers(20, size=ROWS)
    table = pd.DataFrame(X[:, 1:]).assign(label=pd.Categorical(label)).rename(columns=str)
    return [
        (0, 1) in fit(pair, pure / pure.std() + 4 * noise).terms,
        fit(near, gap / gap.std() + 0.3 * noise).r2,
        fit(table, 5 * (label == 17) * X[:, 1] + X[:, 2] + 0.3 * noise).r2,
        len(fit(X, np.exp(X[:, 0]) * noise).terms),
        fit(X[:30], X[:30].sum(1)).r2,
        fit(np.exp(X[:150]), np.exp(-X[:150, :4]).sum(1)).r2,
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = list(itertools.islice(problems(), PROBLEMS))
    header(
        *("switched off", "R² on new rows", "error of the stated R²", "index error", "false terms"),
        *("pure pair: found", "near copies: R²", "rare label: R²", "uneven noise: terms"),
        *("sum on 30 rows: R²", "reciprocals: R²"),
    )
    for name, settings in SWITCHES.items():
        fit = partial(jhofd.fit, surrogate="splines", config=jhofd.Config(**settings))
        general = np.nanmean([on_generated(fit, problem) for problem in chosen], 0)
        special = np.mean([on_special(fit, seed) for seed in range(SAMPLES)], 0)
        row(name, *general.tolist(), *special.tolist())
