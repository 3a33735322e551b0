"""Pareto-smoothed importance sampling for each unit, without holding all draws of all units."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppl.backend.kernel import Floats
from ppl.native.library import load_library

# For the tails of the units in one pass. Few stay in the processor's cache, and so are quicker.
_TAIL_BYTES, _CACHED_BYTES = 2**28, 2**24
_TOTALS = 3


class Estimates(NamedTuple):
    """For each unit: its log predictive density when left out and when not, and the Pareto k of
    its weights."""

    elpd: Floats
    fitted: Floats
    k: Floats


def leave_out(
    blocks: Callable[[range], Iterable[Floats]],
    units: int,
    draws: int,
    threads: int,
    *,
    separable: bool = False,
) -> Estimates:
    """`blocks` gives the log likelihoods (draw, unit) of some units, a few draws at a time.

    If they are `separable`, a part of them takes just a part of the work.
    """
    library = load_library("loo")
    absorb, estimate = library.function("absorb"), library.function("estimate")
    # The tail, and the weight just below it.
    size = min(math.ceil(min(draws / 5, 3 * math.sqrt(draws))) + 1, draws)
    passes = math.ceil(8 * size * units / (_CACHED_BYTES if separable else _TAIL_BYTES))
    found = np.empty((units, len(Estimates._fields)))

    def take(block: Floats, earlier: int, heaps: Floats, totals: Floats, a: int, b: int) -> None:
        logs, stride = block[:, a:].ctypes.data, block.shape[1]
        absorb(logs, stride, len(block), earlier, b - a, heaps[a:b], size, totals[a:b])

    def finish(heaps: Floats, totals: Floats, out: Floats, a: int, b: int) -> None:
        estimate(b - a, heaps[a:b], size, totals[a:b], draws, np.empty(size), out[a:b])

    with ThreadPoolExecutor(threads) as pool:
        for start, end in pairwise(_cuts(units, passes)):
            heaps, totals = np.empty((end - start, size)), np.zeros((end - start, _TOTALS))
            cuts, earlier = _cuts(end - start, min(threads, end - start)), 0
            for block in map(np.ascontiguousarray, blocks(range(start, end))):
                list(pool.map(partial(take, block, earlier, heaps, totals), cuts, cuts[1:]))
                earlier += len(block)
            list(pool.map(partial(finish, heaps, totals, found[start:end]), cuts, cuts[1:]))
    return Estimates(*found.T)


def _cuts(count: int, parts: int) -> list[int]:
    return [count * k // parts for k in range(parts + 1)]
