"""Replaces reads of variables by the expressions, arrays and recurrences that define them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from ppl import ir
from ppl.analysis.dependence import Dependence, cycles, parents, reachable, variables_read
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import Assignment, Draw, Loop, Statement, Variable, expressions

Reader = Callable[[Sequence[Node]], Node]


class Resolver:
    """`assignments_for` says how a draw gets its value: from coordinates, say, or at random.
    `formulas` give whole variables instead. Reads of the variables that are `kept` stay.
    `arrange` may put other assignments in place of a recurrence's, to change their order."""

    def __init__(
        self,
        assignments_for: Callable[[Draw], Sequence[Assignment]],
        formulas: Mapping[Variable, Reader] | None = None,
        kept: Callable[[Variable], bool] = lambda variable: False,
        arrange: Callable[[list[Assignment]], list[Assignment]] = list,
    ) -> None:
        self._assignments_for, self._formulas = assignments_for, formulas or {}
        self._is_kept, self._arrange = kept, arrange
        self._assignments: dict[Variable, list[Assignment]] = {}
        self._readers: dict[Variable, Reader] = {}
        self._sizes: dict[Node, Node | None] = {}
        self._rewriter = ir.Rewriter(self._rule)

    def __call__(self, node: Node) -> Node:
        return self._rewriter(node)

    def _rule(self, node: Node) -> Node | None:
        if node.op == "open_size":
            return self._size(node)
        if node.op != "read" or self._is_kept(node.attr):
            return None
        for component in cycles([node.attr], self._unresolved_inputs):
            if component[0] not in self._readers:
                self._resolve(component)
        return self._readers[node.attr](node.args)

    def _assignments_of(self, variable: Variable) -> list[Assignment]:
        if variable not in self._assignments and variable in self._formulas:
            at = tuple(ir.fresh_index(size) for size in variable.shape)
            value = ir.convert(self._formulas[variable](at), variable.type)
            whole = Assignment(variable.span, (), ir.TRUE, variable, at, at, value)
            self._assignments[variable] = [whole]
        elif variable not in self._assignments:
            self._assignments[variable] = [
                assignment
                for d in variable.definitions
                for assignment in ([d] if isinstance(d, Assignment) else self._assignments_for(d))
            ]
        return self._assignments[variable]

    def _unresolved_inputs(self, variable: Variable) -> list[Variable]:
        if variable in self._readers:
            return []
        nodes = (node for a in self._assignments_of(variable) for node in expressions(a))
        return [v for v in variables_read(nodes) if v not in self._readers and not self._is_kept(v)]

    def _size(self, placeholder: Node) -> Node:
        variable, axis = placeholder.attr
        if placeholder not in self._sizes:
            self._sizes[placeholder] = None
            reaches = [self._reach(d, d.at[axis]) for d in variable.definitions]
            self._sizes[placeholder] = ir.combine("max", reaches, 0)
        if (size := self._sizes[placeholder]) is None:
            message = f"the length of `{variable.name}` is used to say which elements it has"
            raise PplError(Diagnostic("E0406", message, variable.span))
        return size

    def _reach(self, definition: Assignment | Draw, position: Node) -> Node:
        """One more than the largest position that a definition writes."""
        end = ir.add(self(position.args[0] if position.op in ("checked", "clamp") else position), 1)
        indices = [self(index) for index in definition.indices]
        # Only tests that can be made before the array exists may shorten it.
        guard = ir.conjunction(
            self(test)
            for test in ir.conjuncts(Dependence().split(definition.guard)[0])
            if definition.variable not in reachable(variables_read([test]), parents)
        )
        terms = ir.linear(end)
        if guard is ir.TRUE and all(atom in indices or not atom.free for atom in terms):
            last = {
                i: ir.sub(ir.size_of(i), 1) if terms.get(i, 0) > 0 else ir.ZERO for i in indices
            }
            if not (furthest := ir.from_linear(ir.linear(ir.substitute(end, last)))).free:
                return furthest
        return ir.maximum(ir.reduce_over("max", indices, ir.masked(guard, end)), 0)

    def _resolve(self, component: list[Variable]) -> None:
        variable = component[0]
        if len(component) > 1 or variable in self._unresolved_inputs(variable):
            self._resolve_recurrence(component)
            return
        shape = [self(size) for size in variable.shape]
        assignments = self._assignments_of(variable)
        if not (reader := self._inlined(shape, assignments)):
            updates = (
                ir.loop_over([self(index) for index in a.indices], _put(a, self, 0))
                for a in assignments
            )
            reader = _reader(ir.array(variable.type, shape, ir.together(updates)))
        self._readers[variable] = reader

    def _inlined(self, shape: list[Node], assignments: list[Assignment]) -> Reader | None:
        """A variable that is one formula of its position needs no array, and hides no algebra."""
        positions = [ir.fresh_index(size) for size in shape]
        value = None
        for assignment in reversed(assignments):
            at = [self(position) for position in assignment.at]
            indices = [self(index) for index in (*assignment.indices, *assignment.elements)]
            if len(at) != len(indices) or set(at) != set(indices):
                return None
            if [ir.size_of(index) for index in at] != shape:
                return None
            renaming = dict(zip(at, positions, strict=True))
            own = ir.substitute(self(assignment.value), renaming)
            value = ir.select(ir.substitute(self(assignment.guard), renaming), own, value or own)
        if (formula := value) is None:
            return None
        return lambda at: ir.substitute(formula, dict(zip(positions, at, strict=True)))

    def _resolve_recurrence(self, component: list[Variable]) -> None:
        state = ir.fresh_state()
        arrays = [(v.type, [self(size) for size in v.shape]) for v in component]
        slots = {variable: slot for slot, variable in enumerate(component)}

        def rule(node: Node) -> Node | None:
            if node.op == "read" and node.attr in slots:
                slot = slots[node.attr]
                return _reader(_view(state, slot, *arrays[slot]))(node.args)
            return self._rule(node)

        inner = ir.Rewriter(rule)
        assignments = self._arrange([a for v in component for a in self._assignments_of(v)])
        steps = {
            a: ir.step(state, _put(a, inner, slots[a.variable], padded=True)) for a in assignments
        }
        padded = [(type, shape or [ir.ONE]) for type, shape in arrays]
        whole = ir.recurrence(state, in_order(steps, self), padded)
        for variable, slot in slots.items():
            self._readers[variable] = _reader(ir.part(whole, slot))


def _view(state: Node, slot: int, type: ir.Type, shape: list[Node]) -> Node:
    return ir.view(state, slot, type, shape or [ir.ONE])


def _reader(array: Node) -> Reader:
    """A scalar within a recurrence is an array of one."""
    return lambda at: ir.get(array, *(at or [ir.ZERO] * len(array.shape)))


def _put(
    assignment: Assignment, resolve: Callable[[Node], Node], slot: int, padded: bool = False
) -> Node:
    value = ir.masked(resolve(assignment.guard), resolve(assignment.value))
    at = [resolve(position) for position in assignment.at] or [ir.ZERO] * padded
    return ir.loop_over([resolve(index) for index in assignment.elements], ir.put(value, at, slot))


def in_order(steps: Mapping[Any, Node], resolve: Callable[[Node], Node]) -> Node:
    """The steps of statements, under their shared loops, as the text orders them."""

    def nested(statements: list[Statement], depth: int) -> Node:
        def loop_at_depth(statement: Statement) -> Loop | None:
            return statement.loops[depth] if depth < len(statement.loops) else None

        updates = []
        for loop, members in groupby(statements, loop_at_depth):
            if loop:
                updates.append(
                    ir.loop(resolve(loop.index), nested(list(members), depth + 1), ir.UP)
                )
            else:
                updates += [steps[member] for member in members]
        return ir.together(updates)

    return nested(sorted(steps, key=lambda statement: statement.order), 0)
