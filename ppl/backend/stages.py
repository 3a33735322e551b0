"""Which long loops are cut into parts, so that spare cores can share them.

The cuts depend on the sizes alone and the parts' totals are added in order, so the result is the
same whoever runs them. Loops over the same rows go together, a tile at a time, and find in the
cache what the loop before them read.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend.schedule import Fused, Write
from ppl.ir import Node
from ppl.ir.nodes import BINDERS

Step = Node | Write | Fused

# Scalar instructions in a part. Handing over less would gain little.
_PART_WORK = 1e5
_PART_COUNTS = (64, 8)
# The parts' own copies of arrays may have one element for this many instructions.
_WORK_FOR_A_COPY = 100


class Stage(NamedTuple):
    """Several rows may add to one element of a `copied` array, so each part has its own."""

    loops: list[Fused]
    parts: int
    copied: list[Node]


def parts_for(work: float, copied: float = 0, rows: float = math.inf) -> int:
    """Zero if the work is best done in one piece."""
    most = min(work / max(_PART_WORK, _WORK_FOR_A_COPY * copied), rows)
    return next((count for count in _PART_COUNTS if count <= most), 0)


def staged(
    steps: Sequence[Step], needs: Callable[[Step], Sequence[Node]], sizes: Sizes
) -> Iterator[Step | Stage]:
    """The same work. What lies between a stage's loops moves ahead of it, or else behind it."""
    while steps:
        stage, behind = None, _Behind()
        for step in steps:
            late = behind.needed_by(step, needs(step))
            wider = None if late else _joined(stage, step, needs(step), sizes)
            if wider:
                stage = wider
            elif late or (stage and not _results(stage.loops).isdisjoint(needs(step))):
                behind.add(step)
            else:
                yield step
        if stage:
            yield stage
        steps = behind.steps


class _Behind:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._results: set[Node] = set()
        self._unreserved: set[Node] = set()

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self._results |= _results([step])
        if isinstance(step, Node):
            self._unreserved.add(step)

    def needed_by(self, step: Step, needs: Sequence[Node]) -> bool:
        targets = (write.target for write in _writes([step]))
        return not (self._results.isdisjoint(needs) and self._unreserved.isdisjoint(targets))


def _writes(steps: Sequence[Step]) -> list[Write]:
    loops = [write for step in steps if isinstance(step, Fused) for write in step.writes]
    return [*loops, *(step for step in steps if isinstance(step, Write))]


def _results(steps: Sequence[Step]) -> set[Node]:
    found = {step for step in steps if isinstance(step, Node)}
    found.update(node for step in steps if isinstance(step, Fused) for node in step.reductions)
    return found | {write.target for write in _writes(steps)}


def _joined(stage: Stage | None, step: Step, needs: Sequence[Node], sizes: Sizes) -> Stage | None:
    earlier = stage.loops if stage else []
    if not isinstance(step, Fused) or (earlier and step.variable is not earlier[0].variable):
        return None
    index, loops = step.variable, [*earlier, step]
    inside = _inside(loops)
    work = sum(sizes.cost(node) for node in inside)
    if not parts_for(work) or any(n.op in BINDERS and n.args[0] is index for n in inside):
        return None
    axes = _row_axes(_writes(loops), index)
    copied = [target for target, own in axes.items() if not own]
    if any(target.type is ir.BOOL or ir.dense_form(target) for target in copied):
        return None
    for result in _results(earlier).intersection(needs):
        own = axes.get(result, set())
        for node in (node for node in _inside([step]) if result in node.args):
            if node.op != "get" or not any(node.args[1 + axis] is index for axis in own):
                return None
        if not own:
            return None
    elements = sum(sizes.elements(target.shape) for target in copied)
    parts = parts_for(work, elements, sizes.iterations([index]))
    return Stage(loops, parts, copied) if parts >= (stage.parts if stage else 1) else None


def _inside(loops: Sequence[Fused]) -> list[Node]:
    """All that the loops compute at each turn."""
    roots = [node.args[1] for loop in loops for node in loop.reductions]
    roots += [write.update.args[1] for write in _writes(loops)]
    return [n for n in ir.postorder(roots, lambda n: n.args if n.free else ()) if n.free]


def _row_axes(writes: Sequence[Write], index: Node) -> dict[Node, set[int]]:
    """For each array, the axes along which every turn writes only at its own index."""
    axes: dict[Node, set[int]] = {}
    for update, target in writes:
        own = axes.setdefault(target, set(range(len(target.shape))))
        while update.op == "for":
            update = update.args[1]
        own &= {k for k, at in enumerate(update.args[1:]) if at is index and update.op == "put"}
    return axes
