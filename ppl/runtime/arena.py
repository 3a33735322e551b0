"""The machine's objects. Each counts its owners, so that executions can share what they have."""

from typing import Any

import numba
from llvmlite import ir

from ppl.runtime import machine_layout as at
from ppl.runtime.jit import Pointer, intrinsic, kernel

_WORDS, _REALS = (numba.types.CPointer(kind) for kind in (numba.types.int64, numba.types.float64))


@intrinsic
def reals(_: Any, words: Any) -> Any:
    """The same memory, read as doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(_REALS))

    return _REALS(words), emit


@intrinsic
def address_of(_: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], ir.IntType(64))

    return numba.types.int64(words), emit


@intrinsic
def words_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(_WORDS))

    return _WORDS(address), emit


@kernel
def allocate(m: Pointer, count: int) -> int:
    """The heap ends in spare room, so a small object can always be had before the run stops."""
    size_class = 2
    while (1 << size_class) < count + 3:
        size_class += 1
    handle: int = m[at.FREE + size_class]
    if handle:
        m[at.FREE + size_class] = m[handle]
    else:
        handle = m[at.TOP] + 3
        m[at.TOP] += 1 << size_class
        if m[at.TOP] > m[at.HEAP_END]:
            m[at.STATUS] = at.NO_MEMORY
    m[handle + at.CLASS], m[handle + at.COUNT], m[handle + at.OWNERS] = size_class, count, 1
    return handle


@kernel
def copied(m: Pointer, source: Pointer, count: int, room: int) -> int:
    """An empty array still has zeros where a kernel may look."""
    if m[at.TOP] + 2 * room > m[at.HEAP_END]:
        m[at.STATUS] = at.NO_MEMORY
        return at.UNSET
    handle = allocate(m, room)
    m[at.STEPS] += room // at.WORDS_IN_A_STEP
    m[handle + at.COUNT] = count
    for k in range(count):
        m[handle + k] = source[k]
    for k in range(count, room):
        m[handle + k] = 0
    if m[at.IS_TAPED]:
        adjoint = m[at.ADJOINTS] + handle
        for k in range(room):
            m[adjoint + k] = 0
    return handle


@kernel
def boxed(m: Pointer, value: int) -> int:
    handle = allocate(m, 1)
    m[handle] = value
    return handle


@kernel
def release(m: Pointer, handle: int) -> None:
    """While there is a tape, it may need any object, so none is used again."""
    m[handle + at.OWNERS] -= 1
    if m[handle + at.OWNERS] == 0 and not m[at.IS_TAPED]:
        first = at.FREE + m[handle + at.CLASS]
        m[handle], m[first] = m[first], handle


@kernel
def new_frame(m: Pointer, slots: int, pc: int) -> int:
    frame = allocate(m, at.SLOTS + slots)
    m[frame + at.PC], m[frame + at.PARENT], m[frame + at.ROOT], m[frame + at.DEPTH] = (
        pc,
        0,
        frame,
        0,
    )
    for k in range(slots):
        m[frame + at.SLOTS + k] = at.UNSET
    return frame


@kernel
def release_frame(m: Pointer, frame: int) -> None:
    while frame:
        parent = 0
        if m[frame + at.OWNERS] == 1:
            parent = m[frame + at.PARENT]
            for k in range(at.SLOTS, m[frame + at.COUNT]):
                release(m, m[frame + k])
        release(m, frame)
        frame = parent


@kernel
def own_frame(m: Pointer, frame: int) -> int:
    """A frame that no other execution sees. Those below it stay shared until it returns."""
    if m[frame + at.OWNERS] == 1:
        return frame
    count = m[frame + at.COUNT]
    own = allocate(m, count)
    for k in range(count):
        m[own + k] = m[frame + k]
    for k in range(at.SLOTS, count):
        m[m[own + k] + at.OWNERS] += 1
    if m[own + at.PARENT]:
        m[m[own + at.PARENT] + at.OWNERS] += 1
    else:
        m[own + at.ROOT] = own
    m[frame + at.OWNERS] -= 1
    return own


@kernel
def held(m: Pointer, frame: int, slot: int) -> int:
    handle: int = m[frame + at.SLOTS + slot if slot >= 0 else m[frame + at.ROOT] + at.SLOTS + ~slot]
    return handle


@kernel
def hold(m: Pointer, frame: int, slot: int, handle: int) -> None:
    """The slot takes over the caller's share of the object."""
    release(m, m[frame + at.SLOTS + slot])
    m[frame + at.SLOTS + slot] = handle


@kernel
def share(m: Pointer, frame: int, slot: int, handle: int) -> None:
    m[handle + at.OWNERS] += 1
    hold(m, frame, slot, handle)


@kernel
def clear(m: Pointer) -> None:
    """Forgets every object, and the tape."""
    m[at.TOP], m[at.TAPE_TOP], m[at.TAPE_LAST] = m[at.HEAP], m[at.TAPE], 0
    m[at.QUEUED] = m[at.WAITING] = m[at.STATUS] = 0
    for size_class in range(at.SIZE_CLASSES):
        m[at.FREE + size_class] = 0
