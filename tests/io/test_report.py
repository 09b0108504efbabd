import base64
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import jhofd
from jhofd._io.answers import of_one
from jhofd._io.report import render_report
from jhofd._results.summary import notes, title, trust

SCRIPT = '"><script>alert(1)</script>'


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b, noise, junk = rng.normal(size=(4, 302))
    b = 0.8 * a + 0.6 * b
    kind = rng.choice(["[red]", "=1+1", "$a$"], 302)
    X = pd.DataFrame({SCRIPT: a, "$x^": b, "温度": rng.uniform(size=302), "<b>": kind})
    y = 3 * a - 1.5 * b + a * b + (kind == "[red]") + 0.1 * noise
    Y = pd.DataFrame({"<i>": y, "line": X["温度"] + 0.1 * noise, "flat": 1.0, "junk": junk})
    X.loc[0, "$x^"], Y.loc[1, "<i>"], X.loc[1, "<b>"] = np.nan, np.nan, "only in a dropped row"
    return X, Y


@pytest.fixture(scope="module")
def models(data):
    with pytest.warns(UserWarning, match="missing values"):
        return jhofd.fit(*data, bootstrap=10)


def parsed(*arguments):
    return BeautifulSoup(render_report(*arguments), "html.parser")


@pytest.fixture(scope="module")
def page(models, data):
    return parsed(models[0], *data, [f"Set aside: {SCRIPT}"])


def words_in_plots(page):
    files = [base64.b64decode(image["src"].split(",")[1]) for image in page("img")]
    return {text.text for file in files for text in ElementTree.fromstring(file).iter()}


def test_the_page_needs_nothing_else(page):
    addresses = [tag[key] for tag in page(True) for key in ("src", "href") if tag.has_attr(key)]
    assert len(addresses) > 5 and all(address.startswith("data:") for address in addresses)
    assert all(image["alt"] for image in page("img"))


def test_names_stay_text(page):
    assert not page(["script", "i"]) and f"Set aside: {SCRIPT}" in page.text
    assert {SCRIPT, "$x^", "<b>", "$a$", "[red]", "=1+1"} <= words_in_plots(page)


def test_the_page_holds_the_summary_and_the_table(page, models):
    model = models[0]
    assert page.h1.text == title(model)
    assert all(line in page.text for line in [*trust(model), *notes(model)])
    rows = page("tbody")[1]("tr")
    assert [row.th.text for row in rows] == model.labels
    numbers = [[float(cell.text) for cell in row("td")] for row in rows]
    np.testing.assert_allclose(numbers, model.indices(), atol=5.1e-4)


def answers_in(page):
    return {term.text: term.find_next_sibling().text for term in page.dl("dt")}


def test_the_page_opens_with_the_answers(page, models):
    answers, row = answers_in(page), models[0].sensitivity().loc[SCRIPT]
    for question, name in [
        ("What matters most", "shapley"),
        ("What is worth measuring better", "first"),
    ]:
        figures = f"{row[name]:.1%}; {row[f'{name}_low']:.1%} to {row[f'{name}_high']:.1%}"
        assert answers[question].startswith(f"{SCRIPT} ({figures})")
    assert answers["What can be fixed"].startswith("温度. Fixing it loses at most")
    assert f"is {SCRIPT} alone ({models[0].S[0]:.1%}" in answers["How the inputs act"]
    assert f"brings its index to {models[0].S.min():.1%}" in answers["How the inputs act"]
    assert "95% bootstrap" in answers["How far to trust this"] and "may be chance" not in page.text


def test_a_poor_fit_licenses_fixing_nothing(models):
    model = replace(models[0], r2=0.8)
    answer = dict(of_one(model, model.sensitivity()))["What can be fixed"]
    assert answer.startswith("No input") and "no use for 温度, but it misses 20.0%" in answer


def test_a_fit_that_does_not_predict_is_flagged(models, data):
    assert "may be chance" in render_report(replace(models["line"], r2=-0.02), *data)


@pytest.mark.filterwarnings("error")
def test_several_outputs_from_an_array(models, data):
    page = parsed(models, data[0], data[1].to_numpy())
    assert [row.th.text for row in page.tbody("tr")] == ["<i>", "line", "junk"]
    assert [section.h3.text for section in page("details")] == list(models)
    assert "equal weights" in answers_in(page)["What matters most"]
    assert answers_in(page("details")[1])["What matters most"].startswith("温度")
    assert "along the curve" not in page.text
    assert {"温度", "Observed line"} <= words_in_plots(page)
    with pytest.raises(ValueError, match="4 outputs"):
        render_report(models, data[0], np.zeros(302))


def test_an_empty_model_without_pyplot_or_the_callers_style(models, data, monkeypatch):
    plain = render_report(models["junk"], *data)
    assert "the model is empty" in plain and "<table" not in plain
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
    with matplotlib.rc_context({"text.color": "red"}):
        assert render_report(models["junk"], *data) == plain
        assert matplotlib.rcParams["text.color"] == "red"
        assert matplotlib.rcParams["svg.fonttype"] == "path"
