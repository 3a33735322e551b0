"""Words a syntax error, first looking for the habits that users bring from other languages."""

from collections.abc import Callable
from dataclasses import dataclass

from ppl.diagnostics import Diagnostic, Source, Span, did_you_mean
from ppl.syntax.brackets import CLOSER, OPENER
from ppl.syntax.lexer import COMPARISONS, OPERATORS
from ppl.syntax.tables import END
from ppl.syntax.tokens import ERROR, NAME, NEWLINE, NUMBER, RESERVED, STRING, Token


@dataclass(frozen=True)
class Mistake:
    """`tokens` are one statement, column or arm (as `rule` says), and the token that ends it."""

    source: Source
    tokens: list[Token]
    index: int
    rule: str
    expected: set[str]

    def kind(self, offset: int = 0) -> str:
        index = self.index + offset
        return self.tokens[index].kind if 0 <= index < len(self.tokens) else NEWLINE

    def span(self, offset: int = 0) -> Span:
        token = self.tokens[max(0, min(self.index + offset, len(self.tokens) - 1))]
        return Span(self.source, token.start, token.end)

    def text(self, offset: int = 0) -> str:
        return self.span(offset).text

    @property
    def first_word(self) -> str:
        return self.text(-self.index)

    @property
    def open_bracket(self) -> Token | None:
        opened = []
        for token in self.tokens[: self.index]:
            if token.kind in CLOSER:
                opened.append(token)
            elif token.kind in OPENER:
                opened.pop()
        return opened[-1] if opened else None


_FUNCTION = "define a function with `fn name(a, b) { ... }`"
_UNKNOWN = "an unknown needs no declaration: `name ~ Distribution(...)` gives its type and bounds"
_NO_BLOCKS = "a model has no sections: write `data`, `~` and `let` statements one after another"
_FOREIGN_OPENINGS = {
    **dict.fromkeys(["def", "function", "func"], _FUNCTION),
    **dict.fromkeys(["real", "int", "vector", "matrix", "array", "simplex"], _UNKNOWN),
    **dict.fromkeys(["parameters", "model", "transformed", "generated", "functions"], _NO_BLOCKS),
    **dict.fromkeys(["var", "const", "val"], "define a value with `let name = ...`"),
    "elif": "write `else if`",
    "while": "loop with `for i in 0..n { ... }`, or write a recursive function",
    "from": "write `import module`, and use its names as `module.name`",
}
_STATEMENT_WORDS = RESERVED - {"and", "or", "not", "in", "where", "true", "false", "else"}
_DESCRIPTIONS = {NAME: "a name", STRING: "quoted text", NUMBER: "a number"}


def describe(mistake: Mistake) -> Diagnostic:
    for recognise in _RECOGNISERS:
        if diagnostic := recognise(mistake):
            return diagnostic
    return _unexpected(mistake, _general_hint(mistake))


def _foreign(message: str, span: Span, hint: str) -> Diagnostic:
    return Diagnostic("E0106", message, span, hint)


def _foreign_statement(m: Mistake) -> Diagnostic | None:
    if m.rule != "program":
        return None
    word, span = m.first_word, m.span(-m.index)
    if word == "target" and m.text() == "+=":
        return _foreign("there is no `target` to add to", span, "write `factor expression`")
    if word == "data" and m.index == 1 and m.kind() == "{":
        hint = "declare a table with `data name { column: real }`, or a value with `data n: int`"
        return _foreign("`data` needs a name", span, hint)
    if word == "//":
        return _foreign("`//` does not start a comment", span, "a comment starts with `#`")
    follows_word = m.index == 1 and m.kind() not in ("=", ERROR)
    follows_size = m.kind(-1) == "]" and m.kind() == NAME
    has_bounds = m.index == 3 and m.kind(-2) == "<"
    is_opening = (
        follows_word or follows_size or has_bounds or (word in ("elif", "while") and m.index > 1)
    )
    if word in _FOREIGN_OPENINGS and is_opening:
        return _foreign(f"`{word}` does not start a statement", span, _FOREIGN_OPENINGS[word])
    if m.text() == "elif":
        return _foreign("`elif` is not part of this language", m.span(), _FOREIGN_OPENINGS["elif"])
    if m.kind(-1) == "for" and m.kind() == "(":
        hint = "write `for i in 0..n { ... }`, which counts from 0 and leaves out `n`"
        return _foreign("a `for` loop takes one name, without parentheses", m.span(), hint)
    return None


def _unreadable(m: Mistake) -> Diagnostic | None:
    return m.tokens[m.index].value if m.kind() == ERROR else None


def _reserved_name(m: Mistake) -> Diagnostic | None:
    if m.kind(-1) in RESERVED and m.kind() in ("~", "=") and m.kind(-2) in (NEWLINE, "(", ","):
        offset = -1
    elif m.kind() in RESERVED and NAME in m.expected:
        wants_value = NUMBER in m.expected
        if wants_value and m.kind(1) not in OPERATORS | {NEWLINE, ",", ")", "]", ".", "~", "="}:
            return None
        offset = 0
    else:
        return None
    word = m.text(offset)
    message = f"`{word}` is a reserved word, so it cannot be a name"
    return Diagnostic("E0107", message, m.span(offset), f"choose another, such as `{word}_`")


def _assignment(m: Mistake) -> Diagnostic | None:
    if m.kind() != "=" or "==" not in m.expected:
        return None
    if "~" in m.expected and m.tokens[0].kind == NAME:
        target = m.source.text[m.tokens[0].start : m.span(-1).end]
        hint = f"write `let {target} = ...`, or `{target} ~ ...` to draw it from a distribution"
        return _foreign("a definition starts with `let`", m.span(), hint)
    return _foreign("`=` does not compare", m.span(), "write `==`")


def _chained_comparison(m: Mistake) -> Diagnostic | None:
    if m.kind() in COMPARISONS and "and" in m.expected:
        hint = "join them with `and`, as in `a < b and b < c`"
        return Diagnostic("E0108", "comparisons do not chain", m.span(), hint)
    return None


def _colon(m: Mistake) -> Diagnostic | None:
    if m.kind() == "else" and m.kind(1) == ":":
        return _foreign("a block does not start with `:`", m.span(1), "put the body in `{ }`")
    if m.kind() != ":":
        return None
    is_range = m.kind(1) != NEWLINE and m.first_word == "for" and m.span(1).start == m.span().end
    if "{" in m.expected and not is_range:
        return _foreign("a block does not start with `:`", m.span(), "put the body in `{ }`")
    if ".." in m.expected and (is_range or m.open_bracket):
        hint = "a range is `a..b`, which leaves out `b`"
        return _foreign("`:` does not make a range", m.span(), hint)
    return None


def _trailing_if(m: Mistake) -> Diagnostic | None:
    if m.kind() != "if" or "*" not in m.expected:
        return None
    if "where" in m.expected:
        return _foreign("a loop is not filtered with `if`", m.span(), "write `where`")
    hint = "write `if condition { a } else { b }`"
    return _foreign("`if` cannot follow a value", m.span(), hint)


def _leading_operator(m: Mistake) -> Diagnostic | None:
    if m.index == 0 and m.kind() in OPERATORS | {"~", "=", "."}:
        message = f"a line cannot start with `{m.text()}`"
        hint = f"to continue the line above, move the `{m.text()}` to its end"
        if m.kind() == ".":
            hint = "to continue the line above, put the whole expression in `( )`"
        return Diagnostic("E0113", message, m.span(), hint)
    return None


_RECOGNISERS: tuple[Callable[[Mistake], Diagnostic | None], ...] = (
    _foreign_statement,
    _unreadable,
    _reserved_name,
    _assignment,
    _chained_comparison,
    _colon,
    _trailing_if,
    _leading_operator,
)


def _general_hint(m: Mistake) -> str | None:
    kind, bracket = m.kind(), m.open_bracket
    if kind == NEWLINE and "{" in m.expected and ":" not in m.expected:
        return "the `{` goes on the same line"
    if kind == "else":
        return "`else` follows the `}` of an `if`"
    if kind == "{" and NUMBER in m.expected and m.index:
        return 'an array is `[a, b]`, or `["dry": a, "wet": b]` with labels'
    if kind == "for" and bracket:
        return "write `[e for i in Dim]`, or `sum(e for i in Dim)` with no other argument"
    if kind == "~" and m.first_word == "let":
        return "an unknown is drawn without `let`: `name ~ Distribution(...)`"
    if m.first_word in ("by", "order") and m.index == 1:
        return f"`{m.first_word}` goes on the same line as the table's `}}`"
    if m.index == 1 and m.kind(-1) == NAME and m.rule == "program":
        return did_you_mean(m.first_word, _STATEMENT_WORDS)
    if m.rule == "columns":
        return 'a column is `name: type`, or `name: type from "Its Header"`'
    if bracket and "\n" in m.source.text[m.span(-1).end : m.span().start]:
        line = Span(m.source, bracket.start, bracket.end).line
        return f"this is still inside the `{bracket.kind}` opened on line {line}"
    if m.kind(-1) == NUMBER and kind == NAME and m.span(-1).end == m.span().start:
        return "multiplication needs a `*`, and a name cannot start with a digit"
    return None


def _unexpected(m: Mistake, hint: str | None) -> Diagnostic:
    span = m.span()
    if m.kind() == NEWLINE:
        end = m.span(-1).end
        span = Span(m.source, end, end)
        rest = m.source.text[end : end + 200].lstrip(" \t")
        found = "`}`" if rest.startswith("}") else "the end of the line"
    else:
        found = "quoted text" if m.kind() == STRING else f"`{m.text()}`"
    return Diagnostic("E0101", f"expected {_wanted(m)}, but found {found}", span, hint)


def _wanted(m: Mistake) -> str:
    expected = set(m.expected)
    if "let" in expected:
        return "a statement"
    if NUMBER in expected and NAME in expected:
        if "if" not in expected:
            return "a pattern"
        if "-" not in expected:
            return "a type"
        return f"a value after `{m.text(-1)}`"
    options = []
    if "." in expected:
        # After a value, the ways to go on with it are too many to be worth listing.
        options += ["an operator"] if "*" in expected else []
        expected -= OPERATORS | {".", "(", "[", "for", "where", "else", "~", "=", ":"}
    ends = expected & {NEWLINE, END, ";"}
    options += [_DESCRIPTIONS.get(kind, f"`{kind}`") for kind in sorted(expected - ends)]
    options += ["the end of the line"] if ends else []
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))
