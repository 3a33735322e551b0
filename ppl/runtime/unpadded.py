"""Sums over arrays of any length. Those in `vectors` need whole blocks."""

from ppl.runtime.jit import Pointer, summing_kernel


@summing_kernel
def unpadded_dot(a: Pointer, b: Pointer, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += a[k] * b[k]
    return total
