"""The model's graph: its unknowns and its evidence, what each reads, and the plates around them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ppl import ir
from ppl.diagnostics import Span, printable
from ppl.ir import Node
from ppl.ir.model import (
    Draw,
    Factor,
    Loop,
    Model,
    Observation,
    Requirement,
    Statement,
    Variable,
    cell_source,
    expressions,
    source_key,
)

Kind = Literal["unknown", "observed", "factor"]
_LONGEST_LABEL = 48
_FALSE_OBSERVE = "E0409"


class Vertex(NamedTuple):
    """`plates` run from the outermost. `parents` are positions among the graph's vertices."""

    name: str
    kind: Kind
    plates: tuple[str, ...]
    parents: tuple[int, ...]


@dataclass(eq=False)
class Plate:
    """Its `members` are plates, and positions of vertices. The whole graph is one with no name."""

    name: str = ""
    members: list[Plate | int] = field(default_factory=list)


def nested(vertices: Sequence[Vertex]) -> Plate:
    plates: dict[tuple[str, ...], Plate] = {(): Plate()}
    for position, vertex in enumerate(vertices):
        for depth, name in enumerate(vertex.plates):
            if (path := vertex.plates[: depth + 1]) not in plates:
                plates[path] = Plate(name)
                plates[path[:-1]].members.append(plates[path])
        plates[vertex.plates].members.append(position)
    return plates[()]


def edges(vertices: Sequence[Vertex]) -> Iterator[tuple[int, int]]:
    return ((parent, child) for child, vertex in enumerate(vertices) for parent in vertex.parents)


def one_line(span: Span, longest: int) -> str:
    text = " ".join(" ".join(line.partition(" #")[0] for line in span.text.split("\n")).split())
    return printable(text if len(text) <= longest else text[: longest - 3].rstrip() + "...")


# An unknown, an observed column by its key, or a statement that adds evidence, by its place.
_Subject = Variable | str | Span


def graph_of(model: Model) -> tuple[Vertex, ...]:
    """Values that `let` computes, and data that nothing observes, are looked through."""
    columns = {
        source_key(s.cell) for s in model.statements if isinstance(s, Observation) and s.cell
    }
    statements: dict[_Subject, list[Statement]] = {}
    for statement in model.statements:
        if subject := _subject(statement, columns):
            statements.setdefault(subject, []).append(statement)
    positions = {subject: position for position, subject in enumerate(statements)}
    vertices = []
    for subject, own in statements.items():
        read = {other for statement in own for other in _read_by(statement, subject, columns)}
        parents = sorted(positions[other] for other in read if other in positions)
        vertices.append(Vertex(*_appearance(subject, own), tuple(parents)))
    return tuple(vertices)


def _subject(statement: Statement, columns: set[str]) -> _Subject | None:
    match statement:
        case Draw(variable=variable):
            return _of_variable(variable, columns)
        case Observation():
            return source_key(statement.cell) if statement.cell else statement.span
        case Factor():
            return statement.span
        case Requirement(code=code) if code == _FALSE_OBSERVE:
            return statement.span
    return None


def _of_variable(variable: Variable, columns: set[str]) -> _Subject:
    """The imputed cells of a column go by its name."""
    return variable.name if variable.name in columns else variable


def _appearance(subject: _Subject, own: list[Statement]) -> tuple[str, Kind, tuple[str, ...]]:
    deepest = max(own, key=lambda statement: len(statement.loops))
    plates = tuple(map(_plate_name, deepest.loops))
    if isinstance(subject, Variable):
        assert isinstance(deepest, Draw)
        axes = axis_names(subject)
        return subject.name, "unknown", axes[: len(axes) - len(deepest.elements)]
    if isinstance(subject, str):
        return printable(subject), "observed", plates
    kind: Kind = "factor" if isinstance(deepest, Factor) else "observed"
    return one_line(subject, _LONGEST_LABEL), kind, plates


def _plate_name(loop: Loop) -> str:
    return loop.axis.name if loop.axis.dimension else loop.name or loop.axis.name


def axis_names(variable: Variable) -> tuple[str, ...]:
    """An axis without a dimension goes by the variable of the loop that runs along it."""
    draw = max(variable.draws, key=lambda draw: len(draw.loops))
    loops, event = draw.loops, variable.axes[len(variable.axes) - len(draw.elements) :]
    if not ir.is_rectangular(draw.indices) and not variable.axes[0].dimension:
        # Ragged loops share one axis.
        return (*map(_plate_name, loops), *(axis.name for axis in event))
    return tuple(
        _plate_name(loops[k]) if not axis.dimension and k < len(loops) else axis.name
        for k, axis in enumerate(variable.axes)
    )


def _read_by(statement: Statement, subject: _Subject, columns: set[str]) -> Iterator[_Subject]:
    """A statement is its own parent only if it reads other iterations, as in a chain."""
    at: tuple[Node, ...] = ()
    if isinstance(statement, Draw):
        at = statement.at[: len(statement.at) - len(statement.elements)]
    elif isinstance(statement, Observation) and statement.cell:
        cell_at = cell_source(statement.cell)[1]
        at = cell_at[: len(cell_at) - len(statement.elements)]
    for node in ir.postorder(expressions(statement), _through_lets):
        source, position = cell_source(node)
        if node.op == "read":
            other, position = _of_variable(node.attr, columns), node.args
        elif source.op == "input" and not node.shape:
            other = source.attr.key
        else:
            continue
        if other != subject or position[: len(at)] != at:
            yield other


def _through_lets(node: Node) -> Iterable[Node]:
    if node.op == "read" and not node.attr.draws:
        return [*node.args, *(n for d in node.attr.definitions for n in expressions(d))]
    return node.args
