"""First-order, total and Shapley indices from a table alone: jhofd beside its peers.

    pip install -e ".[peers]"      # jaxgsa needs Python 3.12
    python benchmarks/conditional.py

Each figure is the error summed over the inputs, averaged over samples. The outputs have no noise.
A peer that needs the inputs' law gets the sample's ranks and the Gaussian copula fitted to them.
A dash is an index that a method does not give. Seconds are those of the last sample.
"""

import argparse
import contextlib
import io
import itertools
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

CELLS = 160
# Peers that visit every set of inputs are skipped above this many.
MOST_INPUTS = 10


@dataclass(frozen=True)
class Case:
    sample: Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
    exact: np.ndarray
    """(3, inputs): first-order, total and Shapley."""


def exact_indices(p: int, closed: Callable[[list[int]], float]) -> np.ndarray:
    """From c(A) = Var(E[f | X_A]), on every set of inputs."""
    everyone, found = frozenset(range(p)), np.zeros((3, p))
    sets = (A for size in range(1, p + 1) for A in itertools.combinations(range(p), size))
    c = {frozenset(A): closed(list(A)) for A in sets} | {frozenset(): 0.0}
    for A, i in itertools.product(c, everyone):
        if i not in A:
            chance = 1 / (p * math.comb(p - 1, len(A)))
            found[:, i] += (c[A | {i}] - c[A]) * np.array([not A, len(A) == p - 1, chance])
    return found / c[everyone]


def linear(copies: int) -> Case:
    """Independent sets of five Gaussians in a chain, of which the function uses three."""
    R = 0.7 ** abs(np.subtract.outer(range(5), range(5)))
    slopes = np.array([1.0, 0, -2, 1, 0])
    with_f = R @ slopes
    exact = exact_indices(5, lambda A: with_f[A] @ np.linalg.solve(R[np.ix_(A, A)], with_f[A]))

    def sample(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        X = rng.multivariate_normal(np.zeros(5), R, (n, copies))
        return X.reshape(n, -1), (X @ slopes).sum(1)

    return Case(sample, np.tile(exact, copies) / copies)


def on_cube(density: Callable[..., np.ndarray], function: Callable[..., np.ndarray]) -> Case:
    """Three inputs with a density that is constant on each small cell of the unit cube."""
    centres = np.meshgrid(*[(np.arange(CELLS) + 0.5) / CELLS] * 3, indexing="ij")
    mass = density(*centres).astype(float)
    mass /= mass.sum()
    weighted = mass * (function(*centres) - np.average(function(*centres), weights=mass))

    def closed(A: list[int]) -> float:
        others = tuple({0, 1, 2} - set(A))
        part, margin = weighted.sum(others), mass.sum(others)
        return float((part[margin > 0] ** 2 / margin[margin > 0]).sum())

    def sample(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
        cells = np.unravel_index(rng.choice(mass.size, n, p=mass.ravel()), mass.shape)
        X = (np.array(cells) + rng.random((3, n))) / CELLS
        return X.T, function(*X)

    return Case(sample, exact_indices(3, closed))


def ishigami(*u: np.ndarray) -> np.ndarray:
    a, b, c = (np.pi * (2 * each - 1) for each in u)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def gaussian_copula(*u: np.ndarray) -> np.ndarray:
    z = special.ndtri(np.stack(u, -1))
    excess = np.linalg.inv(0.5 + 0.5 * np.eye(3)) - np.eye(3)
    return np.exp(-((z @ excess) * z).sum(-1) / 2)


CASES: dict[str, Callable[[], Case]] = {
    "linear": lambda: linear(1),
    "ishigami": lambda: on_cube(gaussian_copula, ishigami),
    "arch": lambda: on_cube(
        lambda a, b, c: np.exp(-40 * (b - 3.2 * a * (1 - a)) ** 2), lambda a, b, c: 2 * b + a * c
    ),
    "simplex": lambda: on_cube(
        lambda a, b, c: a + b + c < 1, lambda a, b, c: np.exp(2 * a) + 8 * b * c
    ),
    "linear-30": lambda: linear(6),
}


def _copula(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranks, which have the same indices as X, and their normal scores' correlations."""
    ranks = (stats.rankdata(X, axis=0) - 0.5) / len(X)
    return ranks, np.corrcoef(special.ndtri(ranks).T)


def jhofd_sensitivity(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    import jhofd

    return jhofd.fit(X, y, progress=False).sensitivity()[["first", "total", "shapley"]].to_numpy().T


def pyfirst_neighbours(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from pyfirst import ShapleySobolKNN, TotalSobolKNN

    missing, options = np.full(X.shape[1], np.nan), {"noise": False, "random_state": 0}
    shapley = ShapleySobolKNN(X, y, **options) if X.shape[1] <= MOST_INPUTS else missing
    return np.array([missing, TotalSobolKNN(X, y, **options), shapley])


def jaxgsa_vkoga(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    import jaxgsa

    p, (ranks, R) = X.shape[1], _copula(X)
    problem = jaxgsa.Problem([str(i) for i in range(p)], [(0.0, 1.0)] * p).with_correlation(R)
    found = jaxgsa.vkoga.analyze(problem, ranks, y, key=0, verbose=False)
    return np.array([found.S_TC, found.S_TU, np.full(p, np.nan)])


def shapleyx_monte_carlo(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    if X.shape[1] > MOST_INPUTS:
        return np.full((3, X.shape[1]), np.nan)
    import matplotlib
    import pandas as pd

    matplotlib.use("agg")  # its fit draws a plot
    from shapleyx import rshdmr

    ranks, R = _copula(X)
    model = rshdmr(pd.DataFrame(ranks).add_prefix("x").assign(Y=y), resampling=False)
    model.run_all()
    # By default it leaves out sets of more than two inputs, which is exact only if they are
    # independent.
    found = model.get_mc_shapley(corr=R, random_state=0, k_max=None)
    return found[["sobol_first", "sobol_total", "effect"]].to_numpy(float).T


METHODS = {
    "jhofd": jhofd_sensitivity,
    "pyfirst": pyfirst_neighbours,
    "jaxgsa-vkoga": jaxgsa_vkoga,
    "shapleyx": shapleyx_monte_carlo,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--methods", default=list(METHODS), nargs="+", choices=METHODS)
    parser.add_argument("--cases", default=list(CASES), nargs="+", choices=CASES)
    parser.add_argument("--n", default=1000, type=int, help="rows (%(default)s)")
    parser.add_argument("--samples", default=5, type=int, help="of each case (%(default)s)")
    options = parser.parse_args()
    print("| case | method | first | total | Shapley | seconds |\n|---|---|---|---|---|---|")
    for name in options.cases:
        case = CASES[name]()
        for method in options.methods:
            errors = []
            for seed in range(options.samples):
                X, y = case.sample(np.random.default_rng(seed), options.n)
                start = time.perf_counter()
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    warnings.catch_warnings(action="ignore"),
                ):
                    errors.append(abs(METHODS[method](X, y) - case.exact).sum(1))
            cells = " | ".join("-" if np.isnan(e) else f"{e:.3f}" for e in np.mean(errors, 0))
            print(
                f"| {name} | {method} | {cells} | {time.perf_counter() - start:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
