"""The kinds of mistake in data, and a place to gather the independent ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

from ppl.diagnostics import Diagnostic, PplError, Span

SHOWN = 3
MOST_BYTES = 4 << 30
_MOST_ERRORS = 30
_LONGEST_QUOTE = 60


class Code(StrEnum):
    UNREADABLE = "E0301"
    MALFORMED = "E0302"
    RAGGED_ROW = "E0303"
    REPEATED_HEADER = "E0304"
    BLANK_LINE = "E0305"
    SUMMARY_ROW = "E0306"
    BAD_CELL = "E0307"
    AMBIGUOUS_NUMBER = "E0308"
    AMBIGUOUS_DATE = "E0309"
    LOOKALIKE_LABELS = "E0310"
    NUMBER_RANGE = "E0311"
    TIME_OF_DAY = "E0312"
    TOO_LARGE = "E0313"
    UNLIKE_PARTS = "E0314"
    CHANGED = "E0315"

    NOT_GIVEN = "E0421"
    GIVEN_TWICE = "E0422"
    NOT_DECLARED = "E0423"
    WHICH_TABLE = "E0424"
    MISSING_COLUMN = "E0425"
    WRONG_SHAPE = "E0426"
    UNKNOWN_LABEL = "E0427"
    OUT_OF_BOUNDS = "E0428"
    REPEATED_KEY = "E0429"
    EMPTY_CELL = "E0430"
    TIE = "E0431"
    NO_ORDER = "E0432"
    NO_LABELS = "E0433"
    BAD_SIZE = "E0434"

    NO_GROUPS = "E0730"
    NOT_SPLIT = "E0731"

    SKIPPED_ROWS = "W0301"
    NA_AMONG_CODES = "W0302"
    INFINITE = "W0303"
    TIME_DROPPED = "W0304"
    NO_ROWS = "W0305"
    UNSHARED_LABEL = "W0421"


def problem(
    code: Code,
    message: str,
    place: str | None = None,
    hint: str | None = None,
    span: Span | None = None,
) -> Diagnostic:
    return Diagnostic(
        code.value, message, span, hint, place, "warning" if code.startswith("W") else "error"
    )


def refusal(
    code: Code,
    message: str,
    place: str | None = None,
    hint: str | None = None,
    span: Span | None = None,
) -> PplError:
    return PplError(problem(code, message, place, hint, span))


def too_large(file: str) -> PplError:
    message = f"the data is larger than the limit of {MOST_BYTES >> 30} GiB for its kind"
    return refusal(Code.TOO_LARGE, message, file, "a CSV or Parquet file can be of any size")


class Problems:
    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Keeps the errors of a block for later, so that the work beside it can go on."""
        try:
            yield
        except PplError as error:
            self.errors += error.diagnostics

    def stop_if_any(self) -> None:
        if self.errors:
            raise PplError(*list(dict.fromkeys(self.errors))[:_MOST_ERRORS])


def quoted(value: object) -> str:
    text = str(value)
    return f"`{text[:_LONGEST_QUOTE]}...`" if len(text) > _LONGEST_QUOTE else f"`{text}`"


def listed(values: Iterable[object], total: int, most: int = 8) -> str:
    shown = [quoted(value) for value, _ in zip(values, range(most), strict=False)]
    return ", ".join(shown) + (f" and {total - most:,} more" if total > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(total: int, shown: int, noun: str) -> str:
    return f" (and {counted(total - shown, f'more {noun}')} like it)" if total > shown else ""
