"""The rules that a program must keep after every pass."""

from collections.abc import Iterator

from ppl.ir.arrays import PARALLEL, parts
from ppl.ir.nodes import BOOL, INT, REAL, UPDATE, Node, Type, postorder
from ppl.ir.primitives import PRIMITIVES, ROUTINES
from ppl.ir.program import Program

# For each signature of a primitive, the pairs of the type that it takes and the type that it gives.
_TYPINGS = {
    "real": {(REAL, REAL)},
    "number": {(REAL, REAL), (INT, INT)},
    "compare": {(REAL, BOOL), (INT, BOOL)},
    "logic": {(BOOL, BOOL)},
    "int": {(INT, INT)},
}


def verify(program: Program) -> list[str]:
    faults = [f"{root} has free indices" for root in program.roots if root.free]
    if program.result.type is not REAL or program.result.shape:
        faults.append("the result is not a real scalar")
    for node in postorder(program.roots):
        faults += [f"{node} {fault}" for fault in _faults(node)]
        if node.op == "input" and node.attr.role == "argument" and node not in program.arguments:
            faults.append(f"{node} is not among the arguments")
    return faults


def _faults(node: Node) -> Iterator[str]:
    args = node.args
    if any(size.type is not INT or size.shape for size in node.shape):
        yield "has a size that is not an int"
    if node.op in PRIMITIVES:
        if any(arg.shape or arg.type is not args[0].type for arg in args):
            yield "mixes types, or takes an array"
        elif (args[0].type, node.type) not in _TYPINGS[PRIMITIVES[node.op].signature]:
            yield "has the wrong types"
    elif node.op in ("read", "open_size"):
        yield "refers to a variable of the model"
    elif node.op in ("select", "within", "clamp", "checked"):
        wanted = [BOOL, node.type, node.type] if node.op == "select" else [INT, INT]
        if [arg.type for arg in args] != wanted or any(arg.shape for arg in args):
            yield "has the wrong types"
    elif node.op == "routine":
        if [len(arg.shape) for arg in args] != list(map(len, ROUTINES[node.attr].inputs)):
            yield "takes an array of the wrong rank"
    elif node.op == "get" and (
        len(args) - 1 != len(args[0].shape) or any(at.type is not INT for at in args[1:])
    ):
        yield "needs one int for each axis"
    elif node.op == "reduce" and (args[0].op != "index" or args[1].shape or node.type is UPDATE):
        yield "needs an index and a scalar"
    elif node.op == "array":
        yield from _update_faults(args[0], ((node.type, len(node.shape)),), ordered=False)
    elif node.op == "recurrence":
        yield from _update_faults(args[1], node.attr, ordered=True)


def _update_faults(
    update: Node, layout: tuple[tuple[Type, int], ...], ordered: bool
) -> Iterator[str]:
    for part in parts(update):
        if part.op == "for" and (part.attr != PARALLEL) == ordered:
            yield from _update_faults(part.args[1], layout, ordered)
        elif part.op == "step" and ordered:
            yield from _update_faults(part.args[1], layout, ordered=False)
        elif part.op != "put" or ordered:
            yield f"holds a misplaced {part.op}"
        elif part.attr >= len(layout):
            yield "holds a put to no such array"
        else:
            type, rank = layout[part.attr]
            if [arg.type for arg in part.args] != [INT if type is BOOL else type, *[INT] * rank]:
                yield "holds a put of the wrong type or rank"
