"""What must not matter, tied inputs, and bad input."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import by_term, correlated, distance

import jhofd

N = 1000
rng = np.random.default_rng(1)
X = correlated(rng, N, 3, 0.5)
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(N)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(scope="module")
def model():
    return jhofd.fit(FRAME, y)


@pytest.mark.parametrize(
    "changed",
    [
        lambda: jhofd.fit(X * [1e-150, -3, 1e150] + [1e-143, 1e7, 0], 1e9 + y / 100),
        lambda: jhofd.fit(X[::-1], y[::-1] * 1e200),
        lambda: jhofd.fit(jnp.asarray(X), list(y)),
        lambda: jhofd.fit(pl.DataFrame(X), pl.Series(y)),
        lambda: jhofd.fit(FRAME.astype("Float64"), y[:, None]),
        lambda: jhofd.fit(X, y, weights=np.full(N, 1e-200)),
        lambda: jhofd.fit(np.r_[X, [[np.inf, 1e9, np.nan]]], np.r_[y, 99], weights=[1] * N + [0]),
    ],
    ids=["units", "rows", "jax", "polars", "nullable", "scaled weights", "zero weight"],
)
def test_the_same_data_in_another_form(model, changed):
    # Rounding X to float32 can move where a head is cut, and so a few thousandths between terms.
    assert distance(by_term(changed()), by_term(model)) < 3e-3


def test_the_users_arrays_are_left_alone():
    given = np.asfortranarray(X), y.copy(), np.r_[0.0, np.ones(N - 1)]
    jhofd.fit(*given[:2], weights=given[2])
    np.testing.assert_array_equal(given[0], X)
    np.testing.assert_array_equal(given[1], y)


def test_column_order_and_a_constant_column(model):
    other = jhofd.fit(FRAME.assign(fixed=0.1)[["c", "fixed", "a", "b"]], y)
    pd.testing.assert_frame_equal(other.importance().loc[["a", "b", "c"]], model.importance())
    assert "set aside: fixed" in other.summary()


def test_copies_share_equally(model):
    copied = FRAME.assign(again=32 - 1.8 * FRAME["b"])
    other = jhofd.fit(copied, y)
    S, before = other.indices()["S"], model.indices()["S"]
    assert S["b"] == S["again"] == pytest.approx(before["b"] / 2, abs=1e-4)
    assert S["b:c"] == S["c:again"] == pytest.approx(before["b:c"] / 2, abs=1e-4)
    np.testing.assert_allclose(other.predict(copied), model.predict(FRAME), atol=1e-3)
    assert "Tied inputs: b, again." in other.summary()
    assert f"joint index is {before['b']:.3f}" in other.summary()


def test_shares_that_sum_to_one(rng):
    table = pd.DataFrame(rng.dirichlet([2, 2, 2], N), columns=["a", "b", "c"]).assign(free=X[:, 0])
    f = 3 * table["a"] - table["b"] + 0.5 * table["free"]
    target = f + 0.1 * rng.standard_normal(N)
    one, other = jhofd.fit(table, target), jhofd.fit(table.iloc[::-1, ::-1], target[::-1])
    assert one.ties == [(0, 1, 2)]
    assert np.std(one.predict(table) - f) < 0.02
    assert one.structural.sum() < 2
    pd.testing.assert_frame_equal(one.importance(), other.importance()[::-1], atol=1e-3)


def test_a_function_of_another_input_is_a_tie(model):
    assert jhofd.fit(FRAME.assign(squared=FRAME["a"] ** 2), y).ties == [(0, 3)]
    assert model.ties == []


def test_a_tie_is_found_from_its_derived_input():
    month = np.floor(FRAME["a"].rank() / 84)
    hot, season = FRAME["a"] > 0, (month // 3).astype(str) + "s"
    assert jhofd.fit(FRAME.assign(hot=hot), hot + X[:, 1]).ties == [(0, 3)]
    assert jhofd.fit(FRAME.assign(a=month, s=season), (season == "1.0s") + X[:, 1]).ties == [(0, 3)]


def test_repeated_runs_rare_levels_and_grids_are_not_ties(rng):
    assert jhofd.fit(X[:100].repeat(10, 0), y[:100].repeat(10) + rng.normal(size=N)).ties == []
    grid = np.indices((10, 10, 10)).reshape(3, -1).T
    rare = np.arange(N) >= N - 3
    assert jhofd.fit(np.c_[grid, rare], grid.sum(1) + 9 * rare + rng.normal(size=N)).ties == []


def test_a_reference_must_overlap_the_sample(rng):
    reference = correlated(rng, N, 3, 0.5)
    with pytest.raises(ValueError, match=r"column 'x1' lies far outside X's range in 100%"):
        jhofd.fit(X, y, reference=reference * [1, 1000, 1] + [0, 5000, 0])
    with pytest.warns(UserWarning, match="column 'x2' .* only extrapolated") as caught:
        jhofd.fit(X, y, reference=reference * [1, 1, 4])
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="one row many times"):
        jhofd.fit(X, y, reference=np.ones((N, 3)))


def test_a_term_is_found_by_any_spelling(model):
    assert model.term("c:b") == model.term(["c", 1]) == (1, 2)
    assert model.effect("a", pd.Series([0.0, 1])).equals(model.effect("a", [0.0, 1]))


def test_cancelling_parts_are_pointed_out(model, rng):
    close = correlated(rng, N, 4, 0.95)
    assert "cancel in" in jhofd.fit(close, close[:, 0] - close[:, 1]).summary()
    assert "cancel" not in model.summary()


def test_missing_values_are_counted_by_column():
    gappy, target = FRAME.copy(), pd.Series(y, name="out").copy()
    gappy.loc[:2, "b"], target[2:3] = np.nan, np.nan
    with pytest.warns(UserWarning, match=r"3 of 1000 rows .*3 in b, 1 in out") as caught:
        model = jhofd.fit(gappy, target)
    assert caught[0].filename == __file__
    assert by_term(model) == by_term(jhofd.fit(X[3:], y[3:]))
    assert "3 rows were dropped" in model.summary()
    assert np.isnan(model.predict(gappy[:5])).tolist() == [True] * 3 + [False] * 2
    assert model.components(gappy[:5])["a"].notna().all()
    with pytest.raises(ValueError, match="3 in b"):
        jhofd.fit(gappy, y, missing="raise")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.full(N, 0.1)}, "constant"),
        ({"X": np.ones((N, 2))}, "every input is constant"),
        ({"y": np.r_[y[1:], np.inf]}, "infinite value in column 'y', row 999"),
        ({"X": FRAME.assign(b=-np.inf)}, "infinite value in column 'b'"),
        ({"y": y[1:]}, "1000 rows but y has 999"),
        ({"X": X[:9], "y": y[:9]}, "too few"),
        ({"y": np.where(np.arange(N) < 501, np.nan, y)}, "more than half"),
        ({"y": ["high", "low", "low", "none"] * 250}, "must be numeric"),
        ({"y": pd.Series(y)[::-1]}, "another order"),
        (
            {"X": FRAME.assign(b=[*X[1:, 1], "oops"])},
            "'b' must be numeric, but row 999 holds 'oops'",
        ),
        ({"X": FRAME.assign(b=[f"run {k}" for k in range(N)])}, "'b' has 1000 categories"),
        ({"y": pd.date_range("2020", periods=N)}, "'y' holds datetime"),
        ({"X": FRAME.set_axis(list("aab"), axis=1)}, "two columns named 'a'"),
        ({"X": X[..., None]}, "shape"),
        ({"X": np.broadcast_to(0.0, (10, 300_000))}, "limit is 200,000"),
        ({"weights": -np.ones(N)}, "negative"),
        ({"weights": np.r_[[1e6] * 3, np.ones(N - 3)]}, "dominate"),
        ({"reference": X[:100]}, "fewer than X"),
        ({"reference": FRAME[["a", "b"]]}, "lacks the input column 'c'"),
        ({"order": 4}, "order"),
        ({"bootstrap": 0.5}, "bootstrap"),
        ({"seed": -1}, "seed"),
        ({"missing": "fill"}, "missing"),
        ({"pairs": [("a", "bb")]}, "did you mean 'b'"),
        ({"exclude": ("a", "b")}, "list of pairs"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jhofd.fit(**({"X": FRAME, "y": y} | arguments))


def test_a_job_too_large_for_memory_is_refused_at_once():
    huge = np.broadcast_to(0.0, (10**8, 10**4))
    with pytest.raises(MemoryError, match="GB"):
        jhofd.fit(huge, huge[:, 0])


def test_predictions_stand_alone_and_sum_the_components(model):
    whole = model.predict(np.tile(X, (5, 1)))
    np.testing.assert_allclose(model.predict(X[:1]), whole[:1], atol=1e-5)
    np.testing.assert_allclose(
        model.intercept + model.components(X).sum(axis=1), whole[:N], atol=1e-5
    )
    assert model.predict(X[:0]).shape == (0,)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="3 inputs"):
        model.predict(X[:, :2])


def test_the_surrogate_is_a_jax_function(model):
    f = model.as_function()
    np.testing.assert_allclose(jax.jit(jax.vmap(f))(X[:9]), model.predict(X[:9]), atol=1e-4)
    x, step = np.array([0.0, 0.5, -1]), 0.01 * np.eye(3)
    differences = (model.predict(x + step) - model.predict(x - step)) / 0.02
    np.testing.assert_allclose(jax.jit(jax.grad(f))(x), differences, atol=0.01)
    np.testing.assert_allclose(jax.grad(f)(x), [2, -1, 0.5], atol=0.25)
    slopes = jax.vmap(jax.grad(f))(X)
    exact = np.c_[2 * np.cos(2 * X[:, 0]), X[:, 2], X[:, 1]]
    assert (np.mean((slopes - exact) ** 2, 0) < np.array([0.4, 0.01, 0.01])).all()


def test_the_function_refuses_an_offset_that_float32_cannot_hold():
    late = X + np.array([1.7e9, 0, 0])
    model = jhofd.fit(late, y)
    with pytest.raises(ValueError, match="'x0' varies too little"):
        model.as_function()(late)
    with jax.enable_x64(True):
        np.testing.assert_allclose(model.as_function()(late), model.predict(late), atol=1e-3)


def test_names_stay_text():
    model = jhofd.fit(FRAME.set_axis(["<b>", "\x1b[31m", "c"], axis=1), y)
    assert "<b>" not in model._repr_html_()
    assert "&lt;b&gt;" in model._repr_html_()
    assert "\x1b" not in model.summary()


def test_groups_sum_within_and_between(model):
    S, groups = model.indices()["S"], model.group_indices({"first": ["a", 1]})["S"]
    assert groups.to_dict() == pytest.approx(
        {"first": S["a"] + S["b"], "c": S["c"], "first:c": S["b:c"]}
    )
    with pytest.raises(ValueError, match="'a' is in two groups"):
        model.group_indices({"one": ["a"], "two": ["a"]})


def test_pairs_can_be_given_or_excluded():
    assert (1, 2) in jhofd.fit(FRAME, y, pairs=[("c", "b")]).terms
    assert (1, 2) not in jhofd.fit(FRAME, y, exclude=[(2, 1)]).terms
    assert all(len(term) == 1 for term in jhofd.fit(FRAME, y, order=1).terms)


def test_new_data_of_a_nearby_shape_compiles_nothing(new_programs):
    jhofd.fit(FRAME, y).predict(X)
    new_programs.clear()
    jhofd.fit(X[:990], y[:990] + X[:990, 0]).predict(X[:77])
    jhofd.fit(np.c_[X, y[::-1]], -y).indices()
    assert new_programs == []
    jhofd.fit(X[:500], y[:500])
    assert new_programs


def test_import_is_light():
    code = "import sys, jhofd; print({'jax', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
