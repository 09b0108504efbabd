"""Exact indices and components, in float64 NumPy."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermeval, hermevander

from .checks import check_noise
from .sampling import Parts, Term

Components = Callable[[np.ndarray], dict[Term, np.ndarray]]


def shares_of(covariances: dict[Term, float], noise: float) -> dict[Term, float]:
    """Indices from every Cov(f_u, f), main effects first, less those that are rounding error."""
    signal = sum(covariances.values())
    variance = signal + check_noise(noise) ** 2
    kept = [term for term, value in covariances.items() if abs(value) > 1e-10 * signal]
    return {u: float(covariances[u] / variance) for u in sorted(kept, key=lambda u: (len(u), u))}


def product_indices(variances: np.ndarray, noise: float) -> dict[Term, float]:
    """Indices of a product of independent factors with mean one and variances under one."""
    variance = np.prod(1 + variances) - 1 + check_noise(noise) ** 2
    indices: dict[Term, float] = {}
    level: dict[Term, float] = {(): 1 / variance}
    # A term's index is below those of its subsets, so a small one need not be extended.
    while level := {
        (*term, i): float(S * variances[i])
        for term, S in level.items()
        for i in range(max(term, default=-1) + 1, len(variances))
        if S * variances[i] >= 1e-6
    }:
        indices |= level
    return indices


def gaussian_truth(
    parts: Parts, covariance: Callable[[int, int], float], noise: float, nodes: int = 24
) -> tuple[dict[Term, float], Components]:
    """Indices and components of a sum of parts in centred Gaussian inputs, by quadrature."""

    def block(rows: Term, columns: Term) -> np.ndarray:
        return np.array([[covariance(i, j) for j in columns] for i in rows])

    def with_f(u: Term, g: Callable[..., Any]) -> float:
        """Cov(g, f), a part of f at a time, so that no grid has more than four axes."""
        total = 0.0
        for v, h in parts.items():
            if block(u, v).any():
                both = tuple(sorted({*u, *v}))
                points, weights = quadrature(block(both, both), nodes)
                x = dict(zip(both, points))
                left, right = g(*(x[i] for i in u)), h(*(x[i] for i in v))
                total += weights @ ((left - weights @ left) * right)
        return total

    covariances: dict[Term, float] = defaultdict(float)
    effects: dict[Term, list] = {
        u: _main_effects(parts[u], block(u, u), nodes) for u in parts if len(u) == 2
    }
    for term, part in parts.items():
        covariances[term] += with_f(term, part)
        for i, effect in zip(term, effects.get(term, ())):
            moved = with_f((i,), effect)
            covariances[term] -= moved
            covariances[(i,)] += moved

    def components(X: np.ndarray) -> dict[Term, np.ndarray]:
        found: dict[Term, Any] = defaultdict(float)
        for term, part in parts.items():
            points, weights = quadrature(block(term, term), nodes)
            found[term] += part(*X[:, term].T) - weights @ part(*points)
            for i, effect in zip(term, effects.get(term, ())):
                moved = effect(X[:, i])
                found[term] -= moved
                found[(i,)] += moved
        return dict(found)

    return shares_of(covariances, noise), components


def _main_effects(
    part: Callable[..., Any], covariance: np.ndarray, nodes: int
) -> list[Callable[..., Any]]:
    """The projection of a function of two Gaussians on sums g(x) + h(y), as [g, h].

    Hermite polynomials of x and of y correlate only within a degree k, and there by r^k
    (Mehler's formula), so the projection is a 2 x 2 system a degree.
    """
    points, weights = quadrature(covariance, nodes)
    scales = np.sqrt(np.diag(covariance))
    k = np.arange(1, nodes // 2 + 1)
    rk = (covariance[0, 1] / scales.prod()) ** k
    weighted = weights * part(*points)
    factorials = np.cumprod(k, dtype=float)  # the polynomials' squared norms
    moments = (weighted @ hermevander(points / scales[:, None], k[-1]))[:, 1:] / factorials
    series = (moments - rk * moments[::-1]) / (1 - rk**2)

    def effect(side: int, x: np.ndarray) -> Any:
        return hermeval(x / scales[side], [0, *series[side]])

    return [partial(effect, 0), partial(effect, 1)]


def quadrature(covariance: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, (d, m), and weights, (m,), for means under a centred Gaussian law."""
    z, w = hermegauss(nodes)
    grid = np.indices((nodes,) * len(covariance)).reshape(len(covariance), -1)
    return np.linalg.cholesky(covariance) @ z[grid], (w / w.sum())[grid].prod(axis=0)
