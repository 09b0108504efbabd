import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jhofd import Law

R = np.array([[1, -0.55, 0.45], [-0.55, 1, 0.45], [0.45, 0.45, 1]])
THREE = {"a": stats.gumbel_r(10, 2), "b": stats.uniform(4, 1), "c": stats.lognorm(0.5)}

FILE = """
[inputs]
load = {law = "lognormal", mean = 556.8, sd = 44.5}
flow = {law = "gumbel_r", loc = 1013, scale = 558, truncate = [500, 3000]}
bank = {law = "triangular", low = 55, mode = 55.2, high = 56}
soil = {values = ["clay", "sand"], probabilities = [0.25, 0.75]}
bolts = [2, 4, 6, 8]
[correlation]
load.flow = 0.5
"""


def test_a_design_is_a_latin_hypercube_with_the_laws_dependence():
    law = Law(THREE, R)
    runs = law.design(150, seed=3)
    ranks = np.stack([marginal.cdf(runs[name]) for name, marginal in THREE.items()])
    assert (np.sort(ranks * 150).astype(int) == np.arange(150)).all()
    assert_allclose(np.corrcoef(special.ndtri(ranks)), R, atol=0.05)
    assert runs.equals(pickle.loads(pickle.dumps(law)).design(150, seed=3))
    assert not runs.equals(law.design(150, seed=4))
    assert law.design(1).shape == (1, 3)


def test_every_kind_of_marginal_has_its_mean():
    marginals = [stats.poisson(3), {1: 0.25, 5: 0.75}, [0, 0, 3], 7.5, stats.norm]
    means = [3, 4, 1, 7.5, 0]
    if hasattr(stats, "Binomial"):
        marginals += [stats.Normal(mu=2, sigma=3), stats.Binomial(n=10, p=0.3)]
        means += [2, 3]
    law = Law(marginals)
    assert_allclose(law.sample(4096).mean(), means, atol=3e-3)
    assert law.mismatches(law.design(200)) == []


def test_correlations_by_name():
    pairs = {("b", "a"): -0.55, ("a", "c"): 0.45, ("b", "c"): 0.45}
    frame = pd.DataFrame(R, list("abc"), list("abc")).iloc[::-1]
    for given in (pairs, frame):
        assert_allclose(Law(THREE, given).correlation, R)
    assert Law(THREE, R).matched(["c", "a", "b"], True).correlation[1, 2] == -0.55


@pytest.mark.parametrize(
    ("marginals", "correlation", "message"),
    [
        (THREE, np.eye(2), "3 x 3"),
        (THREE, 2 * R, "covariance"),
        (THREE, np.triu(R), "'a' and 'b' is -0.55, but must equal"),
        (THREE, {("a", "b"): 1}, "strictly between"),
        (THREE, {("a", "bb"): 0.1}, "did you mean 'b'"),
        (THREE, {("a", "b"): 0.9, ("a", "c"): 0.9, ("b", "c"): -0.9}, "positive definite"),
        ({"a": stats.gamma}, None, "'a' must be a scipy distribution with its parameters"),
        ({"a": stats.norm(0, -1)}, None, "positive scale"),
        ({"a": {"x": 0.5, "y": 0.2}}, None, "sum to one"),
        ({}, None, "each input's law"),
    ],
)
def test_a_bad_law_is_refused(marginals, correlation, message):
    with pytest.raises(ValueError, match=message):
        Law(marginals, correlation)


def test_a_law_file(tmp_path):
    (path := tmp_path / "law.toml").write_text(FILE)
    law = Law(path)
    rows = law.sample(4096)
    assert_allclose([rows.load.mean(), rows.load.std()], [556.8, 44.5], rtol=2e-3)
    assert_allclose([rows.flow.min(), rows.flow.max()], [500, 3000], rtol=0.01)
    assert_allclose(
        [rows.bank.mean(), rows.bolts.mean(), (rows.soil == "clay").mean()], [55.4, 5, 0.25], 1e-3
    )
    assert law.correlation[0, 1] == 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sd =", "sigma =", "'load': lognormal takes mean, sd"),
        ("gumbel_r", "ttest_ind", "unknown law"),
        ("[500, 3000]", "[3000, 500]", "'flow': truncate"),
        ("0.25, ", "", "'soil' needs a law"),
        ("load.flow", "load", "two inputs"),
        ("[inputs]", "[inputs", "law.toml: .*line 2"),
    ],
)
def test_a_bad_law_file_is_refused(tmp_path, old, new, message):
    (path := tmp_path / "law.toml").write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=message):
        Law.read(path)


def test_salib_problems_and_parameter_files(tmp_path):
    problem = {
        "num_vars": 4,
        "names": ["u", "n", "t", "l"],
        "bounds": [[2, 4], [1, 2], [1, 3, 0.25], [0, 0.5]],
        "dists": ["unif", "norm", "triang", "lognorm"],
    }
    means = [3, 1, 5.5 / 3, np.exp(0.125)]
    assert_allclose(Law(problem).sample(4096).mean(), means, rtol=2e-3)
    for gap in (" ", ", ", "\t"):
        (path := tmp_path / "p.txt").write_text(
            "# a note\nu 2 4\nn 1 2 NA norm\n".replace(" ", gap)
        )
        assert_allclose(Law(path).sample(4096).mean(), means[:2], rtol=2e-3)


def test_runs_from_another_law_are_pointed_out():
    law = Law(THREE, R)
    runs = law.design(100)
    assert law.mismatches(runs.round(4)[["c", "a", "b"]]) == []
    assert "b a value that its law cannot take" in law.mismatches(runs.assign(b=runs.b * 1000))[0]
    assert "runs of a do not follow" in law.mismatches(runs.assign(a=runs.a + 4))[0]
    assert "a and b have a correlation" in law.mismatches(Law(THREE).design(100))[0]
    with pytest.raises(ValueError, match="X has the column 'aa', which the law lacks"):
        law.mismatches(runs.rename(columns={"a": "aa"}))
