"""What the command line adds to a result's summary, and all of it as JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import pandas as pd

from .._data.options import warn
from .._results.model import Model
from .._results.outputs import Models
from .._results.summary import INVISIBLE, SHOWN_TERMS, Excerpt, notes, printable, text_lines

SHOWN_COLUMNS = ["first", "total", "shapley", "shapley_low", "shapley_high", "total_bound"]
BY_INPUT = "By input: what knowing it explains (first), and what not knowing it loses (total):"
ROW_COUNTS = ("used", "effective", "dropped", "reference", "clusters")


@dataclass(frozen=True)
class Answers:
    """A result with the user's further questions. Each is worked out once, if it is needed."""

    result: Model | Models
    groups: Mapping[str, list[str]]
    event: Mapping[str, Any]
    """The option `above` or `below` and its threshold, or nothing. It needs one output."""

    @property
    def outputs(self) -> Models:
        """The result as models by output, even if there is one."""
        return Models((self.result,)) if isinstance(self.result, Model) else self.result

    @cached_property
    def _chance(self) -> Any:
        return self.outputs[0].probability(**self.event)

    @cached_property
    def _drivers(self) -> pd.DataFrame:
        try:
            return self.result.sensitivity(**self.event)
        except ValueError as error:  # a limit that is never passed must not cost the other results
            warn(str(error))
            return pd.DataFrame(index=pd.Index([], str, name="input"))

    @cached_property
    def _by_group(self) -> dict[str, pd.DataFrame]:
        return {name: m.sensitivity(groups=self.groups) for name, m in self.outputs.items()}

    def sensitivity(self) -> pd.DataFrame:
        """The inputs' indices, and beside them those for the event."""
        table = self.result.sensitivity()
        return table.join(self._drivers.add_prefix("event_")) if self.event else table

    def blocks(self) -> Iterator[str]:
        """The paragraphs that follow the summary."""
        if self.groups:
            table = self.result.group_indices(self.groups)
            labels = [" / ".join(k) if isinstance(k, tuple) else k for k in table.index]
            yield _text("By group:", table.set_axis(labels), [])
        if isinstance(self.result, Model) and self.result.terms:
            yield _largest(BY_INPUT, self.result.sensitivity())
            if self.groups:
                yield _largest("The same by group:", self._by_group[self.result.target])
        if self.event:
            yield printable(str(self._chance))
            if len(self._drivers):
                yield _largest("What drives that event:", self._drivers)

    def as_json(self, set_aside: Mapping[str, str]) -> str:
        """The result, in the same shape for one output as for several."""
        outputs = self.outputs
        content = {
            "jhofd": version("jhofd"),
            "inputs": outputs.names,
            "set_aside": set_aside,
            "rows": {key: getattr(outputs[0].rows, key) for key in ROW_COUNTS},
            "outputs": list(map(self._output, outputs.values())),
        }
        if len(outputs) > 1:
            content["aggregate"] = _records(outputs.aggregate())
            content["equal_aggregate"] = _records(outputs.aggregate(weights="equal"))
            content["shares"] = outputs.shares().to_dict("index")
        return json.dumps(content, indent=1) + "\n"

    def _output(self, model: Model) -> dict[str, Any]:
        members = [[model.names[i] for i in term] for term in model.terms]
        content = {
            "target": model.target,
            "r2": _finite(model.r2),
            "unexplained": model.unexplained,
            "indices": _records(model.indices().assign(inputs=members)),
            "importance": _records(model.importance()),
            "sensitivity": _records(model.sensitivity()),
            "groups": _records(model.group_indices(self.groups)) if self.groups else [],
            "group_sensitivity": _records(self._by_group[model.target]) if self.groups else [],
            "notes": notes(model),
        }
        if self.event:
            content["event"] = {
                **self.event,
                "probability": float(self._chance),
                "low": self._chance.low,
                "high": self._chance.high,
                "sensitivity": _records(self._drivers),
            }
        return content


def _largest(heading: str, table: pd.DataFrame) -> str:
    """The rows with the largest Shapley effects."""
    table = table.sort_values("shapley", ascending=False, kind="stable")
    count = len(table) if len(table) <= SHOWN_TERMS else (table["shapley"] >= INVISIBLE).sum()
    shown = table.head(min(count, SHOWN_TERMS)).filter(SHOWN_COLUMNS)
    rest = table["shapley"].iloc[len(shown) :]
    more = f"The Shapley effects of {len(rest):,} more sum to {rest.sum():z.3f}."
    return _text(heading, shown, [more] * bool(len(rest)))


def _text(heading: str, table: pd.DataFrame, rest: list[str]) -> str:
    columns = [(str(name), values.to_numpy()) for name, values in table.items()]
    return "\n".join(text_lines(Excerpt([heading], list(table.index), columns, rest)))


def _records(table: pd.DataFrame) -> list[dict]:
    rows = table.reset_index().to_dict("records")
    return [{key: _finite(value) for key, value in row.items()} for row in rows]


def _finite(value: object) -> object:
    """JSON has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
