"""Cells to labels, and labels to their natural order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ppl.data.cells import Cells, distinct, mask, positions_in, trimmed
from ppl.data.dataset import Array, Integers, Mask
from ppl.data.frames import to_series
from ppl.data.numerals import LARGEST_INTEGER
from ppl.data.problems import Code, quoted

# Shorter than the list for numbers: `None`, `null` and `Na` are ordinary labels.
EMPTY_MARKS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN"]
_LONGEST_NUMBER = 40
_LOOKALIKES = {r"\p{Cf}": "", r"\s+": " ", "[‘’]": "'", "[“”]": '"', "[\u2010-\u2014\u2212]": "-"}


@dataclass(frozen=True, eq=False)
class Labelled:
    """Cell `i` has the label `labels[codes[i]]`, which is null if the cell is blank."""

    cells: Cells
    labels: pl.Series
    codes: Array

    def where(self, condition: pl.Series) -> Mask:
        """A condition on the labels, as a condition on the cells."""
        return mask(condition)[self.codes]

    def label(self, cell: int) -> str:
        return str(self.labels[int(self.codes[cell])])


def read_labels(cells: Cells) -> Labelled:
    unique, codes = distinct(cells.values)
    if unique.dtype.is_float():
        cells.refuse(
            Code.NUMBER_RANGE,
            mask(unique.abs() > LARGEST_INTEGER)[codes],
            "is too large to be a label: as a floating-point number it has lost digits",
            f"store `{cells.name}` as text or as integers",
        )
        unique = plain_integers(unique.cast(pl.String))
    text = unique.cast(pl.String)
    if isinstance(unique.dtype, pl.Datetime):
        text = text.str.replace(r"\.0+$", "").str.strip_suffix(" 00:00:00")
    return Labelled(cells, normal_form(trimmed(text)).replace("", None), codes)


def normal_form(labels: pl.Series) -> pl.Series:
    """One spelling of accents and of the space."""
    return labels.str.normalize("NFC").str.replace_all("[\u00a0\u2007\u202f]", " ")


def likeness(labels: pl.Series) -> pl.Series:
    """The same for labels that a reader could take for one."""
    plain = plain_integers(labels).str.to_lowercase()
    if plain.str.contains("[^ -~]|  ").any():
        for pattern, replacement in _LOOKALIKES.items():
            plain = plain.str.replace_all(pattern, replacement)
    return plain


def split_words(cells: Cells) -> tuple[Cells, Integers]:
    """A list column's words end to end, and how many each cell has."""
    lists = cells.values
    if not isinstance(lists.dtype, pl.List):
        lists = lists.cast(pl.String).str.extract_all(r"\S+")
    counts = lists.list.len().fill_null(0).cast(pl.Int64).to_numpy()
    words = to_series(lists.filter(counts > 0).explode(), cells.name)
    if words.dtype.is_nested():
        cells.refuse(Code.WRONG_SHAPE, counts > 0, "has arrays in place of words", most=1)

    def locate(word: int) -> str:
        return cells.locate(int(np.searchsorted(np.cumsum(counts), word, side="right")))

    return replace(cells, values=words, locate=locate), counts


def plain_integers(labels: pl.Series) -> pl.Series:
    """`1.0` as `1`."""
    return labels.str.replace(r"^(-?[0-9]+)\.0+$", "$1")


def look_like_codes(labels: pl.Series) -> bool:
    """Whether `NA` would pass for one of these, as for Namibia or North America."""
    others = labels.filter(~labels.is_in(EMPTY_MARKS))
    return bool(others.str.contains("^[A-Z]{2,5}$").all() and (others.str.len_bytes() == 2).any())


def natural_sort(labels: pl.Series) -> pl.Series:
    """`a2` before `a10`, whatever the case. Labels that are all numbers sort as numbers."""
    key = labels.cast(pl.Int64, strict=False)
    if key.has_nulls():
        key = labels.cast(pl.Float64, strict=False).fill_nan(None)
    if key.has_nulls():
        width = 1
        while width < _LONGEST_NUMBER and labels.str.contains(f"[0-9]{{{width + 1}}}").any():
            width *= 2
        padded = labels.str.to_lowercase().str.replace_all("[0-9]+", "0" * width + "$0")
        key = padded.str.replace_all(f"0*([0-9]{{{width}}})", "$1")
    return pl.DataFrame({"key": key, "label": labels}).sort("key", "label")["label"]


def refuse_lookalikes(uses: list[Labelled], dimension: str) -> None:
    """Two spellings of one label would split its rows silently; so would merging two labels."""
    labels = pl.concat([use.labels for use in uses]).drop_nulls().unique()
    plain = likeness(labels)
    if plain.n_unique() == len(labels):
        return
    alike = labels.filter(plain.is_duplicated())
    counts = np.zeros(len(alike) + 1, dtype=np.int64)
    for use in uses:
        np.add.at(counts, positions_in(alike, use.labels), np.bincount(use.codes))
    spellings = (
        pl.DataFrame({"label": alike, "plain": plain.filter(plain.is_duplicated())})
        .with_columns(count=counts[:-1])
        .sort("count", "label", descending=True)
        .with_columns(usual=pl.col("label").first().over("plain"))
        .filter(pl.col("label") != pl.col("usual"))
    )
    usual = dict(spellings.select("label", "usual").iter_rows())
    for use in uses:
        _refuse_spellings(use, usual, dimension)


def _refuse_spellings(use: Labelled, usual: dict[str, str], dimension: str) -> None:
    is_dimension = dimension.isidentifier()  # a table's keys and a column's groups come quoted
    declare = f', or declare the labels, as in `dim {dimension} = ["a", "A"]`'
    use.cells.refuse(
        Code.LOOKALIKE_LABELS,
        use.where(use.labels.is_in(list(usual))),
        lambda i: f"and {quoted(usual[use.label(i)])} could be one label of {dimension}, or two",
        "if they are one, spell them alike; if they are two, rename one" + declare * is_dimension,
    )
