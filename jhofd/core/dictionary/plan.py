"""The static sizes of a default fit. Each distinct plan compiles once."""

from dataclasses import dataclass

from jax.sharding import Mesh

from ..bases.families import Basis
from ..config import Config


@dataclass(frozen=True)
class Plan:
    """What the estimator may use, chosen from the table's shape and kinds but not from y."""

    config: Config
    order: int
    family: Basis | None
    """A numeric input's functions, if not the default splines."""
    splines: int
    """B-splines for a numeric input."""
    functions: int
    """For any input, the constant included."""
    levels: int
    """The most categories in an input."""
    truncation: int
    """Hyperbolic truncation: an interaction's atoms have ranks that multiply to at most this."""
    category_truncation: int
    """The same where an input is a category, whose ranks say nothing of smoothness."""
    screened: tuple[int, ...]
    """For pairs, then triples: how many functions of each input the search for terms multiplies."""
    budget: int
    """Array elements in one block of work."""
    mesh: Mesh | None = None
    """The devices that share the tiles of a sweep."""
