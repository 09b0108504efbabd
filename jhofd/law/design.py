"""Space-filling designs, as normal scores."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from .._runtime.integrals.copula import normal_points

# The most even of several designs is kept, while comparing them is cheap.
TRIES, MOST_COMPARED = 32, 500


def design_scores(n: int, correlation: np.ndarray, seed: int) -> np.ndarray:
    """(n, p): a Latin hypercube whose ranks are those of evenly spread, correlated points.

    The points are whitened first, so that their correlations are the law's (Iman and Conover).
    """
    p, rng = len(correlation), np.random.default_rng(seed)

    def ranks(z: np.ndarray) -> np.ndarray:
        return z.argsort(0).argsort(0)

    def whitened(z: np.ndarray) -> np.ndarray:
        left, _, right = np.linalg.svd(z - z.mean(0), full_matrices=False)
        return left @ right if n > p else z

    tries = [whitened(normal_points(n, p, rng)) for _ in range(TRIES if n <= MOST_COMPARED else 1)]
    if len(tries) > 1:
        tries.sort(key=lambda z: qmc.discrepancy((ranks(z) + 0.5) / n))
    cells = ranks(tries[0] @ np.linalg.cholesky(correlation).T)
    return ndtri((cells + rng.random((n, p))) / n)
