"""Time the core and three large jobs on whichever device is present: `python benchmarks/device.py`.

The core stands beside a NumPy baseline that stores the dictionary, and beside the device's
matrix-product rate. The large jobs are scaled down on a CPU.
"""

import itertools

import jax
import numpy as np
from timing import (
    accelerated,
    first_and_warm,
    header,
    index_error,
    once,
    peak_gigabytes,
    product_rate,
    row,
)

import jhofd

STEPS, SHRINKAGE = 100, 0.7


def stored_dictionary(X: np.ndarray, y: np.ndarray, degree: int) -> np.ndarray:
    """The published algorithm with every atom in memory: a BLAS product for each step."""
    n = len(y)
    powers = ((X - X.mean(0)) / X.std(0)).T[..., None] ** np.arange(degree + 1)
    bases = np.linalg.qr(powers)[0].astype(np.float32)
    atoms = [basis[:, 1:].T for basis in bases]
    for left, right in itertools.combinations(bases, 2):
        lower = np.hstack([left, right[:, 1:]])
        products = np.einsum("na,nb->nab", left[:, 1:], right[:, 1:]).reshape(n, -1)
        products -= lower @ np.linalg.solve(lower.T @ lower, lower.T @ products)
        atoms.append((products / np.linalg.norm(products, axis=0)).T)
    dictionary, residual = np.vstack(atoms), y - y.mean()
    for _ in range(STEPS):
        scores = dictionary @ residual
        best = abs(scores).argmax()
        residual -= SHRINKAGE * scores[best] * dictionary[best]
    return y - residual


def samples(p: int, n: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    problem, keys = jhofd.problems.sparse(p), jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.vmap(lambda key: problem.sample(key, n))(keys))


def time_core(rate: float, fits: int, p: int, n: int, degree: int) -> None:
    def predict(X: jax.Array, y: jax.Array) -> jax.Array:
        basis = jhofd.Polynomial(degree)
        return jhofd.core.greedy_hofd(X, y, basis=basis, steps=STEPS).predict(X)

    X, y = samples(p, n, fits)
    run = jax.jit(jax.vmap(predict))
    first, warm = first_and_warm(lambda: run(X, y))
    peak = peak_gigabytes()
    baseline = once(lambda: [stored_dictionary(*data, degree) for data in zip(X, y)])
    limit = fits * STEPS * n * (p * degree) ** 2 / rate
    row(
        f"{fits} x (n = {n}, p = {p}, L = {degree})",
        first,
        warm,
        peak,
        baseline / warm,
        warm / limit,
    )


def time_jobs(rate: float) -> None:
    count, (p, n) = (10_000, (20_000, 5000)) if accelerated() else (500, (2000, 2000))
    small, wide = jhofd.problems.sparse(10), jhofd.problems.sparse(p)
    X, y = jax.device_get(small.sample(0, 1000))
    times = first_and_warm(lambda: jhofd.fit(X, y, bootstrap=count, progress=False).indices())
    row(f"{count:,} bootstrap replicates, n = 1,000, p = 10", *times, peak_gigabytes(), "")

    options = {"method": "published", "basis": jhofd.Polynomial(5), "progress": False}
    times = first_and_warm(lambda: jhofd.replicate(small, n=700, replications=count, **options))
    row(f"{count:,} replications as published, n = 700, p = 10", *times, peak_gigabytes(), "")

    X, y = jax.device_get(wide.sample(0, n))
    models = []
    first, warm = first_and_warm(lambda: models.append(jhofd.fit(X, y, progress=False)), 1)
    error = index_error(dict(zip(models[0].terms, models[0].S)), wide.indices)
    note = f"{warm * rate / (n * (3 * p) ** 2):.1f} sweeps' products; index error {error:.3f}"
    row(f"fit, n = {n:,}, p = {p:,}", first, warm, peak_gigabytes(), note)


if __name__ == "__main__":
    rate = product_rate()
    print(f"float32 matrix product: {rate / 1e9:,.0f} GFLOP/s")
    header("job", "first call, s", "warm, s", "peak GB", "")
    time_jobs(rate)
    header("core fits", "first call, s", "warm, s", "peak GB", "NumPy / ours", "ours / products")
    time_core(rate, fits=64, p=10, n=700, degree=5)
    time_core(rate, fits=1, p=200, n=1000, degree=4)
