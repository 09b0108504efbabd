"""A test problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from .._runtime.integrals.pairs import from_subsets
from .checks import check_count, check_noise
from .conditional import MOST_INPUTS, Closed, by_pairs
from .sampling import Term
from .truth import Components

if TYPE_CHECKING:
    import pandas as pd

    from ..law import Law


@dataclass(frozen=True, eq=False)
class Problem:
    """The model Y = function(X) + noise, with the law of X. Hashable, so it can be static in jit.

    Attributes:
        name: A short label.
        names: The names of the p inputs.
        inputs: `inputs(key, n)` draws X, (n, p). Pure JAX, with n static.
        function: `function(X)` maps (n, p) to (n,). Pure JAX.
        noise: The standard deviation of the Gaussian noise.
        indices: The exact S_u = Cov(f_u, f) / Var(Y) by term, with the noise counted in Var(Y).
            A term that is absent has index zero. None where the indices are unknown.
        components: `components(X)` gives each exact f_u, (n,), by term, at a NumPy array X, (n, p).
            None where they are unknown.
        marginals: Each input's law, as a law file's entry. None where the law is not declared.
        correlation: `correlation()` gives the Gaussian copula's matrix. None for independence.
        closed: `closed(A)` is the exact Var(E[f | X_A]), for a tuple of inputs. None if unknown.

    >>> square = Problem("square", ("x",), lambda key, n: jax.random.normal(key, (n, 1)),
    ...                  lambda X: X[:, 0] ** 2, noise=0.0, indices={(0,): 1.0})
    >>> square.sample(0, 5)[1].shape
    (5,)
    """

    name: str
    names: tuple[str, ...] = field(repr=False)
    inputs: Callable[[jax.Array, int], jax.Array] = field(repr=False)
    function: Callable[[jax.Array], jax.Array] = field(repr=False)
    noise: float = 0.0
    indices: dict[Term, float] | None = field(default=None, repr=False)
    components: Components | None = field(default=None, repr=False)
    marginals: Sequence[dict[str, Any]] | None = field(default=None, repr=False)
    correlation: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    closed: Closed | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_noise(self.noise)

    @cached_property
    def law(self) -> "Law | None":
        """The inputs' law, to design runs with and to pass as a fit's `reference`."""
        from ..law import Law, files

        if self.marginals is None:
            return None
        marginals = {a: files.declared(entry, a) for a, entry in zip(self.names, self.marginals)}
        return Law(marginals, self.correlation and self.correlation())

    @cached_property
    def sensitivity(self) -> "pd.DataFrame | None":
        """Each input's `first`, `total` and `shapley`, with the noise counted in Var(Y).

        They are exact where `closed` is known, and else integrated numerically under the law. None
        without either, or for more than 14 inputs.

        >>> from jhofd.problems import ishigami
        >>> ishigami().sensitivity.round(3).to_numpy().tolist()
        [[0.314, 0.558, 0.436], [0.442, 0.442, 0.442], [0.0, 0.244, 0.122]]
        """
        import pandas as pd

        if len(self.names) > MOST_INPUTS:
            return None
        if self.closed:
            found = from_subsets(self.closed, len(self.names))
        elif self.law:
            found = by_pairs(self.function, self.law)
        else:
            return None
        shares = found.T.clip(0) / (found[2].sum() + self.noise**2)
        return pd.DataFrame(
            shares, pd.Index(self.names, name="input"), ["first", "total", "shapley"]
        )

    def sample(self, key: jax.Array | int, n: int) -> tuple[jax.Array, jax.Array]:
        """Draw X, (n, p), and the noisy y, (n,), from a JAX key or an integer seed.

        >>> from jhofd.problems import li_rabitz
        >>> keys = jax.random.split(jax.random.key(0), 4)
        >>> X, y = jax.vmap(lambda key: li_rabitz().sample(key, 100))(keys)
        >>> X.shape, y.shape
        ((4, 100, 3), (4, 100))
        """
        check_count("n", n, least=1)
        is_seed = jnp.ndim(key) == 0 and jnp.issubdtype(jnp.result_type(key), jnp.integer)
        input_key, noise_key = jax.random.split(jax.random.key(key) if is_seed else key)
        X = self.inputs(input_key, n)
        f = self.function(X)
        return X, f + self.noise * jax.random.normal(noise_key, f.shape, f.dtype)
