"""The law that a user declares."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._data.columns import Encoding
from .._data.options import seed_number, whole_number
from .._runtime.integrals.copula import FARTHEST_SCORE, GRID, Copula, normal_points
from . import files
from .design import design_scores
from .marginals import as_marginal

MOST_CELLS = 100_000_000
# Runs are said to differ from the law only if chance is ruled out and the gap is large.
CHANCE, LARGE_GAP = 1e-4, 0.2


class Law:
    """The law of the inputs: each one's marginal, joined by a Gaussian copula.

    Args:
        marginals: a dict by name, or a list. Each is a scipy distribution, a list of equally
            likely values, or a dict from values to probabilities. Or a SALib problem, or the
            path of a law file (see `read`).
        correlation: the copula's: a matrix, a data frame labelled by name, or a dict from pairs
            of names to numbers. By default the inputs are independent.

    >>> from scipy import stats
    >>> law = Law({"load": stats.norm(10, 2), "span": stats.uniform(4, 1), "wood": ["oak", "ash"]},
    ...           correlation={("load", "span"): 0.5})
    >>> runs = law.design(40, seed=0)
    >>> list(runs), int((runs.wood == "oak").sum())
    (['load', 'span', 'wood'], 20)
    """

    marginals: dict[str, Any]
    correlation: np.ndarray

    def __init__(self, marginals: Any, correlation: Any = None) -> None:
        if isinstance(marginals, str | os.PathLike):
            read = Law.read(marginals)
            marginals = read.marginals
            correlation = read.correlation if correlation is None else correlation
        if files.is_salib(marginals):
            marginals = files.from_salib(marginals)
        if not (isinstance(marginals, Mapping | Sequence) and marginals):
            raise ValueError(
                "marginals must hold each input's law, as in {'a': scipy.stats.norm(0, 1)}"
            )
        self.named = isinstance(marginals, Mapping)
        if isinstance(marginals, Sequence):
            marginals = {f"x{i}": marginal for i, marginal in enumerate(marginals)}
        self.marginals = {str(name): marginal for name, marginal in marginals.items()}
        self.names = tuple(self.marginals)
        self._marginals = [as_marginal(given, name) for name, given in self.marginals.items()]
        self.correlation = _checked(self._matrix(correlation), self.names)

    @staticmethod
    def read(path: str | os.PathLike) -> "Law":
        """Read a law file, whose name ends in .toml, or else a SALib parameter file."""
        path = Path(path)
        try:
            if path.suffix.lower() == ".toml":
                return Law(*files.read_law_file(path))
            return Law(files.read_parameter_file(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    def __repr__(self) -> str:
        pairs = np.count_nonzero(np.triu(self.correlation, 1))
        return f"Law({', '.join(self.names)}; correlated pairs: {pairs})"

    def design(self, n: int, seed: int = 0) -> pd.DataFrame:
        """n space-filling runs to make: a Latin hypercube with the law's dependence."""
        return self.at(design_scores(self._rows(n), self.correlation, seed_number(seed)))

    def sample(self, n: int, seed: int = 0) -> pd.DataFrame:
        """n quasi-random rows, to average over. A power of two is the most precise."""
        white = normal_points(self._rows(n), len(self.names), seed_number(seed))
        return self.at(white @ np.linalg.cholesky(self.correlation).T)

    def at(self, scores: np.ndarray) -> pd.DataFrame:
        """The inputs at the copula's normal scores, (n, p)."""
        return pd.DataFrame({a: m.at(z) for a, m, z in zip(self.names, self._marginals, scores.T)})

    def matched(self, names: Sequence[str], named: bool) -> "Law":
        """This law with a table's names and order: by name if both have names, else by position."""
        if self.named and named:
            order = [self._position(name, "X has the column") for name in names]
            if absent := [name for name in self.names if name not in names]:
                raise ValueError(f"the law has the input {absent[0]!r}, which X lacks")
        elif len(names) == len(self.names):
            order = list(range(len(names)))
        else:
            raise ValueError(f"the law has {len(self.names)} inputs, but X has {len(names)}")
        marginals = {name: self.marginals[self.names[i]] for name, i in zip(names, order)}
        return Law(marginals, self.correlation[np.ix_(order, order)])

    def tabulated(self, encoding: Encoding) -> Copula:
        """The law of a fit's standardised inputs. It must be `matched` to them."""
        shape = len(self.names), len(GRID)
        scores, steps = np.broadcast_to(GRID, shape).copy(), np.full(shape, np.nan)
        for i, marginal in enumerate(self._marginals):
            own = marginal.steps(GRID)
            if own is not None and len(own) < len(GRID):
                steps[i] = np.pad(own, (0, len(GRID) - len(own)), constant_values=np.inf)
                ends = np.r_[GRID[0], steps[i]].clip(GRID[0], GRID[-1])
                scores[i] = (ends[:-1] + ends[1:]) / 2
        values = encoding.read(self.at(scores.T), "the law", used=()).values
        return Copula(self.correlation, encoding.standardise(values, np.arange(shape[0])), steps)

    def mismatches(self, X: Any) -> list[str]:
        """The ways in which the rows of X plainly do not come from this law, as sentences."""
        table = pd.DataFrame(X).rename(columns=str)
        if not isinstance(X, pd.DataFrame | dict) and table.shape[1] == len(self.names):
            table.columns = pd.Index(self.names)
        law = self.matched(list(table), isinstance(X, pd.DataFrame | dict))
        p, found, scores = len(law.names), [], {}
        for i, (name, marginal) in enumerate(zip(law.names, law._marginals)):
            if not (n := len(x := table[name].dropna().to_numpy())):
                continue
            below, upto = marginal.ranks(x)
            if (stray := np.isnan(upto)).any():
                example = x[stray.argmax()]
                found.append(
                    f"{stray.sum()} of {n} runs give {name} a value that its law cannot take, "
                    f"such as {example:{'.6g' if isinstance(example, float) else ''}}"
                )
                continue
            # Kolmogorov's distance, and the Dvoretzky-Kiefer-Wolfowitz bound on its chance.
            share = np.arange(n + 1) / n
            gap = max((share[1:] - np.sort(upto)).max(), (np.sort(below) - share[:-1]).max())
            if gap > LARGE_GAP and 2 * np.exp(-2 * n * gap**2) < CHANCE / p:
                found.append(
                    f"the runs of {name} do not follow its law: their cumulative shares differ "
                    f"from it by up to {gap:.0%}"
                )
            elif n == len(table) and (below == upto).all() and np.ptp(upto):
                scores[i] = ndtri(upto).clip(-FARTHEST_SCORE, FARTHEST_SCORE)
        return found + law._other_dependence(scores, len(table))

    def _other_dependence(self, scores: dict[int, np.ndarray], n: int) -> list[str]:
        """The pair whose correlation is farthest from the copula's, if Fisher's test rejects it."""
        if len(scores) < 2 or n < 4:
            return []
        at = list(scores)
        seen, stated = np.corrcoef(list(scores.values())), self.correlation[np.ix_(at, at)]
        fisher = np.arctanh(np.clip([seen, stated], -0.9999, 0.9999))
        z = abs(fisher[0] - fisher[1]) * (n - 3) ** 0.5 * (abs(seen - stated) > LARGE_GAP)
        i, j = np.unravel_index(z.argmax(), z.shape)
        if z[i, j] < -ndtri(CHANCE / len(at) ** 2):
            return []
        return [
            f"{self.names[at[i]]} and {self.names[at[j]]} have a correlation of {seen[i, j]:.2f} "
            f"in the runs, but of {stated[i, j]:.2f} in the law"
        ]

    def _rows(self, n: int) -> int:
        return whole_number("n", n, 1, MOST_CELLS // len(self.names))

    def _position(self, name: Any, who: str) -> int:
        if str(name) in self.names:
            return self.names.index(str(name))
        if isinstance(name, int) and 0 <= name < len(self.names):
            return name
        near = "".join(
            f": did you mean {n!r}?" for n in get_close_matches(str(name), self.names, 1)
        )
        raise ValueError(f"{who} {name!r}, which the law lacks{near}")

    def _matrix(self, correlation: Any) -> Any:
        if isinstance(correlation, pd.DataFrame):
            correlation = {(a, b): r for b in correlation for a, r in correlation[b].items()}
        if not isinstance(correlation, Mapping | None):
            return correlation
        given = {}
        for pair, r in (correlation or {}).items():
            if not (isinstance(pair, tuple) and len(pair) == 2):
                raise ValueError(f"correlation must map pairs of inputs to numbers, not {pair!r}")
            given[tuple(self._position(name, "correlation names") for name in pair)] = r
        matrix = np.eye(len(self.names)).astype(object)
        for (i, j), r in given.items():
            matrix[i, j], matrix[j, i] = r, given.get((j, i), r)
        return matrix


def _checked(correlation: Any, names: tuple[str, ...]) -> np.ndarray:
    """A correlation matrix, or an error that names the entry at fault."""
    p = len(names)
    try:
        R = np.array(correlation, float)
    except (TypeError, ValueError) as error:
        raise ValueError("correlation must hold numbers") from error
    if R.shape != (p, p):
        raise ValueError(f"correlation must be {p} x {p}, a row for each input, not {R.shape}")
    diagonal = np.eye(p, dtype=bool)
    for faulty, remedy in [
        (diagonal & ~np.isclose(R, 1), "must be 1 (is it a covariance matrix?)"),
        (~diagonal & ~(abs(R) < 1), "must lie strictly between -1 and 1"),
        (~np.isclose(R, R.T, atol=1e-6), "must equal that of the pair in the other order"),
    ]:
        for i, j in np.argwhere(faulty):
            raise ValueError(
                f"the correlation of {names[i]!r} and {names[j]!r} is {R[i, j]:g}, but {remedy}"
            )
    R = np.where(diagonal, 1, (R + R.T) / 2)
    values, vectors = np.linalg.eigh(R)
    if values[0] < 1e-10:
        among = ", ".join(repr(names[i]) for i in sorted(np.argsort(-abs(vectors[:, 0]))[:3]))
        raise ValueError(
            f"correlation is not positive definite: no inputs can have the correlations given "
            f"among {among}. Weaken them"
        )
    return R
