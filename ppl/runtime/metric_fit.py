"""Fits the metric to a chain's recent draws and gradients, and chooses its form."""

import math

from ppl.runtime.chain import AUTO, BLOCK, DENSE, METROPOLIS, STOP
from ppl.runtime.hamiltonian import stretch
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.subspace import find_subspace, fit_subspace
from ppl.runtime.vectors import add_multiple, clear, combine, load, scale, spread, store

# Up to this dimension, fitting every direction is cheaper than looking for the few that matter.
_SMALL = 32


@kernel
def _centre_recent(chain: State, out: Pointer, past: Pointer) -> None:
    width, count, mean = chain.width, chain.recent, chain.spare
    newest = advance(past, (chain.iterations - 1) % chain.capacity * width)
    clear(mean, width)
    for back in range(count):
        row = advance(past, (chain.iterations - 1 - back) % chain.capacity * width)
        centred = advance(out, back * width)
        for i in range(width // BLOCK):
            offset = load(row, i) - load(newest, i)
            store(centred, i, offset)
            store(mean, i, load(mean, i) + offset)
    for back in range(count):
        add_multiple(advance(out, back * width), -1.0 / count, mean, width)


@kernel
def _multiply_columns(rows: Pointer, count: int, factors: Pointer, width: int) -> None:
    for k in range(count):
        row = advance(rows, k * width)
        for i in range(width // BLOCK):
            store(row, i, load(row, i) * load(factors, i))


@kernel
def _variances(chain: State, out: Pointer, rows: Pointer, power: float) -> None:
    """Of the columns, once the rows are stretched by the directions' scales to this power."""
    width, share = chain.width, spread(1.0 / chain.recent)
    log_scales = advance(chain.loadings, chain.max_rank)
    for k in range(chain.rank):
        log_scales[k] = chain.stretches[k]
        chain.stretches[k] = math.expm1(power * log_scales[k])
    clear(out, width)
    for k in range(chain.recent):
        row = advance(rows, k * width)
        if chain.rank:
            stretch(chain, chain.spare, row)
            row = chain.spare
        for i in range(width // BLOCK):
            store(out, i, load(out, i) + share * load(row, i) * load(row, i))
    for k in range(chain.rank):
        chain.stretches[k] = log_scales[k]


@kernel
def _fit_scales(
    chain: State, draws: Pointer, gradients: Pointer, reach: float, scratch: Pointer, first: bool
) -> None:
    """Moves what the directions leave unexplained out of the rows and into the diagonal."""
    down, up = scratch, advance(scratch, chain.width)
    _variances(chain, down, draws, -1.0)
    _variances(chain, up, gradients, 1.0)
    for i in range(chain.dimension):
        factor = deviation = math.sqrt(down[i])
        if chain.method != METROPOLIS:
            # Next to a wall, or on a straight slope, the gradient says nothing of the scale.
            factor = min(reach * deviation, math.sqrt(deviation / math.sqrt(up[i])))
        if not 1e-100 < factor < 1e100:
            factor = chain.scales[i] if first else 1.0
        chain.scales[i] = factor if first else factor * chain.scales[i]
        down[i], up[i] = 1.0 / factor, factor
    if chain.max_rank:
        _multiply_columns(draws, chain.recent, down, chain.width)
        _multiply_columns(gradients, chain.recent, up, chain.width)


@kernel
def _sort_directions(chain: State, size: int) -> None:
    """Those furthest from the diagonal's scale come first."""
    width, log_scales = chain.width, chain.stretches
    for i in range(size):
        best = i
        for j in range(i + 1, size):
            if abs(log_scales[j]) > abs(log_scales[best]):
                best = j
        log_scales[i], log_scales[best] = log_scales[best], log_scales[i]
        here, there = advance(chain.directions, i * width), advance(chain.directions, best * width)
        scale(chain.spare, 1.0, here, width)
        scale(here, 1.0, there, width)
        scale(there, 1.0, chain.spare, width)


@kernel
def _stretch_cost(dimension: int, rank: int) -> float:
    """Rough nanoseconds for each leapfrog step, with the cheaper way to apply the directions."""
    return min(rank * (10.0 + 0.3 * dimension), 10.0 + 0.15 * dimension * dimension)


@kernel
def _step_cost(chain: State) -> float:
    """Rough nanoseconds for a leapfrog step under a diagonal metric."""
    gradient: float = chain.gradient_cost or 240.0 + 13.0 * chain.dimension
    bookkeeping: float = 60.0 + 2.0 * chain.dimension
    return gradient + bookkeeping


@kernel
def _choose_rank(chain: State, size: int) -> int:
    """How many directions stand out from the noise and, for `auto`, repay their cost.

    A trajectory must cross the widest scale left, in steps that the narrow ones limit.
    """
    dimension = chain.dimension
    if chain.metric == DENSE and size == dimension:
        return size
    noise = min(0.08 + 1.5 * math.sqrt(chain.misfit * dimension / chain.recent), 0.7)
    best, least = 0, math.inf
    widest, stiffness = math.exp(noise), float(dimension)
    for rank in range(size, -1, -1):
        if rank < size:
            widest = max(widest, math.exp(chain.stretches[rank]))
            stiffness += math.expm1(-4.0 * chain.stretches[rank])
        if rank and abs(chain.stretches[rank - 1]) < noise:
            continue
        if chain.metric != AUTO:
            return rank
        cost = widest * stiffness**0.25 * (_step_cost(chain) + _stretch_cost(dimension, rank))
        if cost <= least:
            best, least = rank, cost
    return best


@kernel
def dense_is_cheap(chain: State) -> bool:
    """Whether the gradient is so dear that fitting and applying every direction hardly counts."""
    dimension = chain.dimension
    is_free = chain.metric == AUTO and chain.gradient_cost > 3.0 * dimension * dimension
    return bool(is_free and 1 < dimension <= chain.max_rank)


@kernel
def can_fit_dense(chain: State) -> bool:
    return bool(chain.dimension <= chain.max_rank and chain.recent >= 1.2 * chain.dimension + 4)


@kernel
def _subspace_size(chain: State) -> int:
    dimension: int = chain.dimension
    if dimension < 2 or chain.recent < min(dimension + 8, 20):
        return 0
    wanted = dimension if dense_is_cheap(chain) else 2 * chain.rank + 8
    affordable = chain.metric == DENSE or dimension <= max(_SMALL, 3 * wanted)
    if affordable and can_fit_dense(chain):
        return dimension
    size: int = min(wanted, chain.recent // 2 - 1, chain.max_rank, dimension // 2)
    return size


@kernel
def _prepare_to_apply(chain: State) -> None:
    width, rank, dimension = chain.width, chain.rank, chain.dimension
    for k in range(rank):
        chain.stretches[k] = math.expm1(chain.stretches[k])
    cheaper = _stretch_cost(dimension, rank) == _stretch_cost(dimension, dimension)
    chain.use_matrix = rank > 0 and cheaper and dimension <= chain.max_rank
    for i in range(dimension if chain.use_matrix else 0):
        for k in range(rank):
            chain.loadings[k] = chain.stretches[k] * chain.directions[k * width + i]
        row = advance(chain.matrix, i * width)
        combine(row, chain.loadings, chain.directions, rank, width)
        row[i] += 1.0


@kernel
def fit_metric(chain: State) -> None:
    width, count = chain.width, chain.recent
    if count < 3:
        return
    size = _subspace_size(chain)
    draws, gradients = chain.fit_scratch, advance(chain.fit_scratch, count * width)
    basis = advance(gradients, count * width)
    scratch = advance(basis, size * width)
    _centre_recent(chain, draws, chain.fit_positions)
    _centre_recent(chain, gradients, chain.fit_gradients)
    if chain.method == METROPOLIS:
        clear(gradients, count * width)
    # Until the chain has had time to cross the posterior, the gradients know better than the draws.
    reach = 100.0 if chain.age < 30 else 2.0
    chain.rank = chain.use_matrix = 0
    # A ridge distorts the diagonal, so the two are fitted in turn.
    for turn in range(1 if size == chain.dimension else 3):
        _fit_scales(chain, draws, gradients, reach, scratch, turn == 0)
        if size == 0 or signal(chain) == STOP:
            break
        find_subspace(chain, draws, gradients, count, basis, size, scratch)
        chain.misfit = fit_subspace(chain, draws, gradients, count, basis, size, reach, scratch)
        if signal(chain) == STOP:
            return
        _sort_directions(chain, size)
        chain.rank = _choose_rank(chain, size)
        if chain.rank == 0:
            break
    _prepare_to_apply(chain)
