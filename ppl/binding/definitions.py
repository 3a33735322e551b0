"""Tests that each element is defined once and in time, and each cell observed at most once."""

from collections.abc import Iterator, Sequence

from ppl import ir
from ppl.analysis import definedness
from ppl.analysis.dependence import cycles, parents
from ppl.analysis.faults import NO_FAULT, Faults
from ppl.binding.failures import Test, loops_over
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import (
    Assignment,
    Axis,
    Completeness,
    Draw,
    Observation,
    Statement,
    Variable,
    expressions,
)
from ppl.transform.resolve import in_order


def definition_tests(problem: Problem, observed: dict[str, list[Observation]]) -> Iterator[Test]:
    statements = problem.model.statements
    for key, observations in observed.items():
        yield from _observed_once(problem, key, observations)
    arrays = [s for s in statements if isinstance(s, Completeness)]
    for statement in arrays:
        if statement.variable.definitions:
            yield from _defined_once(problem, statement)
    for component in cycles([s.variable for s in arrays], parents):
        yield from defined_in_time(problem, component)


def _observed_once(problem: Problem, key: str, observations: list[Observation]) -> Iterator[Test]:
    """Two visits under conditions on unknowns may exclude each other, so one must be certain."""
    visits = definedness.placed_visits(observations, problem.dependence)
    certain = [visit for visit in visits if problem.dependence.is_fixed(visit.guard)]
    if not certain or (len(visits) == 1 and definedness.is_one_to_one(visits[0])):
        return
    shape = problem.source(key).shape
    at = [ir.fresh_index(size) for size in shape]

    def explain(*position: float) -> Diagnostic:
        place = problem.dataset.locate(key, tuple(map(int, position)))
        message = f"this cell of `{key}` is observed more than once"
        return Diagnostic(
            "E0407", message, observations[-1].span, "each cell has one distribution", place
        )

    failing = ir.and_(
        ir.lt(0, definedness.counter(certain, shape)(*at)),
        ir.lt(1, definedness.counter(definedness.possible(visits, problem.dependence), shape)(*at)),
    )
    yield Test(loops_over([Axis(size) for size in shape], at), failing, at, explain)


def _element(
    problem: Problem, variable: Variable, axes: Sequence[Axis], at: Sequence[float]
) -> str:
    names = [
        str(problem.labels(axis.dimension)[int(p)]) if axis.dimension else str(int(p))
        for axis, p in zip(axes, at, strict=True)
    ]
    return f"`{variable.name}[{','.join(names)}]`"


def _defined_once(problem: Problem, statement: Completeness) -> Iterator[Test]:
    variable, dependence = statement.variable, problem.dependence
    visits = definedness.merged([definedness.visit_of(d) for d in variable.definitions], dependence)
    entry, random_entry = dependence.split(statement.guard)
    given = set(ir.conjuncts(random_entry))
    visits = [
        v._replace(guard=ir.conjunction(t for t in ir.conjuncts(v.guard) if t not in given))
        for v in visits
    ]
    if not all(dependence.is_fixed(n) for v in visits for n in (v.guard, *v.at, *v.indices)):
        message = f"which elements of `{variable.name}` are defined depends on an unknown"
        raise PplError(
            Diagnostic("E0405", message, variable.span, "define the same elements in every branch")
        )
    resolve = problem.resolve_fixed
    resolved = [
        v._replace(indices=tuple(map(resolve, v.indices)), at=tuple(map(resolve, v.at)))
        for v in visits
    ]
    if definedness.reaches_each_once(resolved, [resolve(size) for size in variable.shape]):
        return
    axes = variable.axes[len(statement.at) :]
    at = [ir.fresh_index(axis.size) for axis in axes]
    count = definedness.counter(visits, variable.shape)(*statement.at, *at)

    def explain(times: float, *position: float) -> Diagnostic:
        how = f"is defined {int(times)} times" if times else "is never defined"
        message = f"{_element(problem, variable, axes, position)} {how}"
        hint = "each element needs exactly one definition"
        if not times and all(p.op == "checked" and not p.free for v in visits for p in v.at):
            hint += "; `x[3]` is one element, and `x[0..3]` is three"
        return Diagnostic("E0405", message, variable.span, hint)

    depth, needed = len(statement.loops), [entry]
    for axis, position in enumerate(at, len(statement.at)):
        if depth and variable.shape[axis].op == "open_size":
            end = definedness.reach(variable.definitions, axis, depth, statement.guard)
            needed.append(ir.lt(position, end))
    loops = [*statement.loops, *loops_over([Axis(axis.size) for axis in axes], at)]
    yield Test(loops, ir.conjunction([*needed, ir.ne(count, 1)]), [count, *at], explain)


def defined_in_time(problem: Problem, component: list[Variable]) -> Iterator[Test]:
    """Runs the statements of a recurrence in order, marking elements in place of computing them."""
    state, is_fixed = ir.fresh_state(), problem.dependence.is_fixed
    shapes = [variable.shape or (ir.ONE,) for variable in component]
    slots = {variable: slot for slot, variable in enumerate(component)}

    def undefined(read: Node) -> Node | None:
        if read.attr not in slots or not all(map(is_fixed, read.args)):
            return None
        marks = ir.view(state, slots[read.attr], ir.INT, shapes[slots[read.attr]])
        return ir.eq(ir.get(marks, *(read.args or [ir.ZERO])), 0)

    steps: dict[Statement, Node] = {}
    can_fail = False
    for variable in component:
        for definition in variable.definitions:
            early = _reads_early(definition, Faults({}, is_fixed, undefined))
            can_fail |= early is not ir.FALSE
            at, guard = definition.at or [ir.ZERO], problem.dependence.split(definition.guard)[0]
            puts = [
                ir.put(guard, at, slots[variable]),
                ir.put(early, at, slots[variable] + len(component)),
            ]
            steps[definition] = ir.together(
                ir.step(state, ir.loop_over(definition.elements, put)) for put in reversed(puts)
            )
    if not can_fail:
        return
    layout = [(ir.INT, shape) for shape in shapes] * 2
    whole = ir.recurrence(state, in_order(steps, lambda node: node), layout)
    for variable, slot in slots.items():
        at = [ir.fresh_index(size) for size in shapes[slot]]

        def explain(*position: float, variable: Variable = variable) -> Diagnostic:
            element = _element(problem, variable, variable.axes, position[: len(variable.axes)])
            message = f"the definition of {element} reads an element that is not yet defined"
            return Diagnostic(
                "E0406", message, variable.span, "an element may read only earlier ones"
            )

        failing = ir.lt(0, ir.get(ir.part(whole, slot + len(component)), *at))
        yield Test(loops_over([Axis(size) for size in shapes[slot]], at), failing, at, explain)


def _reads_early(definition: Assignment | Draw, faults: Faults) -> Node:
    """A density is a function of the element being drawn, which is no reading of it."""
    own = definition.at[: len(definition.at) - len(definition.elements)]
    evaluated = expressions(definition)[1:]
    if isinstance(definition, Draw):
        variable = definition.variable

        def drawn(node: Node) -> Node | None:
            is_own = node.op == "read" and node.attr is variable and node.args[: len(own)] == own
            return ir.input_("#drawn", node.type, role="argument") if is_own else None

        evaluated = ir.rewrite(evaluated, drawn)
    fault = faults.under(definition.guard, faults.of(evaluated))
    return ir.ne(fault, NO_FAULT)
