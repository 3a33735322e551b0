"""Text to words, literals and symbols. What cannot be read becomes a token holding its error."""

import math
import re
import unicodedata
from typing import Any, NamedTuple

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.syntax import ast, limits

NAME, NUMBER, STRING, NEWLINE, ERROR = "NAME", "NUMBER", "STRING", "_NEWLINE", "ERROR"

RESERVED = frozenset({
    "and", "or", "not", "if", "else", "for", "in", "where", "let", "fn", "return", "data", "dim",
    "dist", "import", "match", "observe", "factor", "check", "true", "false", "param", "decide",
    "utility",
})  # fmt: skip


class Token(NamedTuple):
    """A symbol or a reserved word is its own `kind`. Names and literals hold their tree node."""

    kind: str
    start: int
    end: int
    value: Any = None


NUMBER_PATTERN = r"(?:[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(
    r"""(?:[^\S\n]|\#[^\n]*)*+(?:
      (?P<word>[A-Za-z_][A-Za-z0-9_]*)
    | (?P<number>{number})
    | (?P<foreign>\*\*|&&?|\|\|?|<-(?=\s)|->|[-+*/:]=|%\*%|%%|\.[*/]|===|<>|!(?!=))
    | (?P<comment>/\*(?s:.*?)(?:\*/|\Z))
    | (?P<symbol>\.\.|//|=>|[=!<>]=|[-+*/%@^<>=~.,:;()\[\]{}])
    | (?P<newline>\n)
    | (?P<string>"(?:[^"\\\n]|\\.)*+")
    | (?P<unended>"[^\n]*)
    | (?P<misquoted>'[^'\n]*'|[‘’][^‘’'\n]*[‘’']|[“”„][^“”"\n]*[“”"])
    | (?P<other>.)
    | \Z)""".replace("{number}", NUMBER_PATTERN),
    re.VERBOSE,
)
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}
_LARGEST_INTEGER = 2**63 - 1

_LET_HINT = "a name never changes: define a new one with `let`, or add up terms with `sum`"
_FOREIGN_HINTS = {
    "**": "write a power with `^`",
    **dict.fromkeys(["&&", "&"], "write `and`"),
    "||": "write `or`",
    "|": "write `or`; the arguments of a distribution are separated by commas",
    "!": "write `not`",
    "<-": "define a value with `let name = ...`, or an unknown with `name ~ ...`",
    ":=": "define a value with `let name = ...`",
    "->": "a `match` arm takes `=>`, and a function declares no result type",
    **dict.fromkeys(["+=", "-=", "*=", "/="], _LET_HINT),
    "%*%": "the matrix product is `@`",
    "%%": "the remainder is `%`",
    ".*": "`*` already works element by element",
    "./": "`/` already works element by element",
    "===": "write `==`",
    "<>": "write `!=`",
}
_CHARACTER_HINTS = {
    **dict.fromkeys("−–—", "write the minus sign as `-`"),
    **dict.fromkeys("×·⋅∗", "write `*`"),
    **dict.fromkeys("∼˜～", "write `~`"),
    **dict.fromkeys("²³", "write a power with `^`"),
    "÷": "write `/`",
    "≤": "write `<=`",
    "≥": "write `>=`",
    "≠": "write `!=`",
    "∞": "write `inf`",
    "$": "a column is `table.column`",
    "?": "write `if condition { a } else { b }`",
    "'": 'text goes in double quotes, "like this"; a transpose is `transpose(m)`',
    "\\": "to continue a line, end it with an operator or put the expression in `( )`",
}


def scan(source: Source) -> list[Token]:
    text, position = source.text, 0
    tokens: list[Token] = []
    while (found := _TOKEN.match(text, position)) and (group := found.lastgroup):
        start, position = found.span(group)
        if group == "symbol":
            tokens.append(Token(found[group], start, position))
        elif group == "newline":
            tokens.append(Token(NEWLINE, start, position))
        else:
            if group == "word" or (group == "other" and found[group].isidentifier()):
                group, position = "word", _word_end(text, position)
            tokens.append(_token(group, Span(source, start, position)))
    return tokens


def error_token(diagnostic: Diagnostic) -> Token:
    assert diagnostic.span
    return Token(ERROR, diagnostic.span.start, diagnostic.span.end, diagnostic)


def foreign_symbol(span: Span) -> Diagnostic:
    message = f"`{span.text}` is not part of this language"
    return Diagnostic("E0106", message, span, _FOREIGN_HINTS[span.text])


def _word_end(text: str, position: int) -> int:
    while position < len(text) and f"_{text[position]}".isidentifier():
        position += 1
    return position


def _token(group: str, span: Span) -> Token:
    text = span.text
    if len(text) > limits.TOKEN_CHARACTERS and group in ("word", "number", "string"):
        message = f"a name, number or text may have at most {limits.TOKEN_CHARACTERS:,} characters"
        return error_token(limits.past_limit(message, span))
    if group == "word":
        # An accent is the same name whether it was typed with its letter or after it.
        name = ast.Name(span, unicodedata.normalize("NFC", text))
        return Token(text if text in RESERVED else NAME, span.start, span.end, name)
    if group == "number":
        return _number(span)
    if group == "string":
        return _string(span)
    return error_token(_unreadable(group, span))


def _number(span: Span) -> Token:
    text = span.text
    try:
        value = int(text) if text.replace("_", "").isdigit() else float(text)
    except ValueError:
        message, hint = f"`{text}` is not a number", "`_` may only stand between digits"
    else:
        if isinstance(value, int) and value > _LARGEST_INTEGER:
            message, hint = "this integer is too large", "write it as a real number, such as `1e20`"
        elif math.isinf(value):
            message, hint = "this number is too large", "infinity is `inf`"
        elif value == 0 and text.lower().partition("e")[0].strip("0._"):
            message, hint = "this number is too small to tell from 0", "work with its logarithm"
        else:
            return Token(NUMBER, span.start, span.end, ast.Literal(span, value))
    return error_token(Diagnostic("E0104", message, span, hint))


def _string(span: Span) -> Token:
    pieces = re.split(r"\\(.)", span.text[1:-1])
    for escape in pieces[1::2]:
        if escape not in _ESCAPES:
            hint = r"write a backslash as `\\`; the other escapes are `\"`, `\n` and `\t`"
            return error_token(Diagnostic("E0103", f"`\\{escape}` is not an escape", span, hint))
    pieces[1::2] = [_ESCAPES[escape] for escape in pieces[1::2]]
    # Labels in data get the same form.
    text = unicodedata.normalize("NFC", "".join(pieces)).replace("\u00a0", " ")
    return Token(STRING, span.start, span.end, ast.Literal(span, text))


def _unreadable(group: str, span: Span) -> Diagnostic:
    text = span.text
    if group == "foreign":
        return foreign_symbol(span)
    if group == "comment":
        return Diagnostic(
            "E0106", "`/*` does not start a comment", span, "a comment starts with `#`"
        )
    if group == "unended":
        return Diagnostic(
            "E0103", "this text is never closed", span, 'end it with `"` on this line'
        )
    if group == "misquoted":
        message = "text goes in straight double quotes"
        return Diagnostic("E0103", message, span, f'write `"{text[1:-1]}"`')
    shown = f"`{text}`" if text.isprintable() else f"U+{ord(text):04X}"
    message = f"the character {shown} has no meaning here"
    return Diagnostic("E0102", message, span, _CHARACTER_HINTS.get(text))
