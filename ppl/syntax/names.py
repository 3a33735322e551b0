"""Which definition each name of a file refers to, from the text alone.

The checker sees only code that runs, once for each call. This sees all of it, once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from ppl.diagnostics import Span
from ppl.recursion import deep_recursion
from ppl.syntax import ast
from ppl.syntax.walk import children, walk

Kind = Literal[
    "dimension", "table", "column", "data", "unknown", "value", "function", "distribution",
    "parameter", "loop variable", "module", "param", "decision",
]  # fmt: skip

METHODS = ("logpdf", "logcdf", "logccdf", "draw")

_DECLARES: dict[type, Kind] = {
    ast.DimDecl: "dimension",
    ast.TableDecl: "table",
    ast.ValueDecl: "data",
    ast.ParamDecl: "param",
    ast.Decide: "decision",
    ast.FnDecl: "function",
    ast.DistDecl: "distribution",
}
_MAY_BE_TYPE = ("dimension", "table", "parameter", "function", "module")


@dataclass(eq=False)
class Symbol:
    """`definitions` has several statements for an array, or for a name that outlives an `if`.

    `members` are a table's columns, or a function's own names.
    """

    name: str
    kind: Kind
    span: Span
    definitions: list[ast.Syntax]
    members: dict[str, Symbol] = field(default_factory=dict)
    mentions: list[ast.Name] = field(default_factory=list)


@dataclass(eq=False)
class Scope:
    """A function's scope and the file's are frames, which own the arrays defined by element."""

    span: Span
    parent: Scope | None
    is_frame: bool = False
    names: dict[str, Symbol] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def frame(self) -> Scope:
        return next(scope for scope in self.chain() if scope.is_frame)

    def find(self, name: str, *, in_frame: bool = False) -> Symbol | None:
        for scope in self.chain():
            if name in scope.names or (in_frame and scope.is_frame):
                return scope.names.get(name)
        return None


class Names:
    """`symbols` has the names that the file defines or uses, and `free` those that it does not
    define. `labels` gives each field its `Field`, and each argument's name its `Call`."""

    @deep_recursion()
    def __init__(self, tree: ast.Block) -> None:
        self.file = Scope(tree.span, None, is_frame=True)
        self.scopes = [self.file]
        self.symbols: dict[ast.Name, Symbol] = {}
        self.free: list[ast.Name] = []
        self.labels: dict[ast.Name, ast.Field | ast.Call] = {}
        self._body(tree, self.file)

    def _scope(self, span: Span, parent: Scope, *, is_frame: bool = False) -> Scope:
        self.scopes.append(Scope(span, parent, is_frame))
        return self.scopes[-1]

    def _mention(self, name: ast.Name, symbol: Symbol | None) -> None:
        if symbol is None:
            self.free.append(name)
        elif name not in self.symbols:
            self.symbols[name] = symbol
            symbol.mentions.append(name)

    def _define(
        self, name: ast.Name, kind: Kind, node: ast.Syntax, names: dict[str, Symbol]
    ) -> Symbol:
        symbol = Symbol(name.name, kind, name.span, [node])
        if name.name != "_":
            names.setdefault(name.name, symbol)
        self._mention(name, symbol)
        return symbol

    def _body(self, block: ast.Block, scope: Scope) -> None:
        """Functions, and the tables that columns link to, can be used in any order."""
        functions = [s for s in block.statements if isinstance(s, ast.FnDecl | ast.DistDecl)]
        for function in functions:
            is_method = scope is not self.file and function.name.name in METHODS
            names = {} if is_method else scope.names
            self._define(function.name, _DECLARES[type(function)], function, names)
        for statement in block.statements:
            self._visit(statement, scope)
        for statement in block.statements:
            if isinstance(statement, ast.TableDecl):
                self._columns(statement, scope)
        for function in functions:
            self._function(function, self._scope(function.span, scope, is_frame=True))

    def _columns(self, table: ast.TableDecl, scope: Scope) -> None:
        columns = self.symbols[table.name].members
        for column in table.columns:
            self._define(column.name, "column", column, columns)
            self._type(column.type, scope)
        for name in filter(None, [table.by, table.order]):
            self._mention(name, columns.get(name.name))

    def _function(self, function: ast.FnDecl | ast.DistDecl, scope: Scope) -> None:
        for parameter in function.parameters:
            if parameter.default:
                self._visit(parameter.default, scope)
            if parameter.type:
                self._type(parameter.type, scope, parameter)
            self._define(parameter.name, "parameter", parameter, scope.names)
        self._body(function.body, scope)
        if isinstance(function, ast.DistDecl):
            self._type(function.support, scope)
        self.symbols[function.name].members = scope.names

    def _type(self, written: ast.Expr, scope: Scope, of: ast.Parameter | None = None) -> None:
        """A type's name is never a model's `count` or `unit`. A parameter's type may name axes."""
        match written:
            case ast.Name():
                symbol = scope.find(written.name)
                self._mention(written, symbol if symbol and symbol.kind in _MAY_BE_TYPE else None)
            case ast.Index() | ast.Call():
                head, *rest = children(written)
                assert isinstance(head, ast.Expr)
                self._type(head, scope, of)
                for part in rest:
                    axis = part.value if isinstance(part, ast.Argument) else part
                    is_axis = isinstance(written, ast.Index) or part is rest[-1]
                    if of and is_axis and isinstance(axis, ast.Name) and _is_new(axis, scope):
                        self._define(axis, "dimension", of, scope.names)
                    else:
                        self._visit(axis, scope)
            case _:
                self._visit(written, scope)

    def _visit(self, node: ast.Syntax, scope: Scope) -> None:
        match node:
            case ast.Name():
                self._mention(node, scope.find(node.name))
            case ast.Field():
                self._visit(node.base, scope)
                self.labels[node.field] = node
            case ast.Call():
                self._visit(node.callee, scope)
                for argument in node.arguments:
                    self._visit(argument.value, scope)
                    if argument.name:
                        self.labels[argument.name] = node
            case ast.Literal() | ast.FnDecl() | ast.DistDecl():
                pass
            case ast.Tilde(target=target, distribution=value) | ast.Let(target=target, value=value):
                self._definition(node, target, value, scope)
            case ast.Block():
                self._body(node, self._scope(node.span, scope))
            case ast.If():
                self._if(node, scope)
            case ast.For():
                if scope.is_frame:
                    self._arrays_ahead(node, scope)
                self._visit(node.body, self._clause(node.clause, node.span, scope))
            case ast.Comprehension():
                for clause in node.clauses:
                    scope = self._clause(clause, node.span, scope)
                self._visit(node.element, scope)
            case ast.Arm():
                self._visit(node.value, scope)
            case ast.Import(module=module):
                stem = PurePath(str(module.value)).stem if isinstance(module, ast.Literal) else ""
                name = module if isinstance(module, ast.Name) else ast.Name(module.span, stem)
                self._define(node.alias or name, "module", node, scope.names)
            case ast.TableDecl():
                self._define(node.name, "table", node, scope.names)
            case ast.DimDecl() | ast.ValueDecl() | ast.ParamDecl() | ast.Decide():
                for part in children(node)[1:]:
                    if isinstance(node, ast.ValueDecl | ast.ParamDecl) and part is node.type:
                        self._type(node.type, scope)
                    else:
                        self._visit(part, scope)
                self._define(node.name, _DECLARES[type(node)], node, scope.names)
            case _:
                for part in children(node):
                    self._visit(part, scope)

    def _clause(self, clause: ast.Clause, span: Span, scope: Scope) -> Scope:
        self._visit(clause.domain, scope)
        scope = self._scope(span, scope)
        self._define(clause.variable, "loop variable", clause, scope.names)
        if clause.condition:
            self._visit(clause.condition, scope)
        return scope

    def _definition(
        self, statement: ast.Tilde | ast.Let, target: ast.Expr, value: ast.Expr, scope: Scope
    ) -> None:
        if isinstance(target, ast.Index) and isinstance(target.base, ast.Name):
            self._target(target.base, statement, scope, scope.frame)
            for part in (*target.indices, value):
                self._visit(part, scope)
            return
        self._visit(value, scope)
        for part in target.items if isinstance(target, ast.Tuple) else (target,):
            if isinstance(part, ast.Name):
                self._target(part, statement, scope, scope)
            else:
                self._visit(part, scope)

    def _target(
        self, name: ast.Name, statement: ast.Tilde | ast.Let, scope: Scope, owner: Scope
    ) -> None:
        kind: Kind = "unknown" if isinstance(statement, ast.Tilde) else "value"
        known, outer = scope.find(name.name, in_frame=True), scope.find(name.name)
        if kind == "unknown" and outer and outer.kind == "data":
            known = outer
        if known is None:
            self._define(name, kind, statement, owner.names)
        elif name not in self.symbols:
            self._mention(name, known)
            if (
                owner.is_frame
                and known.kind in ("unknown", "value")
                and name is not statement.target
            ):
                known.definitions.append(statement)

    def _arrays_ahead(self, loop: ast.For, frame: Scope) -> None:
        """A loop may read an array that it defines further down."""
        locals_ = set()
        for node, _ in walk(loop):
            match node:
                case ast.Clause(variable=name) | ast.Let(target=ast.Name() as name):
                    locals_.add(name.name)
                case ast.Tilde() | ast.Let() if isinstance(node.target, ast.Index):
                    array = node.target.base
                    if isinstance(array, ast.Name) and array.name not in locals_:
                        self._target(array, node, frame, frame)

    def _if(self, node: ast.If, scope: Scope) -> None:
        self._visit(node.condition, scope)
        then = self._scope(node.then.span, scope)
        self._body(node.then, then)
        if node.otherwise is None:
            return
        otherwise = self._scope(node.otherwise.span, scope)
        if isinstance(node.otherwise, ast.If):
            self._if(node.otherwise, otherwise)
        else:
            self._body(node.otherwise, otherwise)
        if _returns(node.then) or _returns(node.otherwise):
            scope.names |= (otherwise if _returns(node.then) else then).names
            return
        for name, symbol in then.names.items():
            if twin := otherwise.names.get(name):
                symbol.definitions += twin.definitions
                symbol.mentions += twin.mentions
                self.symbols |= dict.fromkeys(twin.mentions, symbol)
                scope.names[name] = otherwise.names[name] = symbol


def _is_new(axis: ast.Name, scope: Scope) -> bool:
    return axis.name not in ("pi", "inf") and scope.find(axis.name) is None


def _returns(branch: ast.Block | ast.If) -> bool:
    return isinstance(branch, ast.Block) and any(
        isinstance(statement, ast.Return) for statement in branch.statements
    )
