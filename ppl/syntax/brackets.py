"""Pairs brackets, and mends those that have no partner so that the rest can still be parsed."""

from ppl.diagnostics import Diagnostic, PplError, Source, Span
from ppl.syntax import limits
from ppl.syntax.tokens import ERROR, NEWLINE, Token, error_token

CLOSER = {"(": ")", "[": "]", "{": "}"}
OPENER = {closer: opener for opener, closer in CLOSER.items()}


def balance(source: Source, tokens: list[Token]) -> list[Token]:
    """Tokens whose brackets all pair up, with an error token for each that did not."""
    if not _unpaired(source, tokens, None):
        return tokens
    indents = _indents(tokens)
    unpaired = _unpaired(source, tokens, indents)
    mended: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        span = Span(source, token.start, token.end)
        following = index + 1
        if index not in unpaired:
            mended.append(token)
        elif token.kind in OPENER:
            message = f"this `{token.kind}` has no `{OPENER[token.kind]}` to close"
            mended.append(error_token(Diagnostic("E0105", message, span)))
        else:
            following = _likely_end(tokens, index, indents, unpaired)
            mended.append(_unclosed(span, tokens[index + 1 : following]))
        index = following
    return mended


def close(source: Source, tokens: list[Token]) -> list[Token]:
    """As `balance`, but an open bracket keeps its contents, and gets a closer of no width."""
    indents = _indents(tokens)
    unpaired = _unpaired(source, tokens, indents) if _unpaired(source, tokens, None) else set()
    closers: dict[int, list[str]] = {}
    for index in sorted(unpaired, reverse=True):
        if closer := CLOSER.get(tokens[index].kind):
            closers.setdefault(_likely_end(tokens, index, indents, unpaired), []).append(closer)
    closed: list[Token] = []
    for index, token in enumerate([*tokens, Token(NEWLINE, len(source.text), len(source.text))]):
        closed += [Token(kind, token.start, token.start) for kind in closers.get(index, ())]
        if index not in unpaired or token.kind in CLOSER:
            closed.append(token)
    return balance(source, closed) if unpaired else closed


def _unpaired(source: Source, tokens: list[Token], indents: list[int] | None) -> set[int]:
    """With `indents`, a `}` that starts a line skips the blocks that were opened further in."""
    unpaired: set[int] = set()
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.kind in CLOSER:
            opened.append(index)
            if len(opened) > limits.NESTING:
                message = f"brackets and blocks may nest at most {limits.NESTING} deep"
                span = Span(source, token.start, token.end)
                raise PplError(limits.past_limit(message, span, "name the inner parts with `let`"))
        elif token.kind in OPENER:
            partners = [at for at in opened if tokens[at].kind == OPENER[token.kind]]
            if not partners:
                unpaired.add(index)
                continue
            if indents and token.kind == "}" and tokens[index - 1].kind == NEWLINE:
                partners = [at for at in partners if indents[at] == indents[index]] or partners
            while (inner := opened.pop()) != partners[-1]:
                unpaired.add(inner)
    return unpaired.union(opened)


def _indents(tokens: list[Token]) -> list[int]:
    """For each token, how far in its line starts."""
    indents: list[int] = []
    line_start: int | None = 0
    indent = 0
    for token in tokens:
        if line_start is not None:
            indent = token.start - line_start
        indents.append(indent)
        line_start = token.end if token.kind == NEWLINE else None
    return indents


def _likely_end(tokens: list[Token], opening: int, indents: list[int], unpaired: set[int]) -> int:
    """Where an unclosed bracket should have closed: before the text steps back out."""
    depth = 0
    for index in range(opening + 1, len(tokens)):
        kind = tokens[index].kind
        starts_line = tokens[index - 1].kind == NEWLINE and kind != NEWLINE and kind not in OPENER
        if starts_line and depth == 0 and indents[index] <= indents[opening]:
            return index - 1
        if index not in unpaired:
            depth += (kind in CLOSER) - (kind in OPENER)
        if depth < 0:
            return index
    return len(tokens)


def _unclosed(span: Span, inside: list[Token]) -> Token:
    for token in inside:
        if token.kind == ERROR and token.value.code == "E0103":
            return token  # The open text swallowed the bracket.
    hint = f"add the `{CLOSER[span.text]}` that ends it"
    return error_token(Diagnostic("E0105", f"this `{span.text}` is never closed", span, hint))
