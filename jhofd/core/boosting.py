"""L2-boosting: one loop, whatever holds the dictionary."""

from collections.abc import Callable
from typing import Any, TypeVar

from jax import Array, lax

from .arrays import pytree

State = TypeVar("State")


@pytree
class Path:
    """Every step of a run. The first k entries are the run that stops at k."""

    atom: Any
    """The atom chosen, a pytree with a leading axis of steps."""
    step: Array
    """What was added to that unit atom's coefficient, (steps,)."""
    variance: Array
    """The residual variance after the step, (steps,)."""


def boost(
    choose: Callable[[State], tuple[Any, Array]],
    subtract: Callable[[State, Any, Array], tuple[State, Array]],
    residual: State,
    rates: Array,
) -> Path:
    """Take one greedy step for each shrinkage rate.

    `choose` gives the best unit atom and its inner product with the residual. `subtract` takes a
    multiple of an atom from the residual and gives the variance left.
    """

    def advance(residual: State, rate: Array) -> tuple[State, Path]:
        atom, score = choose(residual)
        step = rate * score
        residual, variance = subtract(residual, atom, step)
        return residual, Path(atom, step, variance)

    return lax.scan(advance, residual, rates)[1]
