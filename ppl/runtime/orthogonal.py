"""The two factorisations that fitting a metric needs, on matrices stored as padded rows.

They are here, not in LAPACK, so that chains adapt without the GIL and without BLAS's threads.
"""

import math

from ppl.runtime.chain import BLOCK, STOP
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.vectors import add_multiple, dot, load, scale, spread, store


@kernel
def orthonormalise(
    chain: State, rows: Pointer, count: int, width: int, factor: Pointer, stride: int
) -> None:
    """Gram-Schmidt. The old rows are the lower triangle of `factor` times the new ones."""
    for i in range(count):
        if signal(chain) == STOP:
            return
        row = advance(rows, i * width)
        factor[i * stride + i] = norm = math.sqrt(dot(row, row, width))
        scale(row, 1.0 / norm if norm > 0.0 else 0.0, row, width)
        for j in range(i + 1, count):
            later = advance(rows, j * width)
            factor[j * stride + i] = overlap = dot(row, later, width)
            factor[i * stride + j] = 0.0
            add_multiple(later, -overlap, row, width)


@kernel
def rotate_apart(
    chain: State,
    rows: Pointer,
    count: int,
    width: int,
    carried: int,
    stride: int,
    squares: Pointer,
    tolerance: float,
) -> None:
    """Jacobi rotations, until the first `width` columns of the rows are orthogonal.

    The next `carried` columns turn with them. `squares` gets the squared lengths, which are
    accurate however much they differ.
    """
    for _ in range(30):
        for i in range(count):
            squares[i] = dot(advance(rows, i * stride), advance(rows, i * stride), width)
        rotated = False
        # Pairs a fixed distance apart seldom share a row, so their rotations overlap in time.
        for gap in range(1, count):
            if signal(chain) == STOP:
                return
            for i in range(count - gap):
                upper, lower = advance(rows, i * stride), advance(rows, (i + gap) * stride)
                overlap = dot(upper, lower, width)
                if not overlap * overlap > tolerance * tolerance * squares[i] * squares[i + gap]:
                    continue
                rotated = True
                half = 0.5 * (squares[i] - squares[i + gap])
                root = math.sqrt(half * half + overlap * overlap)
                tangent = overlap / (half + math.copysign(root, half))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                squares[i] += tangent * overlap
                squares[i + gap] = abs(squares[i + gap] - tangent * overlap)
                keep, mix = spread(cosine), spread(cosine * tangent)
                for block in range((width + carried) // BLOCK):
                    a, b = load(upper, block), load(lower, block)
                    store(upper, block, keep * a + mix * b)
                    store(lower, block, keep * b - mix * a)
        if not rotated:
            return
