"""Doing the work of alike rows once.

Rows that agree in all the columns which the unknowns meet are merged, with their fixed factors
added up. Within the rows that are left, the parts of a sum that take few distinct values between
them are read from one table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.ir import Node
from ppl.ir.primitives import PRIMITIVES

_FEWEST_ROWS = 64
# The share of the rows that may be left, for merging and for a table to be worth their while.
_MERGED_SHARE, _TABLE_SHARE = 0.7, 0.1
_ONE = ir.const(1.0)
# For each part of a sum that varies, the fixed factors that it stands under.
_Weights = dict[Node, list[Node]]


class Classes(NamedTuple):
    """Arrays of each row's class, and of one row of each class."""

    of_row: Node
    example: Node


class Classifier(Protocol):
    def count(self, columns: Sequence[str], rows: Node | None, most: float) -> int | None:
        """How many distinct combinations the columns have in these rows, unless over `most`."""

    def classes(self, columns: Sequence[str], rows: Node | None) -> Classes: ...

    def extremes(self, column: str) -> tuple[float, float]:
        """Both are NaN if a value is, or if there is none."""


def compress(program: ir.Program, sizes: Sizes, data: Classifier) -> ir.Program:
    def spine(node: Node) -> Node:
        if node.op == "add" and node.varies:
            return ir.add(*[spine(arg) for arg in node.args])
        is_sum = node.op == "reduce" and node.attr == "add" and node.varies
        if not is_sum or (rows := sizes.iterations(node.args[:1])) < _FEWEST_ROWS:
            return node
        row = ir.fresh_index(ir.size_of(node.args[0]))
        return _compressed(row, ir.substitute(node.args[1], {node.args[0]: row}), rows, data)

    return program._replace(result=spine(program.result))


def _compressed(row: Node, body: Node, rows: float, data: Classifier) -> Node:
    weights: _Weights = {}
    for weight, node in _weighted(body, _ONE):
        weights.setdefault(node, []).append(weight)
    if merged := _merged(row, weights, _MERGED_SHARE * rows, data):
        return merged
    # A library call costs so much that its term is worth merging on its own.
    apart = []
    for node in [node for node in weights if _calls_library(node, row)]:
        if merged := _merged(row, {node: weights[node]}, _TABLE_SHARE * rows, data):
            apart.append(merged)
            del weights[node]
    if apart:
        body = ir.real(ir.total(ir.times(ir.total(w), node) for node, w in weights.items()))
    return ir.total([ir.reduce("add", row, _Tables(row, None, row, rows, data)(body)), *apart])


def _calls_library(term: Node, row: Node) -> bool:
    return any(n.op == "special" and n.varies and row in n.free for n in ir.postorder([term]))


def _merged(row: Node, weights: _Weights, most: float, data: Classifier) -> Node | None:
    columns = _columns(list(weights), row)
    count = data.count(columns, None, most) if columns else None
    if not columns or count is None:
        return None
    of_row, example = data.classes(columns, None)
    merged, terms = ir.fresh_index(example.shape[0]), []
    for node, parts in weights.items():
        totals = ir.array(
            ir.REAL,
            example.shape,
            ir.loop(row, ir.put(ir.real(ir.total(parts)), [ir.get(of_row, row)])),
        )
        terms.append((ir.get(totals, merged), node))
    shared = _Tables(row, example, merged, count, data)
    return ir.reduce(
        "add", merged, ir.total(ir.times(weight, shared(node)) for weight, node in terms)
    )


def _weighted(node: Node, weight: Node) -> Iterator[tuple[Node, Node]]:
    """A sum as pairs of a fixed weight and a part that varies."""
    args = node.args
    if not node.varies:
        yield ir.times(weight, node), _ONE
    elif node.op in ("add", "sub"):
        yield from _weighted(args[0], weight)
        yield from _weighted(args[1], weight if node.op == "add" else ir.neg(weight))
    elif node.op == "neg":
        yield from _weighted(args[0], ir.neg(weight))
    elif node.op in ("mul", "times") and not args[0].varies:
        yield from _whole_or_weighted(args[1], ir.times(weight, args[0]), args[0])
    elif node.op == "select" and not args[0].varies:
        yield from _weighted(args[1], ir.masked(args[0], weight))
        yield from _weighted(args[2], ir.masked(ir.not_(args[0]), weight))
    elif node.op == "softplus" and (sign := _sign(args[0])):
        # Successes and failures share a row, and later one exponential. Writing softplus(-x) as
        # softplus(x) - x would lose every digit where x is vast.
        yield ir.masked(ir.lt(0, sign), weight), ir.softplus(args[0].args[1])
        yield ir.masked(ir.lt(sign, 0), weight), ir.softplus(ir.neg(args[0].args[1]))
    else:
        yield weight, node


def _whole_or_weighted(node: Node, weight: Node, factor: Node) -> Iterator[tuple[Node, Node]]:
    """A predictor times a count stays whole, since another term will need it anyway."""
    if factor.free and node.op in ("add", "sub"):
        yield weight, node
    else:
        yield from _weighted(node, weight)


def _sign(product: Node) -> Node | None:
    sign = product.args[0] if product.op == "mul" else None
    is_sign = sign and sign.op == "select" and not sign.varies
    return (
        sign
        if sign and is_sign and all(ir.is_const(ir.abs_(x), 1) for x in sign.args[1:])
        else None
    )


def _columns(nodes: Sequence[Node], row: Node) -> list[str] | None:
    """The columns through which alone the nodes depend on the row."""

    def is_cell(node: Node) -> bool:
        return (
            node.op == "get"
            and node.args[0].op == "input"
            and not node.varies
            and node.args[1:] == (row,)
        )

    reached = ir.postorder(
        nodes, lambda node: node.args if row in node.free and not is_cell(node) else ()
    )
    cells = [node.args[0] for node in reached if is_cell(node)]
    if row in reached or any(cell.shape != row.args for cell in cells):
        return None
    return [cell.attr.key for cell in cells]


class _Tables:
    """Rewrites an expression of `row` as one of `index`, which runs over the `examples`, or over
    all rows if there are none. Addends that go together get one index, and so one table."""

    def __init__(
        self, row: Node, examples: Node | None, index: Node, count: float, data: Classifier
    ) -> None:
        self._row, self._examples, self._index, self._count, self._data = (
            row,
            examples,
            index,
            count,
            data,
        )
        self._own = ir.get(examples, index) if examples else index
        self._done: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node:
        if self._row not in node.free:
            return node
        if node not in self._done:
            if node.op == "add" and node.varies:
                self._done[node] = self._sum(node)
            elif node.varies and node.op in PRIMITIVES:
                self._done[node] = ir.rebuild(node, [self(arg) for arg in node.args])
            else:
                self._done[node] = ir.substitute(node, {self._row: self._own})
        return self._done[node]

    def _sum(self, node: Node) -> Node:
        addends = [n for n in ir.postorder([node], _addends) if not _addends(n)]
        if sum(len(_addends(n)) for n in ir.postorder([node], _addends)) != 2 * len(addends) - 2:
            return ir.add(*[self(arg) for arg in node.args])  # An addend stands twice.
        if (own := _columns([node], self._row)) and self._few(own):
            return ir.substitute(node, {self._row: self._own})  # It is one table as it stands.
        groups: list[tuple[list[str], list[Node]]] = []
        loose = []
        columns = {addend: _columns([addend], self._row) for addend in addends}
        counts = {a: self._few(c) for a, c in columns.items() if c and a.varies}
        if (
            sum(map(_is_gather, counts)) < 1
            or sum(count is not None for count in counts.values()) < 2
        ):
            return ir.add(*[self(arg) for arg in node.args])
        for addend in sorted(addends, key=lambda addend: -(counts.get(addend) or 0)):
            own = columns[addend]
            if own is None or (own and counts.get(addend) is None):
                loose.append(self(addend))
                continue
            joined = [
                (size, k)
                for k, (known, _) in enumerate(groups)
                if (size := self._few([*known, *own]))
            ]
            if joined:
                known, members = groups[
                    min(joined, key=lambda pair: pair[0] / (self._few(groups[pair[1]][0]) or 1))[1]
                ]
                known += [column for column in own if column not in known]
                members.append(addend)
            else:
                groups.append((list(own), [addend]))
        return ir.total([*(self._table(*group) for group in groups), *loose])

    def _few(self, columns: list[str]) -> int | None:
        return self._data.count(columns, self._examples, _TABLE_SHARE * self._count)

    def _table(self, columns: list[str], members: list[Node]) -> Node:
        if not columns or len(members) == 1:
            return ir.total(map(self, members))
        of_row, example = self._data.classes(columns, self._examples)
        kind = ir.fresh_index(example.shape[0])
        table = ir.tabulate(
            [kind], ir.substitute(ir.total(members), {self._row: ir.get(example, kind)})
        )
        if table.free:
            return ir.total(map(self, members))
        return ir.get(table, ir.within(ir.get(of_row, self._index), example.shape[0]))


def _addends(node: Node) -> Sequence[Node]:
    return node.args if node.op == "add" and node.varies else ()


def _is_gather(node: Node) -> bool:
    return any(n.op == "get" and n.varies and n.free for n in ir.postorder([node]))
