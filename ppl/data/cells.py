"""A run of cells as they were given, before their declared type is applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ppl.data.dataset import Array, Integers, Mask
from ppl.data.problems import SHOWN, Code, and_more, problem, quoted
from ppl.diagnostics import Diagnostic, PplError, Span

Wording = str | Callable[[int], str | None] | None

# Where no number, date or truth value could be meant. Labels have a shorter list.
_EMPTY_MARKS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"]
_FEW_VALUES = 4  # up to which comparing with each value is faster than a join


@dataclass(frozen=True, eq=False)
class Cells:
    """`name` and `span` are the declaration's. `typed` cells come from a source that has its own
    way to say that a value is missing, as frames, Parquet and JSON do. `member` is the
    label of a column in a group."""

    values: pl.Series
    name: str
    span: Span
    locate: Callable[[int], str]
    typed: bool = True
    member: str = ""

    def describe(
        self, code: Code, bad: Mask, complaint: Wording, hint: Wording = None, most: int = SHOWN
    ) -> list[Diagnostic]:
        """Diagnostics for the first few bad cells. Each starts with the value, if there is one."""
        if not bad.any():
            return []
        where = np.flatnonzero(bad)
        found = []
        for i in where[:most].tolist():
            value = self.values[i]
            value = value.to_list() if isinstance(value, pl.Series) else value
            subject = "an empty cell" if value is None or not str(value).strip() else quoted(value)
            more = and_more(len(where), most, "cell") if i == where[:most][-1] else ""
            message = f"{subject} {_word(complaint, i)}{more}"
            found.append(problem(code, message, self.locate(i), _word(hint, i), self.span))
        return found

    def refuse(
        self, code: Code, bad: Mask, complaint: Wording, hint: Wording = None, most: int = SHOWN
    ) -> None:
        if found := self.describe(code, bad, complaint, hint, most):
            raise PplError(*found)


def _word(wording: Wording, cell: int) -> str | None:
    return wording(cell) if callable(wording) else wording


def trimmed(text: pl.Series) -> pl.Series:
    return text.str.strip_chars(" \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff")


def means_empty(text: pl.Series) -> Mask:
    return mask(trimmed(text).str.to_lowercase().is_in(_EMPTY_MARKS).fill_null(True))


def mask(condition: pl.Series) -> Mask:
    return condition.fill_null(False).to_numpy()


def positions_in(known: pl.Series, values: pl.Series) -> Integers:
    """Where each value stands among the distinct values `known`, or -1."""
    index = known.to_frame("value").with_row_index("position")
    joined = values.to_frame("value").join(
        index, on="value", how="left", nulls_equal=True, maintain_order="left"
    )
    return joined["position"].cast(pl.Int64).fill_null(-1).to_numpy()


def distinct(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values, and which of them each cell has. Slow work is then done once a value."""
    unique = values.unique()
    if len(unique) > _FEW_VALUES or values.dtype != pl.String:
        return unique, positions_in(unique, values)
    codes = np.zeros(len(values), dtype=np.uint8)
    for code, value in enumerate(unique[1:], 1):
        codes += values.eq_missing(value).to_numpy().view(np.uint8) * np.uint8(code)
    return unique, codes
