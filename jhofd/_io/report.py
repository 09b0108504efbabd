"""A result as one HTML page that needs no other file: its answers, tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import plot
from .._data.columns import as_table
from .._results.components import Term
from .._results.model import Model
from .._results.outputs import Models
from .._results.summary import SHOWN_TERMS, largest_terms, notes, output_shares, title, trust
from ..plot._canvas import HEIGHT, WIDTH, counted, height_of
from . import answers

MAIN_EFFECTS, INTERACTIONS, SHOWN_INPUTS, LISTED_INPUTS = 6, 4, 12, 30
# So many outputs have plots in their sections, and a curve fewer. The others have words and tables.
DRAWN_OUTPUTS, DRAWN_POINTS = 60, 8
# With more outputs than this, their sections start folded.
UNFOLDED = 4
# Text stays text, so that the browser's fonts cover any script; the salt makes pages repeatable.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "jhofd", "font.size": 11}


@dataclass(frozen=True)
class Picture:
    """A plot as a data URI."""

    caption: str
    source: str


@dataclass(frozen=True)
class Part:
    """Pictures and a table under one heading. The template holds the text named `key`."""

    heading: str
    pictures: list[Picture]
    table: pd.DataFrame | None = None
    rest: list[str] = field(default_factory=list)
    key: str = ""


@dataclass(frozen=True)
class Section:
    """All that is said of the whole result, or of one of its outputs."""

    title: str
    trust: list[str]
    answers: list[answers.Answer]
    notes: list[str]
    parts: list[Part]


def _picture(caption: str, draw: Callable, *arguments: Any, height: float = HEIGHT) -> Picture:
    svg = io.BytesIO()
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((WIDTH, height), layout="constrained")
        draw(*arguments, ax=figure.subplots())
        figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return Picture(
        caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    )


def _effect(model: Model, X: Any, term: Term) -> Picture:
    index = f"S = {model.S[model.terms.index(term)]:z.3f}"
    if len(term) == 1:
        bars = len(model.encoding.levels.get(term[0], ()))
        caption = f"Main effect of {model.label(term)}, {index}."
        height = max(HEIGHT, height_of(min(bars, 20)))
        return _picture(caption, plot.main_effect, model, *term, X, height=height)
    caption = f"Interaction {model.label(term)}, {index}: what the pair adds to its main effects."
    return _picture(caption, plot.interaction, model, term, X)


def _sensitivity(model: Model, X: Any) -> pd.DataFrame:
    return model.sensitivity(**_rows_for(model, X))


def _rows_for(model: Model, X: Any) -> dict[str, Any]:
    """A model from a file of format 1 needs rows for its conditional indices."""
    return {} if model.conditional else {"X": X}


def _inputs(model: Model, X: Any, table: pd.DataFrame, drawn: bool, key: str = "") -> Part:
    count = min(len(table), SHOWN_INPUTS)
    draw = partial(plot.sensitivity, most=count, **_rows_for(model, X))
    caption = "Each input's Shapley effect, first-order index and total index."
    pictures = (
        [_picture(caption, draw, model, height=height_of(count, roomy=True))] if drawn else []
    )
    shown = table.sort_values("shapley", ascending=False, kind="stable")[:LISTED_INPUTS]
    cells = {}
    for name in ("shapley", "first", "total", "total_bound", "pme"):
        cells[name.replace("_", " ")] = shown[name].map("{:z.3f}".format)
        if f"{name}_low" in shown:
            low, high = (shown[f"{name}_{end}"].map("{:z.3f}".format) for end in ("low", "high"))
            cells[name] += " [" + low + ", " + high + "]"
    more = len(table) - len(shown)
    rest = [f"Not shown: {counted(more, 'smaller input')}."] * (more > 0)
    return Part("By input", pictures, pd.DataFrame(cells), rest, key)


def _terms(result: Model | Models) -> Part:
    found = largest_terms(result)
    table = pd.DataFrame(dict(found.columns), pd.Index(found.labels, name="term"))
    caption = " ".join(["Each term's index, and its two parts.", *found.heading]).replace(":", ".")
    draw = partial(plot.indices, most=min(len(table), SHOWN_TERMS))
    bars = _picture(caption, draw, result, height=height_of(len(table)))
    return Part("By term", [bars], table, found.rest, "terms")


def _predicted(model: Model, X: Any, y: Any) -> Picture:
    caption = "Predicted against observed. A perfect fit would lie on the line."
    return _picture(caption, plot.predictions, model, X, y)


def _one_output(model: Model, X: Any, y: Any) -> Section:
    mains, pairs = ([term for term in _by_size(model) if len(term) == k] for k in (1, 2))

    def effects(kind: str, terms: list[Term], most: int) -> Part:
        heading = kind + f": the largest {most} of {len(terms):,}" * (len(terms) > most)
        return Part(heading, [_effect(model, X, term) for term in terms[:most]])

    table, parts, quality = _sensitivity(model, X), [], [_predicted(model, X, y)]
    if model.terms:
        surfaces = effects("Pairs", pairs, INTERACTIONS)
        if len(pairs) > 1:
            surfaces.pictures.append(_picture("The index of each pair.", plot.pair_matrix, model))
        parts = [_inputs(model, X, table, True, "inputs"), _terms(model)]
        parts += [effects("Main effects", mains, MAIN_EFFECTS), surfaces]
        quality.append(_picture("The variance left after each boosting step.", plot.path, model))
    parts.append(Part("Quality of the fit", quality))
    return Section(title(model), trust(model), [*answers.of_one(model, table)], notes(model), parts)


def _by_size(model: Model) -> list[Term]:
    return [model.terms[k] for k in np.argsort(-abs(model.S), kind="stable")]


def _overview(models: Models, tables: dict[str, pd.DataFrame]) -> Section:
    parts = []
    if any(model.terms for model in models.models):
        rows = min(len(tables), DRAWN_OUTPUTS if models.curve is None else 2 * DRAWN_POINTS)
        draw = partial(plot.shares, most=SHOWN_INPUTS, most_outputs=rows)
        caption = "Each input's share of each output's variance: its terms' indices, summed."
        pictures = [_picture(caption, draw, models, height=height_of(rows + 1))]
        if models.curve is not None:
            pictures.append(_picture("The largest indices along the curve.", plot.outputs, models))
        found = output_shares(models)
        names, columns = zip(*found.columns)
        table = pd.DataFrame(np.transpose(columns), pd.Index(found.labels, name="output"), names)
        parts = [Part("Outputs by inputs", pictures, table, found.rest), _terms(models)]
    found_answers = list(answers.of_several(models, tables))
    return Section(title(models), trust(models), found_answers, notes(models), parts)


def _several_outputs(models: Models, X: Any, y: Any) -> list[Section]:
    y = as_table(y, "y")
    by_name = isinstance(y, pd.DataFrame) and set(models) <= set(map(str, y))
    if not by_name and y.shape[1] != len(models):
        raise ValueError(f"y has {y.shape[1]} columns, but there are {len(models)} outputs")
    tables = {name: _sensitivity(m, X) for name, m in models.items() if m.surrogate.scale}
    most = DRAWN_OUTPUTS if models.curve is None else DRAWN_POINTS
    drawn = np.linspace(0, len(models) - 1, most).round()
    sections = [_overview(models, tables)]
    for k, (name, model) in enumerate(models.items()):
        found, parts = [], []
        if model.terms:
            found = list(answers.of_one(model, tables[name]))[:-1]
            parts = [replace(_inputs(model, X, tables[name], k in drawn), heading="")]
            if k in drawn:
                largest = [term for term in _by_size(model) if len(term) < 3][:2]
                parts[0].pictures.append(
                    _predicted(model, X, y if by_name else y.take([k], axis=1))
                )
                parts[0].pictures.extend(_effect(model, X, term) for term in largest)
        figures = trust(model)[:1] if name in tables else []
        sections.append(Section(name, figures, found, notes(model), parts))
    return sections


def render_report(result: Model | Models, X: Any, y: Any, extra_notes: Sequence[str] = ()) -> str:
    """The page for a result and the rows that it was fitted on; y has a column for each output.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> "The largest term is x1 alone" in render_report(jhofd.fit(X, y), X, y)
    True
    """
    X = as_table(X, "X")
    whole, *outputs = (
        [_one_output(result, X, y)] if isinstance(result, Model) else _several_outputs(result, X, y)
    )
    template = jinja2.Template(
        files("jhofd._io").joinpath("report.html").read_text("utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    whole = replace(whole, notes=[*whole.notes, *extra_notes])
    return template.render(whole=whole, outputs=outputs, unfolded=len(outputs) <= UNFOLDED)
