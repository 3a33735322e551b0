"""Edits: those that carry out a diagnostic's hint, and those that lead to a new text."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.lint import rules
from ppl.syntax.tokens import scan

_REPLACEMENT = re.compile(
    r"(?:did you mean|write|write a power with|write the minus sign as|put a label in quotes:)"
    r" `([^`]+)`\??"
)
_ON_ONE_TOKEN = ("E0102", "E0103", "E0106")


class Fix(NamedTuple):
    title: str
    span: Span
    text: str
    preferred: bool


def fixes(found: Diagnostic) -> Iterator[Fix]:
    if (span := found.span) is None:
        return
    if (hinted := _REPLACEMENT.fullmatch(found.hint or "")) and (
        text := _replacement(found, hinted[1])
    ):
        if found.code == "E0101":
            span = _word_before(span)  # A misspelt keyword is noticed only at the next token.
        yield Fix(f"Change to `{text.strip()}`", span, text, preferred=True)
    if found.code in rules.TITLES:
        yield _silencing(found.code, span)


def _replacement(found: Diagnostic, text: str) -> str | None:
    assert found.span and found.hint
    span, whole = found.span, found.span.source.text
    if found.code in _ON_ONE_TOKEN and text.isalpha():  # `!x` is `not x`
        before, after = whole[span.start - 1 : span.start], whole[span.end : span.end + 1]
        return " " * f"_{before}".isidentifier() + text + " " * f"_{after}".isidentifier()
    if found.hint.startswith("did you mean"):
        if found.code == "E0209":  # a label
            return json.dumps(text, ensure_ascii=False) if span.text.startswith('"') else None
        return text.rpartition(".")[2] if whole.endswith(".", 0, span.start) else text
    if found.code in _ON_ONE_TOKEN:
        return None if span.text in "²³" else text
    # Others, such as `a ^ b` for `pow`, only show the form.
    return text if found.code == "E0201" and (text.isidentifier() or text[0] == '"') else None


def _word_before(span: Span) -> Span:
    text = span.source.text
    start = text.rfind("\n", 0, span.start) + 1
    word = scan(Source("", text[start : span.start]))[-1]
    return Span(span.source, start + word.start, start + word.end)


def _silencing(code: str, statement: Span) -> Fix:
    text = statement.source.text
    end = statement.end + len(text[statement.end :].partition("\n")[0])
    place = Span(statement.source, end, end)
    return Fix(f"Ignore {code} on this line", place, f"  {rules.silencer(code)}", preferred=False)


def line_edits(source: Source, new: str) -> Iterator[tuple[Span, str]]:
    """Only the lines that differ, so that the editor's cursor and marks stay in place."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (source.text, new))
    starts = list(accumulate(map(len, before), initial=0))
    for change, first, end, new_first, new_end in SequenceMatcher(a=before, b=after).get_opcodes():
        if change != "equal":
            yield Span(source, starts[first], starts[end]), "".join(after[new_first:new_end])
