"""Arithmetic on padded vectors, a block of doubles at a time.

Explicit blocks need no remainder loops or overlap checks, which would cost more than the work on
short vectors, and they fix the order of every sum.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ppl.runtime.chain import BLOCK
from ppl.runtime.jit import Pointer, advance, intrinsic, kernel

_VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)
_INDEX = ir.IntType(32)


class _BlockType(types.Type):  # type: ignore[misc]
    pass


_BLOCK = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _BLOCK if a == b == _BLOCK else None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    lower_builtin(operation, _BLOCK, _BLOCK)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _block_address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, _VECTOR.as_pointer()), [index])


@intrinsic
def load(_: Any, pointer: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_block_address(builder, *arguments), align=8)

    return _BLOCK(pointer, types.int64), emit


@intrinsic
def store(_: Any, pointer: Any, block: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _block_address(builder, *arguments[:2]), align=8)

    return types.void(pointer, types.int64, _BLOCK), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A block with `value` in every place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, BLOCK)(None))

    return _BLOCK(types.float64), emit


@intrinsic
def total(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(double, [double, _VECTOR]),
            f"llvm.vector.reduce.fadd.v{BLOCK}f64",
        )
        return builder.call(reduce, [double(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float64(_BLOCK), emit


@kernel
def clear(out: Pointer, width: int) -> None:
    for i in range(width // BLOCK):
        store(out, i, spread(0.0))


@kernel
def scale(out: Pointer, factor: float, vector: Pointer, width: int) -> None:
    for i in range(width // BLOCK):
        store(out, i, spread(factor) * load(vector, i))


@kernel
def exchange(left: Pointer, right: Pointer, count: int) -> None:
    """`count` need not be whole blocks."""
    for i in range(count):
        left[i], right[i] = right[i], left[i]


@kernel
def add_multiple(out: Pointer, factor: float, vector: Pointer, width: int) -> None:
    for i in range(width // BLOCK):
        store(out, i, load(out, i) + spread(factor) * load(vector, i))


@kernel
def dot(left: Pointer, right: Pointer, width: int) -> float:
    sums = spread(0.0)
    for i in range(width // BLOCK):
        sums = sums + load(left, i) * load(right, i)
    result: float = total(sums)
    return result


@kernel
def project(out: Pointer, rows: Pointer, count: int, vector: Pointer, width: int) -> None:
    """The product of each of `count` rows with `vector`."""
    for k in range(count):
        out[k] = dot(advance(rows, k * width), vector, width)


@kernel
def add_combination(out: Pointer, weights: Pointer, rows: Pointer, count: int, width: int) -> None:
    """Adds the weighted sum of `count` rows, four at a time."""
    for group in range(count // 4):
        k = 4 * group
        a, b = advance(rows, k * width), advance(rows, (k + 1) * width)
        c, d = advance(a, 2 * width), advance(b, 2 * width)
        of_a, of_b = spread(weights[k]), spread(weights[k + 1])
        of_c, of_d = spread(weights[k + 2]), spread(weights[k + 3])
        for i in range(width // BLOCK):
            part = of_a * load(a, i) + of_b * load(b, i) + of_c * load(c, i) + of_d * load(d, i)
            store(out, i, load(out, i) + part)
    for k in range(count - count % 4, count):
        add_multiple(out, weights[k], advance(rows, k * width), width)


@kernel
def combine(out: Pointer, weights: Pointer, rows: Pointer, count: int, width: int) -> None:
    clear(out, width)
    add_combination(out, weights, rows, count, width)
