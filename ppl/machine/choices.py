"""The values of a discrete draw and their probabilities, a window of them at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.faults import NO_FAULT, Faults
from ppl.ir import Node
from ppl.ir.model import Draw, Observation
from ppl.machine.cells import Cells

_WINDOW = 32
# Below this, the mass that is left is lost in rounding, and the last value stands for it.
_ROUNDING = 1e-12


class Window(NamedTuple):
    """The outputs are the log probabilities, the first value, and the log mass of later values.

    If there can be later ones, two more follow, which `start` sets first: where the next window
    begins, and the mass from there on.
    """

    start: Sequence[Node]
    outputs: Sequence[Node]
    fault: Node


def why_not_listed(draw: Draw | Observation) -> str | None:
    support = draw.law.support
    if support.type is ir.REAL:
        return "it is continuous"
    if support.axes:
        return "it is a whole array"
    return "its values have no lowest" if support.low is ir.MINUS_INF else None


def window(
    draw: Draw, allowed: Node, cells: Cells, faults: Faults, following: Node, left: Node
) -> Window:
    """A value that is not `allowed` is never tried, unless testing it is itself a fault."""
    support = draw.law.support
    low = ir.convert(support.low, ir.INT)
    high = (
        ir.const(ir.LARGEST_INT // 2)
        if support.high is ir.INF
        else ir.convert(support.high, ir.INT)
    )
    count = ir.add(ir.sub(high, low), 1)
    is_whole = bool(support.dimension) or (count.op == "const" and count.attr <= 4 * _WINDOW)
    first = low if is_whole else following
    size = count if is_whole else ir.minimum(ir.add(ir.sub(high, first), 1), _WINDOW)
    own = draw.variable.read(draw.at)

    def at(case: Node, logpdf: Node, read: Node) -> Node:
        return ir.replace(logpdf, {read: ir.convert(ir.add(first, case), own.type)})

    case = ir.fresh_index(size)
    fault = ir.reduce("min", case, faults.of([at(case, draw.law.logpdf, own)]))
    case = cells.resolved(case)
    table = ir.tabulate([case], at(case, cells.resolved(draw.law.logpdf), cells.resolved(own)))
    if (own_fault := faults.of([allowed])) is not NO_FAULT:
        allowed = ir.or_(allowed, ir.ne(own_fault, NO_FAULT))
    is_tried = at(case, cells.resolved(allowed), cells.resolved(own))
    tried = ir.tabulate([case], ir.select(is_tried, ir.get(table, case), ir.MINUS_INF))
    if is_whole:
        return Window((), [tried, first, ir.MINUS_INF], fault)
    size, end = ir.size_of(case), ir.add(first, _WINDOW)
    left = ir.sub(left, ir.reduce("add", case, ir.exp(ir.get(table, case))))
    last = ir.get(table, ir.clamp(ir.sub(size, 1), size))
    rest = ir.select(ir.lt(_ROUNDING, left), ir.log(left), ir.add(last, ir.log(_WINDOW)))
    outputs = [tried, first, ir.frozen(ir.select(ir.le(end, high), rest, ir.MINUS_INF))]
    return Window([low, ir.const(1.0)], [*outputs, end, ir.frozen(left)], fault)
