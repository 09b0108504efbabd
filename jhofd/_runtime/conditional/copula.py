"""More rows for inputs whose dependence passes for a Gaussian copula's, as many designs' does.

Averages over such rows have less sampling error than those over the table's own. The copula is
never assumed: it is dropped if the ranks, or the function's moments, speak against it.
"""

import numpy as np

from .dependence import Screen, connected, critical_z

LOG2_POINTS = 15
# With more rows the table is about as precise as the points, and with fewer the tests are blind.
FEWEST_ROWS, MOST_ROWS = 200, 8192
MOST_INPUTS = 32
# Ranks blur a near tie, and say too little of an input whose values repeat.
LEAST_EIGENVALUE = 0.02
LEAST_DISTINCT = 0.5


def copula_rows(
    X: np.ndarray, weights: np.ndarray, links: np.ndarray, size: float
) -> np.ndarray | None:
    """Quasi-random rows with the marginals of X (p, m) and its fitted copula, if that fits."""
    p, m = X.shape
    if not (1 < p <= MOST_INPUTS and FEWEST_ROWS <= size <= MOST_ROWS) or np.isnan(X).any():
        return None
    distinct = [np.unique(x, return_inverse=True) for x in X]
    if min(len(values) for values, _ in distinct) < LEAST_DISTINCT * m:
        return None
    from scipy.special import ndtr, ndtri
    from scipy.stats import qmc

    masses = [np.bincount(codes, weights) for _, codes in distinct]
    scores = np.array([ndtri(w.cumsum() - w / 2)[codes] for w, (_, codes) in zip(masses, distinct)])
    covariance, correlation = np.cov(scores, aweights=weights), np.eye(p)
    for linked in connected(links > 0):
        at, spread = np.ix_(linked, linked), np.sqrt(covariance.diagonal()[linked])
        correlation[at] = covariance[at] / np.outer(spread, spread)
    if not np.linalg.eigvalsh(correlation)[0] > LEAST_EIGENVALUE:
        return None

    # Under the copula, the whitened scores are independent.
    root = np.linalg.cholesky(correlation)
    screen = Screen(np.linalg.solve(root, scores), weights, np.zeros(p, bool), size)
    if np.triu(screen.scores(range(p), range(p)), 1).max() > critical_z(p * (p - 1) // 2):
        return None
    points = qmc.Sobol(p, seed=np.random.default_rng(0)).random_base2(LOG2_POINTS)
    ranks = ndtr(root @ ndtri(points.clip(np.finfo(float).eps)).T)
    return np.array(
        [
            values[np.searchsorted(mass.cumsum()[:-1], rank)]
            for (values, _), mass, rank in zip(distinct, masses, ranks)
        ]
    )


def moments_agree(on_rows: np.ndarray, weights: np.ndarray, on_points: np.ndarray) -> bool:
    """Whether each component covaries with their sum alike, (terms, rows) and (terms, points)."""

    def products(components: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        centred = components - np.average(components, 1, weights, keepdims=True)
        return np.vstack([centred, centred.sum(0)]) * centred.sum(0)

    observed = products(on_rows, weights)
    mean = observed @ weights
    error = np.sqrt((observed - mean[:, None]) ** 2 @ weights**2)
    # A fit ties its small components to the rows, and their gaps move no index that far.
    error = error.clip(error[-1] / 2)
    gap = abs(products(on_points, None).mean(1) - mean)
    return bool((gap <= critical_z(2 * len(gap)) * error).all())
