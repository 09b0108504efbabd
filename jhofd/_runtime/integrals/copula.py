"""A declared law as arrays, which are quick to read and can be saved, and points drawn from it."""

from dataclasses import dataclass

import numpy as np

# Normal scores are held within this: a tail of 1e-12, which quantile functions still resolve.
FARTHEST_SCORE = 7.0
GRID = np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, 2049)


def normal_points(n: int, dimensions: int, seed: int | np.random.Generator) -> np.ndarray:
    """(n, dimensions): the start of a scrambled Sobol' sequence, as independent normal scores."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    sobol = qmc.Sobol(dimensions, bits=30, seed=np.random.default_rng(seed))
    # The middle of each cell, so that no point lies on the cube's edge.
    return ndtri(sobol.random_base2((n - 1).bit_length())[:n] + 2.0**-31)


@dataclass(frozen=True)
class Copula:
    """Each input as a function of its normal score, and the scores' correlations."""

    correlation: np.ndarray
    values: np.ndarray
    """(inputs, len(GRID)): a continuous input's at GRID, or a discrete input's in turn."""
    steps: np.ndarray
    """Likewise: the score at which a discrete input leaves each value, and else NaN."""

    def at(self, scores: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Some inputs' values at their scores, (inputs, m)."""
        found = np.empty(scores.shape)
        for row, z, i in zip(found, scores, inputs):
            values = self.values[i]
            if np.isnan(self.steps[i, 0]):
                place = ((z - GRID[0]) / (GRID[1] - GRID[0])).clip(0, len(GRID) - 1)
                cell = place.astype(int)
                row[:] = values[cell] + (place - cell) * np.diff(values, append=0)[cell]
            else:
                row[:] = values[np.searchsorted(self.steps[i], z)]
        return found

    def bearing_on(self, inputs: np.ndarray) -> np.ndarray:
        """Those inputs, then all that a chain of correlations joins to them."""
        from scipy.sparse.csgraph import connected_components

        block = connected_components(self.correlation != 0)[1]
        return np.r_[inputs, np.setdiff1d(np.flatnonzero(np.isin(block, block[inputs])), inputs)]


def correlated(correlation: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Correlated scores from independent ones, (inputs, m)."""
    return np.linalg.cholesky(correlation) @ white
