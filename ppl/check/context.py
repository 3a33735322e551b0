"""The state of one check: where it stands in the program, and what it has found so far."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from ppl import ir
from ppl.check.values import POISON, AlreadyReported, Indexed, Mistake, Value
from ppl.diagnostics import Diagnostic, Source, Span, show_number
from ppl.ir import Node
from ppl.ir.model import (
    Axis,
    Check,
    Loop,
    QuotedLabel,
    Requirement,
    Statement,
    Statistic,
    Variable,
)
from ppl.ir.procedures import Parameter
from ppl.ir.schema import Dimension, Schema
from ppl.syntax import ast

if TYPE_CHECKING:
    from ppl.check.recursion import Instance

MAX_STEPS = 500_000
MAX_ERRORS = 50

_T = TypeVar("_T")

# An array that is defined by element: its file, its name, and the calls that lead to it.
Site = tuple[Source, str, tuple[Span | None, ...]]


class Lessons:
    """What later definitions of an array say that its first did not: its type, and its axes.
    Also, which functions turn out to recurse too far to be written out."""

    def __init__(self) -> None:
        self.types: dict[Site, ir.Type] = {}
        self.axes: dict[tuple[Site, int], str] = {}
        self.recursive: set[Span] = set()

    def settle(self, check: Callable[[], _T]) -> _T:
        """Repeats a check until it learns nothing new."""
        while True:
            before = dict(self.types), dict(self.axes), set(self.recursive)
            result = check()
            if before == (self.types, self.axes, self.recursive):
                return result


class Key(NamedTuple):
    """An index on the left of a definition."""

    value: Value
    written: ast.Expr


class Element(NamedTuple):
    """What one position of a variable holds."""

    type: ir.Type = ir.REAL
    dimension: Dimension | None = None
    axes: Sequence[Axis] = ()


class Running(NamedTuple):
    """A statement that is being checked, outside any loop of its frame."""

    block: ast.Block
    statement: ast.Statement
    path: Node


class Scope:
    """`drawn` holds its plain unknowns; `twin` is the scope of the `if` branch before this one."""

    def __init__(self, parent: Scope | None, twin: Scope | None = None) -> None:
        self.parent, self.twin = parent, twin
        self.names: dict[str, Value] = {}
        self.spans: dict[str, Span] = {}
        self.drawn: dict[str, Indexed] = {}
        self.twins_taken: set[str] = set()

    def chain(self, last: Scope | None = None) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = None if scope is last else scope.parent

    def find(self, name: str) -> Value | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope.names[name] if scope else None

    def visible(self) -> list[str]:
        return [name for scope in self.chain() for name in scope.names]


class Frame:
    """One call, or the file. `path` is the condition, since its start, of the code being checked.

    `label` prefixes the names of its unknowns, which are reported if the frame is `public`.
    """

    def __init__(self, scope: Scope, loops: tuple[Loop, ...], guard: Node) -> None:
        self.scope, self.loops, self.entry_guard = scope, loops, guard
        self.path = ir.TRUE
        self.exits: list[tuple[Node, Value]] = []
        self.declaration: ast.FnDecl | ast.DistDecl | None = None
        self.call: Span | None = None
        self.label = ""
        self.public = False
        # All the code that can mention its names, if that is known.
        self.text: Sequence[ast.Syntax] = ()
        self.running: list[Running] = []
        self.first_statement = 0
        # How its arrays were first defined, and the names that were indexed before that.
        self.arrays: dict[str, tuple[ast.Name, Sequence[Key], Element]] = {}
        self.indexed_early: set[str] = set()
        # The calls of its own function, under a condition, that have been written out.
        self.uncertain_calls = 0
        self.own_calls = 0


class Abandoned(Exception):
    """The model is past a limit, or the check has learned something that makes it start again."""


class Context(ABC):
    def __init__(self, lessons: Lessons) -> None:
        self.schema = Schema()
        self.diagnostics: list[Diagnostic] = []
        self.unsupported: list[Diagnostic] = []
        self.statements: list[Statement] = []
        self.labels: dict[str, QuotedLabel] = {}
        self.checks: list[Check] = []
        # Checks that need to know what each variable depends on.
        self.postponed: list[tuple[Span, Callable[[], Value]]] = []
        self.lessons = lessons
        self.quoted_axes: set[tuple[Site, int]] = set()
        # The file's arrays that exist only under a condition.
        self.conditional: dict[Variable, Node] = {}
        self.library_sources: set[Source] = set()
        self.prelude_sources: frozenset[Source] = frozenset()
        # Where each name is first defined in a source, for the hints of errors.
        self.definitions: dict[tuple[Source, str], Span] = {}
        # Why a name that both branches of an `if` define does not outlive it.
        self.clashes: dict[str, Mistake] = {}
        # A column may link to a table that is declared further down.
        self.tables_ahead: dict[str, Dimension] = {}
        self.broken_columns: set[str] = set()
        # The unknowns of calls that a `let` binds, by their dotted names.
        self.members: dict[str, Variable] = {}
        # For each `==` between values of a dimension, its size: a join needs it.
        self.key_counts: dict[Node, Node] = {}
        # Only inside a `check`.
        self.statistics: list[Statistic] | None = None
        # Only inside a distribution's `draw`: gives the key of the next random value.
        self.next_key: Callable[[], Node] | None = None
        # The name of the `let` whose value is the call about to be made.
        self.binding: tuple[ast.Expr, str, bool] | None = None
        # Whether this is code of a script, and the recursive functions that are being checked.
        self.in_order = False
        self.instances: list[Instance] = []
        self.parameters: list[Parameter] = []
        self.turn_scopes: list[tuple[Loop, Scope]] = []
        self.loops: tuple[Loop, ...] = ()
        self.prelude = Scope(None)
        self.scope = Scope(self.prelude)
        self.frames = [Frame(self.scope, (), ir.TRUE)]
        self.span: Span = Span(Source("", ""), 0, 0)
        self.site_numbers = itertools.count()
        self._steps = 0

    @abstractmethod
    def evaluate(self, expression: ast.Expr) -> Value:
        """Reports any mistake in the expression, and then gives POISON."""

    @abstractmethod
    def run_block(self, block: ast.Block, *, for_value: bool) -> Value:
        """Runs statements in the current scope."""

    @abstractmethod
    def run_import(self, statement: ast.Import) -> None:
        """Defines the module that the statement names."""

    def fork(self) -> Context:
        """A context for checking more code of the same model, with findings of its own."""
        other = type(self)(self.lessons)
        other.schema, other.labels, other.prelude = self.schema, self.labels, self.prelude
        other.library_sources, other.prelude_sources = self.library_sources, self.prelude_sources
        return other

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def guard(self) -> Node:
        return ir.and_(self.frame.entry_guard, self.frame.path)

    def attempt(self, span: Span, action: Callable[[], Value]) -> Value:
        self._steps += 1
        if self._steps > MAX_STEPS:
            message = f"the model is too large: it has over {MAX_STEPS:,} expressions once its "
            self.abandon(Mistake("E0217", message + "functions are written out"))
        outer, self.span = self.span, span
        try:
            return action()
        except Mistake as mistake:
            self.report(mistake)
        except AlreadyReported:
            pass
        finally:
            self.span = outer
        return POISON

    def user_span(self, span: Span | None = None) -> Span:
        """The span itself or, inside the standard library, the user's call that led there."""
        candidates = [span or self.span, self.span, *(f.call for f in reversed(self.frames))]
        own = (s for s in candidates if s and s.source not in self.library_sources)
        return next(own, self.span)

    def report(self, mistake: Mistake) -> None:
        found = Diagnostic(
            mistake.code, mistake.message, self.user_span(mistake.span), mistake.hint
        )
        if found not in self.diagnostics:
            self.diagnostics.append(found)
        if len(self.diagnostics) > 4 * MAX_ERRORS:
            raise Abandoned

    def abandon(self, mistake: Mistake) -> NoReturn:
        self.report(mistake)
        raise Abandoned

    def postpone_support(self, what: str, hint: str | None = None) -> None:
        message = f"pplc cannot yet run a model with {what}"
        self.unsupported.append(Diagnostic("E0501", message, self.user_span(), hint))

    def define(self, name: ast.Name, value: Value, scope: Scope | None = None) -> None:
        if name.name == "_":
            return
        for outer in self.scope.chain(self.frame.scope):
            if name.name in outer.names:
                where = (
                    f" on line {outer.spans[name.name].line}" if name.name in outer.spans else ""
                )
                message = f"`{name.name}` is already defined{where}"
                hint = "a name never changes; choose another"
                if outer is not self.scope and len(self.loops) > len(self.frame.loops):
                    hint += (
                        ", or accumulate with `sum(...)` or a recurrence such as `let x[t] = ...`"
                    )
                self.report(Mistake("E0202", message, hint, name.span))
                return
        scope = scope or self.scope
        scope.names[name.name], scope.spans[name.name] = value, name.span

    def publish(self, variable: Variable, exists: Node) -> None:
        """Lets a function's unknown be reported, unless some runs of the model lack it."""
        if not self.frame.declaration and exists is not ir.TRUE:
            self.conditional[variable] = exists
        elif self.frame.public and self.frame.declaration and exists is ir.TRUE:
            self.members[variable.name] = variable

    def require(
        self,
        condition: Node,
        code: str,
        message: str,
        shown: Node | None = None,
        span: Span | None = None,
        hint: str | None = None,
    ) -> Requirement | None:
        """States a condition on the current iteration. One that can never hold is an error now."""
        if condition is ir.TRUE:
            return None
        if condition is ir.FALSE and self.guard is ir.TRUE:
            text = show_number(shown.attr) if shown and shown.op == "const" else "not"
            raise Mistake(code, message.replace("{}", text, 1), hint, span)
        requirement = Requirement(
            self.user_span(span), self.loops, self.guard, condition, code, message, shown, hint
        )
        self.statements.append(requirement)
        return requirement

    @contextmanager
    def at(self, span: Span) -> Iterator[None]:
        """Gives this span to the mistakes that have none."""
        try:
            yield
        except Mistake as mistake:
            mistake.span = mistake.span or span
            raise

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that forgets all that the code checked from now on has done."""
        lists: list[list[Any]] = [self.diagnostics, self.unsupported, self.statements]
        lists += [self.postponed, self.checks, self.turn_scopes]
        tables: list[dict[str, Any]] = [self.members, self.frame.scope.names, self.frame.arrays]
        list_lengths, table_lengths = list(map(len, lists)), list(map(len, tables))

        def restore() -> None:
            for found, length in zip(lists, list_lengths, strict=True):
                del found[length:]
            for table, length in zip(tables, table_lengths, strict=True):
                while len(table) > length:
                    table.popitem()

        return restore

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    @contextmanager
    def assuming(self, condition: Node) -> Iterator[None]:
        """Afterwards, the path leaves out whatever returned in the meantime."""
        frame, outer, exits = self.frame, self.frame.path, len(self.frame.exits)
        frame.path = ir.and_(outer, condition)
        try:
            yield
        finally:
            returned = len(frame.exits) > exits
            frame.path = (
                ir.or_(ir.and_(outer, ir.not_(condition)), frame.path) if returned else outer
            )

    @contextmanager
    def looping(self, loops: Sequence[Loop]) -> Iterator[None]:
        for loop in loops:
            loop.entry = loop.entry or self.guard
        outer, self.loops = self.loops, (*self.loops, *loops)
        try:
            yield
        finally:
            self.loops = outer

    @contextmanager
    def calling(self, scope: Scope, declaration: ast.FnDecl | ast.DistDecl) -> Iterator[Frame]:
        frame = Frame(scope, self.loops, self.guard)
        frame.declaration, frame.call = declaration, self.span
        frame.text, frame.first_statement = [declaration.body], len(self.statements)
        frame.label = f"{self.frame.label}{declaration.name.name}()."
        self.frames.append(frame)
        try:
            with self.inside(scope):
                yield frame
        finally:
            self.frames.pop()


def loop_over(axis: Axis) -> Loop:
    index = ir.fresh_index(axis.size)
    return Loop(index, index, axis)
