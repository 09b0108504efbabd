"""The arrays of spline expansions, and of the bases that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ...core.arrays import take
from ...core.bases.families import Fourier, Polynomial, Splines
from ...core.bases.splines import SmoothBasis
from ...core.expansion import Expansion
from ..components import Surrogate
from .archive import Folder, Record, require

FAMILIES: dict[str, Any] = {"Fourier": Fourier, "Polynomial": Polynomial, "Splines": Splines}
VERSION_1_OVERHANG = 0.25


@dataclass(frozen=True)
class Bases:
    """The functions of some of a table's `inputs` columns."""

    inputs: int
    columns: list[int]
    basis: SmoothBasis

    @staticmethod
    def shared(parts: Sequence[Surrogate], inputs: int) -> "Bases":
        """Each input's basis once, from the first expansion that holds it."""

        def form(part: Surrogate) -> list:
            return [leaf.shape[1:] for leaf in jax.tree.leaves(part.expansion.basis)]

        parts = [part for part in parts if form(part) == form(parts[0])]
        columns, first = np.unique(np.concatenate([p.columns for p in parts]), return_index=True)
        bases = [part.expansion.basis for part in parts]
        basis = jax.tree.map(lambda *leaves: np.concatenate(leaves)[first], *bases)
        return Bases(inputs, columns.tolist(), basis)

    def of(self, columns: np.ndarray) -> SmoothBasis:
        return take(self.basis, np.searchsorted(self.columns, columns))

    def serve(self, surrogate: Surrogate) -> bool:
        """Whether these are the expansion's own."""
        return set(surrogate.columns) <= set(self.columns) and jax.tree.all(
            jax.tree.map(np.array_equal, self.of(surrogate.columns), surrogate.expansion.basis)
        )


def write_bases(folder: Folder, bases: Bases) -> None:
    """Write them. Raises ValueError for a family of the user's own, whose code no file can hold."""
    if (family := bases.basis.family) is not None:
        if type(family) not in FAMILIES.values():
            raise ValueError(
                f"a file cannot hold the code of the basis {type(family).__name__}: use pickle"
            )
        parameters = jax.tree.leaves(bases.basis.parameters)
        folder.write(family=type(family).__name__, size=family.size)
        (folder / "parameters").write(**{str(k): leaf for k, leaf in enumerate(parameters)})
    folder.write(
        columns=np.array(bases.columns, int),
        knots=bases.basis.knots,
        categorical=bases.basis.categorical,
        coefficients=bases.basis.coefficients,
        log_frequency=bases.basis.log_frequency,
        overhang=bases.basis.overhang,
    )


def write_surrogate(folder: Folder, surrogate: Surrogate, bases: Bases) -> None:
    """Write an expansion, and its bases unless they are the shared ones."""
    if not bases.serve(surrogate):
        write_bases(folder / "bases", Bases.shared([surrogate], bases.inputs))
    expansion = surrogate.expansion
    folder.write(
        columns=surrogate.columns,
        inputs=expansion.inputs,
        index=expansion.index,
        owner=expansion.owner,
        coefficients=expansion.coefficients,
        offsets=expansion.offsets,
    )


def read_bases(folder: Folder, inputs: int) -> Bases:
    """What `write_bases` was given."""
    columns = folder.read_positions("columns", inputs, None).tolist()
    log_frequency = folder.read("log_frequency", "f", len(columns), None)
    count, size = log_frequency.shape
    family = parameters = None
    overhang = np.full(count, VERSION_1_OVERHANG, log_frequency.dtype)
    if folder.holds("overhang"):
        overhang = folder.read("overhang", "f", count)
    if folder.holds("family"):
        own = int(folder.read_positions("size", size))
        family = FAMILIES[str(folder.read("family", "U"))](own)
        x = jax.ShapeDtypeStruct((2,), log_frequency.dtype)
        forms, structure = jax.tree.flatten(jax.eval_shape(family.adapt, x, x))
        parameters = jax.tree.unflatten(
            structure,
            [
                (folder / "parameters").read(str(k), form.dtype.kind, count, *form.shape)
                for k, form in enumerate(forms)
            ],
        )
    basis = SmoothBasis(
        knots=folder.read("knots", "f", count, None),
        categorical=folder.read("categorical", "b", count),
        coefficients=folder.read("coefficients", "f", count, size, size + 2),
        log_frequency=log_frequency,
        overhang=overhang,
        family=family,
        parameters=parameters,
    )
    return Bases(inputs, columns, basis)


def read_surrogate(
    folder: Folder, record: Record, scale: float, bases: Bases, *draws: int
) -> Surrogate:
    """What `write_surrogate` was given."""
    if (folder / "bases").holds("columns"):
        bases = read_bases(folder / "bases", bases.inputs)
    terms = list(map(tuple, record["terms"]))
    columns = folder.read("columns", "i", None)
    held = sorted({i for term in terms for i in term})
    require(
        columns.tolist() == held and set(held) <= set(bases.columns),
        f"{folder.prefix}columns does not match the terms and bases",
    )
    owner = folder.read_positions("owner", len(terms), None)
    inputs = folder.read_positions("inputs", len(columns), len(owner), None)
    expansion = Expansion(
        basis=bases.of(columns),
        inputs=inputs,
        index=folder.read_positions("index", bases.basis.log_frequency.shape[1], *inputs.shape),
        owner=owner,
        coefficients=folder.read("coefficients", "f", *draws, len(owner)),
        offsets=folder.read("offsets", "f", *draws, len(terms)),
    )
    return Surrogate(terms=terms, columns=columns, expansion=expansion, scale=scale)
