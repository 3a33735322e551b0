"""Sorting a table's rows as `by` and `order` say."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from ppl.data.cells import Cells, positions_in
from ppl.data.dataset import Array, Integers
from ppl.data.dates import MONTHS, WEEKDAYS, look_like_dates, read_dates
from ppl.data.labels import Labelled, natural_sort
from ppl.data.numerals import Notation, look_numeric, read_reals
from ppl.data.problems import Code, refusal
from ppl.ir.schema import Table

_CALENDAR_WORDS = [word for name in MONTHS + WEEKDAYS for word in (name, name[:3])]


def meaning_of_labels(given: Labelled, notation: Notation) -> Array | None:
    """What to sort each cell by, if the labels are numbers or dates."""
    cells = replace(given.cells, values=given.labels.gather(given.codes))
    if not given.labels.cast(pl.Int64, strict=False).has_nulls():
        return cells.values.cast(pl.Int64).to_numpy()
    # A few cells that are no dates among many that are will be reported as mistakes.
    if 2 * np.count_nonzero(look_like_dates(given.labels)) > len(given.labels):
        return read_dates(cells, set()).instants
    return read_reals(cells, notation) if look_numeric(given.labels) else None


def natural_ranks(given: Labelled) -> Integers:
    return positions_in(natural_sort(given.labels.unique()), given.labels)[given.codes]


def refuse_calendar_words(given: Labelled) -> None:
    if len(given.labels) > 1 and given.labels.str.to_lowercase().is_in(_CALENDAR_WORDS).all():
        raise refusal(
            Code.NO_ORDER,
            f"`{given.cells.name}` has names of months or days, which would sort by the alphabet",
            given.cells.locate(0),
            'declare them in order, as in `dim Month = ["Jan", "Feb", ...]`',
            given.cells.span,
        )


def sort_rows(table: Table, keys: list[Array], order_cells: Cells | None) -> Integers:
    """The position that each row had as given. `keys` is the `by` column, the `order`, or both."""
    frame = pl.DataFrame({str(i): key for i, key in enumerate(keys)})
    rows = frame.with_row_index("row").sort(frame.columns, maintain_order=True)["row"]
    order = rows.cast(pl.Int64).to_numpy()
    if order_cells is None:
        return order
    same = np.logical_and.reduce([(k := key[order])[1:] == k[:-1] for key in keys])
    if same.any():
        earlier = np.full(len(order), -1)
        earlier[order[1:][same]] = order[:-1][same]
        within = f" of the same `{table.by}`" if table.by else ""
        order_cells.refuse(
            Code.TIE,
            earlier >= 0,
            lambda i: f"ties with {order_cells.locate(int(earlier[i]))}{within}",
            "remove the repeated row, or order by a column that tells the rows apart"
            + ("" if table.by else "; if the table holds several sequences, add `by COLUMN`"),
        )
    return order


def inverse(order: Integers) -> Integers:
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions
