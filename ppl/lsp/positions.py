"""Between offsets in a text and the protocol's positions."""

import re
from bisect import bisect_right
from itertools import accumulate

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from ppl.diagnostics import Span


def with_plain_line_ends(text: str) -> str:
    """As the compiler reads a file. Every position stays where it was."""
    return re.sub(r"\r\n?", "\n", re.sub(r"^\ufeff", " ", text))


class Lines:
    """pygls' own documents end lines at form feeds and the like too. The protocol does not."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._lines, self._codec = text.split("\n"), codec
        self._starts = list(accumulate((len(line) + 1 for line in self._lines), initial=0))

    def offset(self, position: lsp.Position) -> int:
        if position.line >= len(self._lines):
            return self._starts[-1] - 1
        ends = list(accumulate(map(self._codec.client_num_units, self._lines[position.line])))
        return self._starts[position.line] + bisect_right(ends, position.character)

    def position(self, offset: int) -> lsp.Position:
        line = bisect_right(self._starts, offset) - 1
        before = self._lines[line][: offset - self._starts[line]]
        return lsp.Position(line, self._codec.client_num_units(before))

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.position(span.start), self.position(span.end))
