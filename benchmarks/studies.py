"""Accuracy, interval coverage and replications a second: `python benchmarks/studies.py`."""

import jax
from timing import accelerated, first_and_warm, header, row, table

import jhofd
from jhofd import problems

PROBLEMS = {
    "Ishigami": problems.ishigami(),
    "Ishigami, dependent and noisy": problems.ishigami(0.5, noise=0.5),
    "Li-Rabitz, noisy": problems.li_rabitz(noise=0.3),
    "sparse": problems.sparse(10),
}
GRID = {"n": [300, 1000], "replications": 100, "progress": False}
PUBLISHED = {"method": "published", "basis": jhofd.Polynomial(6)}
METHODS = {"default": {}, "as published": PUBLISHED, "with EBIC stop": PUBLISHED | {"stop": "ebic"}}


def throughput() -> None:
    header("replications a second, n = 700, p = 10", "replicate", "Python loop", "ratio")
    problem, basis, count = PROBLEMS["sparse"], jhofd.Polynomial(5), 4096 if accelerated() else 512
    sample = jax.jit(lambda key: problem.sample(key, 700))
    keys = list(jax.random.split(jax.random.key(0), 50))
    published = jax.jit(lambda X, y: jhofd.core.greedy_hofd(X, y, basis=basis).indices(X))
    for name, options, one in [
        ("as published, L = 5", {"method": "published", "basis": basis}, published),
        ("default", {}, lambda X, y: jhofd.fit(X, y, progress=False).S),
    ]:

        def together(options: dict = options) -> object:
            return jhofd.replicate(problem, n=700, replications=count, progress=False, **options)

        def loop(one: object = one) -> object:
            return [jax.device_get(one(*sample(key))) for key in keys]

        fast, slow = count / first_and_warm(together, 1)[1], len(keys) / first_and_warm(loop, 1)[1]
        row(name, fast, slow, fast / slow)


if __name__ == "__main__":
    throughput()
    table(jhofd.replicate(PROBLEMS, method=METHODS, **GRID).performance())
    for reference in (None, 20_000):
        study = jhofd.replicate(PROBLEMS, bootstrap=200, reference=reference, **GRID)
        print(f"\n95% intervals of indices over 0.02, with {reference or 0:,} reference rows")
        table(study.performance(smallest=0.02).filter(regex="coverage|width|index_error"))
