"""What each kind of step does in each pass over a sparse factor.

`factor_*` replaces columns with those of L, and subtracts their products from later columns.
`invert_*` gives columns their second moments from those of later columns: Takahashi's recurrence.
`solve_*` subtracts from each x the product of its column of L with the later ones.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from ppl.runtime.chain import BLOCK
from ppl.runtime.gaussian_format import ADDRESS, DEPTH, FIRST, OWN, STRIDE, WIDTH
from ppl.runtime.jit import Pointer, advance, kernel, summing_kernel
from ppl.runtime.vectors import add_multiple, clear, dot, load, spread, store

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _unrolled(function: _Function) -> _Function:
    """A kernel that is copied into each caller, so that a constant depth unrolls its loops.

    Its sums keep their order, because they are too short to gain from vectors.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions.update(forceinline=True, fastmath={"contract"})
    return cast(_Function, compiled)


@_unrolled
def factor_serial(
    step: Pointer, indices: Pointer, factor: Pointer, inverses: Pointer, depth: int
) -> None:
    column = advance(factor, step[ADDRESS] + 1)
    for j in range(step[FIRST], step[FIRST] + step[WIDTH]):
        inverse = inverses[j] = 1.0 / column[-1]
        for a in range(depth):
            entry = column[a]
            column[a] = entry * inverse
            for b in range(a + 1):
                factor[indices[depth + a * (a + 1) // 2 + b]] -= entry * column[b]
        column, indices = advance(column, depth + 1), advance(indices, depth * (depth + 3) // 2)


@_unrolled
def invert_serial(
    step: Pointer, indices: Pointer, factor: Pointer, inverses: Pointer, second: Pointer, depth: int
) -> None:
    i, start, first = step[WIDTH], step[ADDRESS] + 1, step[FIRST]
    while i > 0:
        i -= 1
        at = start + i * (depth + 1)
        pairs = advance(indices, i * (depth * (depth + 3) // 2) + depth)
        square = inverses[first + i]
        for a in range(depth):
            product = -0.0
            pair = a * (a + 1) // 2
            for b in range(depth):
                product -= second[pairs[pair]] * factor[at + b]
                pair += 1 if b < a else b + 1
            square -= product * factor[at + a]
            second[at + a] = product
        second[at - 1] = square


@_unrolled
def solve_serial(step: Pointer, indices: Pointer, factor: Pointer, x: Pointer, depth: int) -> None:
    i, start, first = step[WIDTH], step[ADDRESS] + 1, step[FIRST]
    while i > 0:
        i -= 1
        rows = advance(indices, i * (depth * (depth + 3) // 2))
        value = x[first + i]
        for a in range(depth):
            value -= factor[start + i * (depth + 1) + a] * x[rows[a]]
        x[first + i] = value


@summing_kernel
def factor_lanes(
    step: Pointer, indices: Pointer, factor: Pointer, inverses: Pointer, entries: Pointer
) -> None:
    width, depth, stride, own = step[WIDTH], step[DEPTH], step[STRIDE], step[OWN]
    pivots, inverses = advance(factor, step[ADDRESS]), advance(inverses, step[FIRST])
    for i in range(width):
        pivots[i] = inverses[i] = 1.0 / pivots[i]
    pairs = advance(indices, own * width + depth - own)
    for a in range(depth):
        row = advance(pivots, (a + 1) * stride)
        for i in range(stride // BLOCK):
            store(entries, i, load(row, i))
            store(row, i, load(entries, i) * load(pivots, i))
        for b in range(a + 1):
            other = advance(pivots, (b + 1) * stride)
            if b < own:
                for i in range(width):
                    factor[pairs[i]] -= entries[i] * other[i]
            else:
                factor[pairs[0]] -= dot(entries, other, stride)
            pairs = advance(pairs, width if b < own else 1)


@summing_kernel
def invert_lanes(step: Pointer, indices: Pointer, factor: Pointer, second: Pointer) -> None:
    width, depth, stride, own = step[WIDTH], step[DEPTH], step[STRIDE], step[OWN]
    inverses, squares = advance(factor, step[ADDRESS]), advance(second, step[ADDRESS])
    pairs = advance(indices, own * width + depth - own)
    for a in range(depth):
        row, out = advance(inverses, (a + 1) * stride), advance(squares, (a + 1) * stride)
        clear(out, stride)
        for b in range(a + 1):
            other = advance(inverses, (b + 1) * stride)
            other_out = advance(squares, (b + 1) * stride)
            # On the diagonal the two updates are the same one.
            share = 0.5 if a == b else 1.0
            if b < own:
                for i in range(width):
                    moment = share * second[pairs[i]]
                    out[i] -= moment * other[i]
                    other_out[i] -= moment * row[i]
            else:
                common = spread(share * second[pairs[0]])
                for i in range(stride // BLOCK):
                    store(out, i, load(out, i) - common * load(other, i))
                    store(other_out, i, load(other_out, i) - common * load(row, i))
            pairs = advance(pairs, width if b < own else 1)
    blocks = stride // BLOCK
    for i in range(blocks):
        square = load(inverses, i)
        for a in range(1, depth + 1):
            square = square - load(inverses, a * blocks + i) * load(squares, a * blocks + i)
        store(squares, i, square)


@summing_kernel
def solve_lanes(step: Pointer, rows: Pointer, factor: Pointer, x: Pointer) -> None:
    width, stride, own = step[WIDTH], step[STRIDE], step[OWN]
    out = advance(x, step[FIRST])
    for a in range(step[DEPTH]):
        row = advance(factor, step[ADDRESS] + (a + 1) * stride)
        if a < own:
            for i in range(width):
                out[i] -= row[i] * x[rows[i]]
        else:
            # The padding is zero, so what lies beyond these lanes keeps its value.
            add_multiple(out, -x[rows[0]], row, stride)
        rows = advance(rows, width if a < own else 1)


@kernel
def _subtract_rows(
    out: Pointer, weights: Pointer, rows: Pointer, count: int, start: int, stride: int
) -> None:
    """Subtracts a weighted sum of rows, from the block that holds `start` to the end."""
    block, blocks = start // BLOCK, stride // BLOCK
    zero = spread(0.0)
    while block + 4 <= blocks:
        a = b = c = d = zero
        for j in range(count):
            weight, at = spread(weights[j]), j * blocks + block
            a, b = a + weight * load(rows, at), b + weight * load(rows, at + 1)
            c, d = c + weight * load(rows, at + 2), d + weight * load(rows, at + 3)
        store(out, block, load(out, block) - a)
        store(out, block + 1, load(out, block + 1) - b)
        store(out, block + 2, load(out, block + 2) - c)
        store(out, block + 3, load(out, block + 3) - d)
        block += 4
    while block < blocks:
        a, b = zero, zero
        for half in range(count // 2):
            at = 2 * half * blocks + block
            a = a + spread(weights[2 * half]) * load(rows, at)
            b = b + spread(weights[2 * half + 1]) * load(rows, at + blocks)
        if count % 2:
            a = a + spread(weights[count - 1]) * load(rows, (count - 1) * blocks + block)
        store(out, block, load(out, block) - (a + b))
        block += 1


@summing_kernel
def factor_panel(
    step: Pointer, indices: Pointer, factor: Pointer, inverses: Pointer, scratch: Pointer
) -> None:
    """Unlike the other steps it leaves L D, so that a column is ready before its pivot is."""
    width, depth, stride = step[WIDTH], step[DEPTH], step[STRIDE]
    panel, inverses = advance(factor, step[ADDRESS]), advance(inverses, step[FIRST])
    weights = advance(scratch, stride)
    for j in range(width + depth):
        count = min(j, width)
        for c in range(count):
            weights[c] = panel[c * stride + j] * inverses[c]
        column = advance(panel, j * stride) if j < width else scratch
        if j >= width:
            clear(column, stride)
        _subtract_rows(column, weights, panel, count, j, stride)
        if j < width:
            inverses[j] = 1.0 / column[j]
        else:
            b = j - width
            target = advance(factor, indices[depth + 2 * b])
            places = advance(indices, indices[depth + 2 * b + 1])
            for a in range(b, depth):
                target[places[a]] += column[width + a]


@summing_kernel
def invert_panel(
    step: Pointer,
    indices: Pointer,
    factor: Pointer,
    inverses: Pointer,
    second: Pointer,
    scratch: Pointer,
) -> None:
    width, depth, stride = step[WIDTH], step[DEPTH], step[STRIDE]
    # The front holds the moments of all the panel's rows, as a whole symmetric matrix.
    weights, front = scratch, advance(scratch, stride)
    clear(front, (width + depth) * stride)
    below = advance(front, width * stride + width)
    for b in range(depth):
        source = advance(second, indices[depth + 2 * b])
        places = advance(indices, indices[depth + 2 * b + 1])
        for a in range(b, depth):
            below[b * stride + a] = below[a * stride + b] = source[places[a]]
    j = width
    while j > 0:
        j -= 1
        at, inverse = step[ADDRESS] + j * stride, inverses[step[FIRST] + j]
        row, later = advance(front, j * stride), advance(front, (j + 1) * stride)
        for i in range(j // BLOCK, stride // BLOCK):
            store(weights, i, spread(inverse) * load(advance(factor, at), i))
        count = width + depth - j - 1
        _subtract_rows(row, advance(weights, j + 1), later, count, j + 1, stride)
        # The row is zero up to the diagonal, which hides what the weights hold there.
        skip = j - j % BLOCK
        square = inverse - dot(advance(row, skip), advance(weights, skip), stride - skip)
        for i in range(j // BLOCK, stride // BLOCK):
            store(advance(second, at), i, load(row, i))
        for a in range(count):
            later[a * stride + j] = row[j + 1 + a]
        row[j] = second[at + j] = square


@summing_kernel
def solve_panel(
    step: Pointer, rows: Pointer, factor: Pointer, inverses: Pointer, x: Pointer
) -> None:
    width, first = step[WIDTH], step[FIRST]
    j = width
    while j > 0:
        j -= 1
        column, product = advance(factor, step[ADDRESS] + j * step[STRIDE]), 0.0
        for a in range(step[DEPTH]):
            product += column[width + a] * x[rows[a]]
        for a in range(j + 1, width):
            product += column[a] * x[first + a]
        x[first + j] -= product * inverses[first + j]
