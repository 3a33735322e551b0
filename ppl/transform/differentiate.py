"""Reverse-mode differentiation, from IR to IR.

The adjoint of a loop is a loop over the same index that shares the forward nodes, so the back end
fuses the two, and nothing needs a tape. An adjoint carries a guard, the condition under which its
value is used at all: an untaken branch is masked, never multiplied by zero.
"""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.ir import Node
from ppl.transform.derivatives import PULLBACKS


class _Adjoints:
    """Contributions so far: (guard, value) pairs to scalars, and updates to arrays."""

    def __init__(self) -> None:
        self.scalars: dict[Node, list[tuple[Node, Node]]] = {}
        self.arrays: dict[Node, list[Node]] = {}

    def add(self, node: Node, guard: Node, value: Node) -> None:
        if _is_active(node) and guard is not ir.FALSE and not ir.is_const(value, 0):
            self.scalars.setdefault(node, []).append((guard, value))

    def add_unless_zero(self, node: Node, value: Node) -> None:
        """For a value whose guards were left behind in a loop or an array."""
        self.add(node, ir.ne(value, 0), value)

    def update(self, node: Node, update: Node) -> None:
        if _is_active(node):
            self.arrays.setdefault(node, []).append(update)

    def take_scalar(self, node: Node) -> tuple[Node, Node]:
        by_guard: dict[Node, list[Node]] = {}
        for guard, value in self.scalars.pop(node, []):
            by_guard.setdefault(guard, []).append(value)
        if len(by_guard) == 1:
            return next((guard, ir.total(values)) for guard, values in by_guard.items())
        value = ir.total(_masked(guard, ir.total(values)) for guard, values in by_guard.items())
        if len(by_guard) > 2 and ir.TRUE not in by_guard:
            return ir.ne(value, 0), ir.real(value)
        return ir.combine("or", by_guard, False), ir.real(value)

    def take_array(self, node: Node) -> Node:
        return ir.array(ir.REAL, node.shape, ir.together(self.arrays.pop(node, [])))


def _is_active(node: Node) -> bool:
    if node.op == "input":
        return bool(node.attr.role == "argument" and node.type is ir.REAL)
    return node.varies and node.type is ir.REAL and node.op != "frozen"


def _masked(guard: Node, value: Node) -> Node:
    return value if guard is ir.ne(value, 0) else ir.masked(guard, value)


def gradient(result: Node, inputs: Sequence[Node]) -> list[Node]:
    adjoints = _Adjoints()
    adjoints.add(result, ir.TRUE, ir.const(1.0))
    _sweep(adjoints, lambda node: node.op != "input")
    return [
        adjoints.take_array(x) if x.shape else _masked(*adjoints.take_scalar(x)) for x in inputs
    ]


def _sweep(adjoints: _Adjoints, inside: Callable[[Node], bool]) -> None:
    """Pulls back through the nodes `inside` a scope, and leaves the contributions to the others."""

    def children(node: Node) -> Sequence[Node]:
        flows = _is_active(node) or node.op == "recurrence"
        return ir.operands(node) if flows and inside(node) else ()

    finished: dict[Node, dict[int, Node]] = {}
    for node in reversed(ir.postorder([*adjoints.scalars, *adjoints.arrays], children)):
        if not inside(node) or node.op == "view":
            continue
        if node in adjoints.scalars:
            _pull_scalar(adjoints, node, *adjoints.take_scalar(node))
        elif node in finished:
            _pull_recurrence(adjoints, node, finished[node])
        elif node.op == "part" and node in adjoints.arrays:
            finished.setdefault(node.args[0], {})[node.attr] = adjoints.take_array(node)
        elif node.op == "array" and node in adjoints.arrays:
            _pull_update(adjoints, node.args[0], [adjoints.take_array(node)])
        elif node.op == "solver" and node in adjoints.arrays:
            _pull_solver(adjoints, node, adjoints.take_array(node))
        elif node in adjoints.arrays:
            _pull_routine(adjoints, node, adjoints.take_array(node))


def _pull_scalar(adjoints: _Adjoints, node: Node, guard: Node, value: Node) -> None:
    if node.op == "get":
        adjoints.update(node.args[0], ir.put(_masked(guard, value), node.args[1:]))
    elif node.op == "reduce":
        _pull_reduction(adjoints, node, guard, value)
    else:
        partials = PULLBACKS[node.op](value, node, *node.args)
        for arg, partial in zip(node.args, partials, strict=True):
            if isinstance(partial, tuple):
                adjoints.add(arg, ir.and_(guard, partial[0]), partial[1])
            elif partial:
                adjoints.add(arg, guard, partial)


def _opened(binder: Node, around: Sequence[Node]) -> tuple[Node, Node]:
    """The index and the body, under a name that the nodes `around` do not use."""
    index, body = binder.args[:2]
    taken = binder.free.union(*[node.free for node in around])
    new = ir.renamed(index, taken) if any(v.attr == index.attr for v in taken) else index
    return new, ir.substitute(body, {index: new})


def _leave_loop(adjoints: _Adjoints, inner: _Adjoints, index: Node) -> None:
    _sweep(inner, lambda node: index in node.free)
    for node in list(inner.scalars):
        adjoints.add_unless_zero(node, _summed(index, *inner.take_scalar(node)))
    for node, updates in inner.arrays.items():
        adjoints.update(node, ir.loop(index, ir.together(updates)))


def _summed(index: Node, guard: Node, value: Node) -> Node:
    """Keeps outside the sum what it can: a guard, a sign, a factor."""
    if index in guard.free or index not in value.free:
        return ir.reduce("add", index, _masked(guard, value))
    if value.op == "neg":
        return ir.neg(_summed(index, guard, value.args[0]))
    if value.op == "mul" and value.args[0].op == "const":
        return ir.mul(value.args[0], _summed(index, guard, value.args[1]))
    return ir.masked(guard, ir.reduce("add", index, value))


def _pull_reduction(adjoints: _Adjoints, node: Node, guard: Node, value: Node) -> None:
    index, body = _opened(node, [guard, value])
    if node.attr == "mul":
        is_zero = ir.eq(body, 0)
        others = ir.reduce("mul", index, ir.select(is_zero, 1.0, body))
        alone = ir.masked(ir.eq(ir.reduce("add", index, is_zero), 1), others)
        value = ir.mul(value, ir.select(is_zero, alone, ir.div(node, body)))
    elif node.attr in ("min", "max"):
        # Computed twice, the elements could round differently, and then none would match.
        each = ir.get(ir.tabulate([index], body), index)
        matches = ir.eq(each, ir.reduce(node.attr, index, each))
        winner = ir.reduce("min", index, ir.select(matches, index, ir.LARGEST_INT))
        guard = ir.and_(guard, ir.eq(index, winner))
    else:
        assert node.attr == "add", node.attr
    inner = _Adjoints()
    inner.add(body, guard, value)
    _leave_loop(adjoints, inner, index)


def _pull_update(adjoints: _Adjoints, update: Node, sources: Sequence[Node | None]) -> None:
    """`sources` are the adjoints of the arrays that the update fills, by slot."""
    for part in ir.parts(update):
        if part.op == "put":
            if source := sources[part.attr]:
                adjoints.add_unless_zero(part.args[0], ir.get(source, *part.args[1:]))
        elif part.op == "step":
            _pull_update(adjoints, part.args[1], sources)
        else:
            index, body = _opened(part, [source for source in sources if source])
            inner = _Adjoints()
            _pull_update(inner, body, sources)
            _leave_loop(adjoints, inner, index)


def _pull_recurrence(adjoints: _Adjoints, node: Node, seeds: dict[int, Node]) -> None:
    """The adjoints of its arrays are a recurrence that runs backwards. Once they are known, what
    the steps owe to everything else is an ordinary parallel loop."""
    old_state, state = node.args[0], ir.fresh_state(varies=True)
    forward = [ir.part(node, slot) for slot in range(len(node.attr))]
    layout = [(ir.REAL, array.shape if array.type is ir.REAL else [ir.ONE]) for array in forward]
    is_real = [array.type is ir.REAL for array in forward]
    views = [
        ir.view(state, slot, *layout[slot]) if is_real[slot] else None
        for slot in range(len(layout))
    ]
    # Under a name of its own, the state cannot be confused with that of an inner recurrence.
    own_state = ir.fresh_state(varies=True)
    update = ir.substitute(node.args[1], {old_state: own_state})

    def finished(node: Node) -> Node | None:
        return (
            ir.frozen(forward[node.attr])
            if node.op == "view" and node.args[0] is own_state
            else None
        )

    with_results = ir.Rewriter(finished)
    unmasked = ir.Rewriter(lambda node: _without_waiting(node, state))

    def backwards(update: Node) -> Node:
        if update.op == "all":
            return ir.together([backwards(part) for part in reversed(update.args)])
        if update.op == "for":
            index = ir.fresh_index(ir.size_of(update.args[0]))
            body = ir.substitute(update.args[1], {update.args[0]: index})
            return ir.loop(index, backwards(body), -update.attr)
        inner = _Adjoints()
        _pull_update(inner, update.args[1], views)
        _sweep(inner, lambda node: own_state in node.free)
        puts = [
            _in_slot(put, target.attr)
            for target, updates in inner.arrays.items()
            if target.op == "view" and target.args[0] is own_state
            for put in updates
        ]
        return ir.step(state, unmasked(with_results(ir.together(puts))))

    starts = [ir.step(state, _in_slot(seed.args[0], slot)) for slot, seed in seeds.items()]
    whole = ir.recurrence(state, ir.together([*starts, backwards(update)]), layout)
    sources = [ir.part(whole, slot) if real else None for slot, real in enumerate(is_real)]
    outside = _Adjoints()
    _pull_update(outside, update, sources)
    _sweep(outside, lambda node: own_state in node.free)
    for value in list(outside.scalars):
        adjoints.add(value, *map(with_results, outside.take_scalar(value)))
    for array, updates in outside.arrays.items():
        if own_state not in array.free:
            adjoints.update(array, with_results(ir.together(updates)))


def _without_waiting(node: Node, state: Node) -> Node | None:
    """Masks a constant slope, not its product with the adjoint, which the next step waits for."""
    if node.op != "select" or node.args[0].op != "ne" or not ir.is_const(node.args[2], 0):
        return None
    adjoint = node.args[0].args[0]
    if adjoint.op != "get" or state not in adjoint.free:
        return None
    slope = ir.replace(node.args[1], {adjoint: ir.const(1.0)})
    return None if slope.free else ir.mul(adjoint, ir.masked(ir.is_finite(slope), slope))


def _in_slot(update: Node, slot: int) -> Node:
    if update.op == "put":
        return ir.put(update.args[0], update.args[1:], slot)
    if update.op == "for":
        return ir.loop(update.args[0], _in_slot(update.args[1], slot))
    return ir.together([_in_slot(part, slot) for part in update.args])


def _pull_solver(adjoints: _Adjoints, state: Node, g: Node) -> None:
    """Of a solver's state, a density reads only the first element."""
    _, scratch, program, values = state.args
    slopes = ir.solve(state.attr[0], "slopes", values.shape[0], scratch, program, values, state)
    k = ir.fresh_index(values.shape[0])
    adjoints.update(
        values, ir.loop(k, ir.put(ir.times(ir.get(g, ir.ZERO), ir.get(slopes, k)), [k]))
    )


def _pull_routine(adjoints: _Adjoints, node: Node, g: Node) -> None:
    def each(target: Node, element: Callable[..., Node]) -> None:
        at = [ir.fresh_index(size) for size in target.shape]
        adjoints.update(target, ir.loop_over(at, ir.put(ir.masked(used, element(*at)), at)))

    def whole(target: Node, value: Node, sign: float = 1.0) -> None:
        each(target, lambda *at: ir.mul(sign, ir.get(value, *at)))

    def transposed(matrix: Node) -> Node:
        """An element that is not finite can only have gone into results that are not used."""
        i, j = (ir.fresh_index(size) for size in matrix.shape)
        element = ir.get(matrix, i, j)
        return ir.tabulate([j, i], ir.masked(ir.is_finite(element), element))

    # A routine on an untaken branch may have failed, and its NaNs must stay out of the gradient.
    everywhere = [ir.fresh_index(size) for size in g.shape]
    used = ir.reduce_over("or", everywhere, ir.ne(ir.get(g, *everywhere), 0))
    a, b = node.args[0], node.args[-1]
    match node.attr:
        case "cholesky":
            whole(a, ir.routine("cholesky_pullback", node, g))
        case "solve_lower" | "solve_lower_transposed":
            is_plain = node.attr == "solve_lower"
            back = ir.routine("solve_lower_transposed" if is_plain else "solve_lower", a, g)
            rows, columns = (back, node) if is_plain else (node, back)
            whole(b, back)
            each(
                a,
                lambda i, j: ir.masked(
                    ir.le(j, i), ir.mul(ir.neg(ir.get(rows, i)), ir.get(columns, j))
                ),
            )
        case "solve":
            back = ir.routine("solve", transposed(a), g)
            whole(b, back)
            whole(a, ir.routine("matmul", back, transposed(node)), -1.0)
        case "logdet":
            inverse = ir.routine("inverse", a)
            each(a, lambda i, j: ir.mul(ir.get(g, ir.ZERO), ir.get(inverse, j, i)))
        case "matmul":
            whole(a, ir.routine("matmul", g, transposed(b)))
            whole(b, ir.routine("matmul", transposed(a), g))
        case name:
            raise AssertionError(f"{name} has no derivative")
