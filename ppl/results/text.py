"""Plain text for a terminal: wrapped sentences, aligned columns and readable numbers."""

import math
import os
import textwrap
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

from ppl.diagnostics import printable

_BLOCKS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " _.:-=+*#"
_WIDEST_PROSE = 100
_LONGEST_NAME_IN_LINE = 32
_MOST_DIGITS = 15


class Page(NamedTuple):
    """How wide the text may be, and the characters for bars of rising height."""

    width: int = 80
    bars: str = _BLOCKS

    @classmethod
    def for_stream(cls, stream: TextIO | None) -> "Page":
        width, bars = 80, _BLOCKS
        with suppress(OSError, ValueError, AttributeError):
            width = os.get_terminal_size(stream.fileno()).columns if stream else 0
        if not _BLOCKS[1].encode(getattr(stream, "encoding", None) or "utf-8", "ignore"):
            bars = _ASCII_BARS
        return cls(max(width or 80, 40), bars)

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> str:
        return textwrap.fill(
            printable(text),
            min(self.width, _WIDEST_PROSE),
            initial_indent=first,
            subsequent_indent=" " * len(first) if rest is None else rest,
            break_long_words=False,
            break_on_hyphens=False,
        )


def in_prose(names: Sequence[str], count: int | None = None, most: int = 6) -> str:
    """The first few of `count` names, quoted, as a sentence would list them."""
    shown = [f"`{name}`" for name in names[:most]]
    if rest := (count or len(names)) - len(shown):
        shown.append(f"{rest:,} more")
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else shown[0]


def cells(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def align(
    rows: Sequence[Sequence[str] | str], page: Page, *, ragged: int, optional: Sequence[int] = ()
) -> str:
    """Rows of a name and its cells; a row that is plain text stands as it is.

    Column `ragged` is set flush left, and the `optional` ones go, in order, if the page is narrow.
    A name that is still too long gets a line of its own.
    """
    table = [[printable(cell) for cell in row] for row in rows if not isinstance(row, str)]
    widths = {
        column: max(cells(row[column]) for row in table) for column in range(1, len(table[0]))
    }
    names = [cells(row[0]) for row in table]

    def room() -> int:
        return page.width - sum(width + 2 for width in widths.values())

    def name_width(limit: int) -> int:
        return max((width for width in names if width <= limit), default=0)

    for column in optional:
        if name_width(_LONGEST_NAME_IN_LINE) > room():
            del widths[column]
    first = name_width(max(room(), 8))
    lines, remaining = [], iter(table)
    for row in rows:
        if isinstance(row, str):
            lines.append(row)
            continue
        name, *_ = row = next(remaining)
        if cells(name) > first:
            lines.append(name)
            name = ""
        line = name + " " * (first - cells(name))
        for column, width in widths.items():
            gap = " " * (width - cells(row[column]))
            line += f"  {row[column]}{gap}" if column == ragged else f"  {gap}{row[column]}"
        lines.append(line.rstrip())
    return "\n".join(lines)


def number(value: float, spread: float) -> str:
    """`value`, to the place of the second significant digit of `spread`."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if not 0 < spread < math.inf or spread < abs(value) * 10.0**-_MOST_DIGITS:
        return _tidy(f"{value + 0.0:.10g}")
    place = int(f"{spread:.1e}".partition("e")[2]) - 1
    size = max(abs(value), spread)
    is_scientific = size < 1e-4 or size >= 1e15 or place >= 6
    if not is_scientific:
        place = min(place, 0)
    if abs(value) <= 10.0**place / 2:
        value = 0.0
    if is_scientific:
        if value == 0:
            return "0"
        digits = math.floor(math.log10(abs(value))) - place
        return _tidy(f"{value:.{max(digits, 0)}e}")
    return f"{value:.{-place}f}"


def probability(value: float) -> str:
    """Never rounded to a certainty that the draws do not show."""
    if math.isnan(value):
        return "-"
    if 0 < value < 0.0005:
        return "<0.001"
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def _tidy(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else text


def finite_or_none(value: float | None) -> float | None:
    """Strict JSON has no NaN and no infinity."""
    return float(value) if value is not None and math.isfinite(value) else None
