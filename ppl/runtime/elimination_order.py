"""The library `elimination_order`: eliminates a graph's nodes greedily, by weighted min-fill.

A node's fill is the sum, over the pairs of its neighbours that are not joined, of the product of
their weights. It is updated as edges come and go and never recounted, so a hub costs no more than
its edges.
"""

import math
from typing import NamedTuple

from numba import int64, uint64

from ppl.runtime.jit import Pointer, advance, kernel

# A node's fields. _AROUND is its neighbours' weight; _SIZE is its clique's log size in _TICKS.
_NODE = 8
_FIRST_LINK, _DEGREE, _AROUND, _FILL, _SIZE, _OWN_SIZE, _SLOT, _KEY = range(_NODE)
_TICKS = 2.0**24
_NONE = -1
_LAST_RESORT = 2**62


class _Graph(NamedTuple):
    nodes: Pointer
    weights: Pointer
    ranks: Pointer
    heap: Pointer
    links: Pointer  # lists of (neighbour, next link); links to eliminated nodes are dropped late
    edges: Pointer  # a hash set, with twice as many slots as there may be edges
    counts: Pointer  # of edges, and of nodes in the heap
    capacity: int
    largest_size: int
    greedy: bool


@kernel
def _node(graph: _Graph, v: int) -> Pointer:
    return advance(graph.nodes, v * _NODE)


@kernel
def _edge_slot(graph: _Graph, a: int, b: int) -> tuple[int, int]:
    """Where the edge is or would be, and what stands for it there."""
    code, mask = (min(a, b) << 32) + max(a, b), 2 * graph.capacity - 1
    mixed = uint64(code) * uint64(0x9E3779B97F4A7C15)
    slot = int64(((mixed ^ (mixed >> 32)) * uint64(0xBF58476D1CE4E5B9)) >> 30) & mask
    while graph.edges[slot] != 0 and graph.edges[slot] != code:
        slot = (slot + 1) & mask
    return slot, code


@kernel
def _precedes(graph: _Graph, a: int, b: int) -> bool:
    left, right = _node(graph, a), _node(graph, b)
    result: bool = graph.ranks[a] < graph.ranks[b]
    if graph.greedy and left[_KEY] != right[_KEY]:
        result = left[_KEY] < right[_KEY]
    elif graph.greedy and left[_SIZE] != right[_SIZE]:
        result = left[_SIZE] < right[_SIZE]
    return result


@kernel
def _settle(graph: _Graph, v: int) -> None:
    """Moves a node whose fill or size has changed to its place, if it is in the heap."""
    node, heap, count = _node(graph, v), graph.heap, graph.counts[1]
    slot = node[_SLOT]
    if slot >= count:
        return
    node[_KEY] = node[_FILL] if node[_SIZE] <= graph.largest_size else _LAST_RESORT
    while True:
        other = (slot - 1) >> 1
        if slot == 0 or not _precedes(graph, v, heap[other]):
            other = 2 * slot + 1
            if other + 1 < count and _precedes(graph, heap[other + 1], heap[other]):
                other += 1
            if other >= count or not _precedes(graph, heap[other], v):
                break
        heap[slot] = heap[other]
        _node(graph, heap[slot])[_SLOT] = slot
        heap[other] = v
        slot = other
    heap[slot], node[_SLOT] = v, slot


@kernel
def _next_live(graph: _Graph, holder: Pointer) -> int:
    """The link that `holder` points to, once links to eliminated nodes are dropped."""
    link: int = holder[0]
    while link != _NONE and _node(graph, graph.links[link])[_SLOT] == _NONE:
        link = graph.links[link + 1]
    holder[0] = link
    return link


@kernel
def _attach(graph: _Graph, a: int, b: int, link: int, shared: int) -> None:
    node = _node(graph, a)
    graph.links[link], graph.links[link + 1] = b, node[_FIRST_LINK]
    node[_FIRST_LINK] = link
    node[_FILL] += graph.weights[b] * (node[_AROUND] - shared)
    node[_AROUND] += graph.weights[b]
    node[_SIZE] += _node(graph, b)[_OWN_SIZE]
    node[_DEGREE] += 1
    _settle(graph, a)


@kernel
def _join(graph: _Graph, a: int, b: int) -> bool:
    """Makes sure of an edge. False if there is no room for it."""
    slot, code = _edge_slot(graph, a, b)
    if graph.edges[slot] == code:
        return True
    count = graph.counts[0]
    if count == graph.capacity:
        return False
    if _node(graph, a)[_DEGREE] > _node(graph, b)[_DEGREE]:
        a, b = b, a
    shared = 0
    link = _next_live(graph, advance(_node(graph, a), _FIRST_LINK))
    while link != _NONE:
        c = graph.links[link]
        if graph.edges[_edge_slot(graph, b, c)[0]] != 0:
            shared += graph.weights[c]
            _node(graph, c)[_FILL] -= graph.weights[a] * graph.weights[b]
            _settle(graph, c)
        link = _next_live(graph, advance(graph.links, link + 1))
    graph.edges[slot], graph.counts[0] = code, count + 1
    _attach(graph, a, b, 4 * count, shared)
    _attach(graph, b, a, 4 * count + 2, shared)
    return True


@kernel
def _take_first(graph: _Graph) -> int:
    graph.counts[1] -= 1
    first: int = graph.heap[0]
    last = graph.heap[graph.counts[1]]
    _node(graph, last)[_SLOT] = 0
    _settle(graph, last)
    _node(graph, first)[_SLOT] = _LAST_RESORT
    return first


@kernel
def _remove(graph: _Graph, v: int, neighbours: Pointer) -> bool:
    """Joins a node's neighbours and takes it away. False if there is no room for the edges."""
    node = _node(graph, v)
    for i in range(node[_DEGREE]):
        for j in range(i):
            if not _join(graph, neighbours[i], neighbours[j]):
                return False
    node[_SLOT] = _NONE
    for i in range(node[_DEGREE]):
        other = _node(graph, neighbours[i])
        other[_AROUND] -= graph.weights[v]
        strangers = other[_AROUND] - (node[_AROUND] - graph.weights[neighbours[i]])
        other[_FILL] -= graph.weights[v] * strangers
        other[_SIZE] -= node[_OWN_SIZE]
        other[_DEGREE] -= 1
        _settle(graph, neighbours[i])
    return True


@kernel
def eliminate(
    order: Pointer,
    degrees: Pointer,
    neighbours: Pointer,
    memory: Pointer,
    cardinalities: Pointer,
    weights: Pointer,
    ranks: Pointer,
    pairs: Pointer,
    n: int,
    pair_count: int,
    capacity: int,
    greedy: int,
    limit: float,
) -> float:
    """Returns the number of clique entries, as soon as it passes `limit`; -1 if edges overflow.

    For each step it writes the node, its degree and its neighbours, of which there is room for
    `capacity`, a power of two. `memory` holds 2 + 9n + 6 capacity zeros. `ranks` breaks ties,
    or gives the whole order if `greedy` is 0.
    """
    nodes = advance(memory, 2)
    heap = advance(nodes, n * _NODE)
    links = advance(heap, n)
    edges = advance(links, 4 * capacity)
    largest = int(math.log(max(limit, 1.0)) * _TICKS) + 64
    graph = _Graph(
        nodes, weights, ranks, heap, links, edges, memory, capacity, largest, greedy != 0
    )
    for v in range(n):
        node = _node(graph, v)
        node[_FIRST_LINK], node[_SLOT] = _NONE, v
        node[_SIZE] = node[_OWN_SIZE] = int(math.log(cardinalities[v]) * _TICKS)
    for i in range(pair_count):
        if not _join(graph, pairs[2 * i], pairs[2 * i + 1]):
            return -1.0
    for v in range(n):
        graph.counts[1] = v + 1
        _settle(graph, v)
    cost = 0.0
    for step in range(n):
        v = _take_first(graph)
        size, degree = float(cardinalities[v]), 0
        link = _next_live(graph, advance(_node(graph, v), _FIRST_LINK))
        while link != _NONE:
            neighbours[degree] = links[link]
            size, degree = size * cardinalities[links[link]], degree + 1
            link = _next_live(graph, advance(links, link + 1))
        order[step], degrees[step] = v, degree
        cost += size
        if cost > limit:
            break
        if not _remove(graph, v, neighbours):
            return -1.0
        neighbours = advance(neighbours, degree)
    return cost


EXPORTS = {"eliminate": (eliminate, "f8(i8*,i8*,i8*,i8*,i8*,i8*,i8*,i8*,i8,i8,i8,i8,f8)")}
