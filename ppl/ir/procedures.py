"""A model as a program that runs in the order of its text, and may call itself.

Its statements are those of a model, with two differences. A recursive function stays a procedure.
And a variable has no axis for a `for` statement around it, but is made anew in each iteration.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ppl.diagnostics import Span
from ppl.ir.model import Check, Loop, Report, Statement, Variable, expressions
from ppl.ir.nodes import Node


@dataclass(eq=False)
class Procedure:
    """Its arguments and results are taken apart into numbers and arrays of numbers."""

    name: str
    span: Span
    parameters: list[Variable] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)


@dataclass(eq=False)
class Call(Statement):
    """The `results` hold only until the statement runs again."""

    procedure: Procedure
    arguments: tuple[Node, ...]
    results: tuple[Variable, ...]


class Parameter(NamedTuple):
    """A `param`. The variable is unconstrained, as is its `initial` value, if it has one."""

    variable: Variable
    initial: Node | None
    report: Report


class Script(NamedTuple):
    """`per_turn` are the plain names in the body of each of the file's own loops."""

    statements: Sequence[Statement]
    reports: Sequence[Report]
    checks: Sequence[Check] = ()
    parameters: Sequence[Parameter] = ()
    per_turn: Sequence[tuple[Loop, Report]] = ()


def evaluated(statement: Statement) -> list[Node]:
    return [*expressions(statement), *(statement.arguments if isinstance(statement, Call) else ())]


def procedures(statements: Sequence[Statement]) -> list[Procedure]:
    """All that the statements call, however indirectly."""
    found: dict[Procedure, None] = {}
    pending = list(statements)
    while pending:
        statement = pending.pop()
        if isinstance(statement, Call) and statement.procedure not in found:
            found[statement.procedure] = None
            pending += statement.procedure.statements
    return list(found)


def everywhere(statements: Sequence[Statement]) -> Iterator[Statement]:
    """These statements, and then those of the procedures that they call."""
    yield from statements
    for procedure in procedures(statements):
        yield from procedure.statements
