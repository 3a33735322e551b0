"""A trained model turned round: what it observed in a row becomes what it is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ppl import ir
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import (
    Draw,
    Observation,
    Report,
    Requirement,
    Statement,
    Variable,
    expressions,
    source_key,
)
from ppl.ir.procedures import Call, Script, everywhere
from ppl.ir.schema import Dimension, first_key, size_key
from ppl.machine.choices import why_not_listed
from ppl.machine.flow import Flow
from ppl.machine.translation import Mode
from ppl.training.examples import Examples


class Question(NamedTuple):
    """New rows must have the `needed` columns. The `hidden` ones are never looked at."""

    script: Script
    mode: Mode
    needed: set[str]
    hidden: set[str]


def question_of(examples: Examples) -> Question:
    script, table, loops = examples
    assert table
    flow = Flow(script.statements, [parameter.variable for parameter in script.parameters])
    in_rows = [s for s in script.statements if s.loops and s.loops[0] in loops]
    drawn, standing_in, reports = _as_draws(in_rows, table)
    answers = {source_key(cell) for cell in standing_in}
    reports += [r for loop, r in script.per_turn if loop in loops and _is_result(r, flow)]
    if not reports:
        message = "the model has no discrete column, and no `let` in its loop, to predict"
        raise PplError(Diagnostic("E0742", message, hint="name what you want with `let`"))

    def columns(nodes: Sequence[Node]) -> set[str]:
        keys = (node.attr.key for node in flow.behind(nodes) if node.op == "input")
        return {key.partition("#")[0] for key in keys if key.startswith(f"{table.name}.")}

    statements = [s for s in everywhere(in_rows) if not _is_about_an_observation(s)]
    conditions = [s for s in statements if isinstance(s, Requirement) and s.code == "E0409"]
    driving = [node for s in statements if s not in conditions for node in _driving(s)]
    driving += [report.element for report in reports]
    _refuse_other_rows(flow.behind(driving), table)
    needed = columns(driving)
    observed = columns([s.value for s in statements if isinstance(s, Observation)])
    targets = {s: columns(expressions(s)) - needed - observed for s in conditions}

    def adapt(statement: Statement) -> list[Statement]:
        if targets.get(statement) or getattr(statement, "observation", None) in drawn:  # type: ignore[call-overload]
            return []
        return [drawn.get(statement, statement)]

    hidden = answers.union(*targets.values())
    mode = Mode(True, loops, adapt, standing_in)
    return Question(script._replace(reports=reports), mode, needed - hidden, hidden)


def _is_about_an_observation(statement: Statement) -> bool:
    return isinstance(statement, Requirement) and statement.observation is not None


def _driving(statement: Statement) -> list[Node]:
    """What it reads, apart from the value that it observes. An argument counts where it is used."""
    if isinstance(statement, Observation):
        logpdf = ir.replace(statement.law.logpdf, {statement.value: _placeholder(statement.value)})
        return [statement.guard, logpdf]
    return (
        [statement.guard, *statement.indices]
        if isinstance(statement, Call)
        else expressions(statement)
    )


def _placeholder(value: Node) -> Node:
    return ir.input_("#observed", value.type, role="argument")


def _as_draws(
    statements: Sequence[Statement], table: Dimension
) -> tuple[dict[Statement, Statement], dict[Node, Node], list[Report]]:
    """The observations of a row's own discrete cells, what stands for each cell, and its report."""
    drawn: dict[Statement, Statement] = {}
    reads: dict[Node, Node] = {}
    reports = []
    for s in statements:
        if not isinstance(s, Observation) or len(s.loops) > 1 or not (cell := s.cell):
            continue
        if cell.args[1:] != (s.loops[0].index,) or why_not_listed(s):
            continue
        if cell not in reads:
            name, dimension = source_key(cell).partition(".")[2], s.law.support.dimension
            reads[cell] = Variable(name, s.span, cell.type, (), dimension).read(())
            reports.append(Report(name, s.span, (), (), reads[cell], dimension))
        law = replace(s.law, logpdf=ir.replace(s.law.logpdf, {cell: reads[cell]}))
        drawn[s] = Draw(s.span, s.loops, s.guard, reads[cell].attr, (), (), law)
    return drawn, reads, reports


def _is_result(report: Report, flow: Flow) -> bool:
    """An array of reals is a layer of a network, and no result."""
    is_layer = bool(report.axes) and report.element.type is ir.REAL
    return not (is_layer or flow.is_fixed(report.element, *report.indices))


def _refuse_other_rows(nodes: Sequence[Node], table: Dimension) -> None:
    """A column's mean, say, would be that of the new rows, and not the one that training saw."""
    for node in nodes:
        size = ir.size_of(node.args[0]) if node.op in ("reduce", "for") else node
        is_summary = (
            size is not node and size.op == "input" and size.attr.key == size_key(table.name)
        )
        if is_summary or (node.op == "input" and node.attr.key == first_key(table.name)):
            message = f"a prediction for one row of `{table.name}` cannot depend on its other rows"
            hint = "give what they have in common, such as a column's mean, as a `data` value"
            raise PplError(Diagnostic("E0555", message, table.span, hint))
