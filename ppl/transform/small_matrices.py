"""Matrix routines of a small fixed size as plain arithmetic, which vector lanes can run."""

import itertools
from collections.abc import Callable, Sequence

from ppl import ir
from ppl.ir import Node

MAX_SIZE = 4
_TINY = ir.const(1e-300)
_Elements = dict[tuple[int, ...], Node]


def write_out_small_matrices(program: ir.Program) -> ir.Program:
    known: dict[Node, _Elements | None] = {}

    def elements(array: Node) -> _Elements | None:
        if array not in known:
            known[array] = _written_out(array, element)
        return known[array]

    def element(array: Node, *at: int) -> Node:
        found = elements(array)
        return found[at] if found else ir.get(array, *map(ir.const, at))

    def rule(node: Node) -> Node | None:
        if node.op != "get" or not node.varies or not (found := elements(node.args[0])):
            return None
        if dense := ir.dense_form(node.args[0]):
            return ir.substitute(dense[1], dict(zip(dense[0], node.args[1:], strict=True)))
        *others, (_, value) = found.items()
        for place, each in reversed(others):
            value = ir.select(ir.conjunction(map(ir.eq, node.args[1:], place)), each, value)
        return value

    return program.with_roots(ir.rewrite(program.roots, rule))


def _is_small(array: Node) -> bool:
    return all(size.op == "const" and 0 < size.attr <= MAX_SIZE for size in array.shape)


def _written_out(array: Node, element: Callable[..., Node]) -> _Elements | None:
    if not _is_small(array) or len(array.shape) > 2:
        return None
    places = list(itertools.product(*(range(size.attr) for size in array.shape)))
    if array.free and (dense := ir.dense_form(array)):
        loops, value = dense
        return {
            at: ir.substitute(value, dict(zip(loops, map(ir.const, at), strict=True)))
            for at in places
        }
    if array.op != "routine" or not all(map(_is_small, array.args)):
        return None
    a, b = array.args[0], array.args[-1]
    n, out = a.shape[0].attr, dict.fromkeys(places, ir.const(0.0))

    def less(start: Node, products: Sequence[tuple[Node, Node]]) -> Node:
        return ir.sub(start, ir.total(ir.mul(x, y) for x, y in products))

    match array.attr:
        case "cholesky":
            for i, j in (at for at in places if at[1] <= at[0]):
                rest = less(element(a, i, j), [(out[i, k], out[j, k]) for k in range(j)])
                out[i, j] = ir.sqrt(rest) if i == j else ir.div(rest, out[j, j])
        case "solve_lower":
            for i in range(n):
                rest = less(element(b, i), [(element(a, i, k), out[k,]) for k in range(i)])
                out[i,] = ir.div(rest, element(a, i, i))
        case "solve_lower_transposed":
            for i in reversed(range(n)):
                rest = less(element(b, i), [(element(a, k, i), out[k,]) for k in range(i + 1, n)])
                out[i,] = ir.div(rest, element(a, i, i))
        case "matmul":
            for i, j in places:
                out[i, j] = ir.total(
                    ir.mul(element(a, i, k), element(b, k, j)) for k in range(a.shape[1].attr)
                )
        case "logdet" if n == 2:
            # Each row is scaled first, since the determinant may be out of a double's range.
            rows = [[element(a, i, j) for j in range(2)] for i in range(2)]
            scales = [ir.frozen(ir.combine("max", [*map(ir.abs_, row), _TINY], 0)) for row in rows]
            (p, q), (r, s) = (
                [ir.div(x, scale) for x in row] for row, scale in zip(rows, scales, strict=True)
            )
            out[0,] = ir.total(map(ir.log, [ir.abs_(less(ir.mul(p, s), [(q, r)])), *scales]))
        case _:
            return None
    return out
