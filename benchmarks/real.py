"""What users wait for, beside peers: `python benchmarks/real.py [FOLDER]`.

First a whole script, from its launch to its printed result. Then real tables: each file of FOLDER,
whose last column is its output, or else the tables that scikit-learn ships. It needs scikit-learn
and SALib, and adds the EBM of `interpret-core` if that is installed.
"""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from timing import first_and_warm, header, once, row

import jhofd

TABLE = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.random((1000, 10))
y = np.sin(3 * X[:, 0] * X[:, 1]) + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3] + rng.normal(0, 0.1, 1000)
"""
SCRIPTS = {
    "jhofd": "import jhofd; print(jhofd.fit(X, y))",
    "SALib's HDMR": """
from SALib.analyze import hdmr
problem = {"num_vars": 10, "names": list("abcdefghij"), "bounds": [[0, 1]] * 10}
print(hdmr.analyze(problem, X, y, K=1)["S"])
""",
}
RUNS, FOLDS, REPLICATES = 3, 3, 200


def whole_scripts() -> None:
    def seconds(script: str, cache: Path) -> float:
        env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        options = {"env": env | {"JHOFD_CACHE": str(cache)}, "check": True, "capture_output": True}
        return once(lambda: subprocess.run([sys.executable, "-c", TABLE + script], **options))

    header("whole script, n = 1,000, p = 10", "first run ever, s", "later runs, s")
    for name, script in SCRIPTS.items():
        with tempfile.TemporaryDirectory() as folder:
            caches = [Path(folder, str(run)) for run in range(RUNS)]
            row(name, *(statistics.median(seconds(script, c) for c in caches) for _ in range(2)))


def tables(folder: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    if folder is None:
        yield "diabetes", datasets.load_diabetes(as_frame=True).frame
        yield "breast cancer", datasets.load_breast_cancer(as_frame=True).frame
        yield "wine's alcohol", datasets.load_wine(as_frame=True).frame.iloc[:, ::-1]
    else:
        yield from ((path.stem, jhofd.read_table(path)) for path in sorted(Path(folder).iterdir()))


def methods() -> dict[str, Callable[[pd.DataFrame, np.ndarray], Any]]:
    trees = {"interaction_cst": "pairwise", "max_iter": 500, "early_stopping": False}
    found = {
        "jhofd": lambda X, y: jhofd.fit(X, y, progress=False),
        "500 pairwise trees": lambda X, y: HistGradientBoostingRegressor(**trees).fit(X, y),
    }
    if importlib.util.find_spec("interpret"):
        from interpret.glassbox import ExplainableBoostingRegressor

        found["EBM, one bag"] = lambda X, y: ExplainableBoostingRegressor(outer_bags=1).fit(X, y)
    return found


def cross_validated_r2(fit: Callable, X: pd.DataFrame, y: np.ndarray) -> float:
    scores = []
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(X):
        # The folds treat the rows as independent, so their order is no clue either.
        train = np.random.default_rng(0).permutation(train)
        scores.append(r2_score(y[test], fit(X.iloc[train], y[train]).predict(X.iloc[test])))
    return float(np.mean(scores))


def real_table(name: str, table: pd.DataFrame) -> None:
    table = table.dropna().drop_duplicates().rename(columns=str)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    name = f"{name}, {len(X):,} x {X.shape[1]}"
    for method, fit in methods().items():
        times = first_and_warm(lambda fit=fit: fit(X, y), 1)
        row(name, method, *times, cross_validated_r2(fit, X, y))
    times = first_and_warm(lambda: jhofd.fit(X, y, bootstrap=REPLICATES, progress=False), 1)
    row(name, f"jhofd, {REPLICATES} replicates", *times, "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    whole_scripts()
    header("table", "method", "first call, s", "warm, s", "cross-validated R²")
    for named in tables(next(iter(sys.argv[1:]), None)):
        real_table(*named)
