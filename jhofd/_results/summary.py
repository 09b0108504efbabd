"""A result in words: its largest indices, how far to trust it, and what needs attention."""

from collections.abc import Iterable
from html import escape

import numpy as np
import pandas as pd

from .._data.rows import by_column
from .model import Model
from .outputs import Models

SHOWN_TERMS = 15
POOR_FIT = 0.5


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(names: Iterable[str], most: int = 8) -> str:
    """Some names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _first(result: Model | Models) -> Model:
    return result if isinstance(result, Model) else result[0]


def title(result: Model | Models) -> str:
    """What was fitted."""
    inputs = len(result.names)
    to = f"to {inputs:,} input{'s' * (inputs > 1)}"
    if isinstance(result, Model):
        return f"Sensitivity of {result.target} {to}"
    return f"Sensitivity of {len(result):,} outputs {to}, weighted by their variances"


def trust(result: Model | Models) -> list[str]:
    """How far to trust the result."""
    rows = _first(result).rows
    used = f"Rows used: {rows.used:,}"
    if rows.effective < 0.99 * rows.used:
        used += f", which their weights make worth {rows.effective:,.0f}"
    if rows.reference:
        used += f"; indices taken on a reference of {rows.reference:,} rows"
    if isinstance(result, Model):
        return [
            f"Out-of-sample R²: {result.r2:.3f}",
            f"Unexplained share: {result.unexplained:.3f}",
            used,
        ]
    varying = [model for model in result.models if model.surrogate.scale]
    worst = min(varying, key=lambda model: model.r2)
    median = np.median([model.r2 for model in varying])
    return [
        f"Out-of-sample R²: median {median:.3f}, lowest {worst.r2:.3f} ({worst.target})",
        f"Unexplained share: {1 - result.aggregate()['S'].sum():.3f}",
        used,
    ]


def _table_notes(model: Model) -> Iterable[str]:
    if model.rows.dropped:
        lost = "1 row was" if model.rows.dropped == 1 else f"{model.rows.dropped:,} rows were"
        yield f"{lost} dropped for missing values ({by_column(model.rows.missing)})."
    if model.constant_inputs:
        yield f"Constant, and set aside: {listing(model.names[i] for i in model.constant_inputs)}."


def _fit_notes(model: Model) -> Iterable[str]:
    if not model.terms:
        yield "No input explains the output better than chance, so the model is empty."
    elif model.r2 < POOR_FIT:
        yield "Most of the variance is noise, or due to inputs or interactions outside the model."
    for tied in model.ties[:SHOWN_TERMS]:
        joint = sum(S for term, S in zip(model.terms, model.S) if set(term) <= set(tied))
        yield (
            f"Tied inputs: {listing(model.names[i] for i in tied)}. Some determine the others, so "
            f"the split between them is arbitrary. Their joint index is {joint:.3f}."
        )
    cancelling = (model.structural > 0.1) & (model.structural / 2 > model.S)
    if cancelling.any():
        labels = listing(np.array(model.labels)[cancelling])
        yield (
            f"Large structural and correlative parts cancel in {labels}: "
            "correlated inputs pull against each other, so read these indices together."
        )
    if not model.settled:
        yield "The search stopped at its limit of rounds, so small terms may be missing."
    if model.bootstrap and model.bootstrap.failed:
        yield f"{model.bootstrap.failed:,} bootstrap replicates failed and were left out."


def notes(result: Model | Models) -> list[str]:
    """What a reader should know before quoting the indices."""
    found = list(_table_notes(_first(result)))
    if isinstance(result, Model):
        return (
            found + list(_fit_notes(result))
            if result.surrogate.scale
            else ["The output is constant."]
        )
    if result.constant_outputs:
        found.append(
            f"Constant outputs, which have no indices: {listing(result.constant_outputs)}."
        )
    each = [
        f"{m.target}: {note}" for m in result.models if m.surrogate.scale for note in _fit_notes(m)
    ]
    return (
        found
        + each[:5]
        + [f"{len(each) - 5:,} more notes are in each output's summary."] * (len(each) > 5)
    )


def largest(result: Model | Models) -> tuple[pd.DataFrame, list[str]]:
    """The largest terms, and a line about the others if there are any."""
    table = result.indices() if isinstance(result, Model) else result.aggregate()
    shown = table["S"].abs().rank(method="first", ascending=False) <= SHOWN_TERMS
    visible = table.drop(columns="selected", errors="ignore").abs().max(axis=1) >= 0.0005
    if visible.any() and (~visible).sum() > 1:
        shown &= visible
    rest = f"{(~shown).sum():,} smaller terms sum to {table['S'][~shown].sum():z.3f}."
    return table[shown].rename_axis(None), [rest] * (not shown.all())


def _number(value: float) -> str:
    return f"{value:z.3f}"


def as_text(result: Model | Models) -> str:
    """The summary for a terminal."""
    table, rest = largest(result)
    rows = (
        table.rename(index=printable).to_string(float_format=_number).splitlines()
        if len(table)
        else []
    )
    blocks = [[title(result)], rows + rest, trust(result), notes(result)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def as_html(result: Model | Models) -> str:
    """The summary for a notebook."""
    table, rest = largest(result)
    parts = [f"<p><strong>{escape(title(result))}</strong></p>"]
    if len(table):
        parts.append(table.to_html(float_format=_number, border=0))
    parts += [f"<p>{escape(line)}</p>" for line in [*rest, " · ".join(trust(result))]]
    if found := notes(result):
        parts.append("<ul>" + "".join(f"<li>{escape(note)}</li>" for note in found) + "</ul>")
    # These classes stop a notebook from typesetting a name between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
