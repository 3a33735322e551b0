"""Each dimension's elements, and the position of each cell that names one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ppl.data.cells import Cells, mask, positions_in
from ppl.data.dataset import Integers
from ppl.data.labels import (
    EMPTY_MARKS,
    Labelled,
    look_like_codes,
    natural_sort,
    plain_integers,
    refuse_lookalikes,
)
from ppl.data.numerals import Notation, read_integers
from ppl.data.problems import Code, counted, listed, problem
from ppl.diagnostics import Diagnostic, did_you_mean
from ppl.ir.schema import Dimension

EMPTY = -1
_MOST_SUGGESTIONS = 20_000


@dataclass(frozen=True)
class Elements:
    """`labels` is None if the dimension is positional. A table's are still in the order given."""

    dimension: Dimension
    size: int
    labels: pl.Series | None = None


@dataclass(frozen=True)
class Use:
    """Labels of a found dimension, from the table or value `owner`. Words and the names along an
    axis are `literal`: `NA` is then a label like any other."""

    labelled: Labelled
    owner: str | None
    literal: bool = False
    words: bool = False


def key_elements(dimension: Dimension, keys: Labelled) -> Elements:
    marks = [m for m in EMPTY_MARKS if m != "NA" or not look_like_codes(keys.labels)]
    keys.cells.refuse(
        Code.EMPTY_CELL,
        keys.where(keys.labels.is_in(marks).fill_null(True)),
        f"leaves a row of `{dimension.name}` without a key",
        "give every row a key of its own",
    )
    labels = keys.labels.gather(keys.codes)
    if keys.labels.n_unique() < len(labels):
        keys.cells.refuse(
            Code.REPEATED_KEY,
            mask(~labels.is_first_distinct()),
            lambda i: f"is already the key of {keys.cells.locate(labels.index_of(labels[i]) or 0)}",
            f"give every row a key of its own; if rows share `{keys.cells.name}`, "
            "declare it with a dimension instead of `key`",
        )
    refuse_lookalikes([keys], f"`{dimension.name}`")
    return Elements(dimension, len(labels), labels)


def found_elements(dimension: Dimension, uses: list[Use], warnings: list[Diagnostic]) -> Elements:
    coded = look_like_codes(pl.concat([use.labelled.labels for use in uses]))
    kept = [_without_marks(use, coded) for use in uses]
    if spelled := [own for use, own in zip(uses, kept, strict=True) if not use.words]:
        refuse_lookalikes(spelled, dimension.name)
    labels = natural_sort(pl.concat([own.labels for own in kept]).drop_nulls().unique())
    if coded and "NA" not in labels:
        for use in uses:
            warnings += use.labelled.cells.describe(
                Code.NA_AMONG_CODES,
                use.labelled.where(use.labelled.labels == "NA"),
                f"is read as an empty cell, though it looks like the labels of {dimension.name}",
                f'if it is a label, declare them, as in `dim {dimension.name} = ["NA", ...]`',
                most=1,
            )
    tables: dict[str, list[pl.Series]] = {}
    for use, own in zip(uses, kept, strict=True):
        if use.owner and not use.words:
            tables.setdefault(use.owner, []).append(own.labels)
    if len(tables) > 1:
        warnings += _unshared(dimension, labels, tables)
    return Elements(dimension, len(labels), labels)


def _without_marks(use: Use, coded: bool) -> Labelled:
    if use.literal:
        return use.labelled
    marks = [m for m in EMPTY_MARKS if m != "NA" or not (coded and use.labelled.cells.typed)]
    return replace(use.labelled, labels=use.labelled.labels.replace(dict.fromkeys(marks)))


def _unshared(
    dimension: Dimension, labels: pl.Series, tables: dict[str, list[pl.Series]]
) -> list[Diagnostic]:
    present = {
        name: positions_in(pl.concat(own).unique(), labels) >= 0 for name, own in tables.items()
    }
    alone = np.sum(list(present.values()), axis=0) == 1
    warnings = []
    for name, has in present.items():
        if len(only := labels.filter(has & alone)):
            message = (
                f"only `{name}` has {counted(len(only), 'label')} of {dimension.name}: "
                f"{listed(only, len(only), most=5)}"
            )
            hint = "check that the tables spell their labels alike"
            warnings.append(problem(Code.UNSHARED_LABEL, message, None, hint, dimension.span))
    return warnings


def label_positions(elements: Elements, given: Labelled) -> Integers:
    """`EMPTY` stands for an empty cell. `NA` is one unless the dimension has such a label."""
    known, dimension = elements.labels, elements.dimension
    assert known is not None
    positions = positions_in(known, given.labels)
    unknown = (positions < 0) & mask(~given.labels.is_in(EMPTY_MARKS))
    if unknown.any() and (plain := plain_integers(known)).n_unique() == len(known):
        positions = np.where(unknown, positions_in(plain, plain_integers(given.labels)), positions)
        unknown &= positions < 0
    if unknown.any():
        what = "key of the table" if dimension.kind == "table" else "label of"
        given.cells.refuse(
            Code.UNKNOWN_LABEL,
            unknown[given.codes],
            f"is not a {what} `{dimension.name}`",
            lambda i: (
                did_you_mean(given.label(i), known.head(_MOST_SUGGESTIONS))
                or f"`{dimension.name}` has {listed(known, len(known)) or 'none'}"
            ),
        )
    return positions[given.codes]


def integer_positions(elements: Elements, cells: Cells, notation: Notation) -> Integers:
    """`EMPTY` stands for an empty cell."""
    name, size = elements.dimension.name, elements.size
    to_label = (
        f"give `{name}` a `key` column"
        if elements.dimension.kind == "table"
        else f"declare `dim {name}` with no size"
    )
    numbers = read_integers(cells, notation, f"`{name}` has positions; for labels, {to_label}")
    if (outside := (numbers < 0) | (numbers >= size)).any():
        from_one = np.nanmin(numbers) >= 1 and np.nanmax(numbers) == size
        cells.refuse(
            Code.OUT_OF_BOUNDS,
            outside,
            f"is not a position in `{name}`, which "
            + (f"has 0 to {size - 1}" if size else "is empty"),
            f"these codes seem to count from 1: subtract 1 from them, or {to_label}"
            if from_one
            else f"positions count from 0; to use other codes, {to_label}",
        )
    return np.nan_to_num(numbers, copy=False, nan=EMPTY).astype(np.int64)
