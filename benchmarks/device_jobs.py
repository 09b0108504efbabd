"""The parts of `device.py`, one to a process: `[--tiny] JOB`, or `[--tiny] results FILE`."""

import sys
from collections.abc import Callable

import jax
import numpy as np
from sklearn.datasets import load_diabetes
from timing import accelerated, first_and_warm, header, index_error, once, peak_gigabytes, row

import jhofd
from jhofd import problems

TINY = "--tiny" in sys.argv
COUNT = 16 if TINY else 10_000


def sample(p: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Drawn on the CPU, so that every device is given the same rows."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(problems.sparse(p).sample(0, n))


def report(job: str, first: float, warm: float, aim: str, note: str = "") -> None:
    header("job", "first call, s", "warm, s", "aim on an H100", "peak GB", "note")
    row(job, first, warm, aim, peak_gigabytes(), note)


def first_call() -> None:
    X, y = sample(10, 1000)
    times = first_and_warm(lambda: jhofd.fit(X, y).S)
    report("fit, n = 1,000, p = 10", *times, "first call in 5 s")


def replicates() -> None:
    X, y = load_diabetes(return_X_y=True)
    times = first_and_warm(lambda: jhofd.fit(X, y, bootstrap=COUNT, progress=False).indices(), 1)
    report(f"{COUNT:,} bootstrap replicates of the diabetes table", *times, "5 s")


def time_study(name: str, aim: str, **options: object) -> None:
    problem, options = problems.sparse(10), options | {"replications": COUNT, "progress": False}
    times = first_and_warm(lambda: jhofd.replicate(problem, n=700, **options), 1)
    report(f"{COUNT:,} replications {name}, n = 700, p = 10", *times, aim)


def replications() -> None:
    time_study("of the default estimator", "5 s")


def published() -> None:
    time_study("as published", "", method="published", basis=jhofd.Polynomial(5))


def shapley() -> None:
    X, y = sample(10 if TINY else 1000, 1000 if TINY else 5000)
    # A model keeps its conditional indices, so each call is timed on a new one.
    times = [once(jhofd.fit(X, y, progress=False).sensitivity) for _ in range(2)]
    report(f"Shapley effects of {X.shape[1]:,} inputs", *times, "1 s")


def wide() -> None:
    (p, n), models = (200, 500) if TINY else (50_000, 5000), []
    X, y = sample(p, n)
    times = first_and_warm(lambda: models.append(jhofd.fit(X, y, progress=False)), 1)
    error = index_error(dict(zip(models[0].terms, models[0].S)), problems.sparse(p).indices)
    report(f"fit, n = {n:,}, p = {p:,}", *times, "10 s", f"index error {error:.3f}")


def results(path: str) -> None:
    """Save what each kind of job gives, in shapes that do not depend on what was selected."""
    X, y = sample(10, 1000)
    model = jhofd.fit(X, y, bootstrap=50, progress=False)
    found = {
        "predictions": model.predict(X) / y.std(),
        "importance, with intervals": model.importance().sort_index().to_numpy(float),
        "conditional indices": model.sensitivity().sort_index()[["first", "shapley"]].to_numpy(),
    }

    def totals(X: np.ndarray, y: np.ndarray, **options: object) -> np.ndarray:
        return jhofd.fit(X, y, progress=False, **options).importance()["total"].sort_index()

    def means(**options: object) -> np.ndarray:
        study = jhofd.replicate(problems.sparse(10), n=700, replications=16, **options)
        return study.summary()["mean"][study.truth.index]

    larger: dict[str, Callable[[], np.ndarray]] = {
        "a reference": lambda: totals(X, y, reference=sample(10, 20_000)[0]),
        "a yes-or-no output": lambda: totals(X, y > np.median(y)),
        "screened pairs": lambda: totals(*sample(300, 2000)),
        "a study": means,
        "a study as published": lambda: means(method="published", progress=False),
    }
    np.savez(path, **found, **({} if TINY else {name: job() for name, job in larger.items()}))


if __name__ == "__main__":
    name, *rest = (argument for argument in sys.argv[1:] if argument != "--tiny")
    if not (accelerated() or TINY or name == "results"):
        sys.exit("JAX finds no accelerator: install the cuda extra, or pass --tiny")
    globals()[name](*rest)
