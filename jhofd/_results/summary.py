"""A result in words: its largest indices, how far to trust it, and what needs attention."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np

from .._data.rows import by_column
from . import fitted
from .fitted import Columns, Fitted

Result = Fitted | Mapping[str, Fitted]

SHOWN_TERMS = 15
SHOWN_INPUTS = 8
SHOWN_OUTPUTS = 40
SHOWN_NOTES = 8
# Of a curve's outputs, so many are shown, evenly spaced.
SHOWN_POINTS = 12
POOR_FIT = 0.5
# An index that prints as 0.000.
INVISIBLE = 0.0005
# Outputs share a note that differs only in such figures, which stand alone, unlike those in a name.
FIGURE = re.compile(r"(?<!\S)(-?\d+\.\d+|\d+%)(?=[.,]?(?:\s|$))")


@dataclass(frozen=True)
class Excerpt:
    """The part of a table that is worth printing, with lines on what it shows and leaves out."""

    heading: list[str]
    labels: list[str]
    columns: list[tuple[str, np.ndarray]]
    rest: list[str]


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(names: Iterable[str], most: int = 8) -> str:
    """Some names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _fits(result: Result) -> list[Fitted]:
    return [result] if isinstance(result, Fitted) else list(result.values())


def _varying(result: Result) -> list[Fitted]:
    return [fit for fit in _fits(result) if fit.surrogate.scale]


def title(result: Result) -> str:
    """What was fitted."""
    inputs = len(_fits(result)[0].names)
    subject = result.target if isinstance(result, Fitted) else f"{len(result):,} outputs"
    return f"Sensitivity of {subject} to {inputs:,} input{'s' * (inputs > 1)}"


def trust(result: Result, r2: str = "R²") -> list[str]:
    """How far to trust the result."""
    rows = _fits(result)[0].rows
    used = f"Rows used: {rows.used:,}"
    if rows.clusters:
        used += f", in {rows.clusters:,} independent units"
    elif rows.effective < 0.99 * rows.used:
        used += f", which their weights make worth {rows.effective:,.0f}"
    if _fits(result)[0].copula:
        used += "; indices taken under the declared law"
    elif rows.reference:
        used += f"; indices taken on a reference of {rows.reference:,} rows"
    if isinstance(result, Fitted):
        left = f"Unexplained share: {result.unexplained:z.3f}"
        if result.rest and result.rest.S >= INVISIBLE:
            left += f", of which the surrogate holds {result.rest.S:.3f} beyond these terms"
        return [f"Out-of-sample {r2}: {result.r2:z.3f}", left, used, *_surrogates(result)]
    worst = min(_varying(result), key=lambda fit: fit.r2)
    median = np.median([fit.r2 for fit in _varying(result)])
    return [
        f"Out-of-sample {r2}: median {median:z.3f}, lowest {worst.r2:z.3f} ({worst.target})",
        f"Unexplained share: {1 - _term_table(result)[1]['S'].sum():z.3f}",
        used,
        *_surrogates(result),
    ]


def _surrogates(result: Result) -> list[str]:
    """Which were used, unless all are the plain sum of their terms."""
    fits = _varying(result)
    if not any(fit.emulator for fit in fits):
        return []
    if isinstance(result, Fitted):
        return [f"Surrogate: {result.function.describe()}"]
    leading = Counter(fit.function.members[0].mean.name for fit in fits)
    return ["Surrogates: " + ", ".join(f"{name} ({n:,})" for name, n in leading.most_common())]


def _table_notes(fit: Fitted) -> Iterable[str]:
    if fit.rows.dropped:
        lost = "1 row was" if fit.rows.dropped == 1 else f"{fit.rows.dropped:,} rows were"
        cause = "missing values" + " or infinite outputs" * bool(fit.rows.infinite)
        yield f"{lost} dropped for {cause} ({by_column(fit.rows.missing)})."
    if fit.rows.gaps:
        yield f"A missing value counts as a value of its input ({by_column(fit.rows.gaps)})."
    if fit.encoding.pooled:
        rare = {fit.names[i]: len(labels) for i, labels in fit.encoding.pooled.items()}
        yield f"Rare labels are pooled as one ({by_column(rare)})."
    if fit.constant_inputs:
        yield f"Constant, and set aside: {listing(fit.names[i] for i in fit.constant_inputs)}."


def _fit_notes(fit: Fitted, alone: bool) -> Iterable[str]:
    """Figures that would keep outputs' notes from merging are given only if it stands `alone`."""
    if not fit.terms:
        yield "No input explains the output better than chance, so the model is empty."
    elif fit.r2 < POOR_FIT:
        yield "The model explains less than half of the variance, and the indices cover only that."
    yield from fit.findings
    for tied in fit.ties[:SHOWN_TERMS]:
        joint = sum(S for term, S in zip(fit.terms, fit.S) if set(term) <= set(tied))
        yield (
            f"Tied inputs: {listing(fit.names[i] for i in tied)}. Some determine the others, so "
            "the split between them is arbitrary." + f" Their joint index is {joint:.3f}." * alone
        )
    cancelling = (fit.structural > 0.1) & (fit.structural / 2 > fit.S)
    if cancelling.any():
        labels = f" in {listing(np.array(fit.labels)[cancelling])}" * alone
        yield (
            f"Large structural and correlative parts cancel{labels}: correlated inputs pull "
            "against each other, so read these indices together, and see the Shapley effects."
        )
    if not fit.settled:
        yield "The search stopped at its limit of rounds, so small terms may be missing."
    if fit.bootstrap and fit.bootstrap.failed:
        count = f"{fit.bootstrap.failed:,}" if alone else "Some"
        yield f"{count} bootstrap replicates failed and were left out."


def _span(pieces: Iterable[str]) -> str:
    """A piece that several notes share, or the range of their figures."""
    if len(distinct := set(pieces)) == 1:
        return distinct.pop()
    ordered = sorted(distinct, key=lambda figure: float(figure.rstrip("%")))
    return f"{ordered[0]} to {ordered[-1]}"


def notes(result: Result) -> list[str]:
    """What a reader should know before quoting the indices. Outputs share a note that repeats."""
    found, varying = list(_table_notes(_fits(result)[0])), _varying(result)
    if isinstance(result, Fitted):
        if not varying:
            return list(result.findings) or ["The output is constant."]
        return found + list(_fit_notes(result, alone=True))
    if constant := [
        fit.target for fit in _fits(result) if not (fit.surrogate.scale or fit.findings)
    ]:
        found.append(f"Constant outputs, which have no indices: {listing(constant)}.")
    concerned: dict[tuple[str, ...], list[tuple[str, list[str]]]] = {}
    for fit in _fits(result):
        for note in _fit_notes(fit, alone=False) if fit.surrogate.scale else fit.findings:
            pieces = FIGURE.split(note)
            concerned.setdefault(tuple(pieces[::2]), []).append((fit.target, pieces))
    merged = []
    for alike in sorted(concerned.values(), key=lambda alike: -len(alike)):
        names, own = zip(*alike)
        who = "Every output" if len(set(names)) == len(result) else listing(dict.fromkeys(names), 4)
        merged.append(f"{who}: {''.join(map(_span, zip(*own)))}")
    more = len(merged) - SHOWN_NOTES
    return (
        found
        + merged[:SHOWN_NOTES]
        + [f"{more:,} more notes are in each output's summary."] * (more > 0)
    )


def _term_table(result: Result) -> tuple[list[str], Columns]:
    if isinstance(result, Fitted):
        return result.labels, fitted.term_columns(result)
    terms, table = fitted.aggregate(_fits(result), fitted.default_weights(result))
    return list(map(_fits(result)[0].label, terms)), table


def _largest(sizes: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-abs(sizes), kind="stable")[:most]


def largest_terms(result: Result) -> Excerpt:
    """The largest terms, averaged over the outputs if there are several."""
    labels, table = _term_table(result)
    shown = np.isin(np.arange(len(labels)), _largest(table["S"], SHOWN_TERMS))
    sizes = [abs(values) for name, values in table.items() if name != "selected"]
    visible = np.max(sizes, 0) >= INVISIBLE
    if visible.any() and (~visible).sum() > 1:
        shown &= visible
    heading = []
    if not isinstance(result, Fitted):
        how = {"equal": "with equal weights", "variance": "weighted by their variances"}
        heading = [f"Terms, averaged over the outputs {how[fitted.default_weights(result)]}:"]
    rest = f"{(~shown).sum():,} smaller terms sum to {table['S'][~shown].sum():z.3f}."
    return Excerpt(
        heading,
        [label for label, is_shown in zip(labels, shown) if is_shown],
        [(name, values[shown]) for name, values in table.items()],
        [rest] * (not shown.all()),
    )


def output_shares(outputs: Mapping[str, Fitted], r2: str = "R²") -> Excerpt:
    """Outputs by the inputs that matter most to any of them."""
    fits = _varying(outputs)
    shares, names = fitted.shares(fits), fits[0].names
    rows = np.arange(len(fits))[:SHOWN_OUTPUTS]
    if fitted.curve_axis(outputs) is not None:
        rows = np.unique(np.linspace(0, len(fits) - 1, SHOWN_POINTS).round().astype(int))
    # The root mean square keeps an input that drives only a few outputs.
    sizes = np.sqrt((shares**2).mean(0))
    inputs = [i for i in _largest(sizes, SHOWN_INPUTS) if sizes[i] > 0]
    columns = [(names[i], shares[rows, i]) for i in inputs]
    if others := np.count_nonzero(sizes) - len(inputs):
        columns.append((f"{others:,} more", np.delete(shares, inputs, 1).sum(1)[rows]))
    columns.append((r2, np.array([fits[k].r2 for k in rows])))
    rest = [f"{len(fits) - len(rows):,} more outputs are not shown."] * (len(rows) < len(fits))
    heading = ["Each input's share of each output's variance:"]
    return Excerpt(heading, [fits[k].target for k in rows], columns, rest)


def excerpts(result: Result, r2: str = "R²") -> list[Excerpt]:
    """The summary's tables."""
    first = [] if isinstance(result, Fitted) else [output_shares(result, r2)]
    return [table for table in [*first, largest_terms(result)] if table.labels]


def text_lines(table: Excerpt) -> list[str]:
    """An excerpt for a terminal."""
    labels = ["", *map(printable, table.labels)]
    lines = [label.ljust(max(map(len, labels))) for label in labels]
    for name, values in table.columns:
        cells = [printable(name), *(f"{value:z.3f}" for value in values)]
        lines = [line + cell.rjust(2 + max(map(len, cells))) for line, cell in zip(lines, cells)]
    return table.heading + lines + table.rest


def as_text(result: Result) -> str:
    """The summary for a terminal. Its own words are ASCII, which every code page has."""
    tables = map(text_lines, excerpts(result, "R^2"))
    blocks = [[title(result)], *tables, trust(result, "R^2"), notes(result)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def html_table(table: Excerpt) -> str:
    """An excerpt, with its lines as paragraphs."""
    head = "".join(f"<th>{escape(name)}</th>" for name, _ in table.columns)
    body = "".join(
        f"<tr><th>{escape(label)}</th>"
        + "".join(f"<td>{values[k]:z.3f}</td>" for _, values in table.columns)
        + "</tr>"
        for k, label in enumerate(table.labels)
    )
    grid = f"<thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody>"
    grid = f'<table class="dataframe">{grid}</table>'
    return _paragraphs(table.heading) + grid + _paragraphs(table.rest)


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def as_html(result: Result) -> str:
    """The summary for a notebook."""
    parts = [f"<p><strong>{escape(title(result))}</strong></p>", *map(html_table, excerpts(result))]
    parts.append(_paragraphs([" · ".join(trust(result))]))
    if found := notes(result):
        parts.append("<ul>" + "".join(f"<li>{escape(note)}</li>" for note in found) + "</ul>")
    # These classes stop a notebook from typesetting a name between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
