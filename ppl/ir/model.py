"""A checked model: variables, and the statements that define, observe and constrain them.

Functions are inlined. Each statement stands under its loops and its guard, and its expressions
refer to variables through `read` nodes, which a later pass replaces.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ppl.diagnostics import Diagnostic, Source, Span
from ppl.ir.arrays import input_
from ppl.ir.nodes import INT, REAL, Node, Type, make
from ppl.ir.scalars import INF, MINUS_INF
from ppl.ir.schema import Dimension, Schema

if TYPE_CHECKING:
    from ppl.ir.procedures import Script

# The arguments from which every random key is derived.
SEED = input_("#seed", INT, role="argument")
DRAW_NUMBER = input_("#draw", INT, role="argument")
DECIDE = "decide"
next_order = itertools.count().__next__

Structure = Literal["simplex", "correlation", "covariance", "zero_sum", "ordered"]


class Axis(NamedTuple):
    """One without a dimension belongs to a literal, a list or a range."""

    size: Node
    dimension: Dimension | None = None

    @property
    def name(self) -> str:
        return self.dimension.name if self.dimension else "position"


class Support(NamedTuple):
    """A set of values. With `axes` it is a set of arrays, whose elements lie within the bounds.

    `atoms` marks a continuous support that has point masses too.
    """

    type: Type = REAL
    low: Node = MINUS_INF
    high: Node = INF
    open_low: bool = False
    dimension: Dimension | None = None
    axes: tuple[Axis, ...] = ()
    structure: Structure | None = None
    atoms: bool = False


@dataclass(eq=False)
class Variable:
    """An unknown, or an array defined by `let x[i]`. The loops around it are its first axes.

    In a script, it has no axes for the loops of its `scope`. An `internal` one is the library's.
    """

    name: str
    span: Span
    type: Type
    axes: tuple[Axis, ...]
    dimension: Dimension | None = None
    definitions: list[Assignment | Draw] = field(default_factory=list)
    scope: tuple[Loop, ...] = ()
    internal: bool = False

    def __repr__(self) -> str:
        return self.name

    @property
    def shape(self) -> tuple[Node, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def draws(self) -> list[Draw]:
        return [d for d in self.definitions if isinstance(d, Draw)]

    def read(self, at: Sequence[Node]) -> Node:
        return make("read", self.type, tuple(at), self, varies=True)

    def open_size(self, axis: int) -> Node:
        """Stands for the size of an axis that reaches as far as its definitions do."""
        return make("open_size", INT, (), (self, axis))


@dataclass(eq=False)
class Loop:
    """`position` is the place on `axis` that the index stands for: in a join, they differ.

    `value` is the number that the loop's variable `name` holds, if it holds one. `entry` is the
    condition under which it starts. No value outlives its iteration in a `scoped` loop.
    """

    index: Node
    position: Node
    axis: Axis
    name: str | None = None
    value: Node | None = None
    entry: Node | None = None
    scoped: bool = False


@dataclass(eq=False)
class Statement:
    """`order` grows along the text. A statement derived from another keeps its order."""

    span: Span
    loops: tuple[Loop, ...]
    guard: Node
    order: float = field(default_factory=next_order, kw_only=True)

    @property
    def indices(self) -> list[Node]:
        return [loop.index for loop in self.loops]


@dataclass(eq=False)
class Assignment(Statement):
    """`elements` are further indices, over an array value. They end `at` as well."""

    variable: Variable
    at: tuple[Node, ...]
    elements: tuple[Node, ...]
    value: Node


class Censoring(NamedTuple):
    """Whether the true value lies `above` or `below` the recorded one. `sample` draws it."""

    above: Node
    below: Node
    sample: Callable[[], Node]


@dataclass(eq=False)
class Law:
    """A distribution as one statement uses it. `logpdf` assumes that its requirements hold.

    `sample` gives a random element, or raises PplError if the distribution cannot be drawn from.
    """

    name: str
    support: Support
    logpdf: Node
    sample: Callable[[], Node]
    improper: bool = False
    # Only in a model as it was checked.
    censoring: Censoring | None = None


@dataclass(eq=False)
class Draw(Statement):
    variable: Variable
    at: tuple[Node, ...]
    elements: tuple[Node, ...]
    law: Law


@dataclass(eq=False)
class Observation(Statement):
    """`value` is one element of what is observed."""

    value: Node
    elements: tuple[Node, ...]
    law: Law

    @property
    def cell(self) -> Node | None:
        return data_cell(self.value)


@dataclass(eq=False)
class Factor(Statement):
    value: Node


@dataclass(eq=False)
class Utility(Statement):
    value: Node


@dataclass(eq=False)
class Known(Statement):
    """What the next decision is given. A decision is a `Draw` whose law is named `DECIDE`."""

    value: Node
    dimension: Dimension | None


@dataclass(eq=False)
class Requirement(Statement):
    """If the data fixes it, it is an error when false. If not, the density is zero there,
    unless it is only `advisory`. The first `{}` in the message stands for the value `shown`.
    """

    condition: Node
    code: str
    message: str
    shown: Node | None = None
    hint: str | None = None
    advisory: bool = False
    observation: Observation | None = None


@dataclass(eq=False)
class Completeness(Statement):
    """Here each element of `variable`, after the leading positions `at`, is defined just once."""

    variable: Variable
    at: tuple[Node, ...]


class Report(NamedTuple):
    """A value for the summary, if it is `asked` for or depends on an unknown.

    `element` is over `indices`, one for each axis, and exists only where `present` holds.
    """

    name: str
    span: Span
    axes: tuple[Axis, ...]
    indices: tuple[Node, ...]
    element: Node
    dimension: Dimension | None
    present: Node | None = None
    asked: bool = False


class Statistic(NamedTuple):
    """`posterior.mean(e)` and the like. The check reads its value from the input `result`."""

    of_prior: bool
    kind: str
    probability: float
    report: Report
    result: Node


class Check(NamedTuple):
    span: Span
    condition: Node
    statistics: tuple[Statistic, ...]


class QuotedLabel(NamedTuple):
    """A label whose position is known only from the data, which supplies it as `key`."""

    key: str
    dimension: Dimension
    text: str
    span: Span


@dataclass
class Model:
    """`unsupported` lists the valid constructs that no method on a fixed graph can run.

    `script` gives the model as a program. One that `is_open` is only that, with no statements.
    The reports of `ahead` are inputs that recursion computes from the data.
    """

    schema: Schema
    statements: list[Statement]
    reports: list[Report]
    checks: list[Check]
    labels: list[QuotedLabel]
    unsupported: list[Diagnostic]
    imported: tuple[Path, ...]
    script: Callable[[], Script] | None = None
    is_open: bool = False
    is_trainable: bool = False
    ahead: Script | None = None
    # The texts that it was made from: the file, the files that it imports, and the options.
    sources: tuple[Source, ...] = field(default=(), kw_only=True)
    given: tuple[str, ...] = field(default=(), kw_only=True)
    queries: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def draws(self) -> list[Draw]:
        return [s for s in self.statements if isinstance(s, Draw)]

    @property
    def unknowns(self) -> list[Variable]:
        return list(dict.fromkeys(draw.variable for draw in self.draws))


_S = TypeVar("_S", bound=Statement)


def attach_definitions(statements: Sequence[Statement]) -> None:
    for statement in statements:
        if isinstance(statement, Assignment | Draw):
            variable, loops = statement.variable, statement.loops
            own = (
                replace(statement, loops=loops[len(variable.scope) :])
                if variable.scope
                else statement
            )
            variable.definitions.append(own)


def is_evidence(statement: Statement) -> bool:
    is_condition = isinstance(statement, Requirement) and statement.code == "E0409"
    return is_condition or isinstance(statement, Observation | Factor)


def data_cell(node: Node) -> Node | None:
    """The read of a data input that `node` is, if it is nothing more."""
    while node.op in ("within", "convert"):
        node = node.args[0]
    source = node.args[0] if node.op == "get" else node
    is_cell = source.op == "input" and source.attr.role == "data" and "#" not in source.attr.key
    return node if is_cell else None


def cell_source(cell: Node) -> tuple[Node, tuple[Node, ...]]:
    """The input that a cell belongs to, and its position there."""
    return (cell.args[0], cell.args[1:]) if cell.op == "get" else (cell, ())


def source_key(cell: Node) -> str:
    return str(cell_source(cell)[0].attr.key)


def expressions(statement: Statement) -> list[Node]:
    """Everything that a statement evaluates."""
    found = [statement.guard, *statement.indices]
    match statement:
        case Assignment():
            found += [*statement.at, statement.value]
        case Draw(law=law):
            found += [*statement.at, law.logpdf, law.support.low, law.support.high]
        case Observation():
            found += [statement.value, statement.law.logpdf]
        case Factor() | Utility() | Known():
            found.append(statement.value)
        case Requirement():
            found.append(statement.condition)
    return found


def mapped(statement: _S, change: Callable[[Node], Node]) -> _S:
    """The statement with `change` applied to its expressions, though not to its loops."""
    changes: dict[str, Any] = {}
    for name, part in vars(statement).items():
        if isinstance(part, Node):
            changes[name] = change(part)
        elif name == "at":
            changes[name] = tuple(map(change, part))
        elif isinstance(part, Law):
            changes[name] = _mapped_law(part, change)
    return replace(statement, **changes)


def _mapped_law(law: Law, change: Callable[[Node], Node]) -> Law:
    support = law.support._replace(low=change(law.support.low), high=change(law.support.high))
    return Law(law.name, support, change(law.logpdf), lambda: change(law.sample()), law.improper)
