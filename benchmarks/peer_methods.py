"""One adapter a method: X, (n, p), and y, (n,), in; the index of each term out.

Every method gets the sample and nothing else, and none is asked for confidence intervals.
Imports are local, so that a process pays in memory only for the library it measures.
"""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

import numpy as np

Term = tuple[int, ...]
Indices = dict[Term, float]


def jhofd_fit(X: np.ndarray, y: np.ndarray) -> Indices:
    import jhofd

    model = jhofd.fit(X, y)
    return dict(zip(model.terms, model.indices()["S"]))


def salib_hdmr(X: np.ndarray, y: np.ndarray) -> Indices:
    from SALib.analyze import hdmr

    # Its default pairs and splines, but one fit on every row in place of twenty on half of them.
    result = hdmr.analyze(_salib_problem(X), _ranks(X), y, K=1, R=len(y))
    return _by_label(result["Term"], result["S"])


def salib_enhanced(X: np.ndarray, y: np.ndarray) -> Indices:
    from SALib.analyze import enhanced_hdmr

    # One fit on every row, and one degree above the default cubics, for Ishigami's x^4.
    result = enhanced_hdmr.analyze(
        _salib_problem(X), _ranks(X), y, poly_order=4, bootstrap=1, subset=len(y)
    )
    return _by_label(result["Term"], result["S"])


def jaxgsa_hdmr(X: np.ndarray, y: np.ndarray) -> Indices:
    import jaxgsa

    # Its defaults.
    p = X.shape[1]
    problem = jaxgsa.Problem([str(i) for i in range(p)], [(0.0, 1.0)] * p)
    result = jaxgsa.hdmr.analyze(problem, _ranks(X), y, order=2, verbose=False)
    return _by_label(result.terms, result.S)


def openturns_ancova(X: np.ndarray, y: np.ndarray) -> Indices:
    import openturns as ot

    # A 0.5-norm of at most 6 allows main effects of degree 6, pairs up to (1, 2), and no triples.
    # Plain least squares where the rows suffice, as it is far faster; sparse LARS otherwise.
    # ANCOVA reports main effects only, so the pairs' indices all count as error.
    n, p = X.shape
    laws = [ot.Normal(x.mean(), x.std()) for x in X.T]
    degrees = ot.HyperbolicAnisotropicEnumerateFunction(p, 0.5)
    basis = ot.OrthogonalProductPolynomialFactory([ot.HermiteFactory()] * p, degrees)
    size = 1 + 6 * p + 3 * p * (p - 1) // 2
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    chaos = ot.FunctionalChaosAlgorithm(
        X,
        y[:, None],
        ot.JointDistribution(laws),
        ot.FixedStrategy(basis, size),
        ot.LeastSquaresStrategy() if 2 * size <= n else ot.LeastSquaresStrategy(selection),
    )
    chaos.run()
    return {(i,): S for i, S in enumerate(ot.ANCOVA(chaos.getResult(), X).getIndices())}


def treehfd_xgboost(X: np.ndarray, y: np.ndarray) -> Indices:
    from treehfd import XGBTreeHFD
    from xgboost import XGBRegressor

    # Shallower and slower than XGBoost's defaults, which overfit samples of this size.
    trees = XGBRegressor(n_estimators=100, max_depth=4, learning_rate=0.15).fit(X, y)
    model = XGBTreeHFD(trees)
    model.fit(X, interaction_order=2, verbose=False)
    mains, pairs = model.predict(X, verbose=False)
    terms = [*combinations(range(X.shape[1]), 1), *map(tuple, model.interaction_list.tolist())]
    return _from_components(terms, np.hstack([mains, pairs]), y)


def ebm_purified(X: np.ndarray, y: np.ndarray) -> Indices:
    from interpret.glassbox import ExplainableBoostingRegressor
    from interpret.utils import purify

    # Two bags where the default is fourteen, and ten pairs, ample for three true ones. Main
    # effects share the pairs' bins, so that what purification takes off a pair can join them.
    model = ExplainableBoostingRegressor(
        max_bins=32, max_interaction_bins=32, interactions=10, outer_bags=2, n_jobs=1
    ).fit(X, y)
    scores = dict(zip(model.term_features_, model.term_scores_))
    for term, weights in zip(model.term_features_, model.bin_weights_):
        if len(term) == 2:
            scores[term][:], impurities, _ = purify(scores[term], weights)
            for (axis,), impurity in impurities:
                scores[(term[axis],)] += impurity
    return _from_components(model.term_features_, model.eval_terms(X), y)


def _ranks(X: np.ndarray) -> np.ndarray:
    """The HDMR bases assume uniform inputs. Ranks are uniform, and have the same exact indices."""
    return (X.argsort(axis=0).argsort(axis=0) + 0.5) / len(X)


def _salib_problem(X: np.ndarray) -> dict[str, Any]:
    p = X.shape[1]
    return {"num_vars": p, "names": [str(i) for i in range(p)], "bounds": [[0, 1]] * p}


def _by_label(labels: Iterable[str], S: Any) -> Indices:
    """Read labels such as "0/2", for inputs named by their position."""
    return {tuple(map(int, label.split("/"))): s for label, s in zip(labels, np.ravel(S))}


def _from_components(terms: Iterable[Term], components: np.ndarray, y: np.ndarray) -> Indices:
    """S_u = Cov(f_u, f) / Var(y), for methods that stop at the components."""
    centred = components - components.mean(axis=0)
    S = centred.sum(axis=1) @ centred / (len(y) * y.var())
    return {tuple(sorted(term)): s for term, s in zip(terms, S)}


# Each adapter, with the modules to import before its clock starts.
METHODS: dict[str, tuple[Callable[[np.ndarray, np.ndarray], Indices], tuple[str, ...]]] = {
    "jhofd": (jhofd_fit, ("jhofd._fit",)),
    "salib-hdmr": (salib_hdmr, ("SALib.analyze.hdmr",)),
    "salib-enhanced": (salib_enhanced, ("SALib.analyze.enhanced_hdmr",)),
    "jaxgsa": (jaxgsa_hdmr, ("jaxgsa",)),
    "openturns": (openturns_ancova, ("openturns",)),
    "treehfd": (treehfd_xgboost, ("treehfd",)),
    "ebm": (ebm_purified, ("interpret.glassbox", "interpret.utils")),
}
