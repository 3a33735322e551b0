"""Shortening the path from one step of a recurrence to the next."""

from collections.abc import Callable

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
        if any(value.op == "select" and ir.is_const(value.args[2], 0) for value in values):
            return None
        if not any(side.op == _UNDOES[use] for value in values for side in _sides(value)):
            return None

        def applied(value: Node) -> Node:
            if value.op == "select":
                return ir.select(value.args[0], applied(value.args[1]), applied(value.args[2]))
            return value.args[0] if value.op == _UNDOES[use] else ir.apply(use, value)

        def carried(node: Node) -> Node | None:
            return node.args[0] if node.op == use and _is_own_element(node.args[0], state) else None

        original, update = update, ir.Rewriter(carried)(update)
        whole = ir.part(
            ir.recurrence(state, _with_values(update, applied), [(ir.REAL, node.shape)]), 0
        )
        done = ir.Rewriter(lambda n: whole if n.op == "view" and n.args[0] is state else None)
        at = [ir.fresh_index(size) for size in node.shape]
        element = ir.apply(_UNDOES[use], ir.get(whole, *at))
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
