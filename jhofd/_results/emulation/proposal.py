"""The runs to make next: those that most lower the kernel's variance where it matters."""

import numpy as np

from ..._runtime.integrals.copula import Copula, correlated, normal_points
from ...core.surrogates.kernel import Axes, Kernel
from .emulator import Emulator, Member
from .events import Event
from .integration import Integral, Tail
from .members import Linear, evaluate

# Runs are chosen among so many points, which also stand for the law.
CANDIDATES, MOST_RUNS = 1024, 256
# As a share of the kernel's variance: little enough to count as none, and enough to factor it.
NUGGET = 1e-10
STEP = 1e-4


def slopes(member: Member, X: np.ndarray) -> np.ndarray:
    """How much y moves with the kernel's own scale, at rows X of its columns."""
    z = member.mean.values(X)
    return abs(member.restored(z + STEP) - member.restored(z - STEP))


def most_informative(kernel: Kernel, X: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Some rows of X, each of which most lowers the weighted variance, given those before it."""
    # With these axes the kernel reads coordinates as they are, its own centres among them.
    one, n = np.ones(len(X)), kernel.centres.shape[1]
    points = np.hstack([kernel.centres, kernel.axes(X)])
    prior = evaluate(Kernel(Axes(one, one, one < 0, 0 * one, one), kernel.factors, points), points)
    known = np.linalg.solve(np.linalg.cholesky(prior[:n, :n] + NUGGET * np.eye(n)), prior[:n, n:])
    covariance = prior[n:, n:] - known.T @ known
    chosen: list[int] = []
    for _ in range(count):
        variance = covariance.diagonal().clip(0) + NUGGET
        gains = np.einsum("i,ij,ij->j", weights, covariance, covariance) / variance
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return chosen


def next_runs(
    emulator: Emulator, copula: Copula, count: int, event: Event | None, rng: np.random.Generator
) -> np.ndarray:
    """(inputs, count), standardised. Without a kernel to guide them, they are evenly spread."""
    inputs = np.arange(len(copula.correlation))
    scores = correlated(copula.correlation, normal_points(CANDIDATES, len(inputs), rng).T)
    for member in emulator.members:
        if isinstance(member.mean, Linear) and isinstance(kernel := member.mean.functions, Kernel):
            break
    else:
        return copula.at(scores[:, :count], inputs)
    if event:
        tail = Tail(Integral(emulator, copula), event)
        scores[tail.integral.inputs] = tail.near_limit(CANDIDATES).scores
    X = copula.at(scores, inputs)
    own = X[member.mean.columns]
    weights = np.ones(CANDIDATES) if event else slopes(member, own) ** 2
    return X.take(most_informative(kernel, own, weights, count), 1)
