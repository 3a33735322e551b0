"""The one style of `pplc fmt`.

It settles spaces, indentation, braces and separators. Where a long expression breaks is left to
its author, who knows which terms belong together.
"""

from itertools import zip_longest
from typing import NamedTuple

from ppl.diagnostics import CompilerBug, Source
from ppl.syntax import ast
from ppl.syntax.brackets import CLOSER, OPENER
from ppl.syntax.lexer import tokenize
from ppl.syntax.parser import parse
from ppl.syntax.tokens import NAME, NEWLINE, NUMBER, STRING, Token
from ppl.syntax.walk import walk

_INDENT = "  "
_ENDS_VALUE = frozenset({NAME, NUMBER, STRING, "true", "false", *OPENER})
_TIGHT_BEFORE = frozenset({",", ";", ":", ")", "]", ".", "..", "^"})
_TIGHT_AFTER = frozenset({"(", "[", ".", "..", "^"})


def format_source(source: Source) -> str:
    """Raises PplError if the text does not parse."""
    tree = parse(source)
    text = _Layout(source, tree).text()
    if any(a != b for a, b in zip_longest(_shape(tree), _shape(parse(Source(source.name, text))))):
        raise CompilerBug(f"formatting would change the meaning of {source.name}")
    return text


def _shape(tree: ast.Block) -> list[object]:
    def plain(part: object) -> object:
        if isinstance(part, tuple):
            return len(part)
        return type(part) if isinstance(part, ast.Syntax) else repr(part)

    return [
        (type(node), [plain(part) for field, part in vars(node).items() if field != "span"])
        for node, _ in walk(tree)
    ]


class _Gap(NamedTuple):
    """What lies between two tokens: the comment that ends the first one's line, then whole lines.

    Each of those is a comment, or empty.
    """

    breaks: bool
    comment: str
    lines: list[str]

    @classmethod
    def of(cls, text: str) -> "_Gap":
        comments = ["".join(line.partition("#")[1:]).rstrip() for line in text.split("\n")]
        return cls(len(comments) > 1, comments[0], comments[1:-1])

    @property
    def has_comments(self) -> bool:
        return bool(self.comment) or any(self.lines)


class _Bracket(NamedTuple):
    """`tall` brackets have their contents on lines of their own, one level past `indent`."""

    kind: str
    indent: int
    tall: bool


class _Layout:
    def __init__(self, source: Source, tree: ast.Block) -> None:
        self._text, self._tokens = source.text, tokenize(source)
        self._names: set[int] = set()
        self._signs: set[int] = set()
        self._items: set[int] = set()  # where statements, columns and arms start
        self._lone_commas: set[int] = set()  # where tuples of one item end
        self._owners: dict[int, int] = {}  # from the end of braces to the start of their construct
        self._tall_branches: set[int] = set()
        for node, _ in walk(tree):
            self._note(node)
        self._closers = _closers(self._tokens)
        self._lines: list[list[str]] = []
        self._indent = 0
        self._indents: dict[int, int] = {}  # of each token's line

    def _note(self, node: ast.Syntax) -> None:
        span = node.span
        if isinstance(node, ast.Statement | ast.ColumnDecl | ast.Arm):
            self._items.add(span.start)
        match node:
            case ast.Name():
                self._names.add(span.start)
            case ast.Unary(operator="-") | ast.Literal() if self._text[span.start] == "-":
                self._signs.add(span.start)
            case ast.Tuple(items=(_,)):
                self._lone_commas.add(span.end)
            case ast.For(body=body) | ast.FnDecl(body=body) | ast.DistDecl(body=body):
                self._owners[body.span.end] = span.start
            case ast.Match():
                self._owners[span.end] = span.start
            case ast.If():
                self._note_branches(node)

    def _note_branches(self, node: ast.If) -> None:
        """If one branch of a chain takes several lines, all do."""
        if node.then.span.end in self._owners:
            return
        ends: list[int] = []
        branch: ast.Block | ast.If | None = node
        while branch:
            ends.append((branch.then if isinstance(branch, ast.If) else branch).span.end)
            branch = branch.otherwise if isinstance(branch, ast.If) else None
        self._owners |= dict.fromkeys(ends, node.span.start)
        if self._text.find("\n", node.then.span.start, node.span.end) >= 0:
            self._tall_branches.update(ends)

    def text(self) -> str:
        tokens = [token for token in self._tokens if token.kind != NEWLINE]
        opened = [_Bracket("{", -1, tall=True)]
        previous: Token | None = None
        for token, following in zip_longest(tokens, tokens[1:]):
            inside = opened[-1]
            if self._is_needless(token, following, inside):
                continue
            self._separate(previous, token, inside)
            self._lines[-1].append(self._text[token.start : token.end])
            self._indents[token.start] = self._indent
            if token.kind in CLOSER:
                opened.append(self._bracket(token, following))
            elif token.kind in OPENER:
                opened.pop()
            previous = token
        self._comments(self._gap(previous, len(self._text), "\n"), 0, bool(previous), False)
        return "".join("".join(line) + "\n" for line in self._lines)

    def _gap(self, previous: Token | None, end: int, after: str = "") -> _Gap:
        between = self._text[previous.end : end] if previous else "\n" + self._text[:end]
        return _Gap.of(between + after)

    def _is_needless(self, token: Token, following: Token | None, inside: _Bracket) -> bool:
        if token.kind not in (",", ";"):
            return False
        if following is None or following.kind in OPENER:
            return following is None or following.end not in self._lone_commas
        return inside.kind == "{" and inside.tall and following.start in self._items

    def _bracket(self, opener: Token, following: Token) -> _Bracket:
        closer, gap = self._closers[opener.start], self._gap(opener, following.start)
        indent = self._indent
        if following is closer:
            tall = gap.has_comments
        elif opener.kind == "{":
            tall = (
                closer.end in self._tall_branches
                or self._text.find("\n", opener.end, closer.start) >= 0
            )
        else:
            tall = gap.breaks
        if closer.end in self._owners:
            indent = self._indents[self._owners[closer.end]]
        return _Bracket(opener.kind, indent, tall)

    def _separate(self, previous: Token | None, token: Token, inside: _Bracket) -> None:
        gap = self._gap(previous, token.start)
        closes, first = token.kind in OPENER, previous is None or previous.kind in CLOSER
        starts_item = inside.kind == "{" and token.start in self._items
        if closes or starts_item:
            breaks = inside.tall
        else:
            breaks = gap.breaks and token.kind not in ("else", "{", ",")
        if previous and not breaks and not gap.has_comments:
            self._lines[-1].append(" " * self._is_spaced(previous, token))
            return
        indent = inside.indent + 1
        if previous and previous.kind == "}" and token.kind == "else":
            indent = self._indents[self._owners[previous.end]]
        elif not (closes or first or starts_item):
            listed = previous and previous.kind == "," and inside.kind != "{"
            indent += inside.tall and not listed and token.kind not in ("for", "where")
        self._comments(gap, indent, not first, not closes)
        self._indent = inside.indent if closes else indent
        self._lines.append([_INDENT * self._indent])

    def _comments(self, gap: _Gap, indent: int, blank_first: bool, blank_last: bool) -> None:
        """Ends the line, and writes the gap's own lines, with no two blank ones in a row."""
        if gap.comment:
            self._lines[-1].append(f"  {gap.comment}")
        may_skip = blank_first
        for line in gap.lines:
            if line or may_skip:
                self._lines.append([_INDENT * indent + line] if line else [])
            may_skip = bool(line)
        if not blank_last and self._lines and not self._lines[-1]:
            self._lines.pop()

    def _is_spaced(self, left: Token, right: Token) -> bool:
        if left.kind == NUMBER and right.kind in (".", ".."):
            return right.kind == "." or self._text[left.end - 1] == "."  # Or it would read `1.`
        if left.kind == "{":
            return right.kind != "}"
        if right.kind in _TIGHT_BEFORE or left.kind in _TIGHT_AFTER or left.start in self._signs:
            return False
        is_keyword = left.kind == NAME and left.start not in self._names
        return right.kind not in ("(", "[") or left.kind not in _ENDS_VALUE or is_keyword


def _closers(tokens: list[Token]) -> dict[int, Token]:
    closers, opened = {}, []
    for token in tokens:
        if token.kind in CLOSER:
            opened.append(token.start)
        elif token.kind in OPENER:
            closers[opened.pop()] = token
    return closers
