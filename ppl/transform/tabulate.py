"""Choosing what to keep in arrays. Everything arrives inlined, so this decides the work done.

A value becomes a table, computed before the loop that reads it, when
- it takes fewer distinct values than the loop has iterations (one for each group, say);
- the data fixes it, so that it is computed once and for all;
- it is an inner loop, or costly work inside a recurrence, so that vector lanes can be used.
"""

from collections.abc import Mapping, Sequence

from ppl import ir
from ppl.analysis.sizes import Sizes, own_cost
from ppl.ir import Node

# Below this length a loop wastes its vector lanes, and had better be an outer one.
_SHORT = 16
_MAX_DATA_TABLE = 200_000_000
_COSTLY, _WORTH_A_LOOK_UP = 1000, 12


def tabulate(program: ir.Program, sizes: Sizes) -> ir.Program:
    tabulator = _Tabulator(sizes)
    return program.with_roots([tabulator.visit(root, (), root.varies) for root in program.roots])


def _is_atom(node: Node) -> bool:
    return bool(ir.extent(node)) or (node.type is ir.BOOL and not node.varies and node.op == "get")


def _range(atom: Node) -> Node:
    return ir.extent(atom) or ir.const(2)


class _Tabulator:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._results: dict[tuple[Node, tuple[Node, ...], bool], Node] = {}
        self._atoms: dict[Node, tuple[Node, ...]] = {}
        self._costs: dict[Node, int] = {}
        # The loops that are being visited in order, as parts of a recurrence.
        self._ordered: list[Node] = []

    def visit(self, node: Node, loops: tuple[Node, ...], hot: bool, whole: bool = False) -> Node:
        """`hot` code runs at every call. `whole` marks the entire body of the innermost loop."""
        if not node.args or node.op in ("index", "input"):
            return node
        if node.type is not ir.UPDATE or node.op == "recurrence":
            while loops and loops[-1] not in node.free:
                loops = loops[:-1]
        hot = hot and (node.varies or bool(loops))
        key = node, loops, hot
        if key not in self._results:
            table = self._table(node, loops, hot, whole) if loops else None
            self._results[key] = table or self._rebuilt(node, loops, hot, whole)
        return self._results[key]

    def _rebuilt(self, node: Node, loops: tuple[Node, ...], hot: bool, whole: bool) -> Node:
        if node.op in ("reduce", "for", "step"):
            variable, body = self._long_loop_inside(node) if hot else node.args
            sizes = [self.visit(size, loops, hot) for size in variable.args]
            ordered = node.op == "for" and node.attr != ir.PARALLEL
            self._ordered += [variable] * ordered
            new = self.visit(body, (*loops, variable), hot, whole=True)
            del self._ordered[len(self._ordered) - ordered :]
            if list(variable.args) != sizes:
                resized = ir.fresh_index(sizes[0])
                variable, new = resized, ir.substitute(new, {variable: resized})
            return ir.rebuild(node, [variable, new])
        whole = node.op == "put" or (whole and node.op == "convert")
        args = [self.visit(arg, loops, hot, whole and arg is node.args[0]) for arg in node.args]
        return node if tuple(args) == node.args else ir.rebuild(node, args)

    def _long_loop_inside(self, node: Node) -> tuple[Node, Node]:
        outer, body = node.args
        is_nest = node.op == body.op != "step" and node.attr == body.attr != "mul"
        if is_nest and node.attr in ("add", ir.PARALLEL) and self._is_join(outer, body.args[0]):
            flat, loops = self._flattened([outer, body.args[0]])
            return flat, ir.substitute(body.args[1], loops)
        if node.op == body.op == "reduce" and node.attr == body.attr and outer in body.free:
            inner, element = body.args
            if self._should_swap(outer, inner):
                fresh = ir.fresh_index(ir.size_of(inner))
                swapped = ir.reduce(node.attr, outer, ir.substitute(element, {inner: fresh}))
                return fresh, swapped
        return outer, body

    def _is_join(self, outer: Node, inner: Node) -> bool:
        """Its many short inner loops had better be one long loop."""
        size = ir.size_of(inner)
        is_looked_up = any(atom.op == "get" for atom in ir.linear(size))
        return size.free == {outer} and is_looked_up and not size.varies

    def _flattened(self, loops: list[Node]) -> tuple[Node, dict[Node, Node]]:
        flat, found = ir.enumerated(loops)
        self._sizes.assume(ir.size_of(flat), self._sizes.iterations(loops))
        return flat, found

    def _should_swap(self, outer: Node, inner: Node) -> bool:
        length = self._sizes.iterations([inner])
        return ir.is_rectangular([outer, inner]) and length < min(
            _SHORT, self._sizes.iterations([outer])
        )

    def _table(self, node: Node, loops: tuple[Node, ...], hot: bool, whole: bool) -> Node | None:
        if node.type is ir.UPDATE or any(variable.op == "state" for variable in node.free):
            return None
        if node.shape:
            return self._table_of_arrays(node, loops, hot) if node.op == "routine" else None
        cost = self._cost(node) + self._is_strided(node, loops)
        if cost < 2 or (node.op == "get" and node.varies and not node.args[0].free):
            return None
        used = [index for index in dict.fromkeys(reversed(loops)) if index in node.free][::-1]
        rectangular, atoms = ir.is_rectangular(used), self._inner_atoms(node)
        by_atoms = not any(_range(atom).free for atom in atoms)
        # A choice between two values is cheaper than a look-up.
        by_atoms &= cost >= _WORTH_A_LOOK_UP or all(atom.type is ir.INT for atom in atoms)
        if hot and not node.varies:
            if not any(n.op in ("get", "special", "reduce") for n in ir.postorder([node])):
                return None
            if rectangular and (len(used) == 1 or self._sizes.iterations(used) < _MAX_DATA_TABLE):
                return self._build(node, used)
            return self._build(node, None) if by_atoms and len(atoms) == 1 else None
        if by_atoms and 1.5 * self._count(atoms) < self._sizes.iterations(loops):
            return self._build(node, None)
        in_recurrence = node.op != "get" and loops[-1] in self._ordered and cost >= 20
        if hot and rectangular and ((node.op == "reduce" and not whole) or in_recurrence):
            return self._build(node, used)
        return None

    def _table_of_arrays(self, node: Node, loops: tuple[Node, ...], hot: bool) -> Node | None:
        """A matrix for each group, say, which each row then copies."""
        if any(size.free for size in node.shape):
            return None
        at = [ir.fresh_index(size) for size in node.shape]
        element = self._table(ir.get(node, *at), (*loops, *at), hot, whole=True)
        return element and ir.tabulate(at, element)

    def _build(self, node: Node, indices: Sequence[Node] | None) -> Node:
        """A table over the indices, or else over the node's atoms, and the read of it."""
        opening: dict[Node, Node] = {}
        for index in sorted(node.free, key=lambda index: len(index.free)):
            opening[index] = ir.fresh_index(ir.substitute(ir.size_of(index), opening))
        closing = {new: old for old, new in opening.items()}
        opened = ir.substitute(node, opening)
        atoms = (
            [opening[index] for index in indices] if indices else list(self._inner_atoms(opened))
        )
        # A matrix's own axes stay innermost, so that it is computed once.
        is_matrix = node.op == "get" and node.args[0].op == "routine"
        if indices is None and not is_matrix and self._count(atoms[-1:]) < _SHORT:
            atoms.sort(key=lambda atom: self._count([atom]))
        positions = [ir.fresh_index(_range(atom)) for atom in atoms]
        element = ir.replace(
            opened, {a: ir.convert(p, a.type) for a, p in zip(atoms, positions, strict=True)}
        )
        outer, self._ordered = self._ordered, []
        table = self.visit(self._filled(positions, element), (), element.varies)
        self._ordered = outer
        read = ir.get(table, *[ir.convert(ir.substitute(atom, closing), ir.INT) for atom in atoms])
        return ir.within(read, size) if (size := ir.extent(node)) else read

    def _filled(self, positions: list[Node], element: Node) -> Node:
        if element.op == "reduce" and element.attr == "add" and element.varies:
            inner, body = element.args
            if len(positions) == 1 and self._is_join(positions[0], inner):
                flat, loops = self._flattened([*positions, inner])
                put = ir.substitute(ir.put(body, positions), loops)
                return ir.array(element.type, [ir.size_of(positions[0])], ir.loop(flat, put))
            if self._should_swap(positions[-1], inner):
                update = ir.loop_over(
                    [*positions[:-1], inner, positions[-1]], ir.put(body, positions)
                )
                return ir.array(element.type, [ir.size_of(p) for p in positions], update)
        return ir.tabulate(positions, element)

    def _count(self, atoms: Sequence[Node]) -> float:
        return self._sizes.elements(map(_range, atoms))

    def _is_strided(self, node: Node, loops: tuple[Node, ...]) -> bool:
        return node.op == "get" and len(node.args) > 2 and loops[-1] not in node.args[-1].free

    def _cost(self, node: Node) -> int:
        """Roughly, the instructions that one evaluation takes beyond finding its positions."""
        if node not in self._costs:
            own = _COSTLY if node.shape or node.op == "reduce" else own_cost(node)
            inside = (a for a in ir.operands(node) if a.free and not _is_atom(a))
            self._costs[node] = min(own + sum([self._cost(a) for a in inside]), _COSTLY)
        return self._costs[node]

    def _outer_atoms(self, node: Node) -> tuple[Node, ...]:
        return () if not node.free else (node,) if _is_atom(node) else self._inner_atoms(node)

    def _inner_atoms(self, node: Node) -> tuple[Node, ...]:
        """The ints of a known range through which alone the node depends on the loops."""
        if node not in self._atoms:
            parts = node.args if ir.extent(node) else ir.operands(node)
            atoms = dict.fromkeys([atom for part in parts for atom in self._outer_atoms(part)])
            if len(atoms) > 1:
                atoms = dict.fromkeys([a for a in atoms if not self._follows_from(a, atoms)])
            self._atoms[node] = tuple(atoms)
        return self._atoms[node]

    def _follows_from(self, atom: Node, others: Mapping[Node, None]) -> bool:
        if atom.op in ("index", "state"):
            return False
        return all(a in others or self._follows_from(a, others) for a in self._inner_atoms(atom))
