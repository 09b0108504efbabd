"""The manual's examples run, its links resolve, and its API page is complete.

A block fenced as `python` runs. One fenced as `py` does not: it needs a cluster or another library.
"""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jhofd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each runnable block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in BLOCK.finditer(text)
        if block[1] == "python"
    ]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code_words(name):
    spans = re.findall(r"`([^`]+)`", prose(ROOT / "docs" / name))
    return set(re.findall(r"\w+", " ".join(spans)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*rows have missing values")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    try:
        for example in examples(page):
            exec(compile(example, str(page), "exec"), namespace)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page_and_notebook():
    readme = prose(PAGES[0])
    for path in [*PAGES[1:], *(ROOT / "notebooks").glob("*.ipynb")]:
        assert f"({path.relative_to(ROOT).as_posix()})" in readme


def test_every_public_name_and_option_is_documented():
    names = {*jhofd.__all__, *jhofd.core.__all__, *jhofd.problems.__all__}
    for function in (jhofd.fit, jhofd.replicate, jhofd.core.greedy_hofd):
        names |= set(inspect.signature(function).parameters)
    assert not names - code_words("api.md")
    assert not set(jhofd.plot.__all__) - code_words("plots.md")
