"""The likeliest results of a program. Executions that report the same values count together."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.ir.model import Report
from ppl.machine.results import Column, list_at
from ppl.results.text import Page, probability

Labels = Callable[[Report], Sequence[str] | range]


class Outcome(NamedTuple):
    """A value is a number, a bool, a label, or a list of these."""

    probability: float
    values: dict[str, Any]


def likeliest(
    columns: Sequence[Column],
    shares: Floats,
    lists: Floats,
    count: int,
    labels: Labels,
    owners: np.ndarray | None = None,
) -> dict[int, list[Outcome]]:
    """For each of the executions' `owners`, such as the rows of a table. By default all are 0's."""
    owners = np.zeros(len(shares), np.int64) if owners is None else owners
    keys = [c.values[:, :1] if c.is_list else c.values.reshape(len(shares), -1) for c in columns]
    rows = np.ascontiguousarray(np.column_stack([owners, *keys]) + 0.0)
    whole_rows = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, firsts, groups = np.unique(whole_rows, return_index=True, return_inverse=True)
    totals = np.bincount(groups, shares)
    order = np.lexsort((firsts, -totals, owners[firsts]))
    sorted_owners = owners[firsts[order]]
    ranks = np.arange(len(order)) - np.searchsorted(sorted_owners, sorted_owners)

    def value(column: Column, row: int) -> Any:
        numbers = list_at(lists, column.values[row, 1]) if column.is_list else column.values[row]
        return typed(np.asarray(numbers), column.report, labels)

    found: dict[int, list[Outcome]] = {}
    for k in order[ranks < count]:
        values = {column.report.name: value(column, firsts[k]) for column in columns}
        found.setdefault(int(owners[firsts[k]]), []).append(
            Outcome(min(float(totals[k]), 1.0), values)
        )
    return found


def typed(numbers: Floats, report: Report, labels: Labels) -> Any:
    if numbers.ndim:
        return [typed(np.asarray(part), report, labels) for part in numbers]
    if report.dimension:
        return labels(report)[int(numbers)]
    if report.element.type is ir.REAL:
        return float(numbers) if np.isfinite(numbers) else None
    return bool(numbers) if report.element.type is ir.BOOL else int(numbers)


def spelled(value: Any) -> str:
    """As a model would write it."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def as_text(outcomes: Sequence[Outcome], page: Page) -> str:
    lines = []
    for share, values in outcomes:
        listed = ", ".join(f"{name} = {spelled(value)}" for name, value in values.items())
        lines.append(page.wrap(listed, f"  {probability(share):>6}  "))
    return "\n".join(lines)
