"""Cells to dates. The order of day and month is settled by the whole column, or not at all."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ppl.data.cells import Cells, distinct, mask, means_empty, trimmed
from ppl.data.dataset import Integers, Mask, Reals
from ppl.data.problems import Code

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH_NUMBERS = {name[:n]: str(i) for i, name in enumerate(MONTHS, 1) for n in (3, 4, 9)}
_MONTH = f"(?<m>{'|'.join(_MONTH_NUMBERS)})\\.?"
_DAY = r"(?<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = f"^(?:{'|'.join(f'{day}|{day[:3]}' for day in WEEKDAYS)}),? +"
_TIME = (
    r"(?:t|,? +)(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt|"
    r"(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_PLAIN_FORMS = (
    r"^(?<y>\d{4})[-/.](?<m>\d\d?)[-/.](?<d>\d\d?)$",
    r"^(?<y>[12]\d{3})(?<m>\d\d)(?<d>\d\d)$",
    r"^(?<y>\d{4})[-/](?<m>\d\d)(?<d>)$",
    rf"^{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?<y>\d{{4}}|\d\d)$",
    rf"^{_MONTH}[-/ ]{_DAY},?[-/ ](?<y>\d{{4}}|\d\d)$",
    rf"^(?<y>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}$",
    rf"^{_MONTH}[-/ ](?<y>\d{{4}})(?<d>)$",
)
_RIVAL_FORMS = (
    r"^(?<d>\d\d?)[-/.] ?(?<m>\d\d?)[-/.] ?(?<y>\d{4}|\d\d)$",
    r"^(?<m>\d\d?)[-/](?<d>\d\d?)[-/](?<y>\d{4}|\d\d)$",
    r"^(?<y>\d\d)[-/](?<m>\d\d)[-/](?<d>\d\d)$",
)
_ANY_FORM = re.sub(r"\?<[ymd]>", "", "|".join(_PLAIN_FORMS + _RIVAL_FORMS))
_UNCLEAR_YEARS = range(40, 70)
_MICROSECONDS_A_DAY = 86_400_000_000
_WRITE_ISO = "write dates as year-month-day, such as 2025-04-03"


@dataclass(frozen=True)
class Dates:
    """`days` since 1970 as written (NaN if empty), and `instants` in microseconds, for sorting."""

    days: Reals
    instants: Integers
    timed: Mask


def read_dates(cells: Cells, habits: set[str]) -> Dates:
    """`habits` has the forms that earlier batches of the column ruled out, and gets more."""
    unique, codes = distinct(cells.values)
    if isinstance(unique.dtype, pl.Datetime):
        unique = unique.dt.to_string("iso")
    elif unique.dtype.is_float():
        unique = unique.cast(pl.String).str.strip_suffix(".0")
    text = unique.cast(pl.String, strict=False)
    date_text, clock, zone = _split(text)

    days = np.full(len(text), np.nan)
    for form in _PLAIN_FORMS:
        if np.isnan(days).any():
            days = np.fmax(days, _days(date_text, form))
    forms = [form for form in _RIVAL_FORMS if form not in habits and np.isnan(days).any()]
    rivals = [_days(date_text, form) for form in forms] or [days]
    read = [np.count_nonzero(~np.isnan(rival)) for rival in rivals]
    best, *others = (rival for rival, n in zip(rivals, read, strict=True) if n == max(read))
    habits.update(form for form, n in zip(forms, read, strict=False) if n < max(read))
    days = np.fmax(days, best)
    cells.refuse(
        Code.BAD_CELL,
        (np.isnan(days + clock) & ~means_empty(text))[codes],
        f"is not a date written like the others of `{cells.name}`"
        if max(read)
        else f"is not a date, as `{cells.name}` must be",
        lambda i: (
            "if this is a spreadsheet's day number, format the column as dates and save it again"
            if re.fullmatch(r"\d{5}(\.\d+)?", str(cells.values[i]))
            else _WRITE_ISO
        ),
    )
    for other in others:
        _refuse_rival(cells, best[codes], other[codes])
    cells.refuse(Code.AMBIGUOUS_DATE, np.isinf(days)[codes], "leaves out its century", _WRITE_ISO)
    midnights = np.nan_to_num(days).astype(np.int64) * _MICROSECONDS_A_DAY
    instants = midnights + np.rint(np.nan_to_num(clock - zone) * 1e6).astype(np.int64)
    return Dates(days[codes], instants[codes], (clock > 0)[codes])


def _refuse_rival(cells: Cells, one: Reals, other: Reals) -> None:
    cells.refuse(
        Code.AMBIGUOUS_DATE,
        np.isfinite(one + other) & (one != other),
        lambda i: (
            "could be "
            + " or ".join(str(np.datetime64(int(days[i]), "D")) for days in (one, other))
        ),
        _WRITE_ISO,
        most=1,
    )


def look_like_dates(text: pl.Series) -> Mask:
    return mask(_lowered(text).str.replace(_TIME, "").str.contains(_ANY_FORM))


def _lowered(text: pl.Series) -> pl.Series:
    return trimmed(text).str.to_lowercase().str.replace(_WEEKDAY, "")


def _split(text: pl.Series) -> tuple[pl.Series, Reals, Reals]:
    """The date's text, the time of day in seconds (NaN if impossible) and the zone's offset."""
    text = _lowered(text)
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = zone_hour * 3600 + zone_minute * 60
    times = text.str.extract_groups(_TIME).struct.unnest()
    times = times.select(
        clock=pl.when(hour < 24).then(hour * 3600 + minute * 60 + second),
        zone=pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset),
    )
    return text.str.replace(_TIME, ""), times["clock"].to_numpy(), times["zone"].to_numpy()


def _days(text: pl.Series, form: str) -> Reals:
    """NaN where the text is no date of this form, and infinity where its century is unclear."""
    parts = text.str.extract_groups(form).struct.unnest()
    year, month, day = (
        part.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        for part in (parts["y"], parts["m"].replace(_MONTH_NUMBERS), parts["d"].replace("", "1"))
    )
    short = mask(parts["y"].str.len_bytes() == 2)
    unclear = short & np.isin(year, _UNCLEAR_YEARS)
    year = year + short * np.where(year < _UNCLEAR_YEARS.start, 2000, 1900)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    return np.where(valid, np.where(unclear, np.inf, dates.astype(np.int64)), np.nan)
