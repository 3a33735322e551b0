"""A tree for a half-written text: each broken statement is completed or cut short."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ppl.diagnostics import Diagnostic, PplError, Source, Span
from ppl.syntax import ast, limits
from ppl.syntax.brackets import CLOSER, OPENER
from ppl.syntax.driver import Stuck, expected_after, run
from ppl.syntax.lexer import tokenize
from ppl.syntax.parser import parse
from ppl.syntax.recovery import hollow, pieces
from ppl.syntax.tables import END
from ppl.syntax.tokens import ERROR, NAME, NEWLINE, STRING, Token, scan

# What to add to a statement that stops early, best first.
_COMPLETIONS = (END, "{", ")", "]", "}", NAME, "=", ":", "in", "(", "=>", "on", STRING, ",")
_MOST_REPAIRS = 10
_INDENT = re.compile(r"[^\S\n]*")


class Mended(NamedTuple):
    """`damage` is the text that the tree only guesses at. What is missing there is the name `_`."""

    tree: ast.Block
    errors: tuple[Diagnostic, ...] = ()
    damage: tuple[Span, ...] = ()


def parse_mended(source: Source) -> Mended:
    scanned = scan(source) if len(source.text) <= limits.SOURCE_BYTES else None
    try:
        return Mended(parse(source, scanned))
    except PplError as error:
        errors = error.diagnostics
    whole = Span(source, 0, len(source.text))
    if len(errors) >= limits.ERRORS_SHOWN or any(found.code == "E0110" for found in errors):
        return Mended(ast.Block(whole, ()), errors, (whole,))
    tokens = tokenize(source, scanned, closing=True)

    def mended(suspects: list[Span]) -> Mended:
        mender = _Mender(source)
        tree = run(source, mender.sequence(tokens, "program", suspects), "program")
        return Mended(tree, errors, tuple(mender.damage))

    try:
        return mended([found.span or whole for found in errors])
    except (Stuck, PplError):  # An open bracket hid a further error.
        return mended([])


class _Mender:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.damage: list[Span] = []

    def sequence(
        self, tokens: list[Token], rule: str, suspects: Sequence[Span] = ()
    ) -> list[Token]:
        """Tokens that parse as `rule`, or none. What touches no suspect, if any, is trusted."""
        mended: list[Token] = []
        for piece, _ in pieces(tokens, rule):
            for part in (
                [piece] if self._is_sound(piece, rule, suspects) else self._mend(piece, rule)
            ):
                mended += [*part, Token(NEWLINE, part[-1].end, part[-1].end)]
        return mended

    def _is_sound(self, piece: list[Token], rule: str, suspects: Sequence[Span]) -> bool:
        if any(token.start == token.end for token in piece):
            return False
        start, end = piece[0].start, piece[-1].end
        is_trusted = suspects and all(end + 1 < s.start or s.end < start for s in suspects)
        return bool(is_trusted) or self._stuck_at(piece, rule) is None

    def _stuck_at(self, tokens: list[Token], rule: str) -> int | None:
        try:
            run(self._source, tokens, rule)
        except Stuck as stuck:
            return stuck.index
        except PplError as error:
            span = error.diagnostics[0].span
            return next(i for i, token in enumerate(tokens) if span and token.start >= span.start)
        return None

    def _mend(self, piece: list[Token], rule: str) -> Iterator[list[Token]]:
        for line in self._lines(piece):
            outline, hollows = hollow(self._source, line)
            bodies = {outline[at].start: self.sequence(body, of) for at, body, of in hollows}
            repaired = self._repaired(outline, rule)
            if repaired != outline or any(t.start == t.end and t.kind in ")]" for t in outline):
                self._note_damage(line, outline, repaired)
            filled = list(_filled(repaired, bodies))
            if filled and self._stuck_at(filled, rule) is None:
                yield filled
            else:
                self.damage.append(Span(self._source, line[0].start, line[-1].end))

    def _lines(self, piece: list[Token]) -> Iterator[list[Token]]:
        """A line that ends too early has swallowed the next, unless that is indented further."""
        text, starts, depth = self._source.text, [0], 0
        margin = _INDENT.match(text, text.rfind("\n", 0, piece[0].start) + 1)
        indent = len(margin[0]) if margin else 0
        for index, (before, token) in enumerate(pairwise(piece), 1):
            depth += (before.kind in CLOSER) - (before.kind in OPENER)
            line_end = text.rfind("\n", before.end, token.start)
            steps_out = line_end >= 0 and token.start - line_end - 1 <= indent
            if steps_out and depth == 0 and token.kind != "else":
                starts.append(index)
        return (piece[start:end] for start, end in pairwise([*starts, len(piece)]))

    def _note_damage(self, line: list[Token], outline: list[Token], kept: list[Token]) -> None:
        """All of the statement but the insides of the braces that it keeps."""
        start, offsets = line[0].start, {token.start for token in kept if token.start < token.end}
        for token, following in pairwise(outline):
            if token.kind == "{" and following.kind == "}" and token.start in offsets:
                self.damage.append(Span(self._source, start, token.start))
                start = following.end
        self.damage.append(Span(self._source, start, line[-1].end))

    def _repaired(self, tokens: list[Token], rule: str) -> list[Token]:
        for _ in range(_MOST_REPAIRS):
            at = self._stuck_at(tokens, rule)
            if at is None or at == 0:
                return tokens if at is None else []
            is_error = at < len(tokens) and tokens[at].kind == ERROR
            patched = [*tokens[:at], self._made_up(NAME, tokens[at - 1]), *tokens[at + is_error :]]
            then = self._stuck_at(patched, rule)
            if then is not None and then <= at + 1:
                return self._completed(tokens[:at], tokens[at:], rule)
            tokens = patched
        return []

    def _completed(self, tokens: list[Token], dropped: list[Token], rule: str) -> list[Token]:
        for _ in range(_MOST_REPAIRS + limits.NESTING):
            expected = expected_after(tokens, rule)
            kind = next((kind for kind in _COMPLETIONS if kind in expected), END)
            if kind == END:
                break
            braces = [[a, b] for a, b in pairwise(dropped) if (a.kind, b.kind) == ("{", "}")]
            if kind == "{" and braces:
                tokens, dropped = tokens + braces[0], []
            else:
                tokens.append(self._made_up(kind, tokens[-1]))
        return tokens

    def _made_up(self, kind: str, after: Token) -> Token:
        span = Span(self._source, after.end, after.end)
        value = ast.Literal(span, "") if kind == STRING else ast.Name(span, "_")
        return Token(kind, after.end, after.end, value)


def _filled(outline: list[Token], bodies: dict[int, list[Token]]) -> Iterator[Token]:
    inside = False
    for token in outline:
        inside = inside and token.kind != "}"
        if not inside:
            yield token
        if token.kind == "{" and token.start < token.end and bodies.get(token.start):
            yield from bodies[token.start]
            inside = True
