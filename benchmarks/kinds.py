"""The default fit on problems of many kinds: `python benchmarks/kinds.py [COUNT [FIRST]]`.

Its R² on new rows is compared with the best of a lasso, ridge regression, boosted trees and the
published algorithm, chosen with hindsight on those very rows. It needs scikit-learn.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from generated import Generated, generate
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import table

import jhofd

COUNT, REPLICATES, LOSS, WORST = 300, 100, 0.05, 12
# An index is counted in the coverage if it is at least this large.
VISIBLE = 0.02


def peers(problem: Generated) -> dict[str, float]:
    X, fresh = (pd.get_dummies(rows).to_numpy(float) for rows in (problem.X, problem.fresh_X))
    methods = {
        "lasso": make_pipeline(StandardScaler(), LassoCV(cv=5)),
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 41))),
        "trees": HistGradientBoostingRegressor(min_samples_leaf=min(20, len(X) // 10)),
    }
    found = {name: own.fit(X, problem.y).predict(fresh) for name, own in methods.items()}
    published = jhofd.core.greedy_hofd(X, problem.y, basis=jhofd.Polynomial(4)).at_best()
    found["published"] = published.predict(fresh)
    return {name: problem.fresh_r2(predictions) for name, predictions in found.items()}


def measure(seed: int) -> dict[str, object]:
    problem = generate(seed)
    model = jhofd.fit(problem.X, problem.y, bootstrap=REPLICATES, progress=False)
    ours, others = problem.fresh_r2(model.predict(problem.fresh_X)), pd.Series(peers(problem))
    bounds = model.importance().loc[list(model.names), ["main_low", "main_high"]].to_numpy()
    held = [
        bounds[i, 0] <= S <= bounds[i, 1] for (i,), S in problem.truth.items() if abs(S) > VISIBLE
    ]
    return problem.kind | {
        "stated R²": model.r2,
        "R²": ours,
        "best peer": others.idxmax(),
        "its R²": others.max(),
        "coverage": np.mean(held) if held else np.nan,
    }


def summary(found: pd.DataFrame) -> pd.Series:
    lead, error = found["R²"] - found["its R²"], found["stated R²"] - found["R²"]
    return pd.Series(
        {
            "problems": len(found),
            "median lead in R²": lead.median(),
            f"leads by {LOSS}": (lead > LOSS).mean(),
            f"trails by {LOSS}": (lead < -LOSS).mean(),
            "stated less true R², median": error.median(),
            "its 90th percentile": error.quantile(0.9),
            "coverage": found["coverage"].mean(),
        }
    ).round(3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count, first = (list(map(int, sys.argv[1:])) + [COUNT, 0][len(sys.argv) - 1 :])[:2]
    # Problems of one shape share their programs, so they run together.
    seeds = sorted(range(first, first + count), key=lambda seed: str(generate(seed).X.shape))
    results = pd.DataFrame(map(measure, seeds), pd.Index(seeds, name="seed"))
    for column in ("n", "dependence", "inputs", "signal", "noise"):
        table(results.groupby(column).apply(summary))
    table(summary(results).to_frame("all").T)
    table(results.loc[(results["R²"] - results["its R²"]).nsmallest(WORST).index])
