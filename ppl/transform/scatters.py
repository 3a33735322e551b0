"""Scattered additions at places that the data fixes, turned into the runtime's sums by key."""

from collections.abc import Sequence

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.ir import Node
from ppl.transform.joint import split_guard

_FEWEST_PAIRS = 64
# The room that runtime/sparse.py needs for its sections and their classes.
_HEADER = 400


def gather_scatters(program: ir.Program, sizes: Sizes) -> ir.Program:
    def rule(node: Node) -> Node | None:
        if node.op != "array" or node.type is not ir.REAL or not node.varies or node.free:
            return None
        kept, sums = [], []
        for part in ir.parts(node.args[0]):
            if _is_scatter(part) and sizes.iterations(part.args[:1]) >= _FEWEST_PAIRS:
                sums.append(_sum_by_key(part, node.shape, sizes))
            else:
                kept.append(part)
        if not sums:
            return None
        if not kept and len(sums) == len(node.shape) == 1:
            return sums[0]
        at = [ir.fresh_index(size) for size in node.shape]
        total = ir.total(ir.get(each, ir.flat_position(at, node.shape)) for each in sums)
        return ir.array(
            ir.REAL, node.shape, ir.together([ir.loop_over(at, ir.put(total, at)), *kept])
        )

    return program.with_roots(ir.rewrite(program.roots, rule))


def _is_scatter(update: Node) -> bool:
    if update.op != "for" or update.args[1].op != "put" or update.args[0].varies:
        return False
    index, (value, *at) = update.args[0], update.args[1].args
    # Plain arithmetic on the index reaches each place once, and needs no plan.
    is_looked_up = any(
        atom.op != "index" and index in atom.free for p in at for atom in ir.linear(p)
    )
    return value.varies and is_looked_up and not any(position.varies for position in at)


def _table(index: Node, value: Node, sizes: Sizes) -> tuple[Node, Node]:
    """An array that holds each iteration's value, and where."""
    inner = ir.postorder([value], lambda n: n.args if n.varies and index in n.free else ())
    reads = [n for n in inner if n.op == "get" and n.varies and index in n.free]
    if reads and not reads[0].args[0].free and not any(p.varies for p in reads[0].args[1:]):
        table, *at = reads[0].args
        cell = [ir.fresh_index(size) for size in table.shape]
        each = ir.replace(value, {reads[0]: ir.get(table, *cell)})
        is_shorter = value is reads[0] or sizes.iterations(cell) < sizes.iterations([index])
        if index not in each.free and is_shorter:
            return ir.tabulate(cell, each), ir.flat_position(at, table.shape)
    return ir.tabulate([index], value), index


def _sum_by_key(update: Node, shape: Sequence[Node], sizes: Sizes) -> Node:
    index, (value, *at) = update.args[0], update.args[1].args
    target = ir.flat_position(at, shape)
    while value.op == "select" and ir.is_const(value.args[2], 0):
        fixed, moving = split_guard(value.args[0])
        if fixed is ir.TRUE:
            break
        target, value = ir.select(fixed, target, -1), ir.masked(moving, value.args[1])
    values, source = _table(index, value, sizes)
    pairs, count = ir.maximum(ir.size_of(index), 0), ir.element_count(shape)
    # Where an array is empty its positions are stand-ins, which must not be written.
    target = ir.select(ir.lt(target, count), target, -1)
    room = ir.add(ir.add(ir.apply("floordiv", pairs, 2), ir.mul(2, count)), _HEADER)
    inputs = ir.tabulate([index], source), ir.tabulate([index], target), pairs, count
    plan = ir.solve("sparse", "plan", room, ir.add(ir.mul(3, count), _HEADER), *inputs)
    return ir.solve(
        "sparse", "gather", shape[0] if len(shape) == 1 else count, ir.ONE, plan, values
    )
