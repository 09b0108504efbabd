"""The static sizes of a default fit. Each distinct plan compiles once."""

from dataclasses import dataclass
from typing import NamedTuple

from jax.sharding import Mesh


@dataclass(frozen=True)
class Plan:
    """What the estimator may use, chosen from the table's shape and kinds but not from y."""

    order: int
    splines: int
    """B-splines for a numeric input."""
    size: int
    """Functions for any input, the constant included: `splines`, or the most categories."""
    levels: int
    """The most categories in an input."""
    reach: int
    """An interaction may use the atoms whose functions' ranks multiply to at most this."""
    screened: tuple[int, ...]
    """For pairs, then triples: how many functions of each input the search for terms multiplies."""
    budget: int
    """Array elements in one block of work."""
    mesh: Mesh | None = None
    """The devices that share the tiles of a sweep."""


class Capacity(NamedTuple):
    """Slots in the fixed-shape arrays. Spare slots change no result, and too few are reported."""

    terms: int
    atoms: int
    """Columns of the refit."""
    span: int
    """Those columns and the ones that HOGS projects on."""
