"""The tokens that the grammar sees: the rules for line ends and for words that name columns."""

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.syntax.brackets import CLOSER, OPENER, balance, close
from ppl.syntax.tokens import NAME, NEWLINE, RESERVED, Token, error_token, foreign_symbol, scan

COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
OPERATORS = COMPARISONS | {"or", "and", "..", "+", "-", "*", "/", "//", "%", "@", "^"}

_NOTHING_TO_END = frozenset({NEWLINE, ";", "{"})
_CONTINUES_LINE = OPERATORS | _NOTHING_TO_END | {"=", "~", ",", "=>"}
_COLUMNS = "columns"
_FOREIGN_BOOLEANS = frozenset({"True", "False", "TRUE", "FALSE"})
_DECLARING = frozenset({"let", "fn", "dist", "dim", "data", "param", "decide", "for", "import"})


def tokenize(
    source: Source, scanned: list[Token] | None = None, *, closing: bool = False
) -> list[Token]:
    """With `closing`, brackets that are still open are closed instead of being errors."""
    tokens: list[Token] = []
    inside = ["{"]
    previous = NEWLINE
    after_columns = False
    for token in (close if closing else balance)(source, scanned or scan(source)):
        kind = token.kind
        if kind == NEWLINE:
            if previous in _CONTINUES_LINE or inside[-1] in ("(", "["):
                continue
            after_columns = False
        elif kind == ";":
            if previous in _NOTHING_TO_END:
                continue
            after_columns = False
        elif kind in CLOSER:
            inside.append(_COLUMNS if kind == "{" and opens_table(tokens, len(tokens)) else kind)
        elif kind in OPENER:
            after_columns = inside.pop() == _COLUMNS
        elif kind in RESERVED:
            starts_column = inside[-1] == _COLUMNS and previous in ("{", ",", NEWLINE)
            # In `sum(r. for r in rows)`, the column is yet to be typed.
            is_field = previous == "." and not (closing and tokens[-1].end < token.start)
            if is_field or starts_column or after_columns:
                token = token._replace(kind=NAME)
            elif kind == "else" and previous == NEWLINE and tokens:
                tokens.pop()
        elif kind == "-" and len(inside) == 1 and _completes_arrow(tokens, token):
            token = error_token(foreign_symbol(Span(source, tokens.pop().start, token.end)))
        tokens.append(token)
        previous = token.kind
    return _refuse_foreign_booleans(tokens)


def opens_table(tokens: list[Token], brace: int) -> bool:
    return brace >= 2 and tokens[brace - 2].kind == "data" and tokens[brace - 1].kind != "{"


def _completes_arrow(tokens: list[Token], minus: Token) -> bool:
    """A file-level `x<-1` is R's assignment, since a comparison there would have no use."""
    kinds = [NEWLINE, *(token.kind for token in tokens[-3:])][-3:]
    return kinds in ([NEWLINE, NAME, "<"], [";", NAME, "<"]) and tokens[-1].end == minus.start


def _refuse_foreign_booleans(tokens: list[Token]) -> list[Token]:
    """`True` is not reserved, so it is a mistake only in a file that never defines it."""
    uses: list[int] = []
    defined: set[str] = set()
    declaring = False
    for index, token in enumerate(tokens):
        if token.kind != NAME:
            declaring = token.kind in _DECLARING or (
                declaring and token.kind not in ("=", "{", "in", NEWLINE, ";")
            )
        elif token.value.name in _FOREIGN_BOOLEANS:
            following = tokens[index + 1].kind if index + 1 < len(tokens) else NEWLINE
            if declaring or following in ("~", "=", ":", "["):
                defined.add(token.value.name)
            elif tokens[index - 1].kind != ".":
                uses.append(index)
    for index in uses:
        word = tokens[index].value
        if word.name not in defined:
            message, hint = f"`{word.name}` is not defined", f"write `{word.name.lower()}`"
            tokens[index] = error_token(Diagnostic("E0106", message, word.span, hint))
    return tokens
