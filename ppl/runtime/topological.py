"""An order of a directed graph's vertices in which every edge points forward, by Kahn's method."""

from ppl.runtime.jit import Pointer, kernel


@kernel
def sort(order: Pointer, count: int, starts: Pointer, targets: Pointer, waiting: Pointer) -> int:
    """The edges from `v` lead to `targets[starts[v]:starts[v + 1]]`, and `waiting[v]` counts those
    into it. Gives the number of vertices placed. The others lie on a cycle or behind one."""
    placed = 0
    for vertex in range(count):
        if waiting[vertex] == 0:
            order[placed] = vertex
            placed += 1
    done = 0
    while done < placed:
        vertex = order[done]
        done += 1
        for edge in range(starts[vertex], starts[vertex + 1]):
            target = targets[edge]
            waiting[target] -= 1
            if waiting[target] == 0:
                order[placed] = target
                placed += 1
    return placed


EXPORTS = {"sort": (sort, "i8(i8*,i8,i8*,i8*,i8*)")}
