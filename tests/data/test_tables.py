"""Column kinds, gaps, labels, dates and the choice of rows, with no fit."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from jhofd._data.columns import UNSEEN
from jhofd._data.kinds import kind_of
from jhofd._data.rows import usable_rows
from jhofd._data.table import make_table

N = 200
x, y = np.random.default_rng(0).random((2, N))
FRAME = pd.DataFrame({"x": x, "soil": ["clay", "sand"] * (N // 2)})


def table_of(X, y=y, missing="auto"):
    return make_table(X, y, None, missing, np.dtype("float32"))


def with_gaps(count):
    return FRAME.mask(np.c_[np.arange(N) < count, np.arange(N) < 1])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["02017", "10115", "75001"], "label"),
        (["10115", "75001", "20095"] * 2, "label"),
        (["1", "2", "3 or more"], "label"),
        (["10%", "20%"], "label"),
        ([f"({k}, 0)" for k in range(30)], "label"),
        ([True, None, False], "label"),
        (["0.5", "12", "1e3"], "number"),
        (["23", "45", "7"] * 2, "number"),
        ([*map(str, range(9)), "oops"], "number"),
        ([f"{k}.5%" for k in range(30)], "number"),
        ([*pd.date_range("2020", periods=3).date, None], "date"),
        (pd.period_range("2020", periods=3, freq="M"), "date"),
        (pd.to_timedelta([1, 2], "h"), "duration"),
    ],
)
def test_kinds(cells, kind):
    assert kind_of(pd.Series(cells)) == kind


def test_records_are_named_columns_and_lists_are_refused():
    assert table_of(np.rec.fromarrays([x, y], names="a,b")).encoding.names == ("a", "b")
    with pytest.raises(ValueError, match="column 'a' has lists"):
        table_of({"a": [[1], [2]] * 100})


def test_arrays_need_no_pandas():
    code = """if True:
        import sys, numpy as np
        from jhofd._data.columns import Encoding
        from jhofd._data.rows import usable_rows
        X = np.arange(40.0).reshape(20, 2)
        usable_rows(X, X[:, 0] > 9, X[:, 1], "auto", clusters=np.tile(["a", "b"], 10))
        Encoding(("x0", "x1"), False, X[0], X[1], {}).read(X, "X")
        print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_rows_are_dropped_only_while_that_is_cheap():
    with pytest.warns(UserWarning, match=r"9 of 200 rows .*9 in x, 1 in soil") as caught:
        few = table_of(with_gaps(9))
    assert caught[0].filename == __file__
    assert (few.encoding.gaps, few.rows.used, few.row_labels[0]) == ((), N - 9, 9)
    many = table_of(with_gaps(10))
    assert (many.encoding.gaps, many.rows.used) == ((0, 1), N)
    assert many.rows.gaps == {"x": 10, "soil": 1}
    assert many.encoding.levels == {1: ("clay", "sand", "(missing)")}
    assert np.isnan(many.X).sum() == 10
    assert many.encoding.centre[0] == np.median(x[10:])
    assert table_of(with_gaps(1), missing="keep").rows.used == N
    read = many.encoding.read(with_gaps(2)[:3], "X").values
    np.testing.assert_array_equal(read, [[np.nan, np.nan, x[2]], [2, 1, 0]])


def test_a_missing_output_always_drops_its_row():
    with pytest.warns(UserWarning, match="30 in y"):
        table = table_of(with_gaps(30), np.r_[[np.nan] * 30, y[30:]], "keep")
    assert (table.rows.dropped, table.encoding.gaps) == (30, ())


def test_a_column_of_one_value_and_gaps_is_a_category_and_an_empty_one_is_constant():
    table = table_of(np.c_[x, np.where(x < 0.5, 2.5, np.nan), np.full(N, np.nan)])
    assert (table.encoding.levels[1], table.constant) == (("2.5", "(missing)"), (2,))


def test_copies_have_the_same_gaps():
    gappy = np.where(y < 0.3, np.nan, x)
    filled = np.nan_to_num(gappy, nan=np.nanmedian(gappy))
    assert sorted(map(sorted, table_of(np.c_[gappy, -2 * gappy, filled]).sources)) == [[0, 1], [2]]


def test_a_gap_that_the_fit_never_saw():
    new = FRAME[:1].assign(x=np.nan)
    assert np.isnan(table_of(FRAME).encoding.read(new, "X").values[0, 0])
    encoding = table_of(FRAME.assign(soil=FRAME["soil"].where(y > 0.2))).encoding
    with pytest.warns(UserWarning, match="a missing value in column 'x', row 0"):
        assert encoding.read(new, "X").values[0, 0] == np.median(x)


def test_the_rarest_labels_are_pooled():
    zones = [f"z{k:03}" for k in range(400) for _ in range(2 + (k >= 146))] + [None] * 100
    frame = pd.DataFrame({"zone": zones})
    table = table_of(frame, np.arange(len(zones)))
    encoding = table.encoding
    assert encoding.levels[0] == (*(f"z{k}" for k in range(146, 400)), "(other)", "(missing)")
    assert encoding.pooled[0] == tuple(f"z{k:03}" for k in range(146))
    np.testing.assert_array_equal(encoding.read(frame, "X").values, table.X)
    assert encoding.only([0]).read(["z000", "z146", None], "X").values.tolist() == [[254, 0, 255]]


def test_a_label_named_like_the_missing_level_stays_apart():
    encoding = table_of({"a": ["(missing)", "b", None, "b"] * 50}).encoding
    assert encoding.read(["(missing)", None], "X").values.tolist() == [[0, 2]]


def test_an_unseen_label_warns_once_and_only_where_it_is_used():
    encoding, new = table_of(FRAME).encoding, FRAME[:3].assign(soil=["peat", "sand", "silt"])
    with pytest.warns(UserWarning, match="'peat' in column 'soil', row 0") as caught:
        assert encoding.read(new, "X").values[1].tolist() == [UNSEEN, 1, UNSEEN]
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        encoding.read(new, "X", used=[0])


def test_times_are_the_same_in_any_unit_and_zone():
    days, hours = pd.date_range("1970-01-03", periods=N), pd.to_timedelta(np.arange(N), "h")
    encoding = table_of({"day": days, "wait": hours}).encoding
    assert encoding.times == {0: "date", 1: "duration"}
    zoned = days.tz_localize("UTC").tz_convert("Asia/Tokyo")
    for day in (days.as_unit("s"), days.as_unit("ns"), zoned, days.date, days.astype(str)):
        read = encoding.read({"day": day, "wait": hours.as_unit("ms")}, "X").values
        np.testing.assert_array_equal(read, [2 + np.arange(N), 3600 * np.arange(N)])
    with pytest.raises(ValueError, match="'day' holds durations"):
        encoding.read({"day": hours, "wait": hours}, "X")


@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("no", "Yes")])
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical])
def test_yes_or_no_outputs(labels, form):
    outputs = usable_rows(x, form([labels[k] for k in (y > 0.5) * 1]), None, "auto").outputs
    np.testing.assert_array_equal(outputs.values[0], y > 0.5)
    assert outputs.levels == {0: tuple(map(str, labels))}


def test_infinite_outputs_are_dropped_by_the_option_that_the_error_names():
    failed = np.r_[np.inf, -np.inf, y[2:]]
    with pytest.raises(ValueError, match=r"row 0.* infinite to 'drop'"):
        usable_rows(x, failed, None, "auto")
    with pytest.warns(UserWarning, match="2 of 200 rows have infinite outputs"):
        found = usable_rows(x, failed, None, "raise", "drop")
    assert (found.rows.dropped, found.rows.infinite, found.labels[0]) == (2, 2, 2)


def test_row_labels_must_agree_or_be_unrelated():
    target = pd.Series(y)
    with pytest.raises(ValueError, match=r"only some of their row labels \(198 of 200"):
        usable_rows(FRAME.drop(30), target.drop(60), None, "auto")
    with pytest.raises(ValueError, match="y and clusters have the same row labels in another"):
        usable_rows(x, target, None, "auto", clusters=FRAME["soil"][::-1])
    nested = target.set_axis(pd.MultiIndex.from_product([range(N), ["a"]], names=["run", "step"]))
    assert usable_rows(FRAME, nested, None, "auto").rows.used == N
    with pytest.raises(ValueError, match="another order"):
        usable_rows(FRAME.rename_axis("run"), nested[::-1], None, "auto")


@pytest.mark.parametrize("form", [np.array, pd.Series])
def test_clusters_are_numbered_over_the_kept_rows(form):
    sites = form(2**60 + np.arange(N) // 50)
    found = usable_rows(x, y, np.arange(N) >= 50, "auto", clusters=sites)
    np.testing.assert_array_equal(found.clusters, np.arange(150) // 50)
