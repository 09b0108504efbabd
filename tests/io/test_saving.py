import dataclasses
import io
import pickle
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jhofd

# Written once and never regenerated: every later jhofd must read it to these values.
VERSION_1 = Path(__file__).parent / "version-1.jhofd"
NEW_ROWS = pd.DataFrame(
    {"load": [12, 15, 25], "alloy": ["iron", "zinc", "brass"], "heat": [280, 310, 300], "gauge": 4}
)


@pytest.fixture(scope="module")
def data():
    X, y = map(np.asarray, jhofd.problems.ishigami().sample(0, 1000))
    return pd.DataFrame(X, columns=["a", "b", "température"]), y


@pytest.fixture(scope="module")
def models(data):
    X, y = data
    noise = np.random.default_rng(1).normal(size=len(y))
    return jhofd.fit(X, {"y": y, "line": X["b"], "flat": 0 * y, "noise": noise}, bootstrap=10)


def assert_same(a, b):
    """Field by field, so that a field added to a class fails here until the format holds it."""
    if dataclasses.is_dataclass(a):
        assert type(a) is type(b)
        names = {field.name for field in dataclasses.fields(a)}
        # A model's rows give way to the indices that were worked out from them.
        for name in names ^ {"measure", "stored", "conditional"} if "measure" in names else names:
            assert_same(getattr(a, name), getattr(b, name))
    elif isinstance(a, np.ndarray):
        assert_array_equal(a, b, strict=True)
    elif isinstance(a, list | tuple):
        assert (type(a), len(a)) == (type(b), len(b))
        for pair in zip(a, b):
            assert_same(*pair)
    else:
        assert a == b


def round_trip(result, folder):
    result.save(folder / "model")
    assert [path.name for path in folder.iterdir()] == ["model"]
    return jhofd.load(folder / "model")


def altered(folder, members):
    """A copy of the version 1 file with some members replaced, or removed by None."""
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(folder / "altered", "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | members).items():
            if content is not None:
                new.writestr(name, content)
    return folder / "altered"


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def test_version_1_keeps_its_values():
    model = jhofd.load(VERSION_1)
    assert (model.target, model.labels) == ("wear", ["load", "heat", "alloy", "load:heat"])
    indices = [
        [0.4144270, 0.4214568, 0.3360787, 0.4927752, 1],
        [0.2482036, 0.2610317, 0.1489196, 0.3474875, 1],
        [0.2245503, 0.2769546, 0.1855956, 0.2635049, 1],
        [0.1062090, 0.1173945, 0.0865387, 0.1258792, 1],
    ]
    assert_allclose(model.indices().drop(columns="correlative"), indices, atol=1e-7)
    assert_allclose(model.predict(NEW_ROWS), [3.90615, -0.50856, 9.32371], atol=1e-4)
    band = [
        [1.07420, 0.74708, 1.40132],
        [-0.19648, -0.34510, -0.04785],
        [0.79280, -0.19975, 1.78534],
    ]
    assert_allclose(model.effect("load:heat", NEW_ROWS), band, atol=1e-4)
    assert model.r2 == pytest.approx(0.9925437)
    assert (model.rows.used, model.rows.missing, model.constant_inputs) == (199, {"heat": 1}, (3,))
    assert list(model.path()["term"][:2]) == ["load", "heat"]
    assert model.pair_scores()["load:heat"] == pytest.approx(49.376622)


def test_version_1_is_rewritten_whole(tmp_path):
    old = jhofd.load(VERSION_1)
    assert_same(round_trip(old, tmp_path), old)
    assert old.bootstrap.rule == "normal"


def test_version_1_gives_conditional_indices_on_rows(rng):
    model = jhofd.load(VERSION_1)
    with pytest.raises(ValueError, match=r"sensitivity\(X=X\)"):
        model.sensitivity()
    X = NEW_ROWS.sample(2000, replace=True, random_state=0).assign(
        load=rng.uniform(10, 20, 2000), heat=rng.uniform(280, 320, 2000)
    )
    table = model.sensitivity(X=X)
    assert table["shapley"].sum() == pytest.approx(model.S.sum())
    assert table.loc["alloy", "first"] == pytest.approx(table.loc["alloy", "total"])
    assert table.loc["load", "first"] < table.loc["load", "shapley"] < table.loc["load", "total"]
    assert not table.loc["gauge"].any()


def test_what_the_fit_noted_is_kept(models, tmp_path):
    model = models["y"]
    noted = dataclasses.replace(
        model,
        findings=("Rows repeat.",),
        detection_limit=0.01,
        rows=dataclasses.replace(model.rows, clusters=40, gaps={"a": 3}, infinite=1),
        encoding=dataclasses.replace(model.encoding, pooled={1: ("x",)}, times={0: "date"}),
        bootstrap=dataclasses.replace(model.bootstrap, seed=7),
    )
    assert_same(round_trip(noted, tmp_path), noted)


@pytest.mark.parametrize("output", ["y", "flat", "noise"])
def test_a_model_is_restored_exactly(models, data, tmp_path, output):
    model, X = models[output], data[0]
    loaded = round_trip(model, tmp_path)
    assert_same(model, loaded)
    assert loaded.summary() == model.summary()
    assert loaded.sensitivity().equals(model.sensitivity())
    assert loaded.indices().equals(model.indices())
    assert_array_equal(loaded.predict(X), model.predict(X))
    for term in model.terms:
        assert loaded.effect(term, X).equals(model.effect(term, X))


def test_several_outputs_share_their_bases(models, data, tmp_path):
    loaded = round_trip(models, tmp_path)
    assert_same(models, loaded)
    assert loaded.aggregate().equals(models.aggregate())
    assert_array_equal(loaded.predict(data[0]), models.predict(data[0]))
    with np.load(tmp_path / "model") as arrays:
        assert len(arrays["bases/knots"]) == 3


def test_models_of_different_fits_are_refused(models, tmp_path):
    with pytest.raises(ValueError, match="different fits"):
        jhofd.Models((models["y"], jhofd.load(VERSION_1))).save(tmp_path / "model")


def test_float64_stays_float64_whatever_the_setting(data, tmp_path):
    X, y = data
    with jax.enable_x64(True):
        model = jhofd.fit(X, y, order=1)
        expected = model.predict(X)
    loaded = round_trip(model, tmp_path)
    assert_same(model, loaded)
    assert loaded.surrogate.expansion.coefficients.dtype == np.float64
    assert_array_equal(loaded.predict(X), expected)


def test_models_pickle(models, data):
    expected = models.predict(data[0])
    copy = pickle.loads(pickle.dumps(models))
    assert_same(models, copy)
    assert copy[0].measure is None
    assert_array_equal(copy.predict(data[0]), expected)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(TypeError):
        dataclasses.replace(jhofd.load(VERSION_1), r2=object()).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_damage_is_never_silent(tmp_path):
    whole, model, path = VERSION_1.read_bytes(), jhofd.load(VERSION_1), tmp_path / "damaged"
    for at in range(0, len(whole), 101):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            jhofd.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_same(jhofd.load(path), model)  # a zip has bytes that mean nothing here
        except ValueError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"model.json": None}, "not a jhofd model"),
        ({"model.json": '{"format": "other"}'}, "not a jhofd model"),
        ({"model.json": '{"format": "jhofd model", "version": 99}'}, "version 99.*upgrade"),
        ({"model.json": '{"format": "jhofd model", "version": 1}'}, "is damaged"),
        ({"bases/knots.npy": None}, "is damaged.*knots"),
        ({"outputs/0/S.npy": npy(np.zeros(3))}, "S.npy has the wrong type or shape"),
        ({"outputs/0/owner.npy": npy(np.full(87, 4))}, "owner is out of range"),
        ({"outputs/0/S.npy": npy(np.zeros(4, object))}, "is damaged.*pickle"),
    ],
)
def test_other_files_are_refused(tmp_path, members, message):
    with pytest.raises(ValueError, match=message):
        jhofd.load(altered(tmp_path, members))


def test_a_missing_file_is_not_called_damaged(tmp_path):
    with pytest.raises(FileNotFoundError):
        jhofd.load(tmp_path / "absent")
