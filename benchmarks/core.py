"""The published core beside NumPy and the device's matrix product: `python benchmarks/core.py`."""

import itertools

import jax
import numpy as np
from timing import first_and_warm, header, once, peak_gigabytes, product_rate, row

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


if __name__ == "__main__":
    rate = product_rate()
    print(f"float32 matrix product: {rate / 1e9:,.0f} GFLOP/s")
    header("core fits", "first call, s", "warm, s", "peak GB", "NumPy / ours", "ours / products")
    time_core(rate, fits=64, p=10, n=700, degree=5)
    time_core(rate, fits=1, p=200, n=1000, degree=4)
