"""From a script to instructions, with all of its arithmetic in blocks of IR."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from types import MappingProxyType
from typing import NamedTuple

from ppl import ir
from ppl.analysis.faults import NO_FAULT
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.ir import Node
from ppl.ir.model import DRAW_NUMBER, SEED, Assignment, Draw, Loop, Report, Statement, Variable
from ppl.ir.procedures import Call, Procedure, Script, evaluated, everywhere, procedures
from ppl.machine import choices
from ppl.machine.cells import Cell, Cells, NotYetSet, Unit
from ppl.machine.evidence import Weighing, weighed
from ppl.machine.flow import Flow
from ppl.machine.listing import Block, Instruction, Label
from ppl.machine.mistakes import Mistakes
from ppl.machine.outputs import Output, outputs_of
from ppl.machine.tree import Item, Leaf, Nest, is_filled, nested
from ppl.runtime import machine_layout as op


class Mode(NamedTuple):
    """A program that is `choosing` stops at each draw with the probabilities of its values.

    The loops over `rows` run for just one row, which the first slot holds. Without a row, only the
    evidence outside them counts. `adapt` replaces each statement first, and `standing_in` cells of
    the data wherever they are read.
    """

    choosing: bool
    rows: Collection[Loop] = ()
    adapt: Callable[[Statement], Sequence[Statement]] = lambda statement: [statement]
    standing_in: Mapping[Node, Node] = MappingProxyType({})


class Translation:
    """The first slots of the file's frame are those of the row and of the parameters."""

    def __init__(self, script: Script, dataset: Dataset, mode: Mode, span: Span | None) -> None:
        self._mode, self.cells, self.main = mode, Cells(mode.standing_in), Unit(None)
        self.listing: list[Instruction | Label | Unit] = []
        self.outputs: list[Output] = []
        parameters = [parameter.variable for parameter in script.parameters]
        self._flow = Flow(script.statements, parameters)
        nodes = [node for s in everywhere(script.statements) for node in evaluated(s)]
        nodes += [node for procedure in procedures(script.statements) for node in procedure.results]
        nodes += [report.element for report in script.reports]
        self.mistakes = Mistakes(nodes, dataset, self.cells.is_undefined)
        self._units = {p: Unit(p.name) for p in procedures(script.statements)}
        self._unit, self._span = self.main, span
        self._path: tuple[object, ...] = ()
        self._row = self.cells.new(self.main, ir.INT)
        self.given = [self._row, *(self.cells.holding(self.main, v) for v in parameters)]
        try:
            self._body(self.main, script.statements)
            self._finish(script.reports)
            for procedure in self._units:
                self._procedure(procedure)
        except NotYetSet as early:
            message = f"pplc cannot run this in order: it needs `{early.variable.name}` too early"
            raise PplError(Diagnostic("E0501", message, self._span)) from None

    def _body(self, unit: Unit, statements: Sequence[Statement]) -> None:
        self._unit, self._path = unit, (unit,)
        self.listing.append(unit)
        adapted = [new for statement in statements for new in self._mode.adapt(statement)]
        self._items(nested(adapted, self._mode.rows).items)

    def _procedure(self, procedure: Procedure) -> None:
        unit = self._units[procedure]
        for variable in procedure.parameters:
            self.cells.holding(unit, variable)
        self._body(unit, procedure.statements)
        self._span = procedure.span
        self._emit(op.RETURN, self._computed(procedure.results))

    def _emit(
        self,
        operation: int,
        reads: Sequence[Cell] = (),
        writes: Sequence[Cell] = (),
        target: Label | Unit | Block | int = 0,
    ) -> None:
        self.listing.append(
            Instruction(operation, self._unit, self._span, [*reads], [*writes], target)
        )

    def _run(
        self,
        outputs: Sequence[Node],
        writes: Sequence[Cell],
        fault: Node,
        evidence: Weighing | None = None,
    ) -> None:
        """The outputs are in terms of cells already."""
        weight, _, shown = evidence or (ir.const(0.0), fault, ir.NAN)
        weight, fault, shown = map(self.cells.lowered, (weight, fault, shown))
        block = Block(self._path, weight, fault, shown, list(outputs))
        if outputs or block.fault is not NO_FAULT or not ir.is_const(block.weight, 0):
            self._emit(op.RUN, (), writes, block)

    def _computed(self, nodes: Sequence[Node], fault: Node | None = None) -> list[Cell]:
        """Cells with these values. One that a cell already holds is not copied."""
        lowered = [self.cells.lowered(node) for node in nodes]
        held = {node: self.cells.of_node(node) for node in lowered}
        new = {
            node: self.cells.new(self._unit, node.type, node.shape)
            for node in dict.fromkeys(lowered)
            if not held.get(node)
        }
        self._run([*new], [*new.values()], fault or self.mistakes.faults.of(nodes))
        return [held.get(node) or new[node] for node in lowered]

    def _items(self, items: Sequence[Item]) -> None:
        for is_evidence, group in groupby(items, _is_evidence):
            if is_evidence:
                self._weigh([leaf for leaf in group if isinstance(leaf, Leaf)])
                continue
            for item in group:
                if isinstance(item, Variable):
                    self._make_room(item)
                elif isinstance(item, Leaf):
                    self._statement(item)
                elif isinstance(item.head, Loop):
                    self._loop(item, item.head)
                else:
                    assert item.head
                    self._when(item.head, item, partial(self._items, item.items))

    def _when(self, condition: Node, key: object, emit: Callable[[], None]) -> None:
        end, outer = Label(), self._path
        self._emit(op.UNLESS, self._computed([condition]), target=end)
        self._path = (*outer, key)
        emit()
        self._path = outer
        self.listing.append(end)

    def _loop(self, nest: Nest, loop: Loop) -> None:
        if loop in self._mode.rows:
            self.cells.counters[loop.index.attr] = self._row
            self._when(ir.le(0, self._row.node), loop, lambda: self._items(nest.items))
            return
        (size,), again, end, outer = self._computed(loop.index.args), Label(), Label(), self._path
        counter = self.cells.counters[loop.index.attr] = self.cells.new(self._unit, ir.INT)
        self._run([ir.const(-1)], [counter], NO_FAULT)
        self.listing.append(again)
        self._emit(op.NEXT, [counter, size], target=end)
        self._path = (*outer, loop)
        self._items(nest.items)
        self._path = outer
        self._emit(op.JUMP, target=again)
        self.listing.append(end)

    def _weigh(self, leaves: Sequence[Leaf]) -> None:
        self._span, is_main = leaves[-1].statement.span, self._unit is self.main
        evidence = weighed(leaves, self.cells, self._flow, self.mistakes, is_certain=is_main)
        if is_main and self._mode.rows and not any(key in self._mode.rows for key in self._path):
            no_row = ir.lt(self._row.node, 0)
            self._when(no_row, leaves[0], lambda: self._run([], [], evidence.fault, evidence))
        else:
            self._run([], [], evidence.fault, evidence)

    def _make_room(self, variable: Variable) -> None:
        self._span = variable.span
        shape = [self.cells.lowered(size) for size in variable.shape]
        sizes = [ir.maximum(size, 0) for size in shape]
        unfixed = (
            k for k, size in enumerate(shape) if size.varies or size.op not in ("const", "input")
        )
        own = {k: self.cells.new(self._unit, ir.INT) for k in unfixed}
        self.cells.filling(
            self._unit, variable, [own[k].node if k in own else n for k, n in enumerate(shape)]
        )
        blank = ir.tabulate([ir.fresh_index(size) for size in sizes], ir.NAN)
        writes = [*own.values(), self.cells.of_variable[variable]]
        self._run([*(sizes[k] for k in own), blank], writes, NO_FAULT)

    def _statement(self, leaf: Leaf) -> None:
        statement = leaf.statement
        self._span = statement.span
        if isinstance(statement, Call):
            arguments = self._computed(statement.arguments)
            results = [self.cells.holding(self._unit, variable) for variable in statement.results]
            self._emit(op.CALL, arguments, results, self._units[statement.procedure])
        elif isinstance(statement, Assignment):
            self._define(statement, statement.value)
        elif isinstance(statement, Draw) and self._mode.choosing:
            self._define(statement, self._chosen(statement, leaf.allowed).node)
        else:
            assert isinstance(statement, Draw)
            key = self.cells.new(self._unit, ir.INT)
            self._emit(op.DRAW, writes=[key])
            self._define(statement, statement.law.sample(), {DRAW_NUMBER: key.node, SEED: ir.ZERO})

    def _chosen(self, draw: Draw, allowed: Node) -> Cell:
        cells, unit, again = self.cells, self._unit, Label()
        following, left = (cells.new(unit, type, changes=True) for type in (ir.INT, ir.REAL))
        window = choices.window(
            draw, allowed, cells, self.mistakes.faults, following.node, left.node
        )
        if window.start:
            self._run([cells.lowered(node) for node in window.start], [following, left], NO_FAULT)
        self.listing.append(again)
        outputs = [cells.lowered(node) for node in window.outputs]
        reads = [cells.new(unit, node.type, node.shape) for node in outputs[:3]]
        self._run(outputs, [*reads, following, left][: len(outputs)], window.fault)
        value = cells.new(unit, ir.INT)
        self._emit(op.CHOOSE, reads, [value], again)
        return value

    def _define(
        self, statement: Assignment | Draw, value: Node, keys: dict[Node, Node] | None = None
    ) -> None:
        cells, variable = self.cells, statement.variable
        own = statement.at[: len(statement.at) - len(statement.elements)]
        places = [
            p.args[0] if p.op == "checked" and p.args[1].op == "open_size" else p for p in own
        ]
        fault = self.mistakes.faults.of([*own, ir.sum_over(statement.elements, ir.real(value))])
        value = ir.convert(value, ir.REAL if is_filled(variable) else variable.type)
        elements = [cells.resolved(index) for index in statement.elements]
        whole = cells.lowered(ir.tabulate(elements, cells.resolved(value)))
        if keys:
            whole, fault = ir.replace(whole, keys), ir.replace(cells.lowered(fault), keys)
        if not is_filled(variable):
            target = cells.holding(self._unit, variable)
            if source := fault is NO_FAULT and cells.of_node(whole):
                self._emit(op.MOVE, [source], [target])
            else:
                self._run([whole], [target], fault)
            return
        array = cells.of_variable[variable]
        at = [*(cells.lowered(place) for place in places), *[ir.ZERO] * len(elements)]
        offset = ir.flat_position([*map(ir.clamp, at, array.node.shape)], array.node.shape)
        reads = [cells.new(self._unit, ir.INT), cells.new(self._unit, ir.REAL, whole.shape)]
        self._run([offset, whole], reads, fault)
        self._emit(op.PUT, reads, [array])

    def _finish(self, reports: Sequence[Report]) -> None:
        reported = outputs_of(reports, self.cells, self._flow, self.mistakes.faults)
        self.outputs, self._span = reported.outputs, reports[-1].span if reports else self._span
        cells = self._computed([*reported.fixed, *reported.lists], reported.fault)
        self._emit(op.FINISH, cells, target=len(reported.fixed))


def _is_evidence(item: Item) -> bool:
    return isinstance(item, Leaf) and not isinstance(item.statement, Assignment | Draw | Call)
