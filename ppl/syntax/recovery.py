"""Finds every independent error in a text that failed to parse, by parsing its pieces apart."""

from collections.abc import Iterator

from ppl.diagnostics import Diagnostic, PplError, Source, Span
from ppl.syntax import ast
from ppl.syntax.brackets import CLOSER, OPENER
from ppl.syntax.driver import Stuck, expected_after, run
from ppl.syntax.lexer import opens_table
from ppl.syntax.messages import Mistake, describe
from ppl.syntax.tokens import NEWLINE, NUMBER, Token


def find_errors(
    source: Source, tokens: list[Token], start: str, sound: int = 0
) -> Iterator[Diagnostic]:
    """At most one error for each statement, column or arm, outer ones first.

    The statements that end before the offset `sound` are known to have none.
    """
    stuck_at = None
    for piece, terminator in pieces(tokens, start):
        if terminator and terminator.start < sound:
            continue
        if stuck_at is not None and piece[0].kind == "{":
            continue  # The body of the line above, which has had its error.
        outline, bodies = hollow(source, piece)
        stuck_at = None
        try:
            run(source, outline, start)
        except PplError as error:
            yield from error.diagnostics
        except Stuck as stuck:
            stuck_at = stuck.index
            yield describe_stuck(source, outline, stuck.index, start, terminator)
        for brace, body, rule in bodies:
            # Braces that should not be there at all hold some other language's text.
            if brace != stuck_at:
                yield from find_errors(source, body, rule)


def describe_stuck(
    source: Source, tokens: list[Token], index: int, start: str, terminator: Token | None = None
) -> Diagnostic:
    expected = expected_after(tokens[:index], start)
    end = tokens[-1].end
    closed = [*tokens, terminator or Token(NEWLINE, end, end)]
    return describe(Mistake(source, closed, index, start, expected))


def pieces(tokens: list[Token], start: str) -> Iterator[tuple[list[Token], Token | None]]:
    separators = (NEWLINE, ";" if start == "program" else ",")
    depth = first = 0
    for index, token in enumerate(tokens):
        depth += (token.kind in CLOSER) - (token.kind in OPENER)
        if depth == 0 and token.kind in separators and index > first:
            yield tokens[first:index], token
            first = index + 1
    if first < len(tokens):
        yield tokens[first:], None


def hollow(
    source: Source, piece: list[Token]
) -> tuple[list[Token], list[tuple[int, list[Token], str]]]:
    """The piece with its braces emptied, and for each: its place, what it held, and its rule."""
    outline: list[Token] = []
    bodies = []
    awaiting_braces: list[str] = []
    depth = first = 0
    for index, token in enumerate(piece):
        if token.kind == "}":
            depth -= 1
            if depth == 0:
                brace = len(outline) - 1
                keyword = awaiting_braces.pop() if awaiting_braces else None
                rule = "arms" if keyword == "match" else "program"
                if opens_table(outline, brace):
                    rule = "columns"
                bodies.append((brace, piece[first:index], rule))
                if rule == "arms" and index > first:
                    outline += _any_arm(Span(source, token.start, token.start))
        if depth == 0:
            outline.append(token)
            if token.kind == "if" and index and piece[index - 1].kind == "else":
                continue
            if token.kind in ("if", "else", "match"):
                awaiting_braces.append(token.kind)
        if token.kind == "{":
            depth += 1
            if depth == 1:
                first = index + 1
    return outline, bodies


def _any_arm(span: Span) -> list[Token]:
    zero = Token(NUMBER, span.start, span.end, ast.Literal(span, 0))
    return [zero, Token("=>", span.start, span.end), zero]
