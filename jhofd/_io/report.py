"""A result as one HTML page that needs no other file: its reading, tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from .. import plot
from .._data.columns import as_table
from .._results.components import Term
from .._results.model import Model
from .._results.outputs import Models
from .._results.summary import SHOWN_TERMS, largest_terms, listing, notes, title, trust
from ..plot._canvas import HEIGHT, WIDTH, counted, height_of

MAIN_EFFECTS, INTERACTIONS, DETAILED_OUTPUTS, LISTED_OUTPUTS = 6, 4, 3, 200
NOTABLE = 0.02
# Text stays text, so that the browser's fonts cover any script; the salt makes pages repeatable.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "jhofd", "font.size": 11}


@dataclass(frozen=True)
class Picture:
    """A plot as a data URI."""

    caption: str
    source: str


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


def largest(result: Model | Models) -> tuple[pd.DataFrame, list[str]]:
    """The largest terms, and a line about the others if there are any."""
    table = largest_terms(result)
    return pd.DataFrame(dict(table.columns), table.labels), table.rest


def _percent(share: float) -> str:
    return f"{share:z.1%}"


def _reading(result: Model | Models) -> Iterator[str]:
    """What the indices say, in plain words."""
    models = [result] if isinstance(result, Model) else result.models
    terms = {model.label(term): term for model in models for term in model.terms}
    if not terms:
        return
    if all(model.r2 <= 0 for model in models if model.terms):
        yield "On new rows the fit does no better than the mean, so these effects may be chance."
    table = result.indices() if isinstance(result, Model) else result.aggregate()

    def named(label: str) -> str:
        *others, last = (result.names[i] for i in terms[label])
        return f"the interaction of {', '.join(others)} and {last}" if others else f"{last} alone"

    (label, top), *following = table.head(3).iterrows()
    whose = f"the variance of {result.target}" if isinstance(result, Model) else "all the variance"
    interval = (
        f" (95% interval: {_percent(top.low)} to {_percent(top.high)})" if "low" in top else ""
    )
    then = ", then ".join(f"{named(label)} ({_percent(row.S)})" for label, row in following)
    yield (
        f"The largest effect is {named(label)}, which accounts for {_percent(top.S)} of "
        f"{whose}{interval}." + f" Next comes {then}." * bool(then)
    )

    joint = table["S"][[len(terms[label]) > 1 for label in table.index]]
    yield f"Inputs acting alone account for {_percent(table['S'].sum() - joint.sum())}" + (
        f", and interactions for {_percent(joint.sum())}."
        if len(joint)
        else ". No interaction was found."
    )

    label, shifted = next(table.sort_values("correlative", key=abs, ascending=False).iterrows())
    if abs(shifted.correlative) >= NOTABLE:
        yield (
            f"Correlation between effects matters most for {named(label)}. Its own variance is "
            f"{_percent(shifted.structural)} of the output's, but it moves "
            f"{'with' if shifted.correlative > 0 else 'against'} other effects, which brings its "
            f"index to {_percent(shifted.S)}."
        )

    active = {i for term in terms.values() for i in term}
    if idle := [name for i, name in enumerate(result.names) if i not in active]:
        yield (
            f"No effect was found for {listing(idle)}. An effect too small for this many rows, or "
            "one that a correlated input already carries, would not show."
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


def _bars(result: Model | Models) -> Picture:
    caption = "Each term's index, and its structural and correlative parts."
    draw = partial(plot.indices, most=SHOWN_TERMS)
    return _picture(caption, draw, result, height=height_of(len(largest(result)[0])))


def _predicted(model: Model, X: Any, y: Any) -> Picture:
    caption = "Predicted against observed. A perfect fit would lie on the line."
    return _picture(caption, plot.predictions, model, X, y)


def _one_output(model: Model, X: Any, y: Any) -> dict[str, list[Picture]]:
    mains, pairs = ([term for term in model.terms if len(term) == k] for k in (1, 2))

    def heading(kind: str, terms: list[Term], most: int) -> str:
        return kind + f": the largest {most} of {len(terms):,}" * (len(terms) > most)

    surfaces = [_effect(model, X, term) for term in pairs[:INTERACTIONS]]
    if len(pairs) > 1:
        surfaces.append(_picture("The index of each pair.", plot.pair_matrix, model))
    quality = [_predicted(model, X, y)]
    if model.terms:
        quality.append(_picture("The variance left after each boosting step.", plot.path, model))
    return {
        heading("Main effects", mains, MAIN_EFFECTS): [
            _effect(model, X, term) for term in mains[:MAIN_EFFECTS]
        ],
        heading("Pairs", pairs, INTERACTIONS): surfaces,
        "Quality of the fit": quality,
    }


def _several_outputs(models: Models, X: Any, y: Any) -> dict[str, list[Picture]]:
    sections = {
        "Along the outputs": [_picture("The largest indices of each output.", plot.outputs, models)]
    }
    y = as_table(y, "y")
    by_name = isinstance(y, pd.DataFrame) and set(models) <= set(map(str, y))
    if not by_name and y.shape[1] != len(models):
        raise ValueError(f"y has {y.shape[1]} columns, but there are {len(models)} outputs")
    fitted = [(k, model) for k, model in enumerate(models.models) if model.terms]
    widest = sorted(fitted, key=lambda item: -item[1].surrogate.scale)[:DETAILED_OUTPUTS]
    why = f", one of the {len(widest)} that vary most" * (len(widest) < len(fitted))
    for k, model in widest:
        sections[f"Output {model.target}{why}"] = [
            _bars(model),
            _predicted(model, X, y if by_name else y.take([k], axis=1)),
            *(_effect(model, X, term) for term in model.terms[:2] if len(term) < 3),
        ]
    return sections


def _breakdown(result: Model | Models) -> tuple[pd.DataFrame, list[str]]:
    """A row for each input that matters or for each output, and a line about any others."""
    if isinstance(result, Model):
        table = result.importance()[["main", "total", "share"]]
        table, most = table[table.any(axis=1)].sort_values("share", ascending=False), SHOWN_TERMS
    else:
        rows = {
            name: (model.r2, *((model.labels[0], model.S[0]) if model.terms else ("none", 0.0)))
            for name, model in result.items()
            if model.surrogate.scale
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["R²", "largest term", "its S"])
        table, most = table.rename_axis("output"), LISTED_OUTPUTS
    rest = f"Not shown: {counted(len(table) - most, f'more {table.index.name}')}."
    return table.head(most), [rest] * (len(table) > most)


def render_report(result: Model | Models, X: Any, y: Any, extra_notes: Sequence[str] = ()) -> str:
    """The page for a result and the rows that it was fitted on; y has a column for each output.

    >>> import jhofd
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> "The largest effect is x1 alone" in render_report(jhofd.fit(X, y), X, y)
    True
    """
    X, (table, rest) = as_table(X, "X"), largest(result)
    sections = (
        _one_output(result, X, y) if isinstance(result, Model) else _several_outputs(result, X, y)
    )
    template = jinja2.Template(
        files("jhofd._io").joinpath("report.html").read_text("utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return template.render(
        title=title(result),
        trust=trust(result),
        reading=list(_reading(result)),
        notes=[*notes(result), *extra_notes],
        terms=(table.rename_axis("term"), rest),
        bars=_bars(result) if len(table) else None,
        breakdown=_breakdown(result),
        sections=sections,
    )
