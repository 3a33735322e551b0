"""Errors and warnings as data, and their plain-text form."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    """`place` locates a fault outside the model, such as `data.csv, row 3, column floor`."""

    code: str
    message: str
    span: Span | None = None
    hint: str | None = None
    place: str | None = None
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        if self.place:
            lines.append(f"  --> {self.place}")
        if self.span:
            lines += [f"  --> {self.span}", *_excerpt(self.span)]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(printable(line) for line in lines)


class PplError(Exception):
    """A mistake in the call, the model or the data."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class CompilerBug(Exception):
    """A fault of pplc's own."""


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show_number(value: float) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{value:.12g}"


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    import difflib

    by_folded = {name.casefold(): name for name in known if name != word}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean `{by_folded[close[0]]}`?" if close else None


_EXCERPT_REACH = 100


def _excerpt(span: Span) -> list[str]:
    column = span.column - 1
    line = span.source.text[span.start - column :].partition("\n")[0].replace("\t", " ").rstrip()
    skipped = max(0, column - _EXCERPT_REACH)
    line, column = line[skipped : column + _EXCERPT_REACH], column - skipped
    width = max(1, min(span.end - span.start, len(line) - column))
    number = f"{span.line:>2}"
    return [f"{number} | {line}", f"{' ' * len(number)} | {' ' * column}{'^' * width}"]
