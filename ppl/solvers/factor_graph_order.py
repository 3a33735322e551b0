"""The search for a cheap order in which to eliminate a factor graph's variables."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ppl.native.library import load_library
from ppl.solvers.factor_graph_types import Factors, Integers, Order, TooCostly

_MOST_TRIES = 16
# A try takes about as long as this many clique entries for each node and edge.
_ENTRIES_PER_PART = 50
# The nodes and edges that all the shuffled tries together may visit.
_SHUFFLING_BUDGET = 100_000


def find_order(
    cardinalities: Integers, groups: Sequence[Factors], limit: float
) -> Order | TooCostly:
    n = len(cardinalities)
    pairs = _edges(cardinalities, groups)
    if refusal := _too_dense(pairs, n, limit):
        return refusal
    parts = n + len(pairs) + 1
    as_given = np.arange(n)
    best = _eliminate(cardinalities, pairs, cardinalities, as_given, True, limit)
    for attempt in range(min(_MOST_TRIES, 1 + _SHUFFLING_BUDGET // parts)):
        if isinstance(best, Order) and best.cost < (attempt + 1) * _ENTRIES_PER_PART * parts:
            break
        bound = min(limit, best.cost)
        if attempt == 0:
            # Lattices come numbered row by row, and a sweep beats any greedy order on them.
            other = _eliminate(cardinalities, pairs, cardinalities, as_given, False, bound)
        else:
            ranks = _shuffled(n, attempt)
            weights = cardinalities if attempt % 2 else cardinalities * (8 + ranks % 4)
            other = _eliminate(cardinalities, pairs, weights, ranks, True, bound)
        if isinstance(other, Order):
            best = other
    return best


def _shuffled(n: int, seed: int) -> Integers:
    mixed = (np.arange(n) + seed * n) * 0x5851F42D4C957F2D
    return np.argsort((mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D)


def _edges(cardinalities: Integers, groups: Sequence[Factors]) -> Integers:
    """Each pair of variables that share a factor, once. One with a single value is a constant."""
    n = len(cardinalities)
    found = [np.empty(0, np.int64)]
    for group in groups:
        columns = group.variables.T[cardinalities[group.variables[0]] > 1]
        for a, b in combinations(columns, 2):
            found.append((np.minimum(a, b) * n + np.maximum(a, b))[a != b])
    codes = np.sort(np.concatenate(found))
    return np.column_stack(np.divmod(codes[np.diff(codes, prepend=-1) != 0], max(n, 1)))


def _too_dense(pairs: Integers, n: int, limit: float) -> TooCostly | None:
    """Refuses a graph with a dense core, on which the search itself would be slow.

    In any order, the nodes of a subgraph go with (edges / nodes) neighbours or more on average.
    """
    while len(pairs):
        degrees = np.bincount(pairs.ravel(), minlength=n)
        nodes = int(np.count_nonzero(degrees))
        density = len(pairs) / nodes
        cost = nodes * 2.0 ** min(density + 1, 900)
        if cost > limit:
            return TooCostly(cost, int(np.ceil(density)))
        core = pairs[(degrees > 1.5 * density)[pairs].all(axis=1)]
        if len(core) > 0.9 * len(pairs):
            break
        pairs = core
    return None


def _eliminate(
    cardinalities: Integers,
    pairs: Integers,
    weights: Integers,
    ranks: Integers,
    greedy: bool,
    limit: float,
) -> Order | TooCostly:
    eliminate = load_library("elimination_order").function("eliminate")
    n = len(cardinalities)
    capacity = 1 << (2 * len(pairs)).bit_length()
    while True:
        order, degrees, neighbours = (np.zeros(size, np.int64) for size in (n, n, capacity))
        memory = np.zeros(2 + 9 * n + 6 * capacity, np.int64)
        arrays = (order, degrees, neighbours, memory, cardinalities, weights, ranks, pairs)
        cost = eliminate(*arrays, n, len(pairs), capacity, greedy, limit)
        if cost >= 0:
            break
        capacity *= 4
    width = int(degrees.max(initial=0))
    if cost > limit:
        return TooCostly(cost, width)
    return Order(order, degrees, neighbours[: degrees.sum()], cost, width)
