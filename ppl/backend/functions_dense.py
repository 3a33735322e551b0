"""A matrix of fixed size against a vector: the product, and the two loops of its pullback.

As ordinary loops, each row would wait for its own sum, or go through memory. Here a strip of
columns is written out, and stays in registers while the rows go by.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.backend.assembly import DOUBLE, I64, Code, Kind
from ppl.ir import Node

# In vectors. A wider strip would not fit in the registers.
_STRIP = 12

Writer = Callable[[Code, int, int, int, str, str, str], None]


class Dense(NamedTuple):
    """`write` takes the addresses of the target and of the two `sources`."""

    write: Writer
    rows: int
    columns: int
    sources: tuple[Node, Node]


def recognised(update: Node, target: Node, lanes: int) -> Dense | None:
    """`update` is a loop over the rows. Where it masks by a row's factor, zeros are skipped."""
    i, body = update.args
    if body.op == "put" and body.args[0].op == "reduce" and body.args[0].attr == "add":
        (k, term), at = body.args[0].args, body.args[1:]
    elif body.op == "for" and body.args[1].op == "put":
        k, term, at = body.args[0], body.args[1].args[0], body.args[1].args[1:]
    else:
        return None
    rows, columns = ir.size_of(i), ir.size_of(k)
    if (
        target.op == "state"
        or rows.op != "const"
        or columns.op != "const"
        or columns.attr % lanes
        or columns.attr <= 0
    ):
        return None
    write: Writer
    mask = term.args[0] if term.op == "select" and ir.is_const(term.args[2], 0) else None
    term = term.args[1] if mask else term
    if term.op != "mul" or term.type is not ir.REAL or not all(map(_is_plain_read, term.args)):
        return None
    reads = {read.args[1:]: read for read in term.args}
    by_row, by_column, whole = (reads.get(indices) for indices in ((i,), (k,), (i, k)))
    if target.shape != tuple(map(ir.size_of, at)) or any(index.op != "index" for index in at):
        return None
    # Such an array does not start as zeros.
    is_set_once = target.op == "array" and ir.dense_form(target) is not None
    is_masked = bool(by_row) and mask is ir.ne(by_row or ir.ZERO, 0)
    if at == (i,) and is_set_once and not mask and rows.attr % lanes == 0:
        write, first, second = _product, whole, by_column
    elif at == (k,) and is_masked:
        write, first, second = _transposed, by_row, whole
    elif at == (i, k) and is_masked and not is_set_once:
        write, first, second = _outer, by_row, by_column
    else:
        return None
    return (
        Dense(write, rows.attr, columns.attr, (first.args[0], second.args[0]))
        if first and second
        else None
    )


def _is_plain_read(node: Node) -> bool:
    if node.op != "get" or node.args[0].free or any(at.op != "index" for at in node.args[1:]):
        return False
    return node.args[0].shape == tuple(map(ir.size_of, node.args[1:]))


def _strips(columns: int, lanes: int) -> list[range]:
    starts = range(0, columns, lanes)
    return [starts[k : k + _STRIP] for k in range(0, len(starts), _STRIP)]


def _loads(code: Code, kind: Kind, base: str, offsets: Sequence[int]) -> list[str]:
    return [code.load(kind, code.address(base, offset)) for offset in offsets]


def _product(
    code: Code, lanes: int, rows: int, columns: int, out: str, matrix: str, x: str
) -> None:
    """out = matrix @ x. As many rows as there are lanes share the sums across them."""
    kind = Kind("double", lanes)
    for number, strip in enumerate(_strips(columns, lanes)):
        xs = _loads(code, kind, x, strip)
        with code.counting(0, rows, lanes) as first:
            corner, sums = code.address(matrix, code.op("mul", I64, first, columns)), []
            for row in range(lanes):
                own = _loads(code, kind, corner, [row * columns + start for start in strip])
                total = code.op("fmul", kind, own[0], xs[0])
                for a, b in zip(own[1:], xs[1:], strict=True):
                    total = code.intrinsic("fmuladd", kind, a, b, total)
                sums.append(total)
            while len(sums) > 1:
                sums = [
                    _pair_sums(code, kind, *pair)
                    for pair in zip(sums[::2], sums[1::2], strict=True)
                ]
            place = code.address(out, first)
            code.store(
                kind,
                code.op("fadd", kind, sums[0], code.load(kind, place)) if number else sums[0],
                place,
            )


def _pair_sums(code: Code, kind: Kind, a: str, b: str) -> str:
    """The sums of neighbouring lanes: those of `a`, and then those of `b`."""
    halves = []
    for start in (0, 1):
        picks = ", ".join(f"i32 {lane}" for lane in range(start, 2 * kind.lanes, 2))
        halves.append(
            code.let(f"shufflevector {kind} {a}, {kind} {b}, <{kind.lanes} x i32> <{picks}>")
        )
    return code.op("fadd", kind, *halves)


def _factor(code: Code, kind: Kind, factors: str, row: str) -> tuple[str, str]:
    """A row's factor on every lane, and whether it is not zero."""
    factor = code.splat(kind, code.load(DOUBLE, code.address(factors, row)))
    return factor, code.op("fcmp une", kind, factor, 0.0)


def _added(code: Code, kind: Kind, factor: tuple[str, str], value: str, total: str) -> str:
    return code.select(
        factor[1], kind, code.intrinsic("fmuladd", kind, factor[0], value, total), total
    )


def _transposed(
    code: Code, lanes: int, rows: int, columns: int, out: str, g: str, matrix: str
) -> None:
    """out += g @ matrix."""
    kind, together = Kind("double", lanes), math.gcd(rows, 16)
    for strip in _strips(columns, lanes):
        with code.counting(0, rows, together) as first:
            totals = _loads(code, kind, out, strip)
            for row in (code.op("add", I64, first, k) for k in range(together)):
                factor, own = (
                    _factor(code, kind, g, row),
                    code.address(matrix, code.op("mul", I64, row, columns)),
                )
                pairs = zip(_loads(code, kind, own, strip), totals, strict=True)
                totals = [_added(code, kind, factor, value, total) for value, total in pairs]
            for start, total in zip(strip, totals, strict=True):
                code.store(kind, total, code.address(out, start))


def _outer(code: Code, lanes: int, rows: int, columns: int, out: str, g: str, x: str) -> None:
    """out[i, k] += g[i] * x[k]."""
    kind = Kind("double", lanes)
    for strip in _strips(columns, lanes):
        xs = _loads(code, kind, x, strip)
        with code.counting(0, rows) as row:
            factor, own = (
                _factor(code, kind, g, row),
                code.address(out, code.op("mul", I64, row, columns)),
            )
            for start, value, total in zip(strip, xs, _loads(code, kind, own, strip), strict=True):
                code.store(kind, _added(code, kind, factor, value, total), code.address(own, start))
