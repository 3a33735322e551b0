"""The triangle of a QR factorisation, by Householder reflections on one band of rows at a time."""

import math

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel
from ppl.runtime.unpadded import unpadded_dot

BAND = 128


@summing_kernel
def _subtract(out: Pointer, factor: float, a: Pointer, length: int) -> None:
    for k in range(length):
        out[k] -= factor * a[k]


@kernel
def triangle(out: Pointer, columns: Pointer, width: int, rows: int) -> None:
    """`columns` lie one after another, and are used up. `out` starts as zeros, and gets R with one
    column in each of its rows."""
    for band in range((rows + BAND - 1) // BAND):
        start = band * BAND
        length = min(BAND, rows - start)
        for j in range(width):
            own = advance(columns, j * rows + start)
            below, top = unpadded_dot(own, own, length), out[j * width + j]
            if below == 0.0:
                continue
            norm = math.copysign(math.sqrt(top * top + below), top)
            head = top + norm
            out[j * width + j] = -norm
            for k in range(j + 1, width):
                other = advance(columns, k * rows + start)
                factor = (
                    (head * out[k * width + j] + unpadded_dot(own, other, length)) / head / norm
                )
                out[k * width + j] -= factor * head
                _subtract(other, factor, own, length)


EXPORTS = {"triangle": (triangle, "void(f8*,f8*,i8,i8)")}
