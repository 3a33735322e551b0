"""The syntax tree. Type annotations and supports are ordinary expressions (`real[City, City]`)."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.diagnostics import Span


@dataclass(eq=False)
class Syntax:
    span: Span


class Expr(Syntax):
    pass


class Statement(Syntax):
    pass


@dataclass(eq=False, repr=False)
class Literal(Expr):
    """A number, `true`, `false`, or quoted text with its escapes undone."""

    value: bool | int | float | str


@dataclass(eq=False, repr=False)
class Name(Expr):
    name: str


@dataclass(eq=False, repr=False)
class Field(Expr):
    base: Expr
    field: Name


@dataclass(eq=False, repr=False)
class Index(Expr):
    base: Expr
    indices: tuple[Expr, ...]


@dataclass(eq=False, repr=False)
class Argument(Syntax):
    name: Name | None
    value: Expr


@dataclass(eq=False, repr=False)
class Call(Expr):
    callee: Expr
    arguments: tuple[Argument, ...]


@dataclass(eq=False, repr=False)
class Unary(Expr):
    """`operator` is `-` or `not`."""

    operator: str
    operand: Expr


@dataclass(eq=False, repr=False)
class Binary(Expr):
    """`operator` is as written: `or and == != < <= > >= .. + - * / // % @ ^`."""

    operator: str
    left: Expr
    right: Expr


@dataclass(eq=False, repr=False)
class Block(Expr):
    statements: tuple[Statement, ...]


@dataclass(eq=False, repr=False)
class If(Expr):
    """Statement and expression alike."""

    condition: Expr
    then: Block
    otherwise: Block | If | None


@dataclass(eq=False, repr=False)
class Arm(Syntax):
    """`pattern` is a Literal (negative numbers too), the Name `_`, or a Tuple of patterns."""

    pattern: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Match(Expr):
    subject: Expr
    arms: tuple[Arm, ...]


@dataclass(eq=False, repr=False)
class Tuple(Expr):
    items: tuple[Expr, ...]


@dataclass(eq=False, repr=False)
class Array(Expr):
    """`[a, b]`, or `["dry": a, "wet": b]` with one label for each item."""

    items: tuple[Expr, ...]
    labels: tuple[Literal, ...] | None


@dataclass(eq=False, repr=False)
class Clause(Syntax):
    """`for variable in domain where condition`."""

    variable: Name
    domain: Expr
    condition: Expr | None


@dataclass(eq=False, repr=False)
class Comprehension(Expr):
    """In brackets it is an array; bare, it is the only argument of a call such as `sum`."""

    element: Expr
    clauses: tuple[Clause, ...]
    bracketed: bool


@dataclass(eq=False, repr=False)
class DimDecl(Statement):
    name: Name
    values: Expr | None


@dataclass(eq=False, repr=False)
class ColumnDecl(Syntax):
    name: Name
    type: Expr
    source: Literal | None


@dataclass(eq=False, repr=False)
class TableDecl(Statement):
    name: Name
    columns: tuple[ColumnDecl, ...]
    by: Name | None
    order: Name | None


@dataclass(eq=False, repr=False)
class ValueDecl(Statement):
    """`data name: type = default`."""

    name: Name
    type: Expr
    default: Expr | None


@dataclass(eq=False, repr=False)
class Tilde(Statement):
    """`target ~ distribution`. The parser accepts any expression as the target."""

    target: Expr
    distribution: Expr


@dataclass(eq=False, repr=False)
class Let(Statement):
    """`target` is a Name, an Index of a Name, or a Tuple of Names."""

    target: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class For(Statement):
    clause: Clause
    body: Block


@dataclass(eq=False, repr=False)
class Observe(Statement):
    value: Expr
    distribution: Expr | None


@dataclass(eq=False, repr=False)
class Factor(Statement):
    value: Expr


@dataclass(eq=False, repr=False)
class Parameter(Syntax):
    name: Name
    type: Expr | None
    default: Expr | None


@dataclass(eq=False, repr=False)
class FnDecl(Statement):
    name: Name
    parameters: tuple[Parameter, ...]
    body: Block


@dataclass(eq=False, repr=False)
class DistDecl(Statement):
    name: Name
    parameters: tuple[Parameter, ...]
    support: Expr
    body: Block


@dataclass(eq=False, repr=False)
class Return(Statement):
    value: Expr


@dataclass(eq=False, repr=False)
class Import(Statement):
    """`module` is a Name for a standard module, and a Literal for a file."""

    module: Name | Literal
    alias: Name | None


@dataclass(eq=False, repr=False)
class Check(Statement):
    condition: Expr


@dataclass(eq=False, repr=False)
class ParamDecl(Statement):
    name: Name
    type: Expr
    initial: Expr | None


@dataclass(eq=False, repr=False)
class Decide(Statement):
    name: Name
    choices: Expr
    given: tuple[Expr, ...]


@dataclass(eq=False, repr=False)
class Utility(Statement):
    value: Expr


@dataclass(eq=False, repr=False)
class ExprStatement(Statement):
    value: Expr
