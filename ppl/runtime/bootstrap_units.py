"""The library `bootstrap_units`: hashing an experiment's rows, and storing them compactly.

A stored value is one byte: itself if it is a small count, or a mark. State files hold these bytes
and hashes, so neither may change without the files' version.
"""

import numpy as np

from ppl.runtime.jit import Pointer, kernel
from ppl.runtime.splitmix import STEP, mixed

_EMPTY = 254
_ELSEWHERE = 255


@kernel
def hash_texts(out: Pointer, text: Pointer, lengths: Pointer, count: int) -> None:
    """The texts lie end to end."""
    at = 0
    for i in range(count):
        state, word = np.uint64(lengths[i]) * STEP, np.uint64(0)
        for k in range(lengths[i]):
            word = (word << np.uint64(8)) | np.uint64(text[at + k])
            if k % 8 == 7:
                state, word = mixed(state) ^ word, np.uint64(0)
        out[i] = mixed(mixed(state) ^ word)
        at += lengths[i]


@kernel
def hash_rows(hashes: Pointer, rows: Pointer, count: int, width: int) -> None:
    """Folds each row of values into its hash."""
    for i in range(count):
        state = hashes[i]
        for j in range(width):
            x = rows[i * width + j]
            state = mixed(state + STEP) ^ (np.float64(x + 0.0).view(np.uint64) if x == x else STEP)
        hashes[i] = mixed(state)


@kernel
def pack(
    codes: Pointer, others: Pointer, rows: Pointer, chosen: Pointer, count: int, width: int
) -> int:
    """Stores the `chosen` rows. Gives the number of `others`, the values that fit no byte."""
    used = 0
    for i in range(count):
        for j in range(width):
            x = rows[chosen[i] * width + j]
            is_small = (x >= 0.0) & (x < _EMPTY) & (x == np.floor(x))
            code = int(x if is_small else float(_EMPTY if x != x else _ELSEWHERE))
            codes[i * width + j], others[used] = code, x
            used += code == _ELSEWHERE
    return used


@kernel
def add_rows(
    totals: Pointer, targets: Pointer, codes: Pointer, others: Pointer, count: int, width: int
) -> None:
    """Adds each stored row to the row of `totals` that is its target, unless that is negative.
    NaN is no value."""
    used = 0
    for i in range(count):
        if targets[i] < 0:
            for j in range(width):
                used += codes[i * width + j] == _ELSEWHERE
            continue
        for j in range(width):
            code, at = codes[i * width + j], targets[i] * width + j
            if code != _EMPTY:
                x = others[used] if code == _ELSEWHERE else float(code)
                used += code == _ELSEWHERE
                totals[at] = x + totals[at] if totals[at] == totals[at] else x


EXPORTS = {
    "hash_texts": (hash_texts, "void(u8*,u1*,u4*,i8)"),
    "hash_rows": (hash_rows, "void(u8*,f8*,i8,i8)"),
    "pack": (pack, "i8(u1*,f8*,f8*,i8*,i8,i8)"),
    "add_rows": (add_rows, "void(f8*,i8*,u1*,f8*,i8,i8)"),
}
