"""Refusing arrays and loops that are too large ever to be run, before anything tries to."""

import functools
import math
import os
from collections.abc import Iterable

from ppl import ir
from ppl.analysis.overflow import IntegerBounds
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.ir import Node
from ppl.ir.model import expressions

# One pass over this many takes hours, and native code cannot be interrupted within it.
MAX_ITERATIONS = 10**13
# NumPy allows 64, and its broadcasting 32. Draws add two.
MAX_AXES = 24
# The least that any method keeps for an element of an unknown or of a reported value.
_BYTES_EACH = 64
_MOST_ELEMENTS = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_EACH


def refuse_vast(problem: Problem) -> None:
    bounds, is_fixed = IntegerBounds(problem.inputs.extremes), problem.dependence.is_fixed
    reports = [r for r in problem.model.reports if r.asked or not is_fixed(r.element)]

    @functools.cache
    def largest(size: Node) -> int:
        loops = sorted(size.free, key=lambda index: len(index.free))
        if not all(is_fixed(node) and node.op != "state" for node in (size, *loops)):
            return 1
        return max(problem.whole_numbers([ir.reduce_over("max", loops, size)])[0], 1)

    def count(sizes: Iterable[Node], limit: float) -> int:
        """Their product if it is over the limit, and else 0. The bounds mostly spare the work."""
        sizes = list(sizes)
        if math.prod(max(bounds(size).high, 1) for size in sizes) <= limit:
            return 0
        product = math.prod(map(largest, sizes))
        return product if product > limit else 0

    evaluated: list[tuple[Span, list[Node]]] = [
        *((s.span, expressions(s)) for s in problem.model.statements),
        *((report.span, [*report.indices, report.element]) for report in reports),
    ]
    seen: set[Node] = set()
    for span, roots in evaluated:
        # Inner loops come first, since a size may be the result of one.
        for node in ir.postorder(roots, lambda node: () if node in seen else node.args):
            seen.add(node)
            nest = [i.args[0] for i in node.free if i.op == "index" and not i.args[0].free]
            own = [node.args[0]] if node.op == "index" else []
            if turns := count(own, MAX_ITERATIONS) or count(nest, MAX_ITERATIONS):
                message = f"this takes {turns:,} iterations; the limit is {MAX_ITERATIONS:,}"
                hint = "look for a range that is too long, or for nested loops over large sizes"
                raise PplError(Diagnostic("E0411", message, span, hint))
    arrays = [
        *((v.name, v.span, v.shape) for v in problem.model.unknowns),
        *((r.name, r.span, tuple(map(ir.size_of, r.indices))) for r in reports),
    ]
    for name, span, shape in arrays:
        if len(shape) > MAX_AXES:
            message = f"`{name}` has {len(shape)} axes; the limit is {MAX_AXES}"
            raise PplError(Diagnostic("E0411", message, span))
        if elements := count((size for size in shape if not size.free), _MOST_ELEMENTS):
            message = f"`{name}` has {elements:,} elements, which do not fit in memory"
            hint = "look for an array over two large dimensions"
            raise PplError(Diagnostic("E0411", message, span, hint))
