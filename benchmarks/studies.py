"""Accuracy, interval coverage and replications a second: `python benchmarks/studies.py`."""

import jax
import numpy as np
from timing import accelerated, first_and_warm, header, row

import jhofd
from jhofd import problems

SAMPLES, REPLICATES = 100, 200
CASES = {
    "Ishigami, n = 300": (problems.ishigami(), 300),
    "Ishigami, dependent and noisy, n = 1,000": (problems.ishigami(0.5, noise=0.5), 1000),
    "Li-Rabitz, noisy, n = 300": (problems.li_rabitz(noise=0.3), 300),
    "sparse, p = 10, n = 1,000": (problems.sparse(10), 1000),
}


def accuracy() -> None:
    header("summed index error / false terms", "default", "as published", "as published, EBIC stop")
    published = {"method": "published", "basis": jhofd.Polynomial(6)}
    for name, (problem, n) in CASES.items():
        cells = []
        for options in ({}, published, published | {"stop": "ebic"}):
            study = jhofd.replicate(problem, n=n, replications=SAMPLES, progress=False, **options)
            error = study.draws().sub(study.summary()["truth"]).abs().sum(axis=1).mean()
            inputs = study.table["term"].astype(str).str.split(":").map(set)
            true = [set(label.split(":")) for label in study.truth.index]
            false = sum(not any(term <= whole for whole in true) for term in inputs) / SAMPLES
            cells.append(f"{error:.3f} / {false:.1f}")
        row(name, *cells)


def coverage() -> None:
    header("95% intervals", "reference rows", "coverage", "width / needed", "summed index error")
    for name, (problem, n) in CASES.items():
        terms = [term for term, S in problem.indices.items() if abs(S) > 0.02]
        truth = np.array([problem.indices[term] for term in terms])
        for rows in (0, 50_000):
            found = []
            for seed in range(SAMPLES):
                reference = problem.sample(SAMPLES + seed, rows)[0] if rows else None
                options = {"bootstrap": REPLICATES, "seed": seed, "progress": False}
                model = jhofd.fit(*problem.sample(seed, n), reference=reference, **options)
                table = model.indices().reindex(list(map(model.label, terms)), fill_value=0)
                found.append(table[["low", "S", "high"]])
            low, S, high = np.moveaxis(found, -1, 0)
            held = ((low <= truth) & (truth <= high)).mean()
            width = np.mean((high - low).mean(0) / (2 * 1.96 * np.sqrt(((S - truth) ** 2).mean(0))))
            row(name, f"{rows:,}", float(held), float(width), float(abs(S - truth).sum(1).mean()))


def throughput() -> None:
    header("replications a second, n = 700, p = 10", "replicate", "Python loop", "ratio")
    problem, basis, looped = problems.sparse(10), jhofd.Polynomial(5), 50
    count = 4096 if accelerated() else 512
    sample = jax.jit(lambda key: problem.sample(key, 700))
    keys = list(jax.random.split(jax.random.key(0), looped))
    published = jax.jit(lambda X, y: jhofd.core.greedy_hofd(X, y, basis=basis).indices(X))
    for name, options, one in [
        ("as published, L = 5", {"method": "published", "basis": basis}, published),
        ("default", {}, lambda X, y: jhofd.fit(X, y, progress=False).S),
    ]:

        def together(options: dict = options) -> object:
            return jhofd.replicate(problem, n=700, replications=count, progress=False, **options)

        def loop(one: object = one) -> object:
            return [jax.device_get(one(*sample(key))) for key in keys]

        fast, slow = count / first_and_warm(together, 1)[1], looped / first_and_warm(loop, 1)[1]
        row(name, fast, slow, fast / slow)


if __name__ == "__main__":
    throughput()
    accuracy()
    coverage()
