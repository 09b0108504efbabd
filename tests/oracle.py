"""Greedy HOFD in float64 NumPy, by least squares on stored columns. It uses none of jhofd."""

import itertools

import numpy as np


def correlated(rng, n, p, correlation):
    """Standard Gaussians with one correlation between every two."""
    covariance = np.full((p, p), correlation) + (1 - correlation) * np.eye(p)
    # The default SVD is not unique for equal eigenvalues, so its draws would differ by machine.
    return rng.multivariate_normal(np.zeros(p), covariance, n, method="cholesky")


def by_term(model, column="S"):
    return dict(zip(model.terms, model.indices()[column]))


def distance(found, truth):
    return sum(abs(found.get(u, 0) - truth.get(u, 0)) for u in found.keys() | truth.keys())


def r2_on(model, X, y):
    return 1 - np.mean((y - model.predict(X)) ** 2) / np.var(y)


def _less_projection(column, lower, rows):
    return column - lower @ np.linalg.lstsq(lower[rows], column[rows], rcond=None)[0]


def dictionary(X, degree, rows=slice(None)):
    """(term, column) for every atom, orthogonalised on `rows` and not yet normalised."""
    bases = []
    for x in X.T:
        basis = np.ones((len(X), 1))
        for power in range(1, degree + 1):
            basis = np.c_[basis, _less_projection((x - x.mean()) ** power, basis, rows)]
        bases.append(basis)
    atoms = [((i,), column) for i, basis in enumerate(bases) for column in basis.T[1:]]
    for i, j in itertools.combinations(range(len(bases)), 2):
        lower = np.c_[bases[i], bases[j][:, 1:]]
        for left, right in itertools.product(bases[i].T[1:], bases[j].T[1:]):
            atoms.append(((i, j), _less_projection(left * right, lower, rows)))
    return atoms


def greedy(X, y, degree, rates, split=None):
    """Each term's component on all rows, and the residual variance after each step."""
    building, boosted = slice(split), slice(split, None)
    terms, columns = zip(*dictionary(X, degree, building))
    columns = np.array([(c - c[boosted].mean()) / c[boosted].std() for c in columns])
    residual, components, variances = y - y[boosted].mean(), {}, []
    for rate in rates:
        scores = (columns[:, boosted] * residual[boosted]).mean(1)
        k = np.argmax(abs(scores))
        components[terms[k]] = components.get(terms[k], 0) + rate * scores[k] * columns[k]
        residual = residual - rate * scores[k] * columns[k]
        variances.append(residual[boosted].var())
    return components, np.array(variances)
