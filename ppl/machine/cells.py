"""The slots of a program's frames, and expressions in terms of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import Variable
from ppl.machine.tree import is_filled, is_inlined
from ppl.transform.resolve import Resolver


@dataclass(eq=False)
class Unit:
    """The file, or a procedure: what has a frame."""

    name: str | None
    slots: int = 0


@dataclass(eq=False)
class Cell:
    """`node` is the input by which a block reads it. One that `changes` is set more than once."""

    node: Node
    unit: Unit
    slot: int
    changes: bool = False


class Cells:
    def __init__(self, standing_in: Mapping[Node, Node]) -> None:
        self.by_key: dict[str, Cell] = {}
        self.of_variable: dict[Variable, Cell] = {}
        # The counters of the loops that run turn by turn, under the numbers of their indices.
        self.counters: dict[int, Cell] = {}
        self._replaced = ir.Rewriter(lambda node: None, standing_in)
        self._resolver = Resolver(lambda draw: [], kept=lambda variable: not is_inlined(variable))
        self._in_cells = ir.Rewriter(self._rule)
        self._as_stored: dict[Variable, Variable] = {}

    def new(
        self, unit: Unit, type: ir.Type, shape: Sequence[Node] = (), *, changes: bool = False
    ) -> Cell:
        key = f"%{len(self.by_key)}"
        cell = self.by_key[key] = Cell(
            ir.input_(key, type, shape, "argument"), unit, unit.slots, changes
        )
        unit.slots += 1
        return cell

    def of_node(self, node: Node) -> Cell | None:
        return self.by_key.get(node.attr.key) if node.op == "input" else None

    def holding(self, unit: Unit, variable: Variable) -> Cell:
        """The cell of a variable that is set as a whole."""
        if variable not in self.of_variable:
            shape = [self.lowered(size) for size in variable.shape]
            self.of_variable[variable] = self.new(unit, variable.type, shape)
        return self.of_variable[variable]

    def filling(self, unit: Unit, variable: Variable, shape: Sequence[Node]) -> None:
        """An array that is filled holds reals, so that NaN can mark what is not yet defined."""
        stored = self._as_stored[variable] = Variable(variable.name, variable.span, ir.REAL, ())
        cell = self.new(unit, ir.REAL, shape, changes=True)
        self.of_variable[variable] = self.of_variable[stored] = cell

    def is_undefined(self, read: Node) -> Node | None:
        if read.attr not in self._as_stored:
            return None
        stored = self._as_stored[read.attr].read(read.args)
        return ir.ne(stored, stored)

    def resolved(self, node: Node) -> Node:
        """With the library's arrays written out."""
        return self._replaced(self._resolver(node))

    def lowered(self, node: Node) -> Node:
        """Raises NotYetSet if it reads a variable that has no cell so far."""
        return self._in_cells(self.resolved(node))

    def _rule(self, node: Node) -> Node | None:
        if node.op == "index" and node.attr in self.counters:
            return self.counters[node.attr].node
        if form := ir.dense_form(node):
            loops, element = form
            if element.op == "get" and element.args[1:] == tuple(loops):
                source = element.args[0]
                return source if source.shape == node.shape and not source.free else None
        return self._read(node) if node.op == "read" else None

    def _read(self, read: Node) -> Node:
        if read.attr not in self.of_variable:
            raise NotYetSet(read.attr)
        cell = self.of_variable[read.attr]
        if not cell.changes:
            return ir.get(cell.node, *read.args)
        # In a branch that was not taken the array is empty, whatever its length would have been.
        pairs = zip(read.args, cell.node.shape, strict=True)
        value = ir.get(cell.node, *(ir.clamp(p, size) if size.varies else p for p, size in pairs))
        if is_filled(read.attr) and read.type is not ir.REAL:
            return ir.convert(ir.masked(ir.eq(value, value), value), read.type)
        return value


class NotYetSet(Exception):
    def __init__(self, variable: Variable) -> None:
        self.variable = variable
