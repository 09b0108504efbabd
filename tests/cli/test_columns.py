import numpy as np
import pandas as pd
import pytest

from jhofd.cli.columns import select, select_for_model
from jhofd.cli.joining import join
from jhofd.cli.names import resolve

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
    X, y, weights, clusters, aside = select(
        data, ["y", "z"], ignore="junk", categorical="code", weights="w"
    )
    levels = {name: list(X[name].cat.categories) for name in X.select_dtypes("category")}
    assert levels == {"site": ["a", "b"], "on": ["False", "True"], "code": ["3"]}
    assert list(X.columns) == ["site", "on", "code", "x"]
    assert X.index.equals(data.index)
    assert y.equals(data[["y", "z"]].astype(float))
    assert weights.sum() == 45
    assert (clusters, aside) == (None, {})


DATES = (
    "2024-01-31|31/01/2024|1/31/24|31.01.2024|2024/1/31|31 Jan 2024|January 31, 2024|31-Jan-24|"
    "31JAN2024|Jan-24|2024-01|2024-01-31T10:00:00Z|Wed, 31 Jan 2024 10:00|31. März 2024|10:30"
)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("instant", range(1, N + 1), "row numbers"),
        ("unnamed1", range(3 * N, 0, -3), "row numbers"),
        ("real_name", [*map(str, range(N - 1)), "base"], "row numbers"),
        ("[run number]", range(N, 0, -1), "row numbers"),
        ("run", range(10), "run numbers"),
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
        ("run", range(3)),
        ("shape", ["(1, 0)", "(0, 1)"]),
        ("age", ["10-19", "20-29"]),
    ],
)
def test_real_inputs_stay(name, values):
    assert select(table(**{name: values}), "y").set_aside == {}


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (
            [*map(str, range(N, 1, -1)), "oops"],
            {},
            "column 'a' must be numeric.* line 31 holds 'oops'",
        ),
        ([f"({k}.5)" for k in range(N)], {}, "line 2 .and 29 more. holds '.0.5.'"),
        (["1", "2", "2", "2?"], {}, "line 5 .* holds '2.': correct it, or mark"),
        (["AA", "Aa", "AA"], {}, "has 'AA', but line 3 .* holds 'Aa'"),
        ([1], {"clusters": "y"}, "'y' is a target"),
        ([1], {"inputs": "a,y"}, "'y' is a target"),
        ([np.nan], {"ignore": "x"}, "no input columns are left; 'a' was set aside"),
    ],
)
def test_select_errors(values, options, message):
    with pytest.raises(ValueError, match=message):
        select(table(a=values), "y", **options)


def test_text_target():
    assert set(select(table(a=["no", "yes", "yes", "YES"]), "a").y["a"]) == {"no", "yes"}
    with pytest.raises(ValueError, match="target must be numbers, or two labels"):
        select(table(a=["low", "high", "none"]), "a")


def test_hundreds_of_labels_and_chosen_dates_are_inputs():
    days = pd.date_range("2024", periods=900)
    data = pd.DataFrame({"a": [f"z{k % 300}" for k in range(900)], "day": days, "y": 1.0})
    assert list(select(data, "y").X) == ["a"]
    assert (select(data, "y", inputs="day").X["day"] == days).all()


def test_a_run_number_is_the_clusters_if_an_input_follows_it():
    data = table(run=range(10), density=[1.5, 2.5])
    found = select(data, "y")
    assert (found.clusters.name, found.set_aside) == ("run", {"run": "clusters of rows"})
    assert select(data, "y", inputs="density,x").clusters.name == "run"
    assert select(data, "y", ignore="run").clusters is None
    assert select(table(run=range(10), density=[1, 2, 3]), "y").clusters is None
    assert list(select(table(site="abc"), "y", clusters="site").X) == ["x"]


def test_files_are_joined_by_their_key():
    X = table(run=[f"r{k}" for k in range(N)]).drop(columns="y")
    outputs = X.assign(y=np.arange(N))
    rounded = outputs.assign(x=outputs["x"] * (1 + 1e-6))
    assert list(join(X, rounded, [], "Y")[0]["y"]) == list(range(N))
    with pytest.warns(UserWarning, match="paired with FILE's by 'run'; 1 of FILE's have no"):
        joined, targets, key = join(X, rounded[:0:-1], [], "Y")
    assert (targets, key) == (["y"], "run")
    np.testing.assert_array_equal(joined["y"], [np.nan, *range(1, N)])
    with pytest.warns(UserWarning, match="by 'x'"):
        assert list(join(X, outputs[["x", "y"]][::-1], ["y"], "Y")[0]["y"]) == list(range(N))
    for run, fault in [("r1", "values repeat in Y"), (range(N), "values are not in Y")]:
        with pytest.raises(ValueError, match=fault):
            join(X, outputs.assign(run=run), [], "Y")


def test_spaces_and_case_in_labels():
    data = table(
        city=["New York", " New  York", "NEW YORK", "Oslo", "Oslo", "Oslo."],
        gene=["AA", "Aa", "aa"],
    )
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
    assert select_for_model(table(city=["Bern"]), ["city"], levels)["city"].iloc[0] == "Bern"


@pytest.mark.parametrize(
    ("names", "levels", "message"),
    [
        (["cty"], {}, "needs a column 'cty'; did you mean 'city'"),
        (["1"], {}, "needs a column '1'"),
    ],
)
def test_select_for_model_errors(names, levels, message):
    with pytest.raises(ValueError, match=message):
        select_for_model(table(city=["Olso"]), names, levels)
