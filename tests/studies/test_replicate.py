import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jhofd
from jhofd._studies.trials import Stream

PROBLEM = jhofd.problems.li_rabitz(noise=0.2)
PUBLISHED = {"n": 300, "replications": 40, "method": "published", "steps": 30}


def sample(number, n=300):
    return PROBLEM.sample(jax.random.fold_in(jax.random.key(0), number), n)


@pytest.fixture(scope="module")
def study():
    return jhofd.replicate(PROBLEM, **PUBLISHED)


def test_a_replication_is_the_published_fit_of_its_sample(study):
    X, y = sample(17)
    fit = jhofd.core.greedy_hofd(X, y, steps=30)
    expected = fit.indices(X).S[fit.terms[:, 0] >= 0]
    np.testing.assert_allclose(study.table.query("replication == 17")["S"], expected, atol=1e-4)


def test_a_replication_is_the_default_fit_of_its_sample_with_its_intervals():
    study = jhofd.replicate(PROBLEM, n=300, replications=4, bootstrap=20)
    key = jax.random.fold_in(jax.random.key(0), np.uint32(Stream.BOOTSTRAP + 2))
    (X, y), seed = sample(2), int(jax.random.bits(key, dtype=np.uint32))
    model = jhofd.fit(pd.DataFrame(X, columns=PROBLEM.names), y, bootstrap=20, seed=seed)
    expected = model.indices()[["S", "low", "high"]]
    found = study.table.query("replication == 2").set_index("term")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=3e-3)
    assert study.runs["stated_r2"][2] == pytest.approx(model.r2, abs=1e-3)
    assert (study.runs["component_error"] < 0.05).all()
    np.testing.assert_allclose(study.runs["true_r2"], study.runs["stated_r2"], atol=0.03)


def test_the_summary_counts_unselected_terms_as_zero(study):
    draws, summary = study.draws(), study.summary()
    assert summary["truth"].iloc[0] == pytest.approx(max(PROBLEM.indices.values()))
    np.testing.assert_allclose(summary["bias"], draws.mean() - summary["truth"], atol=1e-12)
    np.testing.assert_allclose(summary["spread"], draws.std(), atol=1e-9)
    np.testing.assert_allclose(summary["rmse"], ((draws - summary["truth"]) ** 2).mean() ** 0.5)
    np.testing.assert_allclose(summary["selected"], (draws != 0).mean())
    assert summary["bias"].abs().max() < 0.02


def test_a_sweep_over_shrinkage_compiles_nothing_more(study, new_programs):
    jhofd.replicate(PROBLEM, **PUBLISHED)
    assert new_programs
    new_programs.clear()
    sweep = jhofd.replicate(PROBLEM, shrinkage=[0.1, 0.7], **PUBLISHED)
    assert new_programs == []
    pd.testing.assert_frame_equal(sweep.summary().loc[0.7], study.summary())
    assert sweep.summary().loc[0.1, "mean"].sum() < study.summary()["mean"].sum()


def test_stacked_arrays_and_failures(study):
    X, y = (np.array(part, float) for part in jax.vmap(sample)(np.arange(40)))
    y[3], X[5, 0, 0] = 1.0, np.nan
    with pytest.warns(UserWarning, match="2 of 40 fits failed"):
        stacked = jhofd.replicate((X + 1e6, y), method="published", steps=30)
    assert stacked.failed == 2
    np.testing.assert_allclose(
        stacked.draws()["x0"], study.draws()[PROBLEM.names[0]].drop([3, 5]), atol=2e-3
    )


def test_truth_may_be_given_by_label(study):
    again = jhofd.replicate(PROBLEM, truth=study.truth, **PUBLISHED)
    pd.testing.assert_series_equal(again.truth, study.truth)


@pytest.fixture(scope="module")
def grid():
    problems = [PROBLEM, jhofd.problems.li_rabitz(noise=1.0)]
    methods = {"bold": {"method": "published"}, "shy": {"method": "published", "shrinkage": 0.1}}
    return jhofd.replicate(problems, **PUBLISHED | {"n": [300, 100], "method": methods})


def test_a_cell_of_a_grid_is_the_study_of_that_cell(grid, study):
    assert list(grid.table)[:6] == ["problem", "p", "n", "method", "replication", "term"]
    assert list(grid.truth) == [("li_rabitz", 3), ("li_rabitz (2)", 3)]
    assert len(grid.performance()) == 8 and len(grid.draws()) == 8 * 40
    cell = ("li_rabitz", 3, 300, "bold")
    pd.testing.assert_frame_equal(
        grid.summary().sort_index().loc[cell], study.summary().sort_index()
    )
    np.testing.assert_allclose(grid.performance().loc[cell], study.performance().iloc[0])
    assert "true_r2" in repr(grid)


def test_the_measures_are_those_of_a_loop(study):
    fresh, noisy = (np.asarray(part, float) for part in PROBLEM.sample(1, 32_768))
    exact, rows = PROBLEM.components(fresh), []

    @jax.jit
    def analyse(number):
        X, y = sample(number)
        fit = jhofd.core.greedy_hofd(X, y, steps=30)
        stated = 1 - (y - fit.predict(X)).var() / y.var()
        return fit.terms, fit.indices(X).S, fit.components(fresh), fit.intercept, stated

    for terms, S, parts, intercept, stated in jax.device_get(list(map(analyse, range(40)))):
        slots = {tuple(u[u >= 0].tolist()): k for k, u in enumerate(terms) if u[0] >= 0}
        found, curves = ({u: at[k] for u, k in slots.items()} for at in (S, parts.T))
        every = slots | exact
        rows.append(
            {
                "power": np.mean([u in slots for u in PROBLEM.indices]),
                "false_discoveries": len(slots.keys() & {(0, 2), (1, 2)}),
                "index_error": sum(abs(found.get(u, 0) - PROBLEM.indices.get(u, 0)) for u in every),
                "component_error": sum(
                    np.mean((curves.get(u, 0) - exact.get(u, 0)) ** 2) for u in every
                )
                / sum(exact.values()).var(),
                "stated_r2": stated,
                "true_r2": 1 - np.mean((intercept + parts.sum(1) - noisy) ** 2) / noisy.var(),
            }
        )
    loop, found = pd.DataFrame(rows).astype(float), study.performance().iloc[0]
    for name in ("power", "false_discoveries", "index_error", "stated_r2"):
        assert found[name] == pytest.approx(loop[name].mean(), abs=1e-4)
        assert found[f"{name}_se"] == pytest.approx(loop[name].sem(), abs=1e-4)
    # These two are taken on other fresh rows.
    for name in ("component_error", "true_r2"):
        assert found[name] == pytest.approx(loop[name].mean(), abs=3 * found[f"{name}_se"])


def test_the_parents_of_a_true_pair_are_not_false(study):
    table = study.table.assign(false=~study.table["term"].isin(["X1", "X2", "X1:X2"]))
    runs = jhofd.replicate(PROBLEM, truth={"X1:X2": 0.5, "X3": 0}, **PUBLISHED).runs
    assert (
        runs["false_discoveries"].tolist() == table.groupby("replication")["false"].sum().tolist()
    )
    null = jhofd.replicate(PROBLEM, truth={}, **PUBLISHED).performance().iloc[0]
    assert null["false_discoveries"] == len(table) / 40 and np.isnan(null["power"])


def test_coverage_counts_a_term_that_was_not_selected_as_zero():
    rows = [(0, "a", 0.5, 0.4, 0.6), (1, "a", 0.9, 0.8, 1.0), (1, "false", 0.1, 0.05, 0.15)]
    table = pd.DataFrame(rows, columns=["replication", "term", "S", "low", "high"])
    runs = pd.DataFrame({"replication": range(5), "failed": [False] * 4 + [True]})
    study = jhofd.Study(table, runs, pd.Series({"a": 0.45, "missed": 0.01}))
    assert study.summary()["coverage"].to_dict() == {"a": 0.25, "missed": 0, "false": 0.75}
    assert study.summary()["width"]["a"] == pytest.approx(0.1)
    assert study.performance()["coverage"].item() == 0.125
    assert study.performance(0.05)[["power", "coverage"]].values.tolist() == [[0.5, 0.25]]


def test_published_intervals_cover_and_a_reference_narrows_them():
    problem = jhofd.problems.linear_gaussian(noise=0.5)
    options = {"n": 100, "replications": 60, "steps": 25, "basis": jhofd.Polynomial(1)}
    alone, informed = (
        jhofd.replicate(problem, method="published", bootstrap=50, reference=rows, **options)
        .performance()
        .iloc[0]
        for rows in (None, 2000)
    )
    assert 0.88 < alone["coverage"] < 0.99 and 0.88 < informed["coverage"] < 0.995
    assert informed["width"] < 0.5 * alone["width"]
    assert informed["index_error"] < 0.6 * alone["index_error"]


def test_a_shared_reference_serves_stacked_arrays_in_their_units():
    rows = np.asarray(PROBLEM.sample(1, 500)[0], float)
    options = PUBLISHED | {"replications": 4}
    named = pd.DataFrame(rows, columns=PROBLEM.names).iloc[:, ::-1]
    drawn = jhofd.replicate(PROBLEM, reference=named, **options)
    X, y = (np.array(part, float) for part in jax.vmap(sample)(np.arange(4)))
    stacked = jhofd.replicate((5 * X + 1e6, y), reference=5 * rows + 1e6, **options)
    np.testing.assert_allclose(stacked.draws()["x0"], drawn.draws()["X1"], atol=2e-3)


def test_the_plot_has_a_panel_a_measure_and_a_line_a_cell(grid):
    axes = jhofd.plot.performance(grid, Figure().subplots(1, 5))
    assert axes[2].get_ylabel() == "Summed index error"
    assert axes[2].get_legend().texts[1].get_text() == "li_rabitz, shy"
    expected = grid.performance()["index_error"].xs(("li_rabitz", "shy"), level=(0, 3))
    np.testing.assert_allclose(axes[2].containers[1][0].get_xydata()[:, 1], expected.sort_index())
    assert [len(ax.containers) for ax in axes] == [4, 4, 4, 4, 8]
    assert len(jhofd.plot.study(grid, Figure().subplots(), most=2).patches) == 16
    with pytest.raises(ValueError, match="against must be 'n'"):
        jhofd.plot.performance(grid, against="p")


def with_numpy_noise(key):
    X, y = PROBLEM.sample(key, 300)
    return X, y + np.random.default_rng().normal(size=300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": None}, "n must be"),
        ({"replications": 0}, "replications"),
        ({"method": "default"}, "steps belongs to the published"),
        ({"shrinkage": [0.5, 2]}, "shrinkage"),
        ({"stop": "never"}, "stop"),
        ({"truth": {"absent": 0.3}}, "truth has the term 'absent'"),
        ({"problem": jhofd.problems.ishigami}, r"problems.ishigami\(\)"),
        ({"problem": (np.ones((2, 20)), np.ones((2, 20)))}, "shapes"),
        ({"n": [300, 300]}, "n lists a value twice"),
        ({"n": []}, "n must not be an empty"),
        ({"method": ["published", "lasso"]}, "method must be"),
        ({"method": {"mine": {"depth": 3}}}, "method 'mine' must map"),
        ({"problem": [PROBLEM], "truth": {"X1": 0.3}}, "each problem's name"),
        ({"bootstrap": 3}, "bootstrap"),
        ({"level": 95}, "level"),
        ({"reference": np.ones((50, 2))}, "3 finite numbers"),
        ({"reference": 100, "split": 150}, "split cannot"),
        ({"problem": lambda key: PROBLEM.sample(key, 300), "reference": 99}, "only a Problem"),
        ({"problem": lambda key: PROBLEM.sample(0, 300)}, "ignores its key"),
        ({"problem": with_numpy_noise}, "do not come from its key"),
        ({"problem": lambda key: np.asarray(jax.random.normal(key))}, "must be a JAX function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jhofd.replicate(**({"problem": PROBLEM} | PUBLISHED | options))
