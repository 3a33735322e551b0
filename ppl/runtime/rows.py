"""Sorting rows into classes, and folding them into each class's sum of squares."""

import math

import numpy as np

from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.splitmix import STEP, mixed


@kernel
def classify(
    codes: Pointer,
    slots: Pointer,
    capacity: int,
    known: Pointer,
    count: int,
    keys: Pointer,
    width: int,
    rows: int,
) -> int:
    """Gives each row whose code is not negative its class, and returns how many there are now.

    `keys` has one column after another, and `known` one class after another. `slots` is a hash
    table of classes from 1, whose `capacity` is a power of two.
    """
    for row in range(rows):
        if codes[row] < 0:
            continue
        bits = STEP
        for k in range(width):
            bits = mixed(bits + keys[k * rows + row])
        slot = np.int64(bits >> np.uint64(1)) & (capacity - 1)
        while slots[slot]:
            own, k = advance(known, (slots[slot] - 1) * width), 0
            while k < width and own[k] == keys[k * rows + row]:
                k += 1
            if k == width:
                break
            slot = (slot + 1) & (capacity - 1)
        if not slots[slot]:
            for k in range(width):
                known[count * width + k] = keys[k * rows + row]
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


@kernel
def absorb(
    states: Pointer,
    codes: Pointer,
    weights: Pointer,
    columns: Pointer,
    width: int,
    rows: int,
    spare: Pointer,
) -> None:
    """A class's state is its weight, its first row, its mean less that row, and the triangle R of
    its centred rows. Welford's update centres a row, and Givens rotations fold it into R."""
    for row in range(rows):
        weight = weights[row]
        if weight == 0.0:
            continue
        state = advance(states, codes[row] * (1 + width * (2 + width)))
        origin, mean = advance(state, 1), advance(state, 1 + width)
        if state[0] == 0.0:
            for k in range(width):
                origin[k] = columns[k * rows + row]
        share = weight / (state[0] + weight)
        scale = math.sqrt(state[0] * share)
        state[0] += weight
        for k in range(width):
            deviation = columns[k * rows + row] - origin[k] - mean[k]
            mean[k] += share * deviation
            spare[k] = scale * deviation
        for j in range(width):
            if spare[j] * spare[j] == 0.0:
                continue
            line = advance(state, 1 + width * (2 + j))
            norm = math.sqrt(line[j] * line[j] + spare[j] * spare[j])
            cosine, sine = line[j] / norm, spare[j] / norm
            line[j] = norm
            for k in range(j + 1, width):
                line[k], spare[k] = (
                    cosine * line[k] + sine * spare[k],
                    cosine * spare[k] - sine * line[k],
                )


EXPORTS = {
    "classify": (classify, "i8(i8*,i8*,i8,u8*,i8,u8*,i8,i8)"),
    "absorb": (absorb, "void(f8*,i8*,f8*,f8*,i8,i8,f8*)"),
}
