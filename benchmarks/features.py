"""Time every feature through every interface: `python benchmarks/features.py [small] [large]`.

The jobs of one size share a process, so a first call compiles only what earlier rows did not.
"""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from timing import first_and_warm, header, peak_gigabytes, row

import jhofd
from jhofd._io.report import render_report
from jhofd.sklearn import HOFDRegressor

SIZES = {"small": (800, 8), "large": (20_000, 60)}
CURVE, OUTPUTS = 200, 10


def table(n: int, p: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Dependent inputs, one skewed and one categorical, and a noisy output with two pairs."""
    rng = np.random.default_rng(seed)
    z = 0.6 * rng.standard_normal((n, 1)) + 0.8 * rng.standard_normal((n, p))
    y = np.cos(z[:, 0]) + z[:, 1] / 2 + z[:, 2] * np.tanh(z[:, 3]) + (z[:, 4] > 0) * z[:, 0]
    X = pd.DataFrame(z).add_prefix("x")
    X["x1"], X["x4"] = np.exp(z[:, 1] / 2), np.array(list("abcd"))[np.digitize(z[:, 4], [-1, 0, 1])]
    return X, y + 0.5 * rng.standard_normal(n)


def drawn(plot: Callable, *arguments: object) -> Callable[[], None]:
    def draw() -> None:
        figure = Figure()
        plot(*arguments, ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return draw


def time_size(n: int, p: int, folder: Path) -> None:
    def time(name: str, run: Callable[[], object], repeats: int = 3) -> float:
        first, warm = first_and_warm(run, repeats)
        row(name, first, warm, peak_gigabytes())
        return warm

    def fit(y: object, **options: object) -> jhofd.Model:
        return jhofd.fit(X, y, progress=False, **options)

    def command(*arguments: object) -> Callable[[], object]:
        line = [sys.executable, "-m", "jhofd", *map(str, arguments)]
        cache = {"JHOFD_CACHE": tempfile.mkdtemp(dir=folder)}
        return lambda: subprocess.run(line, check=True, capture_output=True, env=os.environ | cache)

    (X, y), reference, rng = table(n, p, 0), table(200_000, p, 1)[0], np.random.default_rng(2)
    gaps = rng.random(X.shape) < 0.1
    header(f"n = {n:,}, p = {p}", "first call, s", "warm, s", "peak GB so far")
    time("fit", lambda: fit(y))
    time("fit with weights", lambda: fit(y, weights=np.linspace(1, 3, n)))
    time("fit with a reference of 200,000 rows", lambda: fit(y, reference=reference))
    time("fit with 1,000 bootstrap replicates", lambda: fit(y, bootstrap=1000), 1)
    time("fit of a yes-or-no output", lambda: fit(y > 1))
    time("fit with gaps", lambda: jhofd.fit(X.mask(gaps), y, missing="keep", progress=False))
    time("fit with order=3", lambda: fit(y, order=3))
    times = np.linspace(0, 3, CURVE)
    curve = np.sin(times + X[["x5"]].to_numpy()) + np.outer(X["x6"] * X["x7"], times)
    time(f"a curve of {CURVE} outputs", lambda: fit(curve), 1)
    Y = y[:, None] + rng.standard_normal((n, OUTPUTS))
    time(f"{OUTPUTS} noisy outputs in one fit", lambda: fit(Y), 1)

    model, saved = fit(y, bootstrap=200), folder / "model.jhofd"
    time("indices and importance", lambda: (model.indices(), model.importance()))
    time("group indices", lambda: model.group_indices({"a": X.columns[:3], "b": X.columns[3:]}))
    time("sensitivity, of a new fit", lambda: fit(y).sensitivity())
    time("predict", lambda: model.predict(X))
    time("components", lambda: model.components(X))
    time("save", lambda: model.save(saved))
    time("load", lambda: jhofd.load(saved))
    time("plot.indices", drawn(jhofd.plot.indices, model))
    time("plot.main_effect", drawn(jhofd.plot.main_effect, model, "x0", X))
    time("plot.interaction", drawn(jhofd.plot.interaction, model, "x2:x3", X))
    time("plot.pair_matrix", drawn(jhofd.plot.pair_matrix, model))
    time("plot.path", drawn(jhofd.plot.path, model))
    time("plot.predictions", drawn(jhofd.plot.predictions, model, X, y))
    time("report", lambda: render_report(model, X, y), 1)
    time("scikit-learn fit and predict", lambda: HOFDRegressor().fit(X, y).predict(X))

    X.assign(y=y).to_csv(data := folder / "table.csv", index=False)
    time("jhofd --help", command("--help"), 1)
    time("jhofd fit", command("fit", data, "--target", "y"), 1)
    time("jhofd predict", command("predict", saved, data), 1)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            time_size(*SIZES[size], Path(scratch))
