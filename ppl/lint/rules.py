"""The warnings' codes, and the comment that silences one."""

import re
from collections.abc import Iterable

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.syntax.tokens import scan

UNUSED, NEGATIVE_SCALE, IMPROPER, OFF_SCALE = "W0201", "W0202", "W0203", "W0430"
TITLES = {
    UNUSED: "An unknown that nothing uses",
    NEGATIVE_SCALE: "A scale whose prior allows negative values",
    IMPROPER: "An improper prior that no data reaches",
    OFF_SCALE: "A prior far from the data's scale",
}

_IGNORE = re.compile(r"#\s*pplc:\s*ignore\b(?:\s*\[(?P<codes>[^\]\n]*)\]?)?")


def warning(code: str, message: str, statement: Span, hint: str) -> Diagnostic:
    return Diagnostic(code, message, statement, hint, severity="warning")


def silencer(code: str) -> str:
    return f"# pplc: ignore[{code}]"


def unsilenced(warnings: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """In the order of the text, once each, without those that a comment on their lines ignores."""
    kept = {(found.code, found.span): found for found in warnings if not _is_silenced(found)}
    return tuple(sorted(kept.values(), key=lambda found: found.span.start if found.span else 0))


def _is_silenced(found: Diagnostic) -> bool:
    if found.span is None:
        return False
    text = found.span.source.text
    end = text.find("\n", found.span.end)
    lines = text[found.span.start : end if end >= 0 else len(text)]
    if not _IGNORE.search(lines):
        return False
    tokens = scan(Source("", lines))
    return any(
        (mark["codes"] is None or found.code in re.split(r"[\s,]+", mark["codes"].upper()))
        and not any(token.start <= mark.start() < token.end for token in tokens)
        for mark in _IGNORE.finditer(lines)
    )
