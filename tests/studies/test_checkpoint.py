"""A checkpoint resumes the same study, and any other leaves it untouched."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jhofd
from jhofd._studies import replicate, running
from jhofd._studies.published import Published

# Written by release 0.1.0, and then deprived of some chunks.
FORMAT_1 = Path(__file__).with_name("format-1")
PROBLEM = jhofd.problems.li_rabitz(noise=0.2)
SWEEP = {"n": 300, "replications": 40, "method": "published", "steps": 30, "shrinkage": [0.1, 0.7]}


class Kink:
    def __init__(self, at):
        self.at = at

    def adapt(self, x, weights):
        return ()

    def functions(self, _, x):
        return jnp.stack([x, jnp.abs(x - self.at)])


def refused(folder, message, problem=PROBLEM, **options):
    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    before = contents()
    with pytest.raises(ValueError, match=message):
        jhofd.replicate(problem, checkpoint=folder, **options)
    return contents() == before


def test_an_interrupted_grid_resumes_to_the_same_result(tmp_path, monkeypatch):
    grid, write, written = SWEEP | {"n": [300, 100]}, replicate.Checkpoint.write, []

    def dying(self, chunk):
        write(self, chunk)
        written.extend(chunk.fits)
        if len(written) > 80:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(replicate, "SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(running, "chunk_sizes", lambda *_: (16, 16))
        patch.setattr(replicate.Checkpoint, "write", dying)
        with pytest.raises(KeyboardInterrupt):
            jhofd.replicate(PROBLEM, checkpoint=tmp_path, **grid)
    assert written == list(range(96))
    resumed, whole = (jhofd.replicate(PROBLEM, checkpoint=f, **grid) for f in (tmp_path, None))
    pd.testing.assert_frame_equal(resumed.table, whole.table, atol=1e-5)
    pd.testing.assert_frame_equal(resumed.runs, whole.runs, atol=1e-5)
    monkeypatch.setattr(running, "run_trials", None)
    again = jhofd.replicate(PROBLEM, checkpoint=tmp_path, **grid)
    pd.testing.assert_frame_equal(again.table, resumed.table)
    for name, value in {"seed": 1, "bootstrap": 10, "reference": 50, "n": [100, 300]}.items():
        assert refused(tmp_path, rf"other settings \({name}", **grid | {name: value})
    assert refused(tmp_path, r"\(the grid\)", **SWEEP)
    assert refused(tmp_path, r"\(problem\)", jhofd.problems.li_rabitz(noise=0.21), **grid)


def test_a_basis_is_known_by_its_values(tmp_path):
    options = {"n": 100, "replications": 1, "method": "published", "steps": 5}
    first, again = (
        jhofd.replicate(PROBLEM, basis=Kink(0.0), checkpoint=tmp_path, **options) for _ in range(2)
    )
    pd.testing.assert_frame_equal(first.table, again.table)
    assert refused(tmp_path, r"\(basis\)", basis=Kink(0.01), **options)


def test_format_1_resumes_if_its_fits_are_reproduced(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "published", tmp_path / "old")
    assert refused(folder, r"\(basis\)", basis=jhofd.Polynomial(3), **SWEEP)
    resumed, whole = (jhofd.replicate(PROBLEM, checkpoint=f, **SWEEP) for f in (folder, None))
    pd.testing.assert_frame_equal(resumed.table, whole.table, atol=1e-3)
    assert resumed.runs["true_r2"].isna().sum() == 32
    assert json.loads((folder / "settings.json").read_text())["format"] == 2
    again = jhofd.replicate(PROBLEM, checkpoint=folder, **SWEEP)
    pd.testing.assert_frame_equal(again.table, resumed.table)


def test_format_1_is_refused_if_its_results_would_differ(tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    assert refused(old / "default", "another release", n=300, replications=2)
    path = old / "published" / "fits-000000000.npz"
    with np.load(path) as arrays:
        changed = dict(arrays, S=1.01 * arrays["S"])
    np.savez(path, **changed)
    assert refused(old / "published", "do not reproduce", **SWEEP)


def test_a_foreign_or_damaged_folder_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert refused(tmp_path, "holds other files", **SWEEP)
    (tmp_path / "settings.json").write_text("[1]")
    assert refused(tmp_path, "damaged settings.json", **SWEEP)


def test_a_resumed_study_grows_as_it_first_did(tmp_path, monkeypatch):
    """Capacity changes the rounding. Here the method's split stands in for it."""
    seen, run_trials = [], running.run_trials

    def recording(method, lanes, samples, shared):
        seen.append((method.split, int(samples.number[0])))
        return run_trials(replace(method, split=None), lanes, samples, shared)

    monkeypatch.setattr(running, "run_trials", recording)
    monkeypatch.setattr(Published, "with_room", lambda method, _: replace(method, split=1))
    monkeypatch.setattr(replicate, "SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(running, "chunk_sizes", lambda *_: (16, 16))
    for _ in range(2):
        seen.clear()
        jhofd.replicate(PROBLEM, checkpoint=tmp_path, **SWEEP | {"shrinkage": 0.7})
        max(tmp_path.glob("fits-*")).unlink()
    assert seen == [(None, 0), (1, 0), (1, 32)]
