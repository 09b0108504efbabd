"""A model as one zip file of JSON and NumPy arrays, which docs/saving.md describes.

Every key is spelled out here, so that changing a class cannot silently change the format.
"""

import io
import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from .._data.columns import Encoding
from .._data.rows import Rows
from .._runtime.conditional.analysis import Conditional
from .._runtime.files import replacing
from ..core.arrays import take
from ..core.bases.splines import SmoothBasis
from ..core.expansion import Expansion
from .components import Bootstrap, Surrogate
from .fitted import BoostingPath, Fitted
from .intervals import RULES

FORMAT, VERSION = "jhofd model", 2
METADATA = "model.json"

Record = dict[str, Any]

# What a file of version 1 means by the keys that it lacks.
VERSION_1: dict[str, Record] = {
    "inputs": {"gaps": [], "pooled": {}, "times": {}},
    "rows": {"clusters": 0, "gaps": {}, "infinite": 0},
    "output": {"findings": [], "detection_limit": 0.0, "conditional": False},
    "bootstrap": {"seed": 0, "rule": "normal"},
}


@dataclass(frozen=True)
class _Folder:
    """Some arrays in the archive."""

    archive: zipfile.ZipFile
    prefix: str = ""

    def __truediv__(self, name: str | int) -> "_Folder":
        return replace(self, prefix=f"{self.prefix}{name}/")

    def write(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            self.write_bytes(f"{name}.npy", content.getvalue())

    def write_bytes(self, name: str, content: bytes) -> None:
        # A bare ZipInfo has a fixed date, so that one model always gives the same file.
        self.archive.writestr(zipfile.ZipInfo(self.prefix + name), content, zipfile.ZIP_DEFLATED)

    def read(self, name: str, kind: str, *shape: int | None) -> Any:
        """An array with that `dtype.kind` and shape, in which None stands for any length."""
        member = f"{self.prefix}{name}.npy"
        # Read to the end, where the checksum is tested, before any of it is trusted.
        array = np.load(io.BytesIO(self.archive.read(member)), allow_pickle=False)
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
        _require(fits and array.dtype.kind == kind, f"{member} has the wrong type or shape")
        return array

    def read_positions(self, name: str, count: int, *shape: int | None) -> Any:
        """An array of positions among `count` things. JAX would clamp others without a word."""
        array = self.read(name, "i", *shape)
        _require(((array >= 0) & (array < count)).all(), f"{self.prefix}{name} is out of range")
        return array


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def save(models: Sequence[Fitted], several: bool, path: str | os.PathLike) -> None:
    """Write one file, at exactly that path, or leave the path as it was."""
    encoding, rows = models[0].encoding, models[0].rows
    if any(model.encoding is not encoding for model in models):
        raise ValueError("these models come from different fits: save each on its own")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        root = _Folder(archive)
        (root / "inputs").write(centre=encoding.centre, scale=encoding.scale)
        _write_bases(root / "bases", models)
        record = {
            "format": FORMAT,
            "version": VERSION,
            "inputs": {
                "names": encoding.names,
                "named": encoding.named,
                "levels": encoding.levels,
                "gaps": encoding.gaps,
                "pooled": encoding.pooled,
                "times": encoding.times,
                "constant": models[0].constant_inputs,
            },
            "rows": {
                "used": rows.used,
                "effective": rows.effective,
                "dropped": rows.dropped,
                "missing": rows.missing,
                "reference": rows.reference,
                "clusters": rows.clusters,
                "gaps": rows.gaps,
                "infinite": rows.infinite,
            },
            "several": several,
            "outputs": [_write_model(root / "outputs" / k, m) for k, m in enumerate(models)],
        }
        root.write_bytes(METADATA, json.dumps(record, default=np.generic.item).encode())


def _write_bases(folder: _Folder, models: Sequence[Fitted]) -> None:
    """Each input's basis once, however many outputs and bootstraps use it."""
    parts = [part.surrogate for model in models for part in (model, model.bootstrap) if part]
    columns, first = np.unique(np.concatenate([part.columns for part in parts]), return_index=True)
    bases = [part.expansion.basis for part in parts]
    basis = jax.tree.map(lambda *leaves: np.concatenate(leaves)[first], *bases)
    folder.write(
        columns=columns,
        knots=basis.knots,
        categorical=basis.categorical,
        coefficients=basis.coefficients,
        log_frequency=basis.log_frequency,
    )


def _write_expansion(folder: _Folder, surrogate: Surrogate) -> None:
    expansion = surrogate.expansion
    folder.write(
        columns=surrogate.columns,
        inputs=expansion.inputs,
        index=expansion.index,
        owner=expansion.owner,
        coefficients=expansion.coefficients,
        offsets=expansion.offsets,
    )


def _write_bootstrap(folder: _Folder, bootstrap: Bootstrap) -> Record:
    _write_expansion(folder, bootstrap.surrogate)
    folder.write(
        S=bootstrap.S,
        selected=bootstrap.selected,
        variance=bootstrap.variance,
        numbers=bootstrap.numbers,
    )
    return {
        "terms": bootstrap.surrogate.terms,
        "failed": bootstrap.failed,
        "seed": bootstrap.seed,
        "rule": bootstrap.rule,
    }


def _write_model(folder: _Folder, model: Fitted) -> Record:
    _write_expansion(folder, model.surrogate)
    folder.write(S=model.S, structural=model.structural)
    if found := model.conditional:
        draws = {} if found.draws is None else {"draws": found.draws}
        (folder / "conditional").write(columns=found.players, estimate=found.estimate, **draws)
    steps = model.steps
    return {
        "target": model.target,
        "terms": model.surrogate.terms,
        "intercept": model.intercept,
        "scale": model.surrogate.scale,
        "relative_variance": model.relative_variance,
        "r2": model.r2,
        "ties": model.ties,
        "settled": model.settled,
        "path": {
            "round": steps.round,
            "term": steps.term,
            "step": steps.step,
            "unexplained": steps.unexplained,
        },
        "best_pairs": model.best_pairs,
        "findings": model.findings,
        "detection_limit": model.detection_limit,
        "conditional": found is not None,
        "bootstrap": model.bootstrap and _write_bootstrap(folder / "bootstrap", model.bootstrap),
    }


def load(path: str | os.PathLike) -> tuple[list[Fitted], bool]:
    """What `save` was given. Raises ValueError for a damaged, foreign or newer file."""
    with open(path, "rb") as file:
        problem = "is not a jhofd model, or is damaged or cut short"
        try:
            archive = zipfile.ZipFile(file)
            record = json.loads(archive.read(METADATA))
            _require(record["format"] == FORMAT, f"its format is {record['format']!r}")
            problem = "is damaged"
            if record["version"] <= VERSION:
                return _read_fits(_Folder(archive), _upgraded(record)), record["several"]
        except MemoryError:
            raise
        except Exception as error:  # zipfile alone has half a dozen kinds for a damaged file
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"{os.fspath(path)} {problem} ({cause})") from error
    raise ValueError(
        f"{os.fspath(path)} has format version {record['version']}, and this jhofd reads up to "
        f"{VERSION}: upgrade jhofd"
    )


def _upgraded(record: Record) -> Record:
    if record["version"] == 1:
        record["inputs"] |= VERSION_1["inputs"]
        record["rows"] |= VERSION_1["rows"]
        for output in record["outputs"]:
            output |= VERSION_1["output"]
            if output["bootstrap"]:
                output["bootstrap"] |= VERSION_1["bootstrap"]
    return record


def _read_fits(root: _Folder, record: Record) -> list[Fitted]:
    inputs, rows = record["inputs"], record["rows"]
    count = len(inputs["names"])
    shared: Record = {
        "encoding": Encoding(
            names=tuple(inputs["names"]),
            named=inputs["named"],
            centre=(root / "inputs").read("centre", "f", count),
            scale=(root / "inputs").read("scale", "f", count),
            levels={int(i): tuple(levels) for i, levels in inputs["levels"].items()},
            gaps=tuple(inputs["gaps"]),
            pooled={int(i): tuple(labels) for i, labels in inputs["pooled"].items()},
            times={int(i): kind for i, kind in inputs["times"].items()},
        ),
        "constant_inputs": tuple(inputs["constant"]),
        "rows": Rows(
            used=rows["used"],
            effective=rows["effective"],
            dropped=rows["dropped"],
            missing=rows["missing"],
            reference=rows["reference"],
            clusters=rows["clusters"],
            gaps=rows["gaps"],
            infinite=rows["infinite"],
        ),
    }
    bases = _read_bases(root / "bases", count)
    _require(record["outputs"], "it has no outputs")
    return [
        _read_model(root / "outputs" / k, output, bases, shared)
        for k, output in enumerate(record["outputs"])
    ]


@dataclass(frozen=True)
class _Bases:
    columns: list[int]
    basis: SmoothBasis


def _read_bases(folder: _Folder, inputs: int) -> _Bases:
    columns = folder.read_positions("columns", inputs, None).tolist()
    log_frequency = folder.read("log_frequency", "f", len(columns), None)
    count, size = log_frequency.shape
    basis = SmoothBasis(
        knots=folder.read("knots", "f", count, None),
        categorical=folder.read("categorical", "b", count),
        coefficients=folder.read("coefficients", "f", count, size, size + 2),
        log_frequency=log_frequency,
    )
    return _Bases(columns, basis)


def _read_surrogate(
    folder: _Folder, record: Record, scale: float, bases: _Bases, *draws: int
) -> Surrogate:
    terms = list(map(tuple, record["terms"]))
    columns = folder.read("columns", "i", None)
    held = sorted({i for term in terms for i in term})
    _require(
        columns.tolist() == held and set(held) <= set(bases.columns),
        f"{folder.prefix}columns does not match the terms and bases",
    )
    owner = folder.read_positions("owner", len(terms), None)
    inputs = folder.read_positions("inputs", len(columns), len(owner), None)
    expansion = Expansion(
        basis=take(bases.basis, np.searchsorted(bases.columns, columns)),
        inputs=inputs,
        index=folder.read_positions("index", bases.basis.log_frequency.shape[1], *inputs.shape),
        owner=owner,
        coefficients=folder.read("coefficients", "f", *draws, len(owner)),
        offsets=folder.read("offsets", "f", *draws, len(terms)),
    )
    return Surrogate(terms=terms, columns=columns, expansion=expansion, scale=scale)


def _read_bootstrap(folder: _Folder, record: Record, scale: float, bases: _Bases) -> Bootstrap:
    numbers = folder.read("numbers", "i", None)
    shape = len(numbers), len(record["terms"])
    _require(record["rule"] in RULES, f"its intervals follow an unknown rule, {record['rule']!r}")
    return Bootstrap(
        surrogate=_read_surrogate(folder, record, scale, bases, len(numbers)),
        S=folder.read("S", "f", *shape),
        selected=folder.read("selected", "b", *shape),
        variance=folder.read("variance", "f", len(numbers)),
        numbers=numbers,
        failed=record["failed"],
        seed=record["seed"],
        rule=record["rule"],
    )


def _read_conditional(folder: _Folder, inputs: int, drawn: bool) -> Conditional:
    columns = folder.read_positions("columns", inputs, None)
    estimate = folder.read("estimate", "f", 4, len(columns))
    draws = folder.read("draws", "f", None, 3, len(columns)) if drawn else None
    return Conditional(columns, estimate, draws)


def _read_model(folder: _Folder, record: Record, bases: _Bases, shared: Record) -> Fitted:
    scale, path, drawn = float(record["scale"]), record["path"], record["bootstrap"]
    inputs = len(shared["encoding"].names)
    return Fitted(
        target=record["target"],
        surrogate=_read_surrogate(folder, record, scale, bases),
        intercept=float(record["intercept"]),
        relative_variance=float(record["relative_variance"]),
        S=folder.read("S", "f", len(record["terms"])),
        structural=folder.read("structural", "f", len(record["terms"])),
        r2=float(record["r2"]),
        ties=list(map(tuple, record["ties"])),
        settled=record["settled"],
        steps=BoostingPath(
            round=path["round"],
            term=list(map(tuple, path["term"])),
            step=path["step"],
            unexplained=path["unexplained"],
        ),
        best_pairs=[(tuple(pair), score) for pair, score in record["best_pairs"]],
        bootstrap=drawn and _read_bootstrap(folder / "bootstrap", drawn, scale, bases),
        findings=tuple(record["findings"]),
        detection_limit=float(record["detection_limit"]),
        stored=_read_conditional(folder / "conditional", inputs, bool(drawn))
        if record["conditional"]
        else None,
        **shared,
    )
