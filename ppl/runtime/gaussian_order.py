"""A minimum-degree order of elimination, with the pattern of the factor that it gives.

An eliminated node stands for the clique of its neighbours, until one of those is eliminated and
absorbs it. Nodes wait under a lower bound on their degree, which is made exact only when it is the
smallest. So a dense row is rarely scanned, and needs no rule of its own.
"""

from ppl.runtime.jit import Pointer, advance, kernel

# A node with far more links than neighbours is put off ever longer after this many scans.
_PATIENCE = 16


@kernel
def _link(
    links: Pointer, starts: Pointer, lengths: Pointer, rows: Pointer, columns: Pointer, count: int
) -> None:
    for i in range(count):
        a, b = rows[i], columns[i]
        if a != b:
            links[starts[a] + lengths[a]], links[starts[b] + lengths[b]] = b, a
            lengths[a] += 1
            lengths[b] += 1


@kernel
def _enqueue(after: Pointer, before: Pointer, node: int, head: int) -> None:
    """Moves a node to the end of a circular list. First come, first served eats a chain from both
    ends, and the processor overlaps the two."""
    after[before[node]], before[after[node]] = after[node], before[node]
    after[node], before[node] = head, before[head]
    after[before[head]] = node
    before[head] = node


@kernel
def _absorber(absorbers: Pointer, node: int) -> int:
    while absorbers[node] != node:
        absorbers[node] = absorbers[absorbers[node]]
        node = absorbers[node]
    return node


def eliminate(
    turns: Pointer,
    ends: Pointer,
    pattern: Pointer,
    capacity: int,
    rows: Pointer,
    columns: Pointer,
    count: int,
    starts: Pointer,
    work: Pointer,
    n: int,
    limit: float,
) -> float:
    """Gives each node its turn, and turn t the rows pattern[ends[t]:ends[t + 1]], n among them.

    The result is the cost, a lower bound on it above `limit`, or -1 if `capacity` is too small.
    `starts` leaves each node room for its links. `work` is 9n + 2 + 2 count zeros.
    """
    lengths, bounds, marks = work, advance(work, n), advance(work, 2 * n)
    absorbers, scans = advance(work, 3 * n), advance(work, 4 * n)
    # Entry n + d heads the list of the nodes whose bound is d.
    after, before = advance(work, 5 * n), advance(work, 7 * n + 1)
    links = advance(work, 9 * n + 2)
    _link(links, starts, lengths, rows, columns, count)
    for i in range(2 * n + 1):
        after[i] = before[i] = i
    for node in range(n):
        turns[node], absorbers[node], bounds[node] = -1, node, lengths[node]
        _enqueue(after, before, node, n + lengths[node])
    turn = least = mark = ends[0] = 0
    cost = 0.0
    while turn < n:
        while after[n + least] == n + least:
            least += 1
        node, end = after[n + least], ends[turn]
        if end + n - turn > capacity:
            return -1.0
        # List the node's neighbours, and drop its links that have become redundant.
        mark += 1
        marks[node] = mark
        own, kept = advance(links, starts[node]), 0
        for i in range(lengths[node]):
            link = _absorber(absorbers, own[i])
            if marks[link] == mark:
                continue
            marks[link], own[kept] = mark, link
            kept += 1
            if turns[link] < 0:
                pattern[end] = link
                end += 1
                continue
            for place in range(ends[turns[link]], ends[turns[link] + 1] - 1):
                member = pattern[place]
                if marks[member] != mark:
                    marks[member], pattern[end] = mark, member
                    end += 1
        lengths[node], degree = kept, end - ends[turn]
        if degree > least:
            if kept > 4 * degree + 64:
                scans[node] += 1
            delay = 1 << min(scans[node] - _PATIENCE, 40) if scans[node] > _PATIENCE else 0
            bounds[node] = min(degree + delay, n)
            _enqueue(after, before, node, n + bounds[node])
            continue
        cost += 1.5 * (degree + 1.0) * (degree + 2.0)
        # The neighbours are now a clique, which costs this much in any order.
        at_least: float = cost + 0.5 * degree * (degree + 1.0) * (degree + 2.0)
        if at_least > limit:
            return at_least
        for i in range(kept):
            if turns[own[i]] >= 0:
                absorbers[own[i]] = node
        for place in range(ends[turn], end):
            member = pattern[place]
            bounds[member] = max(bounds[member], degree) - 1
            least = min(least, bounds[member])
            _enqueue(after, before, member, n + bounds[member])
        after[before[node]], before[after[node]] = after[node], before[node]
        turns[node], pattern[end], ends[turn + 1] = turn, n, end + 1
        turn += 1
    return cost
