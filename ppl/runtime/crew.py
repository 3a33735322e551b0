"""The crew library: threads with nothing else to do take parts of other threads' long loops.

Jobs are posted on a board. Whoever takes a part counts it down first, and reads the job only then,
when it cannot end before the part is done.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ppl.runtime.crew_board import (
    DONE,
    FUNCTION,
    HELPERS,
    JOB_WORDS,
    JOBS,
    LEFT,
    MEMORY,
    STRIDE,
    TAKEN,
    WORKSPACE,
)
from ppl.runtime.jit import Pointer, advance, intrinsic, kernel

# A helper that has looked this often in vain naps between looks.
_PATIENCE, _NAP_MICROSECONDS = 2000, 200

_give_way = types.ExternalFunction("sched_yield", types.int32())
_nap = types.ExternalFunction("usleep", types.int32(types.int32))


@intrinsic
def _read(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "seq_cst", 8)

    return types.int64(word), emit


@intrinsic
def _add(_: Any, word: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "seq_cst")

    return types.int64(word, types.int64), emit


@intrinsic
def _replace(_: Any, word: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "seq_cst"), 1)

    return types.boolean(word, types.int64, types.int64), emit


@intrinsic
def _call_part(_: Any, function: Any, memory: Any, workspace: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        address, *pointers = arguments[:3]
        kind = ir.FunctionType(ir.DoubleType(), [word.as_pointer(), word.as_pointer(), word])
        pointers = [builder.inttoptr(pointer, word.as_pointer()) for pointer in pointers]
        return builder.call(builder.inttoptr(address, kind.as_pointer()), [*pointers, arguments[3]])

    return types.float64(*[types.int64] * 4), emit


@kernel
def _job(board: Pointer, number: int) -> Pointer:
    return advance(board, (1 + number) * JOB_WORDS)


@kernel
def _take_parts(job: Pointer) -> bool:
    left = _read(advance(job, LEFT))
    found: bool = left > 0
    while left > 0:
        if _replace(advance(job, LEFT), left, left - 1):
            memory = job[MEMORY] + 8 * job[STRIDE] * (left - 1)
            _call_part(job[FUNCTION], memory, job[WORKSPACE], left - 1)
            _add(advance(job, DONE), 1)
        left = _read(advance(job, LEFT))
    return found


@kernel
def share(
    board: Pointer, memory: int, workspace: int, function: int, parts: int, stride: int
) -> None:
    for number in range(JOBS if _read(advance(board, HELPERS)) else 0):
        job = _job(board, number)
        if _replace(advance(job, TAKEN), 0, 1):
            job[FUNCTION], job[MEMORY], job[WORKSPACE] = function, memory, workspace
            job[STRIDE], job[DONE] = stride, 0
            _add(advance(job, LEFT), parts)
            _take_parts(job)
            while _read(advance(job, DONE)) < parts:
                _give_way()
            _add(advance(job, TAKEN), -1)
            return
    for part in range(parts):
        _call_part(function, memory + 8 * stride * part, workspace, part)


@kernel
def assist(board: Pointer, wanted: Pointer) -> None:
    """For as long as another thread leaves `wanted` above zero."""
    _add(advance(board, HELPERS), 1)
    idle = 0
    while _read(wanted) > 0:
        idle += 1
        for number in range(JOBS):
            if _take_parts(_job(board, number)):
                idle = 0
        if idle > _PATIENCE:
            _nap(_NAP_MICROSECONDS)
        else:
            _give_way()
    _add(advance(board, HELPERS), -1)


EXPORTS = {"share": (share, "void(i8*,i8,i8,i8,i8,i8)"), "assist": (assist, "void(i8*,i8*)")}
