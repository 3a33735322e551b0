"""Shortening the path from one step of a recurrence to the next."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.ir import Node

# What a step may apply to an element, and the operation that this undoes.
_UNDOES = {"square": "sqrt", "log": "exp"}


def carry_cheaper_values(program: ir.Program) -> ir.Program:
    """Where the steps only ever square an array of roots, they carry the squares, and the roots
    are taken afterwards on vector lanes. Likewise for the logs of exponentials."""

    def rule(node: Node) -> Node | None:
        if node.op != "part" or len(node.args[0].attr) != 1 or node.type is not ir.REAL:
            return None
        state = ir.fresh_state(varies=node.args[0].args[0].varies)
        update = ir.substitute(node.args[0].args[1], {node.args[0].args[0]: state})
        inside = ir.postorder([update], lambda n: n.args if state in n.free else ())
        uses = {n.op for n in inside if any(_is_own_element(arg, state) for arg in n.args)}
        values = [put.args[0] for put in ir.postorder([update], _updates) if put.op == "put"]
        if len(uses) != 1 or (use := uses.pop()) not in _UNDOES:
            return None
        # A zero may stand for an element that another statement defines.
        if any(ir.is_const(side, 0) for value in values for side in _sides(value)):
            return None
        if not any(side.op == _UNDOES[use] for value in values for side in _sides(value)):
            return None

        def applied(value: Node) -> Node:
            if value.op == "select":
                return ir.select(value.args[0], applied(value.args[1]), applied(value.args[2]))
            return value.args[0] if value.op == _UNDOES[use] else ir.apply(use, value)

        # An element that is defined as 0 has no update, and its log is not 0.
        marks = _in_parallel(_with_values(update, lambda _: ir.const(1.0)))
        written = ir.array(ir.REAL, node.shape, marks)
        if use == "log" and written.free:
            return None

        def stored(array: Node, at: Sequence[Node]) -> Node:
            is_written = ir.ne(ir.get(written, *at), 0) if use == "log" else ir.TRUE
            return ir.select(is_written, ir.get(array, *at), ir.MINUS_INF)

        # Under another name for now, lest the square of a square be dropped too.
        marked = ir.fresh_state(varies=state.varies)

        def carried(found: Node) -> Node | None:
            if found.op != use or not _is_own_element(found.args[0], state):
                return None
            return stored(ir.view(marked, 0, ir.REAL, node.shape), found.args[0].args[1:])

        original, update = update, ir.Rewriter(carried)(update)
        if any(n.op == "view" and n.args[0] is state for n in ir.postorder([update])):
            return None
        update = ir.substitute(update, {marked: state})
        whole = ir.part(
            ir.recurrence(state, _with_values(update, applied), [(ir.REAL, node.shape)]), 0
        )
        done = ir.Rewriter(lambda n: whole if n.op == "view" and n.args[0] is state else None)
        at = [ir.fresh_index(size) for size in node.shape]
        element = ir.apply(_UNDOES[use], stored(whole, at))
        if all(_is_plainly_positive(side, use) for value in values for side in _sides(value)):
            return ir.tabulate(at, element)
        if use == "square" and all(value.op == "sqrt" or not value.varies for value in values):
            signs = ir.array(ir.REAL, node.shape, _in_parallel(_with_values(original, _sign)))
            if not signs.varies:
                return ir.tabulate(at, ir.mul(ir.get(signs, *at), element))
        return ir.array(ir.REAL, node.shape, done(_in_parallel(update)))

    return program.with_roots(ir.rewrite(program.roots, rule))


def _sign(value: Node) -> Node:
    return ir.const(1.0) if value.op == "sqrt" else ir.select(ir.lt(value, 0), -1.0, 1.0)


def _is_plainly_positive(value: Node, use: str) -> bool:
    return value.op == _UNDOES[use] or (value.op == "const" and value.attr > 0)


def _is_own_element(node: Node, state: Node) -> bool:
    return node.op == "get" and node.args[0].op == "view" and node.args[0].args[0] is state


def _sides(value: Node) -> list[Node]:
    return [*_sides(value.args[1]), *_sides(value.args[2])] if value.op == "select" else [value]


def _updates(update: Node) -> tuple[Node, ...]:
    return update.args if update.op == "all" else () if update.op == "put" else update.args[1:]


def _with_values(update: Node, change: Callable[[Node], Node]) -> Node:
    if update.op == "put":
        return ir.put(change(update.args[0]), update.args[1:])
    if update.op == "all":
        return ir.together([_with_values(part, change) for part in update.args])
    return ir.rebuild(update, [update.args[0], _with_values(update.args[1], change)])


def _in_parallel(update: Node) -> Node:
    if update.op == "all":
        return ir.together([_in_parallel(part) for part in update.args])
    return (
        update.args[1]
        if update.op == "step"
        else ir.loop(update.args[0], _in_parallel(update.args[1]))
    )
