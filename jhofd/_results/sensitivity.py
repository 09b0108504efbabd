"""Evaluates a fit and its replicates on a measure's rows, for the conditional analysis."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from .._data.columns import Encoding
from .._data.measure import Measure
from .._runtime.conditional.analysis import Conditional, Function, conditional_indices
from .._runtime.programs import Program
from ..core.analysis.resampling import replicate_key, reweighted
from .components import Bootstrap, Surrogate

# With so many, an interval's width is known to about a twentieth.
MOST_REPLICATES = 200


@Program
def _weights(
    weights: jax.Array, clusters: jax.Array | None, seed: jax.Array, number: jax.Array
) -> jax.Array:
    return reweighted(weights, replicate_key(seed, number), clusters)


def _on_rows(surrogate: Surrogate, explained: float, measure: Measure) -> Function:
    source = {i: k for k, copies in enumerate(measure.sources) for i in copies}
    X = measure.X[[source[i] for i in surrogate.columns.tolist()]]
    # In the output's own units, squares could overflow.
    components = replace(surrogate, scale=1.0).components(X)
    return Function(components.sum(0), surrogate.terms, components, explained)


def conditional_of(
    encoding: Encoding,
    surrogate: Surrogate,
    explained: float,
    bootstrap: Bootstrap | None,
    measure: Measure,
    player: np.ndarray,
) -> Conditional:
    """The conditional indices of a surrogate that has the share `explained` of the variance."""

    def replicates() -> Iterator[tuple[np.ndarray, Function]]:
        assert bootstrap is not None
        for k, number in enumerate(bootstrap.numbers[:MOST_REPLICATES]):
            key = np.uint32(bootstrap.seed), np.uint32(number)
            weights = np.asarray(_weights(measure.weights, measure.clusters, *key), float)
            yield weights, _on_rows(bootstrap.replicate(k), bootstrap.S[k].sum(), measure)

    categorical = np.isin(np.arange(len(encoding.names)), list(encoding.levels))
    on_rows = partial(_on_rows, surrogate, explained)
    drawn = replicates if bootstrap else None
    return conditional_indices(measure, categorical, player, on_rows(measure), drawn, on_rows)
