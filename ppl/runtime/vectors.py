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
def combine(out: Pointer, weights: Pointer, rows: Pointer, count: int, width: int) -> None:
    """The weighted sum of `count` rows."""
    blocks = width // BLOCK
    for i in range(blocks):
        # Two sums, so that neither waits for the other.
        even = odd = spread(0.0)
        for pair in range(count // 2):
            k = 2 * pair
            even = even + spread(weights[k]) * load(rows, k * blocks + i)
            odd = odd + spread(weights[k + 1]) * load(rows, (k + 1) * blocks + i)
        if count % 2:
            even = even + spread(weights[count - 1]) * load(rows, (count - 1) * blocks + i)
        store(out, i, even + odd)
