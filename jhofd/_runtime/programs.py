"""Whole compiled programs, which can be compiled in the background before they are needed."""

import functools
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import jax

T = TypeVar("T")


def _compiler_options() -> dict[str, Any]:
    """Skip the compiler's work that lengthens a first call and does not shorten later ones."""
    if jax.default_backend() == "gpu":
        return {"xla_gpu_enable_triton_gemm": False}
    if jax.default_backend() != "cpu":
        return {}
    if jax.__version_info__ < (0, 11):
        return {"xla_cpu_use_fusion_emitters": False}
    return {"xla_backend_optimization_level": 1}


class Program(Generic[T]):
    """A jitted function whose first `static` arguments are static."""

    def __init__(self, function: Callable[..., T], static: int = 0) -> None:
        self._function, self._static = function, static
        self._foreseen: set[Hashable] = set()
        self._compiling: Future | None = None

    @functools.cached_property
    def _jitted(self) -> Any:
        static, options = range(self._static), _compiler_options()
        return jax.jit(self._function, static_argnums=static, compiler_options=options)

    def __call__(self, *arguments: Any) -> T:
        if compiling := self._compiling:
            compiling.exception()  # waits; the call below meets any error again
            self._compiling = None
        return self._jitted(*arguments)

    def shapes(self, *arguments: Any) -> T:
        """The result's shapes and types, without compiling."""
        return self._jitted.eval_shape(*arguments)

    def foresee(self, *arguments: Any) -> None:
        """Start compiling for arguments of these shapes. Much of XLA's work uses only one core."""
        leaves, structure = jax.tree.flatten(arguments[self._static :])
        key = arguments[: self._static], structure, *((a.shape, a.dtype) for a in leaves)
        if key not in self._foreseen:
            self._foreseen.add(key)
            pool = ThreadPoolExecutor(1)
            self._compiling = pool.submit(self._jitted.lower(*arguments).compile)
            pool.shutdown(wait=False)
