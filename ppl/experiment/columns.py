"""From the options and a table's header to the metrics."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ppl.data.batches import OpenTable, column_names, typed_batches
from ppl.data.cells import means_empty
from ppl.data.headers import folded
from ppl.data.numerals import rough_numbers, spells_truths
from ppl.data.problems import listed, quoted
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.experiment.layout import Layout, Metric

_CELLS_SAMPLED = 200
_IDENTIFIER = re.compile(r"(?i:(^|[\s_.-]|user|visitor|customer|session|unit)id)$|[a-z]I[dD]$")


class Request(NamedTuple):
    """The options that say what to measure, as the user wrote them."""

    arm: str | None
    unit: str | None
    metrics: Sequence[str]
    ratios: Sequence[str]
    quantiles: Sequence[str]
    empty_is_zero: bool

    def named_metrics(self, columns: Sequence[str]) -> list[Metric]:
        return [
            *(Metric(_column(name, columns)) for name in self.metrics),
            *(_ratio(text, columns) for text in self.ratios),
            *(_quantile(text, columns) for text in self.quantiles),
        ]


def choose_layout(table: OpenTable, request: Request) -> tuple[Layout, list[str]]:
    """And the columns that are passed over, since they hold no numbers or are identifiers."""
    assert request.arm is not None
    roles = [name for name in (request.arm, request.unit) if name is not None]
    header = column_names(table, roles)
    arm, *unit = (_column(name, header) for name in roles)
    if unit == [arm]:
        raise _mistake(f"{quoted(arm)} cannot name both the arm and the unit")
    others = [name for name in header if name not in (arm, *unit)]
    metrics, passed_over = request.named_metrics(others), []
    if not request.metrics:
        numeric = _numeric(table, arm, [name for name in others if not _IDENTIFIER.search(name)])
        metrics = [Metric(name) for name in others if name in numeric] + metrics
        used = {name for metric in metrics for name in metric[:2]}
        passed_over = [name for name in others if name not in used]
    if not metrics:
        hint = "a metric is a column of numbers, or of true and false; `--metric` names one"
        raise _mistake("the data has no rows, or no metric", hint)
    by_name: dict[str, Metric] = {}
    for metric in metrics:
        if by_name.setdefault(metric.name, metric) != metric:
            raise _mistake(f"two metrics would be named {quoted(metric.name)}", "rename the column")
    chosen = tuple(by_name.values())
    return Layout(arm, unit[0] if unit else None, chosen, request.empty_is_zero), passed_over


def _numeric(table: OpenTable, arm: str, names: list[str]) -> set[str]:
    """Those whose first filled cells are mostly numbers, so that a stray word is an error later."""
    for batch in typed_batches(table, dict.fromkeys([arm, *names], "text")) if names else ():
        samples = {name: _sample(batch.frame[name]) for name in names}
        empty = [name for name, cells in samples.items() if cells.is_empty()]
        if len(empty) < len(names):
            numeric = {name for name, cells in samples.items() if _are_numbers(cells)}
            return numeric | _numeric(table, arm, empty)
    return set()


def _sample(cells: pl.Series) -> pl.Series:
    first = cells.head(_CELLS_SAMPLED)
    first = first.filter(~means_empty(first))
    return first if len(first) else cells.filter(~means_empty(cells)).head(_CELLS_SAMPLED)


def _are_numbers(cells: pl.Series) -> bool:
    if cells.is_empty():
        return False
    if not cells.cast(pl.Float64, strict=False).has_nulls():
        return True
    numbers = np.logical_or(*np.isfinite(rough_numbers(cells)))
    words = cells.filter(~numbers).value_counts(name="#").head(_CELLS_SAMPLED).iter_rows()
    truths = sum(count for word, count in words if spells_truths(pl.Series([word])))
    return bool(2 * (numbers.sum() + truths) > len(cells))


def _find(name: str, columns: Sequence[str]) -> str | None:
    alike = (column for column in columns if folded(column) == folded(name))
    return name if name in columns else next(alike, None)


def _column(name: str, columns: Sequence[str]) -> str:
    if (found := _find(name, columns)) is None:
        hint = did_you_mean(name, columns) or f"there are {listed(columns, len(columns))}"
        raise _mistake(f"there is no column {quoted(name)} to measure", hint)
    return found


def _ratio(text: str, columns: Sequence[str]) -> Metric:
    """A column's own name may have a slash in it."""
    splits = [(text[: slash.start()], text[slash.end() :]) for slash in re.finditer("/", text)]
    if not splits:
        raise _mistake(f"{quoted(text)} is not a ratio", "write two columns, as in `clicks/views`")
    fitting = (pair for pair in splits if all(_find(name, columns) for name in pair))
    above, below = next(fitting, splits[0])
    return Metric(_column(above, columns), _column(below, columns))


def _quantile(text: str, columns: Sequence[str]) -> Metric:
    name, _, level = text.rpartition(":")
    if not (name and re.fullmatch(r"0?\.[0-9]+", level) and 0 < float(level) < 1):
        hint = "write a column and a level between 0 and 1, as in `latency:0.95`"
        raise _mistake(f"{quoted(text)} is not a quantile", hint)
    return Metric(_column(name, columns), quantile=float(level))


def _mistake(message: str, hint: str | None = None) -> PplError:
    return PplError(Diagnostic("E0760", message, hint=hint))
