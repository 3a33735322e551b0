"""The library `linalg`: dense routines on row-major arrays.

Every routine takes (out, inputs..., scratch, sizes...), where scratch holds 2n² + 2n + nm doubles.
It overwrites all of `out`, with NaN if it fails. The cubic work is all done by `_add_rows`.
"""

import math
from math import inf, nan

from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel
from ppl.runtime.unpadded import unpadded_dot


@kernel
def _fill(out: Pointer, value: float, n: int) -> None:
    for i in range(n):
        out[i] = value


@kernel
def _divide(out: Pointer, divisor: float, n: int) -> None:
    for i in range(n):
        out[i] /= divisor


@summing_kernel
def _add_rows(
    out: Pointer,
    length: int,
    sign: float,
    weights: Pointer,
    weight_stride: int,
    rows: Pointer,
    row_stride: int,
    count: int,
) -> None:
    """Adds a weighted sum of `count` rows to `out`, four at a time to spare loads and stores."""
    j = 0
    while j + 4 <= count:
        w0, w1 = sign * weights[j * weight_stride], sign * weights[(j + 1) * weight_stride]
        w2, w3 = sign * weights[(j + 2) * weight_stride], sign * weights[(j + 3) * weight_stride]
        r0, r1 = advance(rows, j * row_stride), advance(rows, (j + 1) * row_stride)
        r2, r3 = advance(rows, (j + 2) * row_stride), advance(rows, (j + 3) * row_stride)
        for i in range(length):
            out[i] = out[i] + w0 * r0[i] + w1 * r1[i] + w2 * r2[i] + w3 * r3[i]
        j += 4
    while j < count:
        w0, r0 = sign * weights[j * weight_stride], advance(rows, j * row_stride)
        for i in range(length):
            out[i] += w0 * r0[i]
        j += 1


@kernel
def matmul(out: Pointer, a: Pointer, b: Pointer, scratch: Pointer, n: int, m: int, k: int) -> None:
    _fill(out, 0.0, n * k)
    for i in range(n):
        if k == 1:
            out[i] = unpadded_dot(advance(a, i * m), b, m)
        else:
            _add_rows(advance(out, i * k), k, 1.0, advance(a, i * m), 1, b, k, m)


@kernel
def cholesky(out: Pointer, a: Pointer, scratch: Pointer, n: int) -> None:
    """Reads the lower triangle of `a`."""
    # The transpose is built in scratch, where a column of the factor is contiguous.
    for j in range(n):
        column, earlier = advance(scratch, j * n + j), advance(scratch, j)
        for i in range(n - j):
            column[i] = a[(j + i) * n + j]
        _add_rows(column, n - j, -1.0, earlier, n, earlier, n, j)
        if not 0.0 < column[0] < inf:
            _fill(out, nan, n * n)
            return
        column[0] = math.sqrt(column[0])
        _divide(advance(column, 1), column[0], n - j - 1)
    for i in range(n):
        for j in range(n):
            out[i * n + j] = scratch[j * n + i] if j <= i else 0.0


@kernel
def cholesky_pullback(
    out: Pointer, lower: Pointer, adjoint: Pointer, scratch: Pointer, n: int
) -> None:
    """The symmetric S for which 2 S L has the lower triangle of `adjoint`, from the last row up."""
    for done in range(n):
        j = n - 1 - done
        corner = j * n + j
        row, diagonal = advance(out, corner + 1), lower[corner]
        if not diagonal > 0.0:
            _fill(out, nan, n * n)
            return
        for i in range(done):
            scratch[i] = lower[corner + (i + 1) * n]
            row[i] = 0.5 * adjoint[corner + (i + 1) * n]
        _add_rows(row, done, -1.0, scratch, 1, advance(row, n), n, done)
        _divide(row, diagonal, done)
        out[corner] = (0.5 * adjoint[corner] - unpadded_dot(row, scratch, done)) / diagonal
        for i in range(done):
            out[corner + (i + 1) * n] = row[i]


@kernel
def _is_pivot(x: float) -> bool:
    return 0.0 < abs(x) < inf


@kernel
def solve_lower(out: Pointer, lower: Pointer, b: Pointer, scratch: Pointer, n: int) -> None:
    for i in range(n):
        row = advance(lower, i * n)
        if not _is_pivot(row[i]):
            _fill(out, nan, n)
            return
        out[i] = (b[i] - unpadded_dot(row, out, i)) / row[i]


@kernel
def solve_lower_transposed(
    out: Pointer, lower: Pointer, b: Pointer, scratch: Pointer, n: int
) -> None:
    for i in range(n):
        out[i] = b[i]
    for done in range(n):
        i = n - 1 - done
        row = advance(lower, i * n)
        if not _is_pivot(row[i]):
            _fill(out, nan, n)
            return
        out[i] /= row[i]
        _add_rows(out, i, -1.0, advance(out, i), 1, row, n, 1)


@kernel
def _factorise(a: Pointer, scratch: Pointer, n: int) -> float:
    """Crout's LU with row pivoting. It stops at an unusable pivot, and gives the last one seen.

    Scratch then holds the transpose of L, then U, then the row of `a` that each row came from.
    """
    columns, upper, order = scratch, advance(scratch, n * n), advance(scratch, 2 * n * n)
    for i in range(n):
        order[i] = i
    pivot = 1.0
    for j in range(n):
        column, row = advance(columns, j * n + j), advance(upper, j * n + j)
        for i in range(n - j):
            column[i] = a[int(order[j + i]) * n + j]
        _add_rows(column, n - j, -1.0, advance(upper, j), n, advance(columns, j), n, j)
        best = 0
        for i in range(n - j):
            if abs(column[i]) > abs(column[best]) or column[i] != column[i]:
                best = i
        pivot = row[0] = column[best]
        if not _is_pivot(pivot):
            break
        order[j], order[j + best] = order[j + best], order[j]
        for i in range(j + 1):
            entry = advance(columns, i * n + j)
            entry[0], entry[best] = entry[best], entry[0]
        _divide(column, pivot, n - j)
        source = advance(a, int(order[j]) * n + j)
        for i in range(1, n - j):
            row[i] = source[i]
        weights = advance(columns, j)
        _add_rows(advance(row, 1), n - j - 1, -1.0, weights, n, advance(upper, j + 1), n, j)
    return pivot


@kernel
def _substitute(out: Pointer, scratch: Pointer, n: int, m: int) -> None:
    """Solves in place with the factors in scratch; the rows of `out` are in pivot order."""
    for i in range(n):
        _add_rows(advance(out, i * m), m, -1.0, advance(scratch, i), n, out, m, i)
    for done in range(n):
        i = n - 1 - done
        row, upper = advance(out, i * m), advance(scratch, n * n + i * n + i)
        _add_rows(row, m, -1.0, advance(upper, 1), 1, advance(row, m), m, done)
        _divide(row, upper[0], m)


@kernel
def solve(out: Pointer, a: Pointer, b: Pointer, scratch: Pointer, n: int, m: int) -> None:
    if not _is_pivot(_factorise(a, scratch, n)):
        _fill(out, nan, n * m)
        return
    for i in range(n):
        source = advance(b, int(scratch[2 * n * n + i]) * m)
        for j in range(m):
            out[i * m + j] = source[j]
    _substitute(out, scratch, n, m)


@kernel
def inverse(out: Pointer, a: Pointer, scratch: Pointer, n: int) -> None:
    if not _is_pivot(_factorise(a, scratch, n)):
        _fill(out, nan, n * n)
        return
    _fill(out, 0.0, n * n)
    for i in range(n):
        out[i * n + int(scratch[2 * n * n + i])] = 1.0
    _substitute(out, scratch, n, n)


@kernel
def logdet(out: Pointer, a: Pointer, scratch: Pointer, n: int) -> None:
    """The log of the determinant's absolute value: minus infinity for a singular matrix."""
    pivot = _factorise(a, scratch, n)
    if not _is_pivot(pivot):
        out[0] = -inf if pivot == 0.0 else nan
        return
    out[0] = 0.0
    for i in range(n):
        out[0] += math.log(abs(scratch[n * n + i * n + i]))


@kernel
def _sift_down(heap: Pointer, at: int, value: float, n: int) -> None:
    while 2 * at + 1 < n:
        child = 2 * at + 1
        if child + 1 < n and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= value:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = value


@kernel
def sort(out: Pointer, v: Pointer, scratch: Pointer, n: int) -> None:
    """Heapsort, which needs no scratch."""
    for done in range(n):
        i = n - 1 - done
        if v[i] != v[i]:
            _fill(out, nan, n)
            return
        _sift_down(out, i, v[i], n)
    for done in range(n):
        i = n - 1 - done
        value, out[i] = out[i], out[0]
        if i > 0:
            _sift_down(out, 0, value, i)


@kernel
def group(out: Pointer, keys: Pointer, scratch: Pointer, n: int, m: int) -> None:
    """A stable counting sort: m + 1 starts, then the rows whose key is in 0..m, padded with 0."""
    for i in range(m + 1 + n):
        out[i] = 0
    for i in range(n):
        if 0 <= keys[i] < m:
            out[keys[i]] += 1
    for key in range(m):
        out[key + 1] += out[key]
    # Filling each group from its end moves its entry back to its start.
    for done in range(n):
        i = n - 1 - done
        if 0 <= keys[i] < m:
            out[keys[i]] -= 1
            out[m + 1 + out[keys[i]]] = i


EXPORTS = {
    "cholesky": (cholesky, "void(f8*,f8*,f8*,i8)"),
    "cholesky_pullback": (cholesky_pullback, "void(f8*,f8*,f8*,f8*,i8)"),
    "solve_lower": (solve_lower, "void(f8*,f8*,f8*,f8*,i8)"),
    "solve_lower_transposed": (solve_lower_transposed, "void(f8*,f8*,f8*,f8*,i8)"),
    "solve": (solve, "void(f8*,f8*,f8*,f8*,i8,i8)"),
    "inverse": (inverse, "void(f8*,f8*,f8*,i8)"),
    "logdet": (logdet, "void(f8*,f8*,f8*,i8)"),
    "matmul": (matmul, "void(f8*,f8*,f8*,f8*,i8,i8,i8)"),
    "sort": (sort, "void(f8*,f8*,f8*,i8)"),
    "group": (group, "void(i8*,i8*,f8*,i8,i8)"),
}
