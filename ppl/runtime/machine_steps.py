"""Running one execution up to its next choice, and the reverse sweep over all that have run.

The arithmetic is in blocks of generated code. These kernels only pass handles between them.
"""

import math
from typing import Any

import numpy as np

from ppl.runtime import machine_layout as at
from ppl.runtime.arena import (
    address_of,
    boxed,
    copied,
    held,
    hold,
    new_frame,
    own_frame,
    reals,
    release_frame,
    share,
    words_at,
)
from ppl.runtime.interop import call_model
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.splitmix import STEP, mixed


@kernel
def start(m: Pointer) -> int:
    """The file's frame. The code begins with a call, which holds the handles of its first slots."""
    first = m[at.CODE]
    frame = new_frame(m, m[first + at.B], m[first + at.A])
    for k in range(m[first + at.READS]):
        share(m, frame, k, m[first + at.OPERANDS + k])
    reals(m)[at.WEIGHT], reals(m)[at.LOWEST] = 0.0, math.inf
    m[at.NODE] = m[at.IS_WEIGHTED] = 0
    return frame


@kernel
def record(m: Pointer, pc: int, handles: int) -> int:
    """A new entry of the tape, on which all that this execution does from now on depends."""
    entry: int = m[at.TAPE_TOP]
    m[at.TAPE_TOP] += at.HANDLES + handles
    if m[at.TAPE_TOP] > m[at.TAPE_END]:
        m[at.STATUS] = at.NO_MEMORY
    m[entry + at.EARLIER], m[entry + at.CAUSE] = m[at.TAPE_LAST], m[at.NODE]
    m[entry + at.INSTRUCTION], m[entry + at.SHARE] = pc, 0
    m[at.TAPE_LAST] = m[at.NODE] = entry
    return entry + at.HANDLES


@kernel
def _call_block(m: Pointer, number: int) -> float:
    function = m[m[at.FUNCTIONS] + 2 * number]
    m[at.STEPS] += m[m[at.FUNCTIONS] + 2 * number + 1]
    inputs, outputs = advance(m, m[at.INPUTS]), advance(m, m[at.OUTPUTS])
    weight: float = call_model(function, words_at(m[at.WORKSPACE]), inputs, outputs)
    return weight


@kernel
def _run(m: Pointer, frame: int, pc: int) -> None:
    reads, writes, inputs, base = m[pc + at.READS], m[pc + at.WRITES], m[at.INPUTS], address_of(m)
    for k in range(reads):
        m[inputs + k] = base + 8 * held(m, frame, m[pc + at.OPERANDS + k])
    weight, out = _call_block(m, m[pc + at.A]), m[at.OUTPUTS]
    if m[out] != at.NO_FAULT:
        m[at.STATUS], m[at.FAULT], m[at.SHOWN] = at.FAULTED, m[out], m[out + 1]
        return
    if not math.isfinite(weight):
        m[at.STATUS] = at.REJECTED if weight < 0 else at.NOT_A_WEIGHT
        return
    if weight != 0:
        reals(m)[at.WEIGHT] += weight
        m[at.IS_WEIGHTED] = 1
    entry = record(m, pc, reads + writes) if m[at.IS_TAPED] and m[pc + at.B] else 0
    if entry:
        for k in range(reads):
            m[entry + k] = (m[inputs + k] - base) >> 3
    # An output may be an input as it stands, so no slot changes until all are copied.
    for k in range(writes):
        given = out + at.FIRST_OUTPUT + at.OUTPUT_WIDTH * k
        m[given] = copied(m, words_at(m[given]), m[given + 1], m[given + 2])
    for k in range(writes):
        handle = m[out + at.FIRST_OUTPUT + at.OUTPUT_WIDTH * k]
        hold(m, frame, m[pc + at.OPERANDS + reads + k], handle)
        if entry:
            m[entry + reads + k] = handle


@kernel
def _put(m: Pointer, frame: int, pc: int) -> None:
    """Elements are set once and never change, so an array with one owner is filled in place."""
    slots = pc + at.OPERANDS
    offset, value = m[held(m, frame, m[slots])], held(m, frame, m[slots + 1])
    old = array = held(m, frame, m[slots + 2])
    size, count = m[old + at.COUNT], m[value + at.COUNT]
    if count == 0:
        return
    if offset + count > size:
        m[at.STATUS] = at.DEFINED_TWICE
        return
    if m[old + at.OWNERS] != 1:
        array = copied(m, advance(m, old), size, size)
        if m[at.STATUS]:
            return
        hold(m, frame, m[slots + 2], array)
    for k in range(count):
        if not math.isnan(reals(m)[array + offset + k]):
            m[at.STATUS] = at.DEFINED_TWICE
        m[array + offset + k] = m[value + k]
    if m[at.IS_TAPED]:
        entry = record(m, pc, 4)
        m[entry], m[entry + 1], m[entry + 2], m[entry + 3] = old, array, value, offset


@kernel
def _call(m: Pointer, frame: int, pc: int) -> int:
    callee = new_frame(m, m[pc + at.B], m[pc + at.A])
    for k in range(m[pc + at.READS]):
        share(m, callee, k, held(m, frame, m[pc + at.OPERANDS + k]))
    m[frame + at.PC], m[callee + at.PARENT], m[callee + at.ROOT] = pc, frame, m[frame + at.ROOT]
    m[callee + at.DEPTH] = m[frame + at.DEPTH] + 1
    if m[callee + at.DEPTH] > at.MAX_DEPTH:
        m[at.STATUS] = at.TOO_DEEP
    return callee


@kernel
def _return(m: Pointer, frame: int, pc: int) -> int:
    caller, count, results = m[frame + at.PARENT], m[pc + at.READS], m[at.INPUTS]
    for k in range(count):
        m[results + k] = held(m, frame, m[pc + at.OPERANDS + k])
        m[m[results + k] + at.OWNERS] += 1
    m[caller + at.OWNERS] += 1
    release_frame(m, frame)
    caller = own_frame(m, caller)
    site = m[caller + at.PC]
    targets = site + at.OPERANDS + m[site + at.READS]
    for k in range(count):
        hold(m, caller, m[targets + k], m[results + k])
    m[caller + at.PC] = targets + count
    return caller


@kernel
def following(m: Pointer, pc: int) -> int:
    after: int = pc + at.OPERANDS + m[pc + at.READS] + m[pc + at.WRITES]
    return after


@kernel
def proceed(m: Pointer, frame: int) -> int:
    """Runs until the status changes. Gives the frame, which is left at that instruction."""
    m[at.STATUS] = at.RUNNING
    frame = own_frame(m, frame)
    pc, limit = m[frame + at.PC], m[at.STEPS] + m[at.STEP_LIMIT]
    while m[at.STATUS] == at.RUNNING:
        operation, slots, after = m[pc], pc + at.OPERANDS, following(m, pc)
        m[at.PLACE] = pc
        m[at.STEPS] += 1
        if operation == at.RUN:
            _run(m, frame, pc)
        elif operation == at.UNLESS:
            after = after if m[held(m, frame, m[slots])] else m[pc + at.A]
        elif operation == at.JUMP:
            after = m[pc + at.A]
        elif operation == at.MOVE:
            share(m, frame, m[slots + 1], held(m, frame, m[slots]))
        elif operation == at.NEXT:
            counter = m[held(m, frame, m[slots])] + 1
            if counter < m[held(m, frame, m[slots + 1])]:
                hold(m, frame, m[slots], boxed(m, counter))
            else:
                after = m[pc + at.A]
        elif operation == at.CALL or operation == at.RETURN:
            frame = _call(m, frame, pc) if operation == at.CALL else _return(m, frame, pc)
            after = m[frame + at.PC]
        elif operation == at.PUT:
            _put(m, frame, pc)
        elif operation == at.DRAW:
            if m[at.PAUSES] and m[at.IS_WEIGHTED]:
                m[at.STATUS], after = at.PAUSED, pc
            else:
                hold(m, frame, m[slots], boxed(m, random_bits(m)))
        else:
            m[at.STATUS] = at.CHOOSING if operation == at.CHOOSE else at.FINISHED
            after = pc
        if m[at.STOP] or m[at.STEPS] > limit:
            m[at.STATUS] = at.STOPPED if m[at.STOP] else at.TOO_LONG
        pc = after
    m[frame + at.PC] = pc
    return frame


@kernel
def random_bits(m: Pointer) -> Any:
    m[at.DRAWS] += 1
    bits: Any = np.int64(mixed(mixed(np.uint64(m[at.SEED])) + STEP * np.uint64(m[at.DRAWS])))
    return bits


@kernel
def report(m: Pointer, frame: int, weight: float, origin: int) -> None:
    """Adds the outputs of a finished execution to the results."""
    pc, row = m[frame + at.PC], m[at.ROWS_TOP]
    place = row + at.ROW_OUTPUTS
    for k in range(m[pc + at.READS]):
        handle = held(m, frame, m[pc + at.OPERANDS + k])
        count, lists = m[handle + at.COUNT], m[at.LISTS_TOP]
        if place + count + 2 > m[at.ROWS_END] or lists + count + 1 > m[at.LISTS_END]:
            m[at.STATUS] = at.NO_MEMORY
            return
        if k < m[pc + at.A]:
            for j in range(count):
                m[place + j] = m[handle + j]
            place += count
            continue
        bits, m[lists] = np.uint64(count), count
        for j in range(count):
            m[lists + 1 + j] = m[handle + j]
            bits = mixed(bits + STEP) ^ np.uint64(m[handle + j])
        reals(m)[place], reals(m)[place + 1] = mixed(bits) >> np.uint64(11), lists - m[at.LISTS]
        m[at.LISTS_TOP], place = lists + 1 + count, place + 2
    reals(m)[row + at.ROW_WEIGHT], reals(m)[row + at.ROW_ORIGIN] = weight, origin
    m[at.ROWS_TOP] = place


@kernel
def sweep_back(m: Pointer) -> None:
    """Each entry's share is that of the finished executions which went through it. So what several
    have in common is pulled back once."""
    x, adjoints, entry = reals(m), m[at.ADJOINTS], m[at.TAPE_LAST]
    while entry:
        pc, own, handles = m[entry + at.INSTRUCTION], x[entry + at.SHARE], entry + at.HANDLES
        if own != 0:
            if m[entry + at.CAUSE]:
                x[m[entry + at.CAUSE] + at.SHARE] += own
            if m[pc] == at.RUN:
                for k in range(m[pc + at.READS] + m[pc + at.WRITES]):
                    m[m[at.INPUTS] + k] = address_of(m) + 8 * m[handles + k]
                x[m[at.OUTPUTS]], m[m[at.OUTPUTS] + 1] = own, adjoints
                _call_block(m, m[pc + at.B])
            elif m[pc] == at.CHOOSE:
                x[adjoints + m[handles]] += own
            else:
                old, array, value = m[handles], m[handles + 1], m[handles + 2]
                m[adjoints + value + at.UNMARKED] = 1
                for k in range(m[value + at.COUNT]):
                    x[adjoints + value + k] += x[adjoints + array + m[handles + 3] + k]
                if old != array:
                    for k in range(m[old + at.COUNT]):
                        x[adjoints + old + k] += x[adjoints + array + k]
        entry = m[entry + at.EARLIER]
