"""A changed copy of a model. Statements share variables and loops, so those are copied too."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import (
    Assignment,
    Axis,
    Completeness,
    Draw,
    Loop,
    Model,
    Observation,
    Report,
    Statement,
    Variable,
    attach_definitions,
    mapped,
)
from ppl.ir.rewriting import Rule

_S = TypeVar("_S", bound=Statement)


class Copier:
    """`rule` makes further changes to expressions, and may bring in reads of new variables.
    The `settled` expressions are replaced whole, before anything inside them is."""

    def __init__(
        self,
        model: Model,
        rule: Rule = lambda node: None,
        settled: Mapping[Node, Node] | None = None,
    ) -> None:
        self._model, self._own_rule = model, rule
        self._stated = {s.variable for s in model.statements if isinstance(s, Assignment | Draw)}
        self._variables: dict[Variable, Variable] = {}
        self._loops: dict[Loop, Loop] = {}
        self.expression = ir.Rewriter(self._rule, settled)

    def _rule(self, node: Node) -> Node | None:
        if node.op == "read":
            return self.variable(node.attr).read(node.args)
        if node.op == "open_size":
            return self.variable(node.attr[0]).open_size(node.attr[1])
        return self._own_rule(node)

    def variable(self, old: Variable) -> Variable:
        if old not in self._variables:
            new = self._variables[old] = replace(old, definitions=[])
            new.axes = tuple(map(self._axis, old.axes))
            if old not in self._stated:
                # A distribution's `draw` makes its own variables, and only on demand.
                new.definitions = list(map(self.statement, old.definitions))
        return self._variables[old]

    def _axis(self, axis: Axis) -> Axis:
        return axis._replace(size=self.expression(axis.size))

    def _loop(self, old: Loop) -> Loop:
        if old not in self._loops:
            index, position = map(self.expression, (old.index, old.position))
            value = old.value and self.expression(old.value)
            self._loops[old] = Loop(index, position, self._axis(old.axis), old.name, value)
        return self._loops[old]

    def statement(self, old: _S) -> _S:
        new = mapped(old, self.expression)
        new.loops = tuple(map(self._loop, old.loops))
        if isinstance(new, Assignment | Draw | Observation):
            new.elements = tuple(map(self.expression, new.elements))
        if isinstance(new, Assignment | Draw | Completeness):
            new.variable = self.variable(new.variable)
        return new

    def _report(self, old: Report) -> Report:
        return old._replace(
            axes=tuple(map(self._axis, old.axes)),
            indices=tuple(map(self.expression, old.indices)),
            element=self.expression(old.element),
            present=old.present and self.expression(old.present),
        )

    def model(self, statements: list[Statement], more_reports: Iterable[Report] = ()) -> Model:
        """`statements` are copies, or new ones over the copied variables."""
        attach_definitions(statements)
        checks = [
            check._replace(
                statistics=tuple(
                    s._replace(report=self._report(s.report)) for s in check.statistics
                )
            )
            for check in self._model.checks
        ]
        reports = [*map(self._report, self._model.reports), *more_reports]
        return replace(self._model, statements=statements, reports=reports, checks=checks)
