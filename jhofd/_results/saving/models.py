"""A file's models: their records, and the arrays that are theirs alone."""

import json
import os
import zipfile
from collections.abc import Sequence

import numpy as np

from ..._data.columns import Encoding
from ..._data.rows import Rows
from ..._runtime.conditional.analysis import Conditional
from ..._runtime.files import replacing
from ..components import Bootstrap
from ..emulation.emulator import Rest
from ..fitted import BoostingPath, Fitted
from ..intervals import RULES
from .archive import Folder, Record, require
from .emulators import read_copula, read_emulator, write_copula, write_emulator
from .splines import Bases, read_bases, read_surrogate, write_bases, write_surrogate

FORMAT, VERSION = "jhofd model", 2
METADATA = "model.json"

# What a file of version 1 means by the keys that it lacks.
VERSION_1: dict[str, Record] = {
    "inputs": {"gaps": [], "pooled": {}, "times": {}},
    "rows": {"clusters": 0, "gaps": {}, "infinite": 0},
    "output": {
        "findings": [],
        "detection_limit": 0.0,
        "conditional": False,
        "emulator": None,
        "rest": None,
        "link": None,
        "law": False,
    },
    "bootstrap": {"seed": 0, "rule": "normal"},
}


def save(models: Sequence[Fitted], several: bool, path: str | os.PathLike) -> None:
    """Write one file, at exactly that path, or leave the path as it was."""
    encoding, rows = models[0].encoding, models[0].rows
    if any(model.encoding is not encoding for model in models):
        raise ValueError("these models come from different fits: save each on its own")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        root = Folder(archive)
        (root / "inputs").write(centre=encoding.centre, scale=encoding.scale)
        parts = [part.surrogate for model in models for part in (model, model.bootstrap) if part]
        write_bases(root / "bases", bases := Bases.shared(parts, len(encoding.names)))
        if copula := next((model.copula for model in models if model.copula), None):
            write_copula(root / "law", copula)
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
            "outputs": [_write_model(root / "outputs" / k, m, bases) for k, m in enumerate(models)],
        }
        root.write_bytes(METADATA, json.dumps(record, default=np.generic.item).encode())


def _write_bootstrap(folder: Folder, bootstrap: Bootstrap, bases: Bases) -> Record:
    write_surrogate(folder, bootstrap.surrogate, bases)
    if bootstrap.intercepts is not None:
        folder.write(intercepts=bootstrap.intercepts)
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


def _write_model(folder: Folder, model: Fitted, bases: Bases) -> Record:
    write_surrogate(folder, model.surrogate, bases)
    if model.rest:
        folder.write(rest=model.rest.held)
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
        "bootstrap": model.bootstrap
        and _write_bootstrap(folder / "bootstrap", model.bootstrap, bases),
        "emulator": model.emulator and write_emulator(folder / "emulator", model.emulator, bases),
        "rest": model.rest and model.rest.S,
        "link": model.link and _write_model(folder / "link", model.link, bases),
        "law": model.copula is not None,
    }


def load(path: str | os.PathLike) -> tuple[list[Fitted], bool]:
    """What `save` was given. Raises ValueError for a damaged, foreign or newer file."""
    with open(path, "rb") as file:
        problem = "is not a jhofd model, or is damaged or cut short"
        try:
            archive = zipfile.ZipFile(file)
            record = json.loads(archive.read(METADATA))
            require(record["format"] == FORMAT, f"its format is {record['format']!r}")
            problem = "is damaged"
            if record["version"] <= VERSION:
                return _read_fits(Folder(archive), _upgraded(record)), record["several"]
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


def _read_fits(root: Folder, record: Record) -> list[Fitted]:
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
    bases = read_bases(root / "bases", count)
    copula = read_copula(root / "law", count) if (root / "law").holds("values") else None
    require(record["outputs"], "it has no outputs")
    return [
        _read_model(root / "outputs" / k, output, bases, shared | {"copula": copula})
        for k, output in enumerate(record["outputs"])
    ]


def _read_bootstrap(folder: Folder, record: Record, scale: float, bases: Bases) -> Bootstrap:
    numbers = folder.read("numbers", "i", None)
    shape = len(numbers), len(record["terms"])
    require(record["rule"] in RULES, f"its intervals follow an unknown rule, {record['rule']!r}")
    return Bootstrap(
        surrogate=read_surrogate(folder, record, scale, bases, len(numbers)),
        S=folder.read("S", "f", *shape),
        selected=folder.read("selected", "b", *shape),
        variance=folder.read("variance", "f", len(numbers)),
        numbers=numbers,
        failed=record["failed"],
        seed=record["seed"],
        rule=record["rule"],
        intercepts=folder.read("intercepts", "f", len(numbers))
        if folder.holds("intercepts")
        else None,
    )


def _read_conditional(folder: Folder, inputs: int, drawn: bool) -> Conditional:
    columns = folder.read_positions("columns", inputs, None)
    estimate = folder.read("estimate", "f", 4, len(columns))
    draws = folder.read("draws", "f", None, 3, len(columns)) if drawn else None
    return Conditional(columns, estimate, draws)


def _read_model(folder: Folder, record: Record, bases: Bases, shared: Record) -> Fitted:
    scale, path, drawn = float(record["scale"]), record["path"], record["bootstrap"]
    emulator, rest, link = record["emulator"], record["rest"], record["link"]
    inputs = len(shared["encoding"].names)
    return Fitted(
        target=record["target"],
        surrogate=read_surrogate(folder, record, scale, bases),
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
        emulator=emulator and read_emulator(folder / "emulator", emulator, bases),
        rest=None if rest is None else Rest(float(rest), folder.read("rest", "f", inputs)),
        link=link and _read_model(folder / "link", link, bases, shared),
        **shared if record["law"] else shared | {"copula": None},
    )
