"""An estimator is written once, as stages and loops, and a runner decides how they are compiled.

The runner here traces them all into the caller's program, in arrays of a fixed capacity. The
host's runner compiles each stage on its own, loops in Python, and grows the arrays as needed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from jax import lax

from .arrays import Leaf, full_precision

T = TypeVar("T")
P = ParamSpec("P")


class Capacity(NamedTuple):
    """Slots in the fixed-shape arrays. Spare slots change no result, and too few are reported."""

    terms: int = 64
    atoms: int = 512
    """Columns of the refit."""
    heads: int = 256
    """Atoms that interactions may be projected on."""


def stage(static: int = 0, effort: int = 2) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Mark a pure function of arrays, whose first `static` arguments are hashable settings.

    `effort` is how hard a CPU's compiler should optimise it: 0 if it does so little work that its
    compilation is what counts, and 1 if its work does not grow with the rows.
    """

    def mark(function: Callable[P, T]) -> Callable[P, T]:
        marked = full_precision(function)
        marked.static, marked.effort = static, effort  # type: ignore[attr-defined]
        return marked

    return mark


class Runner:
    """Runs stages inside one trace. Code between stages only passes arrays along."""

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        """The stage, ready to call."""
        return function

    def loop(self, step: Callable[[T], T], state: T) -> T:
        """Repeat `step` while the state is `busy`."""
        return lax.while_loop(lambda state: state.busy, step, state)  # type: ignore[attr-defined]

    def when(
        self, condition: Leaf, step: Callable[[T], T], otherwise: Callable[[T], T], state: T
    ) -> T:
        """Take one step or the other."""
        return lax.cond(condition, step, otherwise, state)

    def grow(self, kind: str, needed: Leaf) -> bool:
        """Make room for so many slots of one kind, if possible. Says whether anything changed."""
        return False

    def slots_for(self, used: Leaf) -> int:
        """Enough slots for the heads that this mask marks."""
        return self.capacity.heads

    def after_round(self, state: T, trace: Any) -> T:
        """Look at a finished round, and give the state to go on from."""
        return state
