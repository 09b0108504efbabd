"""What the indices say, in plain words: the answers that a report opens with."""

from collections.abc import Iterator, Mapping

import pandas as pd

from .._results.model import Model
from .._results.outputs import Models
from .._results.summary import listing

Answer = tuple[str, str]

LEADING = 3
# An index below this is negligible, and a bound below that is low enough to fix an input on.
NEGLIGIBLE, SAFE = 0.01, 0.05
# A correlative part above this deserves a word.
NOTABLE = 0.02

MATTERS, MEASURE, FIX = "What matters most", "What is worth measuring better", "What can be fixed"
ACTS, TRUST = "How the inputs act", "How far to trust this"


def _percent(share: float) -> str:
    return f"{share:z.1%}"


def _with_interval(row: pd.Series, column: str, prefix: str) -> str:
    """A figure for use in brackets."""
    if f"{prefix}low" not in row:
        return _percent(row[column])
    low, high = (_percent(row[prefix + end]) for end in ("low", "high"))
    return f"{_percent(row[column])}; {low} to {high}"


def _leading(table: pd.DataFrame, column: str) -> str:
    ranked = table.sort_values(column, ascending=False, kind="stable")
    ranked = ranked[: max(1, min(LEADING, (ranked[column] >= NEGLIGIBLE).sum()))]
    return ", then ".join(
        f"{name} ({_with_interval(row, column, f'{column}_')})" for name, row in ranked.iterrows()
    )


def _doubt(table: pd.DataFrame, column: str) -> str:
    """A sentence, if one of the two largest values lies in the other's interval."""
    ranked = table.sort_values(column, ascending=False, kind="stable")
    if len(ranked) < 2 or f"{column}_low" not in ranked:
        return ""
    first, second = ranked.iloc[0], ranked.iloc[1]
    close = first[f"{column}_low"] < second[column] or second[f"{column}_high"] > first[column]
    return " The data do not settle which comes first." * bool(close)


def _fixable(table: pd.DataFrame, missed: float) -> str:
    """From each input's total, proportional marginal effect and bound."""
    small = table[(table["total"] < NEGLIGIBLE) & (table["total_bound"] > 0)]
    unused = small[small["pme"] < NEGLIGIBLE].sort_values("total_bound", kind="stable")
    safe = unused[unused["total_bound"] < SAFE]
    doubtful, sentences = unused.drop(safe.index), []
    if len(safe):
        bound = _percent(safe["total_bound"].max())
        sentences.append(
            f"{listing(safe.index)}. Fixing {'any one' if len(safe) > 1 else 'it'} loses at most "
            f"{bound} of the variance, allowing for what the model missed."
        )
    else:
        sentences.append("No input, on this evidence.")
    if len(doubtful):
        sentences.append(
            f"The model has next to no use for {listing(doubtful.index)}, but it misses "
            f"{_percent(missed)} of the variance, so {'such a' if len(doubtful) > 1 else 'its'} "
            "total could be as high as "
            f"{_percent(doubtful['total_bound'].max())}."
        )
    if len(redundant := small.drop(unused.index)):
        sentences.append(
            f"The output does move with {listing(redundant.index)}, but the other inputs nearly "
            + ("stand in for each: any one" if len(redundant) > 1 else "stand in for it: it")
            + f" could go unmeasured, losing at most {_percent(redundant['total_bound'].max())}."
        )
    return " ".join(sentences)


def _terms(model: Model) -> str:
    table = model.indices().set_axis(pd.Index(model.terms, tupleize_cols=False))

    def named(term: tuple[int, ...]) -> str:
        *others, last = (model.names[i] for i in term)
        return f"the interaction of {', '.join(others)} and {last}" if others else f"{last} alone"

    largest = table.sort_values("S", key=abs, ascending=False, kind="stable")[:LEADING]
    parts = [f"{named(u)} ({_with_interval(row, 'S', '')})" for u, row in largest.iterrows()]
    joint = table["S"][[len(term) > 1 for term in model.terms]]
    sentences = [
        f"The largest term is {', then '.join(parts)}.",
        f"Inputs acting alone account for {_percent(table['S'].sum() - joint.sum())}"
        + (f", and interactions for {_percent(joint.sum())}." if len(joint) else "."),
    ]
    term, row = next(table.sort_values("S").iterrows())
    if row.S > -NOTABLE:
        term, row = next(table.sort_values("correlative", key=abs, ascending=False).iterrows())
    if abs(row.correlative) >= NOTABLE:
        sentences.append(
            f"The effect of {named(term)} has {_percent(row.structural)} of the variance by "
            f"itself, but it moves {'with' if row.correlative > 0 else 'against'} other effects, "
            f"which brings its index to {_percent(row.S)}."
        )
    return " ".join(sentences)


def _caveats(model: Model) -> str:
    intervals = (
        "Ranges are 95% bootstrap intervals."
        if model.bootstrap
        else "The fit had no bootstrap, so there are no intervals: a close ranking may be chance."
    )
    return f"{intervals} Indices describe these data, and do not by themselves show cause."


def of_one(model: Model, table: pd.DataFrame) -> Iterator[Answer]:
    """The answers for one output, given its `sensitivity` table."""
    if not model.terms:
        return
    yield MATTERS, (
        f"{_leading(table, 'shapley')}. These Shapley effects share out the variance of "
        f"{model.target} among the inputs that carry information on it.{_doubt(table, 'shapley')}"
    )  # fmt: skip
    yield MEASURE, (
        f"{_leading(table, 'first')}. Knowing that one input exactly would remove so much of the "
        f"variance, on average.{_doubt(table, 'first')}"
    )  # fmt: skip
    yield FIX, _fixable(table, model.missed)
    yield ACTS, _terms(model)
    fit = (
        f"On new rows the model should explain {_percent(model.r2)} of the variance, and the "
        "indices say nothing of the rest."
        if model.r2 > 0
        else "On new rows the model does no better than the mean, so these effects may be chance."
    )
    yield TRUST, f"{fit} {_caveats(model)}"


def of_several(models: Models, tables: Mapping[str, pd.DataFrame]) -> Iterator[Answer]:
    """The answers for all outputs at once, given each varying one's `sensitivity` table."""
    if not any(model.terms for model in models.models):
        return
    fits, equal = [models[name] for name in tables], models.weighting == "equal"
    largest = max(fit.surrogate.scale for fit in fits)
    weights = [
        1 if equal else fit.relative_variance * (fit.surrogate.scale / largest) ** 2 for fit in fits
    ]
    averaged = sum(w * table[["first", "shapley"]] for w, table in zip(weights, tables.values()))
    averaged /= sum(weights)
    tops = pd.Series([t["shapley"].idxmax() for t in tables.values() if t["shapley"].any()])
    leaders = (f"{name} for {count}" for name, count in tops.value_counts().items())
    yield MATTERS, (
        f"{_leading(averaged, 'shapley')}, by Shapley effects averaged over the outputs "
        f"{'with equal weights' if equal else 'by their variances'}. Of the {len(tables):,} "
        f"outputs, the leading input is {listing(leaders, 5)}."
    )  # fmt: skip
    yield MEASURE, (
        f"{_leading(averaged, 'first')}. Knowing that one input exactly would remove so much of "
        "the variance, on the same average."
    )  # fmt: skip
    worst = pd.concat(tables.values()).groupby("input", sort=False).max()
    yield f"{FIX}, for every output", _fixable(worst, max(fit.missed for fit in fits))
    low, high = (_percent(max(0, pick(fit.r2 for fit in fits))) for pick in (min, max))
    yield TRUST, (
        f"On new rows the models should explain from {low} to {high} of an output's variance. "
        "Each output's own answers follow below. " + _caveats(fits[0])
    )  # fmt: skip
