"""Runs the core's stages as programs of their own, so that most serve tables of every shape."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..core.adaptive.planning import ladder
from ..core.arrays import Leaf
from ..core.stages import Capacity, Runner
from .planning import FIRST_CAPACITY, grown
from .programs import Program

T = TypeVar("T")
P = ParamSpec("P")


@functools.cache
def program(stage: Any) -> Program:
    """A stage's compiled programs."""
    return Program(stage, stage.static, effort=stage.effort)


class Rehearsal(Runner):
    """Goes through the stages once on shapes alone, which sets them all compiling side by side."""

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        return program(function).shapes  # type: ignore[return-value]

    def loop(self, step: Callable[[T], T], state: T) -> T:
        return step(state)

    def when(self, condition: Leaf, step: Callable[[T], T], otherwise: Any, state: T) -> T:
        return step(state)


class HostRunner(Runner):
    """Loops in Python, and grows the arrays when a fit needs more."""

    def __init__(
        self,
        capacity: Capacity,
        on_growth: Callable[[Capacity], object],
        on_round: Callable[[Any, Any], Any],
    ) -> None:
        super().__init__(capacity)
        self._on_growth, self._on_round = on_growth, on_round
        self._fewest_atoms = min(capacity.atoms, FIRST_CAPACITY.atoms)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        return program(function)  # type: ignore[return-value]

    def loop(self, step: Callable[[T], T], state: T) -> T:
        while np.asarray(state.busy):  # type: ignore[attr-defined]
            state = step(state)
        return state

    def when(self, condition: Leaf, step: Callable[[T], T], otherwise: Any, state: T) -> T:
        return (step if np.asarray(condition) else otherwise)(state)

    def grow(self, kind: str, needed: Leaf) -> bool:
        before = self.capacity
        # A refit's time grows as the cube of its slots, so those shrink again when they can.
        least = before._replace(atoms=self._fewest_atoms) if kind == "atoms" else before
        self.capacity = grown(least, least._replace(**{kind: int(np.asarray(needed))}))
        if self.capacity != before:
            self._on_growth(self.capacity)
        return self.capacity != before

    def slots_for(self, used: Leaf) -> int:
        return ladder(int(np.asarray(used).sum()), self.capacity.terms)

    def after_round(self, state: T, trace: Any) -> T:
        return self._on_round(state, trace)
