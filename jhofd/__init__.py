"""Which inputs and interactions drive an output, when the inputs depend on each other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import core, plot, problems
    from ._fit import fit
    from ._io.reading import read_table
    from ._learning import learning_curve
    from ._results.model import Model
    from ._results.outputs import Models, load
    from ._studies.replicate import replicate
    from ._studies.study import Study
    from .core import Basis, Config, Fourier, Polynomial, Splines
    from .law import Law

__all__ = [
    "Basis", "Config", "Fourier", "Law", "Model", "Models", "Polynomial", "Splines", "Study",
    "core", "fit", "learning_curve", "load", "plot", "problems", "read_table", "replicate",
]  # fmt: skip

# Names load on first use, so that `import jhofd` and `jhofd --help` do not wait for JAX.
_HOMES = {
    "fit": "_fit",
    "Law": "law",
    "learning_curve": "_learning",
    "Model": "_results.model",
    "Models": "_results.outputs",
    "read_table": "_io.reading",
    "replicate": "_studies.replicate",
    "load": "_results.outputs",
    "Study": "_studies.study",
} | dict.fromkeys(["Basis", "Config", "Fourier", "Polynomial", "Splines"], "core")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in __all__ or name == "sklearn":
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
