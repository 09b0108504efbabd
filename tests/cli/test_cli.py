import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jhofd
from jhofd.cli import commands, main

MODEL = Path(__file__).parents[1] / "io" / "version-1.jhofd"
NEW_ROWS = "heat;alloy;gauge;load\n280,0;IRON;4;12\n310,0;zinc;4;15\n;brass;4;25\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture(scope="module")
def table():
    X, y = map(np.asarray, jhofd.problems.ishigami().sample(0, 1000))
    return pd.DataFrame(X, columns=["a", "b", "c"], dtype=float).assign(y=y.astype(float))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, table):
    monkeypatch.chdir(tmp_path)
    table.to_csv("runs.csv", index=False)
    Path("new.csv").write_text(NEW_ROWS)


@pytest.fixture
def run(capsys):
    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def received(monkeypatch):
    """The arguments that reach `jhofd.fit`, which does no work."""
    found = {}

    def fit(X, y, **options):
        found.update(options, X=X, y=y)
        return jhofd.load(MODEL)

    monkeypatch.setattr(jhofd, "fit", fit)
    return found


def in_new_process(*arguments, stdout=subprocess.PIPE):
    env = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    env |= {"XDG_CACHE_HOME": str(Path("cache").absolute()), "HOME": os.getcwd()}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=env)


def test_fit_prints_and_writes_the_librarys_result(run, table):
    table.rename_axis("run").to_csv("runs.csv")
    status, out, err = run(
        "fit runs.csv --target Y --bootstrap 10 --seed 3 --group ac=a,4 "
        "--csv i.csv --sensitivity s.csv --json i.json --save model --report page.html"
    )
    model = jhofd.fit(table[["a", "b", "c"]], table["y"], bootstrap=10, seed=3)
    assert status == 0
    assert "jhofd: warning: Set aside as row numbers: run." in err
    assert out.startswith(model.summary())
    written = pd.read_csv("i.csv", index_col=0)
    pd.testing.assert_frame_equal(written, model.indices(), check_dtype=False, atol=1e-6)
    assert_allclose(written["S"][["a", "b", "a:c"]], [0.314, 0.442, 0.244], atol=0.05)
    assert_allclose(jhofd.load("model").predict(table), model.predict(table), atol=1e-4)
    assert "Set aside as row numbers: run." in Path("page.html").read_text("utf-8")

    content = json.loads(Path("i.json").read_text())
    (output,) = content["outputs"]
    assert (content["set_aside"], output["target"]) == ({"run": "row numbers"}, "y")
    assert [row["inputs"] for row in output["indices"][:3]] == [["b"], ["a"], ["a", "c"]]
    joint = model.S.sum() - written["S"]["b"]
    assert output["groups"][0]["S"] == pytest.approx(joint, abs=1e-3)
    assert f"ac {joint:.3f}" in " ".join(out.split())

    by_input = pd.read_csv("s.csv", index_col="input")
    exact = [[0.314, 0.558], [0.442, 0.442], [0, 0.244]]
    assert_allclose(by_input[["first", "total"]], exact, atol=0.05)
    assert_allclose([row["shapley_low"] for row in output["sensitivity"]], by_input["shapley_low"])
    assert "a {first:.3f} {total:.3f}".format(**by_input.loc["a"]) in " ".join(out.split())
    assert [row["group"] for row in output["group_sensitivity"]] == ["ac", "b"]


def test_several_targets_with_names_that_stay_text(run, table):
    names = ["=1+1", "[red]\x1b[31m", "<b>$x^", "@y", "-z"]
    table.assign(z=table["a"]).set_axis(names, axis=1).to_csv("runs.csv", index=False)
    status, out, _ = run(
        "fit runs.csv --target 4-5 --group g=3 --csv i.csv --json i.json --save m",
        "--shares",
        "s.csv",
    )
    assert status == 0
    assert "\x1b" not in out
    assert all(name in out for name in ["=1+1", r"[red]\x1b[31m", "<b>$x^"])
    S = pd.read_csv("i.csv", index_col=["output", "term"])["S"]
    assert S["'-z", "'=1+1"] == pytest.approx(1, abs=1e-3)
    assert S["'@y", r"[red]\x1b[31m"] == pytest.approx(0.442, abs=0.05)
    content = json.loads(Path("i.json").read_text())
    assert content["inputs"] == names[:3]
    assert sum(row["S"] for row in content["aggregate"]) == pytest.approx(1, abs=0.01)
    shares = pd.read_csv("s.csv", index_col="output")
    assert shares.loc["'-z", "'=1+1"] == pytest.approx(1, abs=1e-3)
    assert content["shares"]["-z"]["=1+1"] == pytest.approx(1, abs=1e-3)
    assert content["equal_aggregate"][0]["S"] == pytest.approx((1 + 0.314) / 2, abs=0.03)
    assert run("predict m runs.csv")[1].startswith(""""line","'@y","'-z"\n""")


def test_options_reach_the_library(run, received, table):
    wide = table.assign(kind=np.arange(1000) % 3, w=2.0, other=1.5)
    wide.to_csv("runs.csv", index=False)
    wide[["kind", "c", "b", "a"]].to_csv("many.csv", index=False)
    assert run(
        "fit runs.csv --target y --ignore -1 --categorical 5 --weights w --order 3 --pair 1,c "
        "--pair b,kind --exclude a,b --missing raise --reference many.csv --quiet"
    ) == (0, "", "")
    assert list(received["X"]) == ["a", "b", "c", "kind"]
    assert list(received["X"]["kind"].cat.categories) == ["0", "1", "2"]
    pd.testing.assert_frame_equal(received["reference"], received["X"])
    assert (received["weights"] == 2).all()
    assert (received["pairs"], received["exclude"]) == ([["a", "c"], ["b", "kind"]], [["a", "b"]])
    assert (received["order"], received["missing"], received["progress"]) == (3, "raise", False)


def test_salib_files_are_matched_row_by_row(run, received, table):
    np.savetxt("X.txt", table[["a", "b", "c"]])
    np.savetxt("Y.txt", table["y"], header="made by a solver\nversion two")
    assert run("fit X.txt Y.txt --quiet --ignore -1")[0] == 0
    assert (list(received["X"]), list(received["y"])) == (["x1", "x2"], ["y"])
    assert_allclose(received["y"]["y"], table["y"])

    np.savetxt("Y.txt", table[["a", "y"]])
    assert run("fit X.txt Y.txt --quiet --target 2")[0] == 0
    assert (list(received["X"]), list(received["y"])) == (["x1", "x2", "x3"], ["y2"])

    np.savetxt("Y.txt", table["y"][1:])
    assert "1,000 rows but Y.txt has 999" in run("fit X.txt Y.txt")[2]


def test_reading_options_clusters_and_failed_runs(run, received):
    Path("X.txt").write_text("1:2\n3:4\n" + "1,234:7\n" * 3)
    Path("Y.txt").write_text("9\n" + "inf\n" * 3)
    line = "fit X.txt Y.txt --sep : --decimal , --header 2,1 --clusters 4 --infinite drop --quiet"
    assert run(line) == (0, "", "")
    assert received["X"].to_dict("list") == {"3": [1.234] * 3}
    assert received["y"].to_dict("list") == {"9": [np.inf] * 3}
    assert list(received["clusters"]) == [7] * 3
    assert (received["missing"], received["infinite"]) == ("auto", "drop")


def test_an_interrupted_bootstrap_loses_only_itself(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("jhofd._fitting.job.run_bootstrap", interrupt)
    assert run("fit runs.csv --target y --bootstrap 10 --csv i.csv --save model")[0] == 130
    assert list(pd.read_csv("i.csv")) == ["term", "S", "structural", "correlative"]
    assert jhofd.load("model").labels[0] == "b"


def test_a_warning_is_one_line(run, table):
    table.assign(a=table["a"].mask(table.index < 2)).to_csv("runs.csv", index=False)
    _, out, err = run("fit runs.csv --target y --quiet")
    assert out == ""
    assert err == "jhofd: warning: 2 of 1000 rows have missing values (2 in a) and were dropped\n"


def test_predict(run):
    status, out, err = run("predict", MODEL, "new.csv")
    assert (status, err.count("\n")) == (0, 1)
    assert "1 of 3 rows lack an input" in err
    found = pd.read_csv(io.StringIO(out))
    assert list(found) == ["line", "wear"]
    assert_allclose(found, [[2, 3.90615], [3, -0.50856], [4, np.nan]], atol=1e-4)
    assert run("predict", MODEL, "new.csv", "--csv", "out.csv")[1] == ""
    assert Path("out.csv").read_text() == out
    assert "runs.csv: the model needs a column 'load'" in run("predict", MODEL, "runs.csv")[2]


def test_a_model_of_an_array_takes_columns_by_position(run, table):
    X = table[["a", "b", "c"]].to_numpy()
    model = jhofd.fit(X, table["y"].to_numpy())
    model.save("model")
    np.savetxt("X.txt", X)
    found = pd.read_csv(io.StringIO(run("predict model X.txt")[1]))
    assert_allclose(found["y"], model.predict(X), atol=1e-4)
    assert "needs exactly 3" in run("predict model runs.csv")[2]


def test_a_design_goes_back_into_the_fit(run, received):
    Path("law.toml").write_text(
        '[inputs]\nLoad = {law = "uniform", low = 2, high = 3}\nsign = ["=a", "-b"]'
    )
    assert run("design law.toml --runs 40 --seed 1 --csv X.csv") == (0, "", "")
    assert run("design law.toml -n 40 --seed 1")[1] == Path("X.csv").read_text()
    assert set(pd.read_csv("X.csv")["sign"]) == {"'=a", "'-b"}
    design = jhofd.Law.read("law.toml").design(40, seed=1)
    pd.DataFrame({"run": range(1, 41), "y": design["Load"]})[::-1].to_csv("Y.csv", index=False)
    assert run("fit X.csv Y.csv --law law.toml --quiet")[0] == 0
    assert received["X"].to_numpy().tolist() == design.to_numpy().tolist()
    assert_array_equal(received["y"]["y"], design["Load"])
    assert received["reference"].names == ("Load", "sign")
    assert "an input 'Load' that FILE lacks" in run("fit runs.csv --target y --law law.toml")[2]


def test_the_chance_of_passing_a_threshold_under_a_law(run, table):
    Path("law.txt").write_text("".join(f"{name} {-np.pi} {np.pi}\n" for name in "abc"))
    table.assign(y=table["b"]).to_csv("runs.csv", index=False)
    line = f"fit runs.csv --target y --law law.txt --below={-np.pi / 2}"
    status, out, _ = run(f"{line} --json i.json --sensitivity s.csv")
    event = json.loads(Path("i.json").read_text())["outputs"][0]["event"]
    assert (status, event["below"], event["low"]) == (0, -np.pi / 2, None)
    assert event["probability"] == pytest.approx(1 / 4, abs=0.005)
    assert_allclose(pd.read_csv("s.csv")["event_shapley"], [0, 1, 0], atol=0.02)
    assert "What drives that event" in out

    status, out, _ = run("fit runs.csv --target y --above 99 --json i.json --sensitivity s.csv")
    event = json.loads(Path("i.json").read_text())["outputs"][0]["event"]
    assert (status, event["probability"], event["sensitivity"]) == (0, 0, [])
    assert "What drives that event" not in out


def test_a_salib_problem_names_the_columns(run, received, table):
    Path("problem.txt").write_text("".join(f"{name} -4 4\n" for name in "pqr"))
    np.savetxt("X.txt", table)
    assert run("fit X.txt --target -1 --law problem.txt --quiet")[0] == 0
    assert list(received["X"]) == ["p", "q", "r"]


def test_demo(run, received):
    status, out, _ = run("demo")
    X, y = jhofd.problems.flood().sample(0, commands.DEMO_ROWS)
    assert_array_equal(received["X"], X)
    assert_array_equal(received["y"], y)
    assert status == 0
    assert "load matters most, with 41%" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit runs.csv", "--target; the last column is 'y'"),
        ("fit runs.csv --target yy", "did you mean 'y'?"),
        ("fit runs.csv b --target y", "join them with commas"),
        ("fit runs.csv runs.csv", "both files have a column 'a'"),
        ("fit runs.csv --target y --weights a,b", "must be one column"),
        ("fit runs.csv --target c,y --above 1", "a threshold needs one target"),
        ("fit runs.csv --target y --sep ;;", "sep must be one character"),
        ("design new.csv -n 9 --csv new.csv", "replace the input new.csv"),
        ("fit runs.csv --target y --pair a", "not a pair"),
        ("fit runs.csv --target y --exclude a,y", "'y', which is not an input"),
        ("fit runs.csv --target y --group a,b", "not a group"),
        ("fit runs.csv --target y --group g=a --group g=b", "two groups are named 'g'"),
        ("fit runs.csv --target y --group g=a --group h=a,b", "'a' is in 2 groups"),
        ("fit runs.csv --target y --reference new.csv", "new.csv: the model needs a column 'a'"),
        ("fit runs.csv --target y --csv runs.csv", "replace the input runs.csv"),
        ("fit runs.csv --target y --csv absent/../runs.csv", "replace the input runs.csv"),
        ("fit runs.csv --target y --reference new.csv --save new.csv", "replace the input new.csv"),
        ("fit runs.csv --target y --csv out --json ./out", "replace the file of --csv"),
        ("fit runs.csv --target y --report absent/page.html", "folder does not exist"),
        ("fit runs.csv --target y --save .", "not a regular file"),
        ("predict runs.csv new.csv", "not a jhofd model"),
        ("predict runs.csv new.csv --csv new.csv", "replace the input new.csv"),
    ],
)
def test_a_mistake_is_one_line_before_any_fit(run, received, line, cause):
    status, out, err = run(line)
    assert (status, out, err.count("\n"), received) == (1, "", 1, {})
    assert err.startswith("jhofd: error: ")
    assert cause in err
    assert sorted(os.listdir()) == ["new.csv", "runs.csv"]


@posix_only
def test_links_do_not_hide_a_file_in_use(run):
    os.symlink("runs.csv", "soft")
    os.link("runs.csv", "hard")
    os.symlink("out", "dangling")
    for outputs in ["--csv soft", "--csv hard", "--csv out --json dangling"]:
        assert "it would replace" in run(f"fit runs.csv --target y {outputs}")[2]


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 1, "jhofd: error: out of memory\n"),
        (ArithmeticError("two\nlines\x1b"), 1, "jhofd: error: two lines\\x1b\n"),
    ],
)
def test_a_fit_that_stops_leaves_no_traceback(run, monkeypatch, error, status, message):
    def fit(*_, **__):
        raise error

    monkeypatch.setattr(jhofd, "fit", fit)
    assert run("fit runs.csv --target y") == (status, "", message)


def test_ctrl_c_is_immediate_but_leaves_no_partial_file(run, received, monkeypatch):
    handlers, fit = [], jhofd.fit

    def watched(*arguments, **options):
        handlers.append(signal.getsignal(signal.SIGINT))
        return fit(*arguments, **options)

    def interrupt(_):
        signal.getsignal(signal.SIGINT)(signal.SIGINT, None)

    monkeypatch.setattr(jhofd, "fit", watched)
    monkeypatch.setattr(os, "fsync", interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for option in ["--csv", "--save"]:
            assert run("fit runs.csv --target y", option, "out") == (130, "", "")
    finally:
        after = signal.signal(signal.SIGINT, before)
    assert (handlers, after) == ([signal.SIG_DFL] * 2, signal.default_int_handler)
    assert sorted(os.listdir()) == ["new.csv", "runs.csv"]


def test_usage_errors_and_the_version(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "runs.csv", "--order", "4"])
    assert capsys.readouterr().err.count("\n") == 1
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"jhofd {version('jhofd')}\n"


def test_help_imports_nothing_slow():
    done = in_new_process("-X", "importtime", "-m", "jhofd", "fit", "--help")
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--target" in done.stdout
    assert "jhofd.cli" in imported
    assert not imported & {"jax", "numpy", "pandas"}


@posix_only
def test_programs_are_kept_in_private_and_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        done = in_new_process("-m", "jhofd", "predict", MODEL, "new.csv", stdout=closed)
    assert done.returncode == 141
    assert all(line.startswith("jhofd: warning") for line in done.stderr.splitlines())
    (kept,) = Path().rglob("jhofd")
    assert kept.stat().st_mode & 0o777 == 0o700
    assert any(kept.glob("*.program"))
