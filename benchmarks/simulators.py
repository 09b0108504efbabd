"""Indices from few runs of a simulator, beside a Gaussian process and a sparse chaos.

    pip install -e ".[peers,sklearn]"
    python benchmarks/simulators.py [--designs 5] [--cases borehole,epidemic] [--proposals]

Every method gets the same designs and the inputs' law. The error is the sum over the inputs of the
absolute errors in the first-order and total indices, averaged over the designs. The peers' indices
and their truth come from the same pairs of points, so theirs holds almost no integration error.
With --proposals, it compares doubling a design by `propose` with doubling it by a fresh design.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import jhofd
from jhofd import problems
from jhofd._runtime.integrals.pairs import variance_shares

PEERS_PAIRS = 1 << 12
FIRST_RUNS = 32
INDICES = ["first", "total"]


def on_ranges(name: str, formula: Callable, *ranges: tuple[float, float]) -> problems.Problem:
    """A simulator of independent uniform inputs, which are drawn only through its law."""
    marginals = [{"law": "uniform", "low": low, "high": high} for low, high in ranges]
    names = tuple(f"x{i}" for i in range(len(ranges)))
    return problems.Problem(name, names, None, lambda X: formula(*X.T), marginals=marginals)


def epidemic(contact: Any, recovery: Any, seeded: Any, immune: Any, days: Any) -> Any:
    """The highest share of people who are ill at once, from the SIR equations."""
    open_to_it, ill, steps = 1 - seeded - immune, seeded, 60
    peak = ill
    for _ in range(steps):
        growth = contact * open_to_it - recovery
        open_to_it = open_to_it * np.exp(-contact * ill * days / steps)
        ill = ill * np.exp(growth * days / steps)
        peak = np.maximum(peak, ill)
    return peak


def plateau(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return np.maximum(0, a + 0.7 * b * c + 0.4 * d) + 0.2 * e


def step(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a > 0.4) + b * c + 0.5 * np.sin(4 * d)


def twenty(*x: Any) -> Any:
    """Twenty inputs whose effects fall away geometrically."""
    return np.tanh(sum(0.7**i * own for i, own in enumerate(x))) + x[0] * x[7] / 2


CASES = {
    "borehole": (problems.borehole(), (40, 120)),
    "wing weight": (problems.wing_weight(), (40, 120)),
    "piston": (problems.piston(), (40, 120)),
    "ishigami": (problems.ishigami(), (60, 120)),
    "g_sobol": (problems.g_sobol(), (60, 120)),
    "epidemic": (
        on_ranges(
            "epidemic", epidemic, (0.2, 0.6), (0.05, 0.25), (0.001, 0.02), (0, 0.4), (60, 120)
        ),
        (30, 100),
    ),
    "plateau": (on_ranges("plateau", plateau, *[(-1, 1)] * 5), (50, 120)),
    "step": (on_ranges("step", step, *[(0, 1)] * 4), (50, 120)),
    "twenty": (on_ranges("twenty", twenty, *[(-1, 1)] * 20), (60, 120)),
}


def gaussian_process(X: np.ndarray, y: np.ndarray, low: Any, high: Any) -> Callable:
    """scikit-learn's, with a length for each input, and the likelier of two kernels."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    lengths = {"length_scale": np.ones(X.shape[1]), "length_scale_bounds": (0.01, 1000)}
    fits = [
        GaussianProcessRegressor(
            kernels.ConstantKernel() * kernel, alpha=1e-8, normalize_y=True
        ).fit((X - low) / (high - low), y)
        for kernel in (kernels.RBF(**lengths), kernels.Matern(**lengths, nu=2.5))
    ]
    best = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
    return lambda X: best.predict((X - low) / (high - low))


def sparse_chaos(X: np.ndarray, y: np.ndarray, low: Any, high: Any) -> Callable:
    """OpenTURNS' least angle regression, with the dictionary of least leave-one-out error."""
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    law = ot.JointDistribution([ot.Uniform(a, b) for a, b in zip(low, high)])
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    fits = []
    for norm, size in [(1.0, 60), (1.0, 300), (0.6, 100), (0.6, 300)]:
        order = ot.HyperbolicAnisotropicEnumerateFunction(len(low), norm)
        basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * len(low), order)
        fit = ot.FunctionalChaosAlgorithm(
            X, y[:, None], law, ot.FixedStrategy(basis, size), ot.LeastSquaresStrategy(selection)
        )
        fit.run()
        fits.append(fit.getResult())
    best = min(fits, key=lambda fit: min(fit.getErrorHistory())).getMetaModel()
    return lambda X: np.asarray(best(ot.Sample(X)))[:, 0]


def indices(function: Callable, law: jhofd.Law, pairs: int) -> np.ndarray:
    """(inputs, 2): first-order and total."""

    def evaluate(scores: np.ndarray) -> np.ndarray:
        return np.asarray(function(law.at(scores.T).to_numpy()), float)[None]

    return variance_shares(evaluate, law.correlation, np.arange(len(law.names)), pairs)[0, :2].T


def fitted(problem: problems.Problem, X: pd.DataFrame) -> jhofd.Model:
    return jhofd.fit(X, problem.function(X.to_numpy()), reference=problem.law)


def error(model: jhofd.Model, exact: np.ndarray) -> float:
    return abs(model.sensitivity()[INDICES].to_numpy() - exact).sum()


def accuracy(problem: problems.Problem, n: int, seed: int, exact: np.ndarray) -> dict[str, float]:
    law, X = problem.law, problem.law.design(n, seed)
    model, y = fitted(problem, X), np.asarray(problem.function(X.to_numpy()), float)
    ends = np.array([marginal.support() for marginal in law.marginals.values()]).T
    row, truth = {"jhofd": error(model, exact)}, indices(problem.function, law, PEERS_PAIRS)
    for name, peer in [("Gaussian process", gaussian_process), ("sparse chaos", sparse_chaos)]:
        row[name] = abs(indices(peer(X.to_numpy(), y, *ends), law, PEERS_PAIRS) - truth).sum()
    fresh = law.sample(4096).to_numpy()
    f = np.asarray(problem.function(fresh), float)
    return row | {
        "stated R2": model.r2,
        "true R2": 1 - np.mean((model.predict(fresh) - f) ** 2) / f.var(),
    }


def proposals(problem: problems.Problem, n: int, seed: int, exact: np.ndarray) -> dict[str, float]:
    X = problem.law.design(n, seed)
    more = {"proposed": fitted(problem, X).propose(n), "fresh": problem.law.design(n, 100 + seed)}
    return {
        k: error(fitted(problem, pd.concat([X, new], ignore_index=True)), exact)
        for k, new in more.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--designs", type=int, default=5)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--proposals", action="store_true")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    measure = proposals if options.proposals else accuracy
    for name in options.cases.split(","):
        problem, sizes = CASES[name]
        known = problem.closed and problem.sensitivity[INDICES].to_numpy()
        exact = indices(problem.function, problem.law, 1 << 16) if known is None else known
        for n in [FIRST_RUNS] if options.proposals else sizes:
            found = [measure(problem, n, seed, exact) for seed in range(options.designs)]
            rows[name, n] = row = pd.DataFrame(found).mean()
            if len(rows) == 1:
                print(
                    "| simulator | runs |",
                    " | ".join(row.index),
                    "|\n" + "|---" * (2 + len(row)) + "|",
                )
            print(f"| {name} | {n} |", " | ".join(f"{value:.4f}" for value in row), "|", flush=True)
    errors = pd.DataFrame(rows).T.drop(columns=["stated R2", "true R2"], errors="ignore")
    ratios = errors.iloc[:, 1:].min(axis=1) / errors.iloc[:, 0]
    advantage = np.exp(np.log(ratios).mean())
    print(f"\nThe best other error over the first, in the geometric mean: {advantage:.2f}")


if __name__ == "__main__":
    main()
