"""Numbering the iterations of loops that are ragged or filtered."""

from collections.abc import Sequence

from ppl.ir import arrays, indices
from ppl.ir.nodes import INT, Node
from ppl.ir.scalars import ONE, TRUE, ZERO, add, combine, convert, masked, maximum, mul, sub


def is_rectangular(loops: Sequence[Node]) -> bool:
    return not any(indices.size_of(index).free for index in loops)


def running_totals(values: Node) -> Node:
    """The sums of the first 0, 1, ..., n values."""
    state, k = indices.fresh_state(), indices.fresh_index(values.shape[0])
    shape = (add(values.shape[0], 1),)
    so_far = arrays.get(arrays.view(state, 0, values.type, shape), k)
    step = arrays.step(state, arrays.put(add(so_far, arrays.get(values, k)), [add(k, 1)]))
    whole = arrays.recurrence(state, arrays.loop(k, step, arrays.UP), [(values.type, shape)])
    return arrays.part(whole, 0)


def numbering(loops: Sequence[Node], guard: Node = TRUE) -> tuple[Node, Node]:
    """The position of an iteration among those that pass the guard, and how many do."""
    position, count = ZERO, ONE
    for depth, index in enumerate(loops):
        size = maximum(indices.size_of(index), 0)
        if size.free:
            start, count = _starts(loops[:depth], position, count, size)
        else:
            start, count = mul(position, size), mul(count, size)
        position = indices.within(add(start, index), count)
    if guard is TRUE:
        return position, count
    start, count = _starts(loops, position, count, convert(guard, INT))
    return indices.clamp(start, count), count


def _starts(loops: Sequence[Node], position: Node, count: Node, size: Node) -> tuple[Node, Node]:
    sizes = arrays.array(INT, [count], arrays.loop_over(loops, arrays.put(size, [position])))
    totals = running_totals(sizes)
    return arrays.get(totals, position), arrays.get(totals, count)


def enumerated(loops: Sequence[Node], guard: Node = TRUE) -> tuple[Node, dict[Node, Node]]:
    """One new index over the iterations that pass the guard, and each loop's index in its terms."""
    if len(loops) == 1 and guard is TRUE:
        position = indices.fresh_index(indices.size_of(loops[0]))
        return position, {loops[0]: position}
    slot, count = numbering(loops, guard)
    position = indices.fresh_index(count)
    found: dict[Node, Node] = {}
    for index in loops:
        each = arrays.loop_over(loops, arrays.put(masked(guard, index), [slot]))
        size = arrays.substitute(indices.size_of(index), found)
        found[index] = indices.clamp(arrays.get(arrays.array(INT, [count], each), position), size)
    return position, found


def flat_position(at: Sequence[Node], shape: Sequence[Node]) -> Node:
    position = ZERO
    for place, size in zip(at, shape, strict=True):
        position = add(mul(position, size), place)
    return position


def element_count(shape: Sequence[Node]) -> Node:
    return combine("mul", (size if size.op == "input" else maximum(size, 0) for size in shape), 1)


def rows_with_key(row: Node, key: Node, key_count: Node, wanted: Node) -> tuple[Node, Node]:
    """A new index over just the rows whose `key` is `wanted`, and the row that it stands for."""
    grouped = arrays.group(arrays.tabulate([row], key), key_count)
    start = arrays.get(grouped, wanted)
    # With no keys at all, `wanted` is a stand-in 0, and this reads the padding: an empty range.
    index = indices.fresh_index(sub(arrays.get(grouped, add(wanted, 1)), start))
    found = arrays.get(grouped, add(add(start, add(key_count, 1)), index))
    return index, indices.within(found, indices.size_of(row))
