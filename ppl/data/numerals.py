"""Cells to numbers and truth values, however they are spelled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from ppl.data.cells import Cells, distinct, mask, means_empty, trimmed
from ppl.data.dataset import Mask, Reals
from ppl.data.problems import Code

LARGEST_INTEGER = 2**53 - 1
# The habit of a column whose marks were taken for decimal points, with no cell to show it.
_ASSUMED = "?"
ONE_MARK = "use one decimal mark throughout, and no thousands separators"

_SPACERS = "[ \u00a0\u2009\u202f'’]"
_SPACED = rf"^[+-]?[1-9]\d{{0,2}}({_SPACERS}\d{{3}})+([.,]\d*)?$"
_COMMA_GROUPS = r"^[+-]?[1-9](\d{0,2}(,\d{3})+|\d?(,\d\d)+,\d{3})(\.\d*)?$"
_POINT_GROUPS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_GLANCED_CELLS = 256
_TRUTH = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


class _Readings:
    """Text read with a decimal point and with a decimal comma. NaN marks what does not read."""

    def __init__(self, text: pl.Series) -> None:
        text = trimmed(text).str.replace_all("[\u2212\u2012\u2013]", "-")
        text = _without(text, _SPACERS, where=_SPACED)
        self.point = _floats(_without(text, ",", where=_COMMA_GROUPS))
        swapped = _without(text, r"\.", where=_POINT_GROUPS).str.replace_many(
            [".", ","], ["?", "."]
        )
        self.comma = _floats(swapped)
        self.only_point: Mask = np.isnan(self.comma) & ~np.isnan(self.point)
        self.only_comma: Mask = np.isnan(self.point) & ~np.isnan(self.comma)
        self.doubtful: Mask = (self.point < self.comma) | (self.point > self.comma)
        self.has_comma = mask(text.str.contains(",", literal=True))


def _without(text: pl.Series, characters: str, where: str) -> pl.Series:
    chosen = text.str.contains(where).fill_null(False)
    return text.str.replace_all(characters, "").zip_with(chosen, text) if chosen.any() else text


def _point_habit(text: pl.Series) -> set[str]:
    """Whether it has a point that can only be a decimal one, or else just such as `1.234` has."""
    for cells in (text.head(_GLANCED_CELLS), text):
        dotted = trimmed(cells.filter(cells.str.contains(".", literal=True)))
        if not dotted.str.contains(_POINT_GROUPS).all():
            return {"."}
    return {_ASSUMED} if len(dotted) else set()


def has_assumed(habits: dict[str, set[str]]) -> bool:
    return any(_ASSUMED in own and "." not in own for own in habits.values())


def _points_look_grouped(text: pl.Series, separator: str | None) -> bool:
    """Whoever writes decimals does not write both `2.500` and `750`. Commas between the cells
    show a locale with decimal points."""
    if separator == "," or _point_habit(text) != {_ASSUMED}:
        return False
    signs = (r"\.\d+\.", r"0\s*$", r"[1-9]")
    dotted = text.str.contains(".", literal=True)
    twice, padded, bare = (
        text.filter(among).str.contains(sign).any()
        for sign, among in zip(signs, (dotted, dotted, ~dotted), strict=True)
    )
    return twice or (padded and bare)


def _floats(values: pl.Series) -> Reals:
    return values.cast(pl.Float64, strict=False).to_numpy(writable=True)


@dataclass(frozen=True, eq=False)
class Notation:
    """What a table's separator, if it has one, and its numbers in text say about its decimal mark.

    `habits` are the marks and forms of date that each column had in the batches before this one.
    """

    separator: str | None = None
    columns: Sequence[pl.Series] = ()
    commas_in_cells: bool = True
    habits: dict[str, set[str]] = field(default_factory=dict)

    def habits_of(self, cells: Cells) -> set[str]:
        return self.habits.setdefault(cells.name + cells.member, set())

    @cached_property
    def points_may_group(self) -> bool:
        commas = (column.str.contains(",", literal=True).any() for column in self.columns)
        earlier = any("," in marks for marks in self.habits.values())
        grouped = (_points_look_grouped(column, self.separator) for column in self.columns)
        return (
            self.separator == ";"
            or earlier
            or (self.commas_in_cells and any(commas))
            or any(grouped)
        )

    @cached_property
    def marks(self) -> set[str]:
        earlier = set().union(*self.habits.values()) & ({".", ","} if self.separator else {","})
        return earlier.union(*map(self.marks_of, self.columns))

    def marks_of(self, text: pl.Series) -> set[str]:
        return self.marks_in(_Readings(text.unique()))

    def marks_in(self, readings: _Readings) -> set[str]:
        # Outside text files `1.5` may be a true number, which says nothing of the text beside it.
        points = readings.only_point if self.separator else readings.only_point & readings.has_comma
        return {mark for mark, seen in ((".", points), (",", readings.only_comma)) if seen.any()}


def read_reals(cells: Cells, notation: Notation, whole: bool = False) -> Reals:
    """NaN stands for an empty cell."""
    values = cells.values
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        return _floats(values)
    if values.dtype != pl.String:
        cells.refuse(Code.BAD_CELL, mask(values.is_not_null()), _not_a_number(cells))
        return np.full(len(values), np.nan)
    numbers = _floats(values)
    if notation.points_may_group or not _all_empty(values, np.isnan(numbers)):
        numbers = _read_spelled(cells, notation, whole)
    elif "." not in (habits := notation.habits_of(cells)):
        habits |= _point_habit(values)
    if (infinite := np.isinf(numbers)).any():
        overflowed = infinite & mask(values.str.contains(r"\d"))
        cells.refuse(Code.NUMBER_RANGE, overflowed, "is too large for a number (about 1.8e308)")
    return numbers


def plain_numbers(text: pl.Series, separator: str | None, *, whole: bool) -> pl.Series | None:
    """The numbers, if no cell needs another to be understood, and none calls for a message."""
    numbers = text.cast(pl.Float64, strict=False)
    sound = numbers.is_finite()
    if whole:
        sound &= (numbers.floor() == numbers) & (numbers.abs() <= LARGEST_INTEGER)
    if separator == ";" or not (sound.all(ignore_nulls=False) or _all_empty(text, ~mask(sound))):
        return None
    return None if _points_look_grouped(text, separator) else numbers


def _all_empty(text: pl.Series, chosen: Mask) -> bool:
    return not chosen.any() or bool(means_empty(text.filter(chosen).unique()).all())


def _not_a_number(cells: Cells) -> str:
    return f"is not a number, as `{cells.name}` must be"


def _read_spelled(cells: Cells, notation: Notation, whole: bool) -> Reals:
    readings = _Readings(cells.values)
    numbers = np.where(readings.only_comma, readings.comma, readings.point)
    if not _all_empty(cells.values, unread := np.isnan(numbers)):
        cells.refuse(
            Code.BAD_CELL,
            unread & ~means_empty(cells.values),
            _not_a_number(cells),
            "write a plain number such as -12.5, with no unit, % or brackets; "
            "if the value is missing, leave the cell empty or write NA",
        )
    habits = notation.habits_of(cells)
    marks = notation.marks_in(readings) | habits - {_ASSUMED}
    if has_assumed(notation.habits):
        complaint = "puts in doubt the numbers above it, which were read with a decimal point"
        cells.refuse(Code.AMBIGUOUS_NUMBER, readings.only_comma, complaint, ONE_MARK, most=1)
    if len(marks) == 2:
        odd = {",": readings.only_comma, ".": readings.only_point}
        rarer = min((odd[mark] for mark in odd if mark not in habits), key=np.count_nonzero)
        complaint = "does not have the decimal mark that the other numbers of its column have"
        cells.refuse(Code.AMBIGUOUS_NUMBER, rarer, complaint, ONE_MARK)
    if not readings.doubtful.any():
        habits |= marks
        return numbers
    if not (marks or readings.has_comma.any()) and readings.only_point.any():
        marks = {"."}  # a sheet's true numbers
    marks = marks or notation.marks
    habits |= marks
    if marks == {"."}:
        return numbers
    if marks == {","}:
        settled = readings.has_comma | (notation.separator is not None)
        numbers = np.where(readings.doubtful, readings.comma, numbers)
    else:
        grouped = _points_look_grouped(cells.values, notation.separator)
        if whole and notation.separator not in (None, ","):
            grouped |= bool((np.floor(numbers) < numbers)[readings.doubtful].any())
        points_are_decimal = not marks and notation.separator != ";" and not grouped
        commas_group = not marks and whole and notation.separator == ","
        settled = np.where(readings.has_comma, commas_group, points_are_decimal)
    cells.refuse(
        Code.AMBIGUOUS_NUMBER,
        readings.doubtful & ~settled,
        lambda i: f"could be {readings.point[i]:.15g} or {readings.comma[i]:.15g}",
        "save the numbers without thousands separators; "
        "if the mark is a decimal one, add a 0 to the end of this number",
        most=1,
    )
    habits |= marks or {_ASSUMED}
    return numbers


def read_integers(cells: Cells, notation: Notation, hint: str | None = None) -> Reals:
    """Whole numbers that a float holds exactly. NaN stands for an empty cell."""
    numbers = read_reals(cells, notation, whole=True)
    cells.refuse(
        Code.NUMBER_RANGE,
        np.abs(numbers) > LARGEST_INTEGER,
        f"is outside the range of an integer (±{LARGEST_INTEGER:,})",
        f"declare `{cells.name}` as real, or as a label if it names something",
    )
    cells.refuse(
        Code.BAD_CELL,
        np.floor(numbers) < numbers,
        f"is not a whole number, as `{cells.name}` must be",
        hint or f"correct the cell, or declare `{cells.name}` as real",
    )
    return numbers


def read_truths(cells: Cells) -> Reals:
    """0 or 1. NaN stands for an empty cell."""
    if cells.values.dtype == pl.String:
        text, codes = distinct(cells.values)
        words = trimmed(text).str.to_lowercase().replace(_TRUTH).str.replace(r",0{1,2}$", "")
        read = _floats(words)
        numbers = read[codes]
        bad = ((read != 0) & (read != 1) & ~means_empty(text))[codes]
    else:
        numbers = read_reals(cells, Notation())
        bad = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
    cells.refuse(
        Code.BAD_CELL,
        bad,
        f"is neither true nor false, as `{cells.name}` must be",
        "write true or false, yes or no, or 1 or 0",
    )
    return numbers


def spells_truths(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return False
    words = values.filter(values.cast(pl.Float64, strict=False).is_null()).unique()
    return bool(trimmed(words).str.to_lowercase().is_in(list(_TRUTH)).any())


def look_numeric(text: pl.Series) -> bool:
    return bool(np.isfinite(rough_numbers(text)).any(axis=0).all())


def rough_numbers(text: pl.Series) -> tuple[Reals, Reals]:
    """The readings with a decimal point and with a decimal comma. Nothing is refused."""
    readings = _Readings(text)
    return readings.point, readings.comma
