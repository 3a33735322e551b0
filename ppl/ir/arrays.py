"""Constructors of inputs, arrays and loops, and substitution, which rebuilds them.

An array starts as zeros, and its update adds to it: `put` adds one value, `for` repeats an
update, `all` joins several. A recurrence is several arrays whose updates run in order, and whose
`step`s may read, through `view`s, the elements that earlier steps have finished.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ppl.ir import indices, scalars
from ppl.ir.nodes import BINDERS, BOOL, INT, REAL, UPDATE, Node, Type, make
from ppl.ir.primitives import PRIMITIVES, ROUTINES
from ppl.ir.scalars import ONE, const, convert, is_const

# Data is fixed when code is bound. An argument is passed with each call. A setting may be changed
# between calls. The state is a vector that the workspace points to. Only arguments have gradients.
Role = Literal["data", "argument", "setting", "state"]
PARALLEL, UP, DOWN = 0, 1, -1


class Input(NamedTuple):
    key: str
    role: Role


def input_(key: str, type: Type, shape: Sequence[Node] = (), role: Role = "data") -> Node:
    sizes = tuple(shape)
    return make("input", type, sizes, Input(key, role), sizes, varies=role != "data")


def constants(values: Sequence[Node]) -> Node:
    type = scalars.common_type(values)
    listed = tuple(convert(value, type).attr for value in values)
    return make("constants", type, (), listed, (const(len(listed)),))


def get(source: Node, *at: Node) -> Node:
    if not at:
        return source
    if source.op == "constants" and at[0].op == "const":
        return const(source.attr[at[0].attr])
    if source.op == "array" and source.args[0] is NOTHING:
        return scalars.zero(source.type)
    return make("get", source.type, (source, *at))


def identity_of(kind: str, type: Type) -> Node:
    """What a reduction of no elements gives."""
    if kind in ("min", "max", "logsumexp"):
        largest = math.inf if type is REAL else scalars.LARGEST_INT
        return const(largest if kind == "min" else -largest)
    return convert(int(kind in ("mul", "and")), type)


def reduce(kind: str, index: Node, body: Node) -> Node:
    """`kind` is add, mul, min, max, and, or, logsumexp, or add_log (of values from 1 up)."""
    if body.type is BOOL and kind not in ("and", "or"):
        body = convert(body, INT)
    size = indices.size_of(index)
    if body is identity_of(kind, body.type) or (size.op == "const" and size.attr <= 0):
        return identity_of(kind, body.type)
    if index not in body.free and kind == "add":
        count = scalars.maximum(size, 0)
        return scalars.times(count, body) if body.type is REAL else scalars.mul(count, body)
    return make("reduce", body.type, _close(index, body), kind)


def reduce_over(kind: str, loops: Sequence[Node], body: Node) -> Node:
    for index in reversed(loops):
        body = reduce(kind, index, body)
    return body


def sum_over(loops: Sequence[Node], body: Node) -> Node:
    return reduce_over("add", loops, body)


NOTHING = make("all", UPDATE)


def put(value: Node, at: Sequence[Node], slot: int = 0) -> Node:
    """Adds `value` to an element. `slot` picks one of a recurrence's arrays."""
    if is_const(value, 0):
        return NOTHING
    return make("put", UPDATE, (convert(value, INT) if value.type is BOOL else value, *at), slot)


def parts(update: Node) -> tuple[Node, ...]:
    return update.args if update.op == "all" else (update,)


def together(updates: Iterable[Node]) -> Node:
    flat = tuple(part for update in updates for part in parts(update))
    return flat[0] if len(flat) == 1 else make("all", UPDATE, flat)


def loop(index: Node, update: Node, order: int = PARALLEL) -> Node:
    if order != PARALLEL:
        return update if update is NOTHING else make("for", UPDATE, _close(index, update), order)
    return together([_parallel_loop(index, part) for part in parts(update)])


def _parallel_loop(index: Node, update: Node) -> Node:
    if update.op == "put" and not any(index in at.free for at in update.args[1:]):
        return put(reduce("add", index, update.args[0]), update.args[1:], update.attr)
    return make("for", UPDATE, _close(index, update), PARALLEL)


def loop_over(loops: Sequence[Node], update: Node) -> Node:
    for index in reversed(loops):
        update = loop(index, update)
    return update


def array(type: Type, shape: Sequence[Node], update: Node) -> Node:
    """With no shape, this is the scalar that the update adds up to."""
    if not shape:
        return convert(scalars.total(part.args[0] for part in parts(update)), type)
    return make("array", type, (update, *shape), shape=tuple(shape))


def tabulate(loops: Sequence[Node], element: Node) -> Node:
    """The array of `element` over these indices."""
    if not loops:
        return element
    if element.op == "get" and element.args[1:] == tuple(loops):
        source = element.args[0]
        if source.free.isdisjoint(loops) and source.shape == tuple(map(indices.size_of, loops)):
            return source
    shape = [indices.size_of(index) for index in loops]
    return array(element.type, shape, loop_over(loops, put(element, loops)))


def dense_form(node: Node) -> tuple[list[Node], Node] | None:
    """The indices and the element of an array that `tabulate` could have made."""
    if node.op != "array":
        return None
    loops, update = [], node.args[0]
    while update.op == "for":
        loops.append(update.args[0])
        update = update.args[1]
    sizes = tuple(map(indices.size_of, loops))
    if update.op == "put" and sizes == node.shape and update.args[1:] == tuple(loops):
        return loops, update.args[0]
    return None


def view(state: Node, slot: int, type: Type, shape: Sequence[Node]) -> Node:
    return make("view", type, (state, *shape), slot, tuple(shape))


def step(state: Node, update: Node) -> Node:
    return update if update is NOTHING else make("step", UPDATE, (state, update))


def recurrence(state: Node, update: Node, arrays: Sequence[tuple[Type, Sequence[Node]]]) -> Node:
    layout = tuple((type, len(shape)) for type, shape in arrays)
    sizes = [size for _, shape in arrays for size in shape]
    return _recurrence(state, update, sizes, layout)


def _recurrence(state: Node, update: Node, sizes: Sequence[Node], layout: object) -> Node:
    if update.varies and not state.varies:
        # What a step reads of the arrays varies as soon as anything written to them does.
        varying = indices.fresh_state(varies=True)
        state, update = varying, substitute(update, {state: varying})
    return make("recurrence", UPDATE, (*_close(state, update), *sizes), layout)


def part(whole: Node, slot: int) -> Node:
    """One of a recurrence's finished arrays."""
    start = 2 + sum(rank for _, rank in whole.attr[:slot])
    type, rank = whole.attr[slot]
    return make("part", type, (whole,), slot, whole.args[start : start + rank])


def routine_sizes(name: str, inputs: Sequence[Node]) -> dict[str, Node]:
    sizes: dict[str, Node] = {}
    for letters, given in zip(ROUTINES[name].inputs, inputs, strict=True):
        for letter, size in zip(letters, given.shape, strict=True):
            sizes.setdefault(letter, size)
    return sizes


def routine(name: str, *inputs: Node) -> Node:
    """The inputs' sizes must agree, as `ROUTINES` lays them out."""
    sizes = routine_sizes(name, inputs)
    shape = tuple(sizes.get(letter, ONE) for letter in ROUTINES[name].output)
    return make("routine", REAL, inputs, name, shape)


def group(keys: Node, count: Node) -> Node:
    """Where each key's rows start (count + 1 entries), then the rows sorted by key.

    Rows whose key is out of range are left out.
    """
    size = scalars.add(scalars.add(keys.shape[0], count), 1)
    return make("group", INT, (keys, count), shape=(size,))


def solve(library: str, function: str, size: Node, scratch: Node, *inputs: Node) -> Node:
    """A call of one of the runtime's solvers, which fills an array of `size` reals.

    The inputs are its program and its values, and for all but `reduce` the state that `reduce`
    gave. `sample` also takes a key. Element 0 of the state is the log of the sum or integral.
    """
    return make("solver", REAL, (size, scratch, *inputs), (library, function), (size,))


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments, simplified afresh."""
    if node.op in PRIMITIVES:
        return scalars.apply(node.op, *args)
    if construct := _CONSTRUCTORS.get(node.op):
        return construct(node, args)
    return make(node.op, node.type, tuple(args), node.attr, varies=node.op == "read")


_CONSTRUCTORS: dict[str, Callable[[Node, Sequence[Node]], Node]] = {
    "select": lambda n, a: scalars.select(*a),
    "convert": lambda n, a: convert(a[0], n.type),
    "frozen": lambda n, a: scalars.frozen(a[0]),
    "within": lambda n, a: indices.within(*a),
    "clamp": lambda n, a: indices.clamp(*a),
    "checked": lambda n, a: indices.checked(a[0], a[1], n.attr),
    "input": lambda n, a: input_(n.attr.key, n.type, a, n.attr.role),
    "get": lambda n, a: get(*a),
    "reduce": lambda n, a: reduce(n.attr, *a),
    "put": lambda n, a: put(a[0], a[1:], n.attr),
    "all": lambda n, a: together(a),
    "for": lambda n, a: loop(a[0], a[1], n.attr),
    "array": lambda n, a: array(n.type, a[1:], a[0]),
    "view": lambda n, a: view(a[0], n.attr, n.type, a[1:]),
    "step": lambda n, a: step(*a),
    "recurrence": lambda n, a: _recurrence(a[0], a[1], a[2:], n.attr),
    "part": lambda n, a: part(a[0], n.attr),
    "routine": lambda n, a: routine(n.attr, *a),
    "solver": lambda n, a: solve(*n.attr, *a),
    "group": lambda n, a: group(*a),
}


def renamed(variable: Node, avoiding: Iterable[Node]) -> Node:
    """`variable` under the lowest number that none of `avoiding` has."""
    taken = {other.attr for other in avoiding}
    number = next(n for n in range(len(taken) + 1) if n not in taken)
    return _variable(variable, variable.args, number)


def _variable(like: Node, sizes: tuple[Node, ...], number: int) -> Node:
    return make(like.op, INT, sizes, number, varies=like.op == "state" and like.varies)


def _close(variable: Node, body: Node) -> tuple[Node, Node]:
    """Gives a bound variable its canonical name, so that equal loops are equal nodes."""
    canonical = renamed(variable, (body.free | variable.free) - {variable})
    return canonical, body if canonical is variable else substitute(body, {variable: canonical})


class _Bindings:
    def __init__(self, known: Mapping[Node, Node], outer: _Bindings | None) -> None:
        self.variables = frozenset(known)
        self.results = dict(known)
        self.outer = outer


def substitute(node: Node, replacements: Mapping[Node, Node]) -> Node:
    """Replaces free variables. No variable of a replacement is captured."""
    changed = {old: new for old, new in replacements.items() if old is not new}
    return _substitute(node, _Bindings(changed, None))


def _substitute(node: Node, innermost: _Bindings) -> Node:
    bindings: _Bindings | None = innermost
    while bindings and bindings.variables.isdisjoint(node.free):
        bindings = bindings.outer
    if bindings is None:
        return node
    if (result := bindings.results.get(node)) is not None:
        return result
    if node.op in BINDERS:
        variable, body, *rest = node.args
        outside = [v for free in node.free for v in _substitute(free, bindings).free]
        sizes = tuple([_substitute(size, bindings) for size in variable.args])
        new = renamed(_variable(variable, sizes, variable.attr), outside)
        args = [new, _substitute(body, _Bindings({variable: new}, bindings))]
        args += [_substitute(arg, bindings) for arg in rest]
    else:
        args = [_substitute(arg, bindings) for arg in node.args]
    result = bindings.results[node] = rebuild(node, args)
    return result
