"""Fits a sparse polynomial expansion to runs, and validates it."""

from dataclasses import replace

import jax
import numpy as np

from .._results.emulation.emulator import Member
from .._results.emulation.members import INPUTS, Linear, evaluate, padded
from .._runtime.programs import Program
from ..core.arrays import take
from ..core.surrogates.chaos import DEGREE, Chaos, recurrences, select_each
from .runs import WIDENING, Candidate, Runs

ATOMS, ORDER, FOLDS = 1024, 4, 10
# Runs are padded to one of these sizes, each with its most steps.
STEPS = {128: 64, 512: 128}
# At most this share of the runs is spent on atoms.
FULLEST = 0.6
# A factor of degree d has a prior probability in proportion to d^-POWER exp(-DECAY d).
POWER, DECAY = 2.0, 0.1
POINTS = 4096
# The polynomials go on for this share of an input's range past its ends.
OVERHANG = 0.05

_recurrences = Program(recurrences)
_select = Program(select_each, static=1)


def dictionary(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest atoms' degrees, (ATOMS or fewer, inputs), and minus their log priors.

    An input is in an atom with the probability that `shares` gives it.
    """
    degree = np.arange(1, DEGREE + 1)
    degrees, cost = np.zeros((1, 0), int), np.zeros(1)
    for share in shares:
        own = np.r_[0, POWER * np.log(degree) + DECAY * degree - np.log(share)]
        full = (degrees > 0).sum(1) == ORDER
        cost = np.where(full[:, None] & (own != 0), np.inf, cost[:, None] + own).ravel()
        kept = np.argsort(cost, kind="stable")[: min(ATOMS, np.isfinite(cost).sum())]
        degrees, cost = np.c_[degrees[kept // (DEGREE + 1)], kept % (DEGREE + 1)], cost[kept]
    return degrees, cost


def _even(x: np.ndarray) -> np.ndarray:
    """A stand-in for an unknown law: the runs' few levels, or else their range, evenly."""
    levels = np.unique(x)
    if len(levels) <= DEGREE:
        return np.resize(levels, POINTS)
    return np.linspace(levels[0], levels[-1], POINTS)


def fit_polynomials(
    runs: Runs, law: np.ndarray | None, shares: np.ndarray, logged: bool
) -> Candidate:
    """Of y or of its log, orthonormal under the rows `law`, (columns, m), if there are any."""
    count, n = runs.X.shape
    law = np.stack(list(map(_even, runs.X))) if law is None else law
    low, high = np.hstack([law, runs.X]).min(1), np.hstack([law, runs.X]).max(1)
    ends = np.c_[low, high] + np.outer(high - low, [-OVERHANG, OVERHANG])
    points = padded(law[:, np.arange(POINTS) % law.shape[1]].astype(float), INPUTS)
    degrees, cost = dictionary(shares)
    inputs = np.argsort(-degrees, 1, kind="stable")[:, :ORDER]
    degrees = np.take_along_axis(degrees, inputs, 1)
    scale = replace(runs.logarithm, power=0.0 if logged else 1.0)
    z = scale.forward(runs.y)

    size = min(size for size in STEPS if size >= n)
    # The last fold holds out nothing.
    fitted = np.vstack([~runs.folds(FOLDS), np.ones(n, bool)])
    with jax.enable_x64(True):
        means, recurrence = jax.device_get(_recurrences(points, np.full(POINTS, 1 / POINTS)))
        every = Chaos(means[:count], recurrence[:count], ends, inputs, degrees)
        atoms = np.pad(evaluate(every, runs.X), ((0, ATOMS - len(cost)), (0, size - n)))
        table = np.pad(np.vstack([z, fitted]), ((0, 0), (0, size - n)))
        paths = _select(STEPS[size], atoms, np.resize(cost, ATOMS), table[0], table[1:])
    paths = jax.tree.map(lambda leaf: np.asarray(leaf)[:, : int(FULLEST * n)], paths)

    predictions = np.cumsum(paths.step[..., None] * paths.atom.values[..., :n], 1)
    validated = runs.error(scale.inverse((predictions * ~fitted[:, None]).sum(0)))
    # The runs may not reach where high degrees grow, but the coefficients' variance shows it.
    path, used = take(paths, -1), np.arange(1, len(validated) + 1)
    leverage = np.cumsum((path.atom.recipe**2).sum(1))
    fitting = runs.error(scale.inverse(predictions[-1]))
    errors = np.maximum(validated, fitting * n / (n - used) * (1 + leverage))
    kept = int(np.nanargmin(errors[1:])) + 2

    recipes, chosen = path.atom.recipe[:kept, :kept], path.atom.atom[:kept]
    functions = replace(every, inputs=every.inputs[chosen], degrees=every.degrees[chosen])
    mean = Linear(runs.columns, functions, 0.0, path.step[:kept] @ recipes)

    def draw(draws: int, rng: np.random.Generator) -> Linear:
        # The residuals are taken to be as large as validation found, not as small as they look.
        variance = path.variance[kept - 1] * errors[kept - 1] / (fitting[kept - 1] or 1)
        deviations = WIDENING * np.sqrt(variance) * rng.standard_normal((draws, kept)) @ recipes
        return replace(mean, coefficients=mean.coefficients + deviations)

    return Candidate(Member(1.0, mean, scale), float(errors[kept - 1]), draw)
