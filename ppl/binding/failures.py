"""Finding the first iteration in which a condition fails, and naming it in the user's terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats, Kernel
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, show_number
from ppl.ir import Node
from ppl.ir.model import Axis, Loop, Requirement, cell_source, data_cell, source_key
from ppl.transform.joint import holds


class Test(NamedTuple):
    """`explain` gets the values of `shown` in the first iteration in which `failing` holds."""

    loops: Sequence[Loop]
    failing: Node
    shown: Sequence[Node]
    explain: Callable[..., Diagnostic]


class Point(NamedTuple):
    """Values for the unknowns: rows of `arguments`, from which `resolve` computes them."""

    resolve: Callable[[Node], Node]
    arguments: tuple[Node, ...]
    rows: Floats
    compile: Callable[[ir.Program], Kernel]


def failures(
    problem: Problem, tests: Sequence[Test], point: Point | None = None
) -> list[Diagnostic]:
    point = point or Point(problem.resolve_fixed, (), np.empty((1, 0)), problem.kernel)
    verdicts = [point.resolve(ir.reduce_over("or", _indices(t.loops), t.failing)) for t in tests]
    open_tests = [(t, v) for t, v in zip(tests, verdicts, strict=True) if v is not ir.FALSE]
    if not open_tests:
        return []
    program = ir.Program(point.arguments, tuple(verdict for _, verdict in open_tests))
    failed = point.compile(program).run_each(point.rows)
    return [
        _explained(problem, test, point._replace(rows=point.rows[np.argmax(column)]))
        for (test, _), column in zip(open_tests, failed.T, strict=True)
        if column.any()
    ]


def loops_over(axes: Sequence[Axis], indices: Sequence[Node]) -> list[Loop]:
    return [Loop(index, index, axis) for axis, index in zip(axes, indices, strict=True)]


def _indices(loops: Sequence[Loop]) -> list[Node]:
    return [loop.index for loop in loops]


def _explained(problem: Problem, test: Test, point: Point) -> Diagnostic:
    indices = _indices(test.loops)
    found: dict[Node, Node] = {}
    for depth, index in enumerate(indices):
        fails = ir.reduce_over("or", indices[depth + 1 :], test.failing)
        first = ir.reduce("min", index, ir.select(fails, index, ir.LARGEST_INT))
        found[index] = ir.substitute(ir.clamp(first, ir.size_of(index)), found)
    places = [part for loop in test.loops for part in (loop.position, loop.value or loop.position)]
    wanted = [point.resolve(ir.substitute(node, found)) for node in (*places, *test.shown)]
    _, values = point.compile(ir.Program(point.arguments, tuple(wanted))).run(point.rows)
    diagnostic = test.explain(*values[len(places) :].tolist())
    where = [
        _iteration(problem, loop, *values[2 * k : 2 * k + 2]) for k, loop in enumerate(test.loops)
    ]
    return replace(diagnostic, place=diagnostic.place or "; ".join(filter(None, where)) or None)


def _iteration(problem: Problem, loop: Loop, position: float, value: float) -> str | None:
    dimension = loop.axis.dimension
    if dimension is None:
        return f"where {loop.name} = {show_number(value)}" if loop.name and loop.value else None
    if dimension.kind == "table":
        return problem.dataset.locate_row(dimension.name, int(position))
    return f"{dimension.name} {problem.labels(dimension)[int(position)]}"


def requirement_test(problem: Problem, requirement: Requirement, prefix: str = "") -> Test:
    shown = requirement.shown or ir.NAN
    cell = data_cell(shown)

    def explain(value: float, *at: float) -> Diagnostic:
        message = prefix + requirement.message.replace("{}", show_number(value), 1)
        place = problem.dataset.locate(source_key(cell), tuple(map(int, at))) if cell else None
        return Diagnostic(requirement.code, message, requirement.span, requirement.hint, place)

    at = cell_source(cell)[1] if cell else ()
    return Test(requirement.loops, ir.not_(holds(requirement)), [shown, *at], explain)
