"""How kernels reach a chain, its model and its signal."""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from ppl.runtime.chain import FIELDS, Chain, Doubles
from ppl.runtime.jit import intrinsic

# A `Chain` inside a kernel, where its `Doubles` are pointers.
State: TypeAlias = Any


class _RecordWithPointers(types.Record):  # type: ignore[misc]
    # Numba would derive this from the fields, but NumPy has no pointers.
    dtype = np.dtype((np.void, 8 * len(FIELDS)))


register_model(_RecordWithPointers)(models.RecordModel)
_KINDS = {int: types.int64, float: types.float64, Doubles: types.CPointer(types.float64)}
_RECORD = _RecordWithPointers(
    [
        (name, {"type": _KINDS[kind], "offset": getattr(Chain, name).offset})
        for name, kind in FIELDS.items()
    ],
    size=8 * len(FIELDS),
    aligned=True,
)
# Numba would spell out every field in the name of every kernel.
_RECORD.name = "Chain"


@intrinsic
def chain_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(_RECORD))

    return _RECORD(address), emit


@intrinsic
def call_model(_: Any, model: Any, workspace: Any, position: Any, gradient: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *pointers = arguments
        function = ir.FunctionType(ir.DoubleType(), [pointer.type for pointer in pointers])
        return builder.call(builder.inttoptr(address, function.as_pointer()), pointers)

    return types.float64(model, workspace, position, gradient), emit


@intrinsic
def signal(_: Any, chain: Any) -> Any:
    """Another thread writes it, so the read must not be hoisted out of a loop."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        words = builder.bitcast(arguments[0], word.as_pointer())
        return builder.load_atomic(
            builder.gep(words, [word(Chain.signal.offset // 8)]),  # type: ignore[attr-defined]
            "monotonic",
            8,
        )

    return types.int64(chain), emit
