import numpy as np
import pandas as pd
import pytest

from jhofd.cli.columns import resolve, select, select_for_model

NAMES = ["Flow rate", "k", "K", "1", "mass, dry", "y"]
N = 30


def table(**columns):
    """The given columns, repeated to N rows, beside an ordinary input and a target."""
    rng = np.random.default_rng(0)
    columns = {name: (list(values) * N)[:N] for name, values in columns.items()}
    lines = pd.RangeIndex(2, N + 2, name="line")
    return pd.DataFrame({**columns, "x": rng.normal(size=N), "y": rng.normal(size=N)}, lines)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("K", ["K"]),
        (" flowRATE", ["Flow rate"]),
        ("1", ["1"]),
        (1, ["Flow rate"]),
        ("-1", ["y"]),
        ("2-3", ["k", "K"]),
        ("-2:-1", ["mass, dry", "y"]),
        ("mass, dry", ["mass, dry"]),
        (["y, 2", "k"], ["y", "k"]),
    ],
)
def test_resolve(wanted, expected):
    assert resolve(NAMES, wanted) == expected


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("flow rat", "did you mean 'Flow rate'"),
        ("zzz", "there are 'Flow rate', 'k'"),
        ("k ", "any of 'k', 'K'"),
        (0, "from 1 to 6"),
        ("2-7", "from 1 to 6"),
        ("3-2", "backwards"),
    ],
)
def test_resolve_errors(wanted, message):
    with pytest.raises(ValueError, match=message):
        resolve(NAMES, wanted)


def test_roles():
    data = table(site="ab", on=[True, False], code=[3.0, np.nan], w=[1, 2], junk=[1, "?!"], z=[7])
    X, y, weights, aside = select(data, ["y", "z"], ignore="junk", categorical="code", weights="w")
    levels = {name: list(X[name].cat.categories) for name in X.select_dtypes("category")}
    assert levels == {"site": ["a", "b"], "on": ["False", "True"], "code": ["3"]}
    assert list(X.columns) == ["site", "on", "code", "x"]
    assert X.index.equals(data.index)
    assert y.equals(data[["y", "z"]].astype(float))
    assert weights.sum() == 45
    assert aside == {}


DATES = (
    "2024-01-31|31/01/2024|1/31/24|31.01.2024|2024/1/31|31 Jan 2024|January 31, 2024|31-Jan-24|"
    "31JAN2024|Jan-24|2024-01|2024-01-31T10:00:00Z|Wed, 31 Jan 2024 10:00|31. März 2024|10:30"
)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("instant", range(1, N + 1), "row numbers"),
        ("unnamed1", range(3 * N, 0, -3), "row numbers"),
        ("patient_id", [104, 733, 58], "identifiers"),
        ("SampleID", ["104", "733", "58b"], "identifiers"),
        ("name", [f"car {k}" for k in range(25)], "free text"),
        ("notes", [np.nan], "empty"),
        ("when", pd.date_range("2024", periods=3), "dates"),
        ("when", [20240131, 20240201], "dates"),
        ("Start date", [45322, 45323], "dates"),
        *(("when", [date], "dates") for date in DATES.split("|")),
    ],
)
def test_set_aside_unless_chosen(name, values, reason):
    data = table(**{name: values})
    selection = select(data, "y")
    assert list(selection.X.columns) == ["x"]
    assert selection.set_aside[name].startswith(reason)
    assert name in select(data, "y", categorical=name).X


def test_chosen_inputs_are_kept_in_their_order():
    assert list(select(table(id=range(N), b="ab"), "y", inputs="x,id").X) == ["x", "id"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dose", np.linspace(0, 1, N)),
        ("speed", range(0, 10 * N, 10)),
        ("grid", range(1, 6)),
        ("row", range(1, 6)),
        ("year", range(1990, 1990 + N)),
        ("acid", [3, 1, 2]),
        ("ID", [0.25, 0.5]),
        ("pressure", [20_000_000, 20_500_000]),
        ("month", ["May", "June"]),
        ("age", ["10-19", "20-29"]),
    ],
)
def test_real_inputs_stay(name, values):
    assert select(table(**{name: values}), "y").set_aside == {}


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([*map(str, range(N - 1)), "oops"], {}, "column 'a', line 31: 'oops'"),
        (["1,234.5", "900"], {}, "line 2 .and 14 more.: '1,234.5'"),
        ([1.5, np.inf], {}, "line 3.*not finite"),
        ([1, -1], {"weights": "a"}, "line 3.*negative weight"),
        (["AA", "Aa", "AA"], {}, "line 3.*'Aa' differs from 'AA' only in case"),
        ([1], {"inputs": "a,y"}, "'y' is a target"),
        ([np.nan], {"ignore": "x"}, "no input columns are left; 'a' was set aside"),
    ],
)
def test_select_errors(values, options, message):
    with pytest.raises(ValueError, match=message):
        select(table(a=values), "y", **options)


def test_text_target():
    with pytest.raises(ValueError, match="target must be numeric"):
        select(table(a=["low", "high"]), "a")


def test_too_many_levels():
    with pytest.raises(ValueError, match="300 levels"):
        select(pd.DataFrame({"a": range(300), "y": 1.0}), "y", categorical="a")


def test_spaces_and_case_in_labels():
    data = table(city=["New York", " New  York", "NEW YORK", "Oslo"], gene=["AA", "Aa", "aa"])
    X = select(data, "y", categorical="gene").X
    assert list(X["city"].cat.categories) == ["New York", "Oslo"]
    assert list(X["gene"].cat.categories) == ["AA", "Aa", "aa"]


def test_select_for_model():
    data = table(City=["oslo ", None], code=[3.0, 1.0], extra=["?!"])
    levels = {"city": ["Oslo", "Rome"], "code": ["01", "3", "X"]}
    X = select_for_model(data, ["x", "code", "city"], levels)
    assert list(X.columns) == ["x", "code", "city"]
    assert X.iloc[0].tolist() == [data["x"].iloc[0], "3", "Oslo"]
    assert X["code"].iloc[1] == "01"
    assert pd.isna(X["city"].iloc[1])


@pytest.mark.parametrize(
    ("names", "levels", "message"),
    [
        (["cty"], {}, "needs a column 'cty'; did you mean 'city'"),
        (["1"], {}, "needs a column '1'"),
        (["city"], {}, "line 2.*'Olso' is not a plain number"),
        (["city"], {"city": ["Oslo"]}, "line 2.*did you mean 'Oslo'"),
    ],
)
def test_select_for_model_errors(names, levels, message):
    with pytest.raises(ValueError, match=message):
        select_for_model(table(city=["Olso"]), names, levels)
