"""First-order, total and Shapley variances of a known function, in float64 NumPy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._runtime.integrals.pairs import variance_shares
from .sampling import Parts, Term

if TYPE_CHECKING:
    from ..law import Law

Closed = Callable[[Term], float]
"""c(A) = Var(E[f | X_A]), for a set A that is not empty."""

# Every set of inputs is visited.
MOST_INPUTS = 14
PAIRS = 1 << 17
NODES = np.linspace(-8, 8, 81)


def by_quadrature(parts: Parts, covariance: np.ndarray) -> Closed:
    """For a sum of parts in a few centred Gaussian inputs, by the trapezoidal rule."""

    def closed(A: Term) -> float:
        # With A first, the grid's leading axes fix X_A and the others range over the rest.
        order = [*A, *(i for i in range(len(covariance)) if i not in A)]
        white = NODES[np.indices((len(NODES),) * len(order)).reshape(len(order), -1)]
        weights = np.exp(-(white**2).sum(0) / 2)
        weights /= weights.sum()
        x = dict(zip(order, np.linalg.cholesky(covariance[np.ix_(order, order)]) @ white))
        f = sum(part(*(x[i] for i in term)) for term, part in parts.items())
        f, weights = (a.reshape(len(NODES) ** len(A), -1) for a in (f - weights @ f, weights))
        return float(((f * weights).sum(1) ** 2 / weights.sum(1)).sum())

    return closed


def by_pairs(function: Callable, law: "Law") -> np.ndarray:
    """(3, p), from pairs of quasi-random points, where no closed form is known."""

    def evaluate(scores: np.ndarray) -> np.ndarray:
        return np.asarray(function(law.at(scores.T).to_numpy()), float)[None]

    variance = np.asarray(function(law.sample(PAIRS).to_numpy()), float).var()
    players = np.arange(len(law.names))
    return variance * variance_shares(evaluate, law.correlation, players, PAIRS)[0]
