"""A sparse polynomial expansion: boosting, atom by atom, on a dictionary kept orthogonal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..arrays import Leaf, divide, pytree
from ..bases.families import Polynomial
from ..boosting import Path, boost

DEGREE = 14
FAMILY = Polynomial(DEGREE)
# An atom with less than this share of its square outside the chosen ones' span adds nothing.
SPANNED = 1e-10


@pytree
class Chaos:
    """Products of polynomials that are orthonormal under each input's own law."""

    mean: Leaf
    """(inputs,)."""
    recurrence: Leaf
    """(inputs, DEGREE, 3)."""
    ends: Leaf
    """(inputs, 2): the polynomials stay level beyond these."""
    inputs: Leaf
    """(atoms, order)."""
    degrees: Leaf
    """(atoms, order); degree zero is the constant."""

    def features(self, X: Array, count: Array | None = None) -> Array:
        """The atoms, (atoms, m), at encoded rows X (inputs, m)."""
        inside = X.clip(self.ends[:, :1], self.ends[:, 1:])
        values = jax.vmap(FAMILY.functions)((self.mean, self.recurrence), inside)
        values = jnp.concatenate([jnp.ones_like(X)[:, None], values], 1)
        return values[self.inputs, self.degrees].prod(1)


def recurrences(points: Array, weights: Array) -> tuple[Array, ...]:
    """Each input's `mean` and `recurrence` under points (inputs, m) with weights (m,)."""
    return jax.vmap(FAMILY.adapt, (0, None))(points, weights)


class Direction(NamedTuple):
    """What an atom adds to those before it, with unit length on the rows that are fitted."""

    atom: Array
    values: Array
    """(n,), on the rows held out too."""
    recipe: Array
    """(steps,): its coefficients on the atoms chosen so far."""


class _State(NamedTuple):
    residual: Array
    products: Array
    """(atoms,): each one's inner product with the residual."""
    squares: Array
    """(atoms,): each one's squared length outside the span of the chosen ones."""
    chosen: Direction
    taken: Array


def select(steps: int, atoms: Array, cost: Array, y: Array, fitted: Array) -> Path:
    """Orthogonal least squares on the rows that `fitted` marks with one, from the constant atom 0.

    Each step takes the atom whose gain in log likelihood most exceeds its `cost`, minus the log of
    its prior probability. `atoms` is (atoms, n).
    """
    whole, n = atoms**2 @ fitted, fitted.sum()

    def choose(state: _State) -> tuple[Direction, Array]:
        fresh = state.squares > SPANNED * whole
        share = divide(state.products**2, state.squares * (state.residual @ state.residual))
        gain = -(n - state.taken) / 2 * jnp.log1p(-share.clip(max=1 - SPANNED))
        atom = jnp.where(state.taken > 0, jnp.where(fresh, gain - cost, -jnp.inf).argmax(), 0)
        values, recipe = atoms[atom], (jnp.arange(steps) == state.taken).astype(y.dtype)
        for _ in range(2):  # once more, for what rounding left
            along = state.chosen.values @ (values * fitted)
            values, recipe = (
                values - along @ state.chosen.values,
                recipe - along @ state.chosen.recipe,
            )
        scale = jnp.where(fresh[atom], divide(1.0, jnp.sqrt(values**2 @ fitted)), 0)
        return Direction(atom, values * scale, recipe * scale), scale * values @ state.residual

    def subtract(state: _State, new: Direction, step: Array) -> tuple[_State, Array]:
        along, residual = atoms @ (new.values * fitted), state.residual - step * new.values * fitted
        chosen = jax.tree.map(lambda all, one: all.at[state.taken].set(one), state.chosen, new)
        products, squares = state.products - step * along, state.squares - along**2
        return _State(residual, products, squares, chosen, state.taken + 1), residual @ residual / n

    none = Direction(
        jnp.zeros(steps, int),
        jnp.zeros((steps, len(y)), y.dtype),
        jnp.zeros((steps, steps), y.dtype),
    )
    start = _State(y * fitted, atoms @ (y * fitted), whole, none, jnp.zeros((), int))
    return boost(choose, subtract, start, jnp.ones(steps, y.dtype))


def select_each(steps: int, atoms: Array, cost: Array, y: Array, folds: Array) -> Path:
    """`select` for each row of `folds`."""
    return jax.vmap(lambda fitted: select(steps, atoms, cost, y, fitted))(folds)
