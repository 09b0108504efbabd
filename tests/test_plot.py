import io
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jhofd
from jhofd import plot
from jhofd.plot._canvas import plain, term_name

LONG = "The friction coefficient of the river bed, upstream"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, noise, junk = rng.normal(size=(4, 300))
    b = 0.8 * a + 0.6 * b
    u, kind = rng.uniform(-1, 1, 300), rng.choice(["[red]", "=1+1", "$a$"], 300)
    X = pd.DataFrame({"_x": a, "$x^": b, LONG: u, "<b>": kind})
    red = kind == "[red]"
    y = 3 * a - 1.5 * b + a * b + red + 3 * red * u + 0.1 * noise
    return X, pd.DataFrame({"$y^": y, "line": u + 0.1 * noise, "flat": 1.0, "junk": junk})


@pytest.fixture(scope="module")
def models(data):
    return jhofd.fit(*data, bootstrap=10)


@pytest.fixture
def model(models):
    return models[0]


@pytest.fixture
def X(data):
    return data[0]


@pytest.fixture
def ax():
    return Figure().subplots()


def shown(texts):
    return [text.get_text().replace(r"\$", "$") for text in texts]


def surface(ax):
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    return (corners[1:, 1:] + corners[:-1, :-1]) / 2, mesh.get_array()


def test_every_plot_renders_awkward_names_and_leaves_the_style_alone(models, model, data):
    X, Y = data
    before = dict(matplotlib.rcParams.copy().find_all("^(?!backend$)"))
    for draw, *arguments in [
        (plot.indices, model),
        (plot.main_effect, model, "$x^", X),
        (plot.main_effect, model, "<b>", X),
        (plot.interaction, model, ("<b>", LONG), X),
        (plot.pair_matrix, model),
        (plot.path, model),
        (plot.predictions, model, X, Y),
        (plot.outputs, models),
        (plot.shares, models),
        (plot.sensitivity, model),
        (plot.waterfall, model, X, 0),
    ]:
        ax = Figure().subplots()
        assert draw(*arguments, ax) is ax
        ax.figure.savefig(io.BytesIO(), format="svg")
    assert dict(matplotlib.rcParams.find_all("^(?!backend$)")) == before


def test_without_axes_a_plot_makes_its_own_figure(model):
    from matplotlib import pyplot

    figure = plot.indices(model).figure
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)


def test_names_are_escaped_and_shortened():
    assert plain("$a$\n") == r"\$a\$\n"
    assert len(plain(LONG)) == 28 and plain(LONG).endswith("upstream")
    first, middle, last = term_name(f"{LONG}:b:{LONG}").split(":")
    assert first == last and middle == "b" and len(first) < 15


def test_indices_draws_both_parts_and_the_intervals(model, ax):
    table = model.indices(0.8).sort_values("S", key=abs, ascending=False)
    structural, correlative = plot.indices(model, ax, level=0.8).containers
    assert table["correlative"].min() < -0.1
    np.testing.assert_allclose(structural.datavalues, table["structural"])
    np.testing.assert_allclose(correlative.datavalues, table["correlative"])
    starts = table["structural"].where(table["correlative"] > 0, 0)
    np.testing.assert_allclose([bar.get_x() for bar in correlative], starts)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table["S"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["low", "high"]], atol=1e-6)
    assert "80%" in shown(ax.get_legend().texts)[-1]


def test_indices_keeps_large_negative_terms_and_counts_the_rest(model, ax):
    S = np.r_[0.5, np.full(len(model.S) - 2, 0.01), -0.3]
    plot.indices(replace(model, S=S, bootstrap=None), ax, most=2)
    assert [text.get_text() for text in ax.texts] == ["0.500", "\N{MINUS SIGN}0.300"]
    assert f"{len(S) - 2} smaller terms not shown" in ax.get_xlabel()


def test_indices_of_several_outputs_are_their_aggregate(models, ax):
    bars = plot.indices(models, ax).containers[0]
    table = models.aggregate(weights="equal").sort_values("S", key=abs, ascending=False)
    np.testing.assert_allclose(bars.datavalues, table["structural"])


def test_sensitivity_draws_each_index_with_its_interval(model, ax):
    table = model.sensitivity(0.8).sort_values("shapley", ascending=False)[:3]
    plot.sensitivity(model, ax, most=3, level=0.8)
    np.testing.assert_allclose(ax.containers[0].datavalues, table["shapley"])
    np.testing.assert_allclose(
        [line.get_xdata() for line in ax.lines[:2]], table[["first", "total"]].T
    )
    ends = [[f"{name}_low", f"{name}_high"] for name in ("first", "total", "shapley")]
    for lines, columns in zip(ax.collections, [*ends, ["total", "total_bound"]], strict=True):
        np.testing.assert_allclose(np.array(lines.get_segments())[:, :, 0], table[columns])
    assert "80% intervals\n(1 smaller input not shown)" in ax.get_xlabel()
    ax = plot.sensitivity(model, Figure().subplots(), groups={"both": [0, 1]})
    assert shown(ax.get_yticklabels())[0] == "both"


def test_a_waterfall_runs_from_the_intercept_to_the_prediction(model, X, ax):
    bars = plot.waterfall(model, X.iloc[:, ::-1], 5, ax, most=3).containers[0]
    parts = model.contributions(X).iloc[5].sort_values(key=abs, ascending=False)
    np.testing.assert_allclose(bars.datavalues, parts, atol=1e-5)
    assert bars[0].get_x() == model.intercept
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(model.predict(X)[5], abs=1e-4)
    assert f"_x = {X['_x'][5]:.4g}" in shown(ax.get_yticklabels())
    assert shown(ax.get_yticklabels())[-2] == "1 other input"
    with pytest.raises(ValueError, match="lacks the input '_x'"):
        plot.waterfall(model, X.assign(_x=np.nan), 0, ax)
    with pytest.raises(ValueError, match="row"):
        plot.waterfall(model, X, 300, ax)


def test_shares_puts_outputs_down_and_inputs_across(models, ax):
    _, values = surface(plot.shares(models, ax, most=2))
    assert shown(ax.get_yticklabels()) == ["$y^", "line", "junk"]
    np.testing.assert_allclose(values, models.shares().drop("flat")[[LONG, "_x"]])
    assert "2 smaller inputs not shown" in ax.get_xlabel()


def test_only_a_curve_is_drawn_as_lines(models, ax):
    assert plot.outputs(models, ax).lines[1].get_linestyle() == "None"
    fits = [replace(models[k // 3], target=f"t={2**k}") for k in range(6)]
    line = plot.outputs(jhofd.Models(tuple(fits)), Figure().subplots()).lines[1]
    assert (line.get_linestyle(), line.get_xdata().tolist()) == ("-", [1, 2, 4, 8, 16, 32])


def test_a_date_has_a_date_axis(model, X, ax):
    dated = replace(model, encoding=replace(model.encoding, times={0: "date"}))
    plot.main_effect(dated, 0, X.assign(_x=pd.to_datetime(X["_x"], unit="D")), ax)
    ax.figure.draw_without_rendering()
    assert "Jan" in shown(ax.get_xticklabels())


def test_a_yes_or_no_output_is_drawn_by_groups(model, data, ax):
    X, Y = data
    y = np.where(Y["$y^"] > 0, "yes", "no")
    points = plot.predictions(model, X, y, ax).collections[0].get_offsets()
    assert points.shape == (10, 2) and (points[0, 0], points[-1, 0]) == (0, 1)


def test_plots_take_a_fit_of_the_core(X):
    x = X[["_x", LONG]].set_axis(["a", "b"], axis=1)
    y = (x["a"] * x["b"] + x["b"]).to_numpy()
    fit = jhofd.core.greedy_hofd(x.to_numpy(), y, steps=6)

    def drawn(draw, *arguments, **options):
        return draw(fit, *arguments, ax=Figure().subplots(), **options)

    S = drawn(plot.indices, X=x).lines[0].get_xdata()
    assert S.sum() == pytest.approx(float(fit.indices(x.to_numpy()).S.sum()), abs=1e-5)
    grid, effect = drawn(plot.main_effect, "b", x).lines[1].get_data()
    np.testing.assert_allclose(effect, grid, atol=0.25)
    centres, values = surface(drawn(plot.interaction, "a:b", x))
    slot = np.asarray(fit.terms).tolist().index([0, 1])
    expected = fit.components(centres[~values.mask])[:, slot]
    np.testing.assert_allclose(values.compressed(), expected, atol=1e-4)
    assert len(drawn(plot.pair_matrix, X=x).texts) == 1
    predicted = drawn(plot.predictions, x, y).collections[0].get_offsets()[:, 1]
    assert drawn(plot.waterfall, x).lines[0].get_xdata()[1] == pytest.approx(predicted[0], abs=1e-5)
    with pytest.raises(ValueError, match="X=X"):
        drawn(plot.indices)


def test_main_effect_draws_the_component_its_band_and_a_rug(model, X, ax):
    _, curve, rug = plot.main_effect(model, "_x", X, ax).lines
    effect = model.effect("_x", {"_x": curve.get_xdata()})
    np.testing.assert_allclose(curve.get_ydata(), effect["value"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (effect["low"].min(), effect["high"].max())
    assert np.isin(rug.get_xdata(), X["_x"]).all()


def test_an_input_with_few_values_is_drawn_only_at_them(model, X, ax):
    plot.main_effect(model, "_x", X.assign(_x=np.sign(X["_x"])), ax)
    assert ax.lines[1].get_xdata().tolist() == [-1, 1]


def test_a_category_has_bars(model, X, ax):
    names = shown(plot.main_effect(model, "<b>", X, ax, most=2).get_yticklabels())
    assert names[0] == "[red]" and "1 smaller level not shown" in ax.get_xlabel()
    expected = model.effect("<b>", {"<b>": names})["value"]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected)


def test_a_surface_is_the_component_and_is_masked_away_from_the_data(model, X, ax):
    centres, values = surface(plot.interaction(model, ("$x^", "_x"), X, ax))
    assert values.mask[0, -1] and values.mask[-1, 0] and not values.mask[60, 60]
    points = pd.DataFrame(centres[~values.mask], columns=["$x^", "_x"])
    expected = replace(model, bootstrap=None).effect("_x:$x^", points)["value"]
    np.testing.assert_allclose(values.compressed(), expected, atol=1e-4)


def test_data_in_one_category_do_not_unmask_another(model, X, ax):
    rows = X[(X["<b>"] != "=1+1") | (X[LONG] < 0)]
    _, values = surface(plot.interaction(model, (LONG, "<b>"), rows, ax))
    assert shown(ax.get_yticklabels()) == ["$a$", "=1+1", "[red]"]
    assert values.mask[:, -10].tolist() == [False, True, False]


def test_a_surface_between_two_discrete_inputs(model, X, ax):
    rows = X.assign(**{LONG: np.sign(X[LONG])})
    _, values = surface(plot.interaction(model, ("<b>", LONG), rows, ax, most=2))
    assert values.shape == (2, 2) and "1 rarer level not shown" in ax.get_xlabel()


def test_pair_matrix_puts_each_index_in_its_cell(model, ax):
    _, values = surface(plot.pair_matrix(model, ax))
    for term, S in zip(model.terms, model.S):
        assert len(term) == 1 or values[term[1] - 1, term[0]] == S
    assert values.mask[0, 1] and shown(ax.get_xticklabels())[:2] == ["_x", "$x^"]


def test_thousands_of_inputs_and_triples(model):
    terms = [(i, i + 2500) for i in range(400)] + [(0, 1, 2)]
    S = np.r_[np.linspace(0.002, 0.001, 400), 0.3]
    wide = replace(
        model,
        encoding=replace(model.encoding, names=tuple(f"x{i}" for i in range(5000))),
        surrogate=replace(model.surrogate, terms=terms),
        S=S,
        structural=S,
        bootstrap=None,
    )
    ax = plot.pair_matrix(wide, Figure().subplots())
    assert len(ax.texts) == 5 and "395 smaller pairs and 1 triple" in ax.get_xlabel()
    ax = plot.indices(wide, Figure().subplots())
    assert "x0:x1:x2" in shown(ax.get_yticklabels()) and "386 smaller" in ax.get_xlabel()


def test_path_follows_the_steps(model, ax):
    line = plot.path(model, ax).lines[0]
    np.testing.assert_allclose(line.get_ydata(), [1, *model.path()["unexplained"]])
    assert "_x" in shown(ax.get_legend().texts)


def test_path_of_the_published_algorithm(X, ax):
    x = X[["_x", LONG]].to_numpy()
    fit = jhofd.core.greedy_hofd(x, x[:, 0] * x[:, 1], steps=6).at(3)
    line, *_, stop = plot.path(fit, ax).lines
    np.testing.assert_allclose(line.get_ydata()[1:], fit.path.variance / fit.variance, 1e-5)
    assert stop.get_xdata()[0] == 3 and shown(ax.get_legend().texts)[0] == "x0:x1"


def test_predictions_skip_gaps_and_categories_that_the_fit_dropped(model, data, ax):
    X, Y = (table.copy() for table in data)
    X.loc[0, "_x"], Y.loc[1, "$y^"], X.loc[1, "<b>"] = np.nan, np.nan, "unseen"
    points = plot.predictions(model, X, Y, ax).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[Y["$y^"][2:], model.predict(X[2:])], atol=1e-5)
    assert "2 rows not shown" in ax.get_xlabel() and X.loc[1, "<b>"] == "unseen"
    plot.interaction(model, (2, 3), X.to_numpy(), Figure().subplots())


def test_many_rows_are_subsampled(model, data, ax):
    X, Y = (table.take(np.arange(60_000) % 300) for table in data)
    assert len(plot.predictions(model, X, Y, ax, most=500).collections[0].get_offsets()) == 500
    assert len(plot.main_effect(model, 0, X, Figure().subplots()).lines[-1].get_xdata()) == 1000


def test_outputs_leave_a_gap_at_a_constant_and_sum_the_rest(models, ax):
    _, *lines = plot.outputs(models, ax, most=2).lines
    total = np.sum([line.get_ydata() for line in lines], 0)
    expected = [models[0].S.sum(), models[1].S.sum(), np.nan, 0]
    np.testing.assert_allclose(total, expected, atol=1e-6)
    assert shown(ax.get_xticklabels()) == list(models) and len(ax.collections) == 2
    assert shown(ax.get_legend().texts)[1] == "_x"


def make_study(**settings):
    runs = pd.MultiIndex.from_product(
        [*settings.values(), range(5)], names=[*settings, "replication"]
    ).to_frame(index=False)
    table = runs.assign(term="$a$", S=runs["replication"] / 10)
    return jhofd.Study(table, runs.assign(failed=False), pd.Series({"$a$": 0.25, "missed": 0.1}))


@pytest.mark.parametrize("settings", [{}, {"shrinkage": [0.7, 0.1]}])
def test_study_draws_boxes_against_the_truth(settings, ax):
    plot.study(make_study(**settings), ax)
    assert shown(ax.get_xticklabels()) == ["$a$", "missed"]
    assert len(ax.patches) == 2 * (1 + len(settings))
    heights = ax.patches[0].get_path().vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((0.1, 0.3))
    assert [line[0, 1] for line in ax.collections[0].get_segments()] == [0.25, 0.1]
    names = ["shrinkage 0.1", "shrinkage 0.7"] * len(settings)
    assert shown(ax.get_legend().texts) == [*names, "truth"]


def test_a_study_without_truth_or_terms(ax):
    study = replace(make_study(), truth=None)
    assert plot.study(study, ax).get_legend() is None
    assert not plot.study(replace(study, table=study.table[:0]), ax).axison


@pytest.mark.parametrize("output", ["junk", "flat"])
def test_an_empty_model_says_so(models, data, output):
    empty, (X, Y) = models[output], data
    for draw, *arguments in [
        (plot.indices,),
        (plot.main_effect, 0, X),
        (plot.interaction, (0, 1), X),
        (plot.pair_matrix,),
        (plot.sensitivity,),
    ]:
        assert "has no" in draw(empty, *arguments, Figure().subplots()).texts[0].get_text()
    plot.waterfall(empty, X, 0, Figure().subplots())
    plot.path(empty, Figure().subplots())
    plot.predictions(empty, X, Y, Figure().subplots())


def test_mistakes_are_named(models, model, X, ax):
    with pytest.raises(ValueError, match="did you mean '_x'"):
        plot.main_effect(model, "_xx", X, ax)
    with pytest.raises(ValueError, match="two different inputs"):
        plot.interaction(model, (0, 1, 2), X, ax)
    with pytest.raises(ValueError, match="one column of 300 rows"):
        plot.predictions(model, X, np.zeros(5), ax)
    with pytest.raises(ValueError, match="no row is complete"):
        plot.main_effect(model, 0, X.assign(_x=np.nan), ax)
    with pytest.raises(ValueError, match="most"):
        plot.indices(model, ax, most=0)
    with pytest.raises(TypeError, match="one output"):
        plot.path(models, ax)
    with pytest.raises(TypeError, match="several outputs"):
        plot.outputs(model, ax)
