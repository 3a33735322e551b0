"""One LLVM function from IR nodes: each value in the outermost loop that can compute it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ppl import ir
from ppl.backend import instructions, memory
from ppl.backend.assembly import I64, Code, Kind, Lines, Module, kind_of
from ppl.backend.memory import PADDING, Slots
from ppl.backend.reductions import Accumulator
from ppl.backend.schedule import Body, Fused, Write, carried_reads
from ppl.ir import Node


class _Scope:
    """The function's top level, a loop's body, or a step. On `lanes` > 1 its values are vectors."""

    def __init__(self, variable: Node | None, outer: _Scope | None, lanes: int = 1) -> None:
        self.variable, self.outer, self.lanes = variable, outer, lanes
        self.values: dict[Node, str] = {}
        self.counter = ""
        self.mask: str | None = None
        self.preheader: Lines = []
        self.splats: dict[str, str] = {}


class _Phis:
    """Values that pass from one turn of a loop to the next."""

    def __init__(self) -> None:
        self._values: list[tuple[str, Kind, str, str]] = []

    def add(self, name: str, kind: Kind, first: str, following: str) -> None:
        self._values.append((name, kind, first, following))

    def lines(self, entry: str, latch: str) -> list[str]:
        return [f"  {n} = phi {k} [{a}, %{entry}], [{b}, %{latch}]" for n, k, a, b in self._values]


class Emitter:
    """With a `workspace`, this is the function for each call, which finds in the frame all that
    the data fixes. Without one, it is the function that fills the frame. `home` is the
    memory that points to the frame and the state."""

    def __init__(
        self,
        module: Module,
        frame: Slots,
        workspace: Slots | None,
        lanes: int,
        home: str = "%memory",
    ) -> None:
        self.code, self._home = Code(module), home
        self._frame, self._lanes = frame, lanes
        self._is_setup = workspace is None
        self._slots = workspace or frame
        self._frame_address = "%memory" if self._is_setup else self.code.load("ptr", home)
        self._entry = self.code.placeholder()
        self._top = self._scope = _Scope(None, None)
        # Elements that the step before wrote, which stay in registers, and what each slot last got.
        self._carried: dict[Node, str] = {}
        self._last_stored: dict[str, str] = {}
        # The buffers that are being written: of an array, or of a recurrence's state.
        self._buffers: dict[Node, list[tuple[str, tuple[Node, ...]]]] = {}

    def bind(self, node: Node, value: str) -> None:
        self._top.values[node] = value

    def compute(self, roots: Sequence[Node]) -> None:
        def owns(node: Node) -> bool:
            own = node.op not in ("const", "input") and node not in self._top.values
            return own and (self._is_setup or node.varies)

        self._run_top(Body(roots, [], owns))

    def finish(self, name: str, result: str, parameters: str) -> None:
        code = self.code
        code.do(f"ret double {result}")
        code.start("failed")
        code.store(I64, "1", code.address("%memory", memory.FAILED_SLOT))
        code.do(f"ret double {kind_of(ir.REAL).literal(float('nan'))}")
        code.define(name, f"double @{name}(ptr %memory{parameters})")

    def value(self, node: Node, lanes: int = 1) -> str:
        if node.op == "const":
            return kind_of(node.type, lanes).literal(node.attr)
        owner = self._scope
        while owner.outer and owner.variable not in node.free:
            owner = owner.outer
        found = owner.values.get(node) or self._from_frame(node)
        if lanes == owner.lanes:
            return found
        scope = self._scope
        if found not in scope.splats:
            scope.splats[found] = self.code.splat(kind_of(node.type, lanes), found, scope.preheader)
        return scope.splats[found]

    def _from_frame(self, node: Node) -> str:
        assert not node.free and (node.op == "input" or not (node.varies or self._is_setup)), node
        if node.op == "input" and node.attr.role == "state":
            slot = self.code.address(self._home, memory.STATE_SLOT, self._entry)
        else:
            slot = self.code.address(self._frame_address, self._frame.of(node), self._entry)
        value = self.code.load("ptr" if node.shape else kind_of(node.type), slot, self._entry)
        self._top.values[node] = value
        return value

    def derived(self, node: Node) -> str:
        """A size or an offset: plain arithmetic on values that are already known."""
        if node.op == "const" or not (self._is_setup or node.varies or node.free):
            return self.value(node)
        scope: _Scope | None = self._scope
        while scope and scope.outer and scope.variable not in node.free:
            scope = scope.outer
        if node.op == "input" or (scope and node in scope.values):
            return self.value(node)
        return instructions.lower(self.code, node, [self.derived(arg) for arg in node.args], 1)

    def reserve(self, shape: tuple[Node, ...], *, zeroed: bool = False) -> str:
        count = self.derived(memory.room_for(shape))
        buffer = memory.reserve(self.code, "%memory", self._slots.new_buffer(), count)
        if zeroed:
            size = self.code.op("shl", I64, count, 3)
            self.code.do(f"call void @llvm.memset.p0.i64(ptr {buffer}, i8 0, i64 {size}, i1 false)")
        return buffer

    def _run(self, body: Body) -> None:
        for step in body.steps():
            self._step(step, body)

    _run_top = _run

    def _step(self, step: Node | Write | Fused, body: Body) -> None:
        if isinstance(step, Fused):
            self._fused_loop(step)
        elif isinstance(step, Write):
            self._put(*step)
        else:
            self._scope.values[step] = self._node(step, body)

    def _node(self, node: Node, body: Body) -> str:
        lanes = self._scope.lanes
        match node.op:
            case "get":
                return self._carried.get(node) or self._get(node)
            case "array":
                buffer = self.reserve(node.shape, zeroed=ir.dense_form(node) is None)
                self._buffers[node] = [(buffer, node.shape)]
                return buffer
            case "recurrence":
                return self._recurrence(node)
            case "part":
                return self.value(node.args[0]).split()[int(node.attr)]
            case "view":
                return self._buffers[node.args[0]][int(node.attr)][0]
            case "routine" | "group":
                return self._routine(node)
            case "solver":
                return self._solver(node)
            case "constants":
                return self._constants(node)
        args = [self.value(arg, lanes) for arg in node.args]
        if node.op not in instructions.LIBRARY_CALLS:
            return instructions.lower(self.code, node, args, lanes)
        needed, bools = self._scope.mask, Kind("i1", lanes)
        for test, wanted in body.conditions[node]:
            met = self.value(test, lanes)
            met = met if wanted else self.code.op("xor", bools, met, True)
            needed = self.code.op("and", bools, needed, met) if needed else met
        return instructions.library_call(self.code, node, args, lanes, needed)

    def _constants(self, node: Node) -> str:
        definitions = self.code.module.definitions
        kind = kind_of(ir.REAL if node.type is ir.REAL else ir.INT)
        listed = [f"{kind} {kind.literal(value)}" for value in (*node.attr, *[0] * PADDING)]
        name = f"@constants{len(definitions)}"
        definitions[name] = (
            f"{name} = private constant [{len(listed)} x {kind}] [{', '.join(listed)}]"
        )
        return name

    def _routine(self, node: Node) -> str:
        scratch = ir.ONE
        if node.op == "group":
            name, inputs, sizes = "group", node.args[:1], [node.args[0].shape[0], node.args[1]]
        else:
            named = ir.routine_sizes(node.attr, node.args)
            name, inputs, sizes = node.attr, node.args, [named[k] for k in "nmk" if k in named]
            if name not in ("matmul", "sort"):
                n, m = named["n"], named.get("m", ir.ZERO)
                scratch = ir.mul(n, ir.add(ir.add(ir.mul(2, n), 2), m))
        output = self.reserve(node.shape)
        pointers = [output, *map(self.value, inputs), self.reserve((scratch,))]
        self._call("linalg", name, pointers, [self.derived(ir.maximum(size, 0)) for size in sizes])
        return output

    def _solver(self, node: Node) -> str:
        library, function = node.attr
        size, scratch, *inputs = node.args
        output = self.reserve((size,))
        arrays = [self.value(given) for given in inputs if given.shape]
        numbers = [self.value(given) for given in inputs if not given.shape]
        if function not in ("reduce", "sample"):
            numbers.append(self.value(size))
        self._call(library, function, [output, *arrays, self.reserve((scratch,))], numbers)
        return output

    def _call(self, library: str, name: str, pointers: list[str], numbers: list[str]) -> None:
        takes = ["ptr"] * len(pointers) + ["i64"] * len(numbers)
        args = ", ".join(f"{kind} {x}" for kind, x in zip(takes, pointers + numbers, strict=True))
        self.code.do(f"call void {self.code.module.external(name, 'void', takes, library)}({args})")

    # Loops

    @contextmanager
    def _inside(self, scope: _Scope) -> Iterator[None]:
        outer, self._scope = self._scope, scope
        yield
        self._scope = outer

    @contextmanager
    def _loop(
        self,
        index: Node,
        lanes: int,
        reductions: Sequence[Node] = (),
        order: int = ir.UP,
        span: tuple[str, str] | None = None,
    ) -> Iterator[_Phis]:
        """The reductions' bodies must have been computed by the end of the block."""
        code, (first, size) = self.code, span or ("0", self.value(ir.size_of(index)))
        ahead, body, done, after = (code.name(n) for n in ("ahead", "loop", "done", "after"))
        before, scope = code.block, _Scope(index, self._scope, lanes)
        code.branch(code.op("icmp sgt", I64, size, first), ahead, after)
        code.start(ahead)
        scope.preheader = code.placeholder()
        code.do(f"br label %{body}")
        code.start(body)
        phis, scope.counter = code.placeholder(), code.name()
        carried = _Phis()
        totals = [Accumulator(code, node, lanes) for node in reductions]
        with self._inside(scope):
            scope.values[index] = self._position(scope, size, order)
            yield carried
            for node, total in zip(reductions, totals, strict=True):
                total.advance(self.value(node.args[1], lanes), scope.mask)
        following = code.op("add nsw", I64, scope.counter, lanes)
        carried.add(scope.counter, I64, first, following)
        phis += carried.lines(ahead, code.block)
        phis += [line for total in totals for line in total.phis(ahead, code.block)]
        code.branch(code.op("icmp slt", I64, following, size), body, done)
        code.start(done)
        results = [total.finish() for total in totals]
        code.do(f"br label %{after}")
        code.start(after)
        for node, total, result in zip(reductions, totals, results, strict=True):
            phi = f"phi {kind_of(node.type)} [{total.empty}, %{before}], [{result}, %{done}]"
            self._scope.values[node] = code.let(phi)

    def _position(self, scope: _Scope, size: str, order: int) -> str:
        code = self.code
        if order == ir.DOWN:
            return code.op("sub", I64, code.op("sub", I64, size, 1), scope.counter)
        if scope.lanes == 1:
            return scope.counter
        ints = Kind("i64", scope.lanes)
        steps = f"<{', '.join(f'i64 {lane}' for lane in range(scope.lanes))}>"
        positions = code.op("add", ints, code.splat(ints, scope.counter), steps)
        scope.mask = code.op("icmp slt", ints, positions, code.splat(ints, size, scope.preheader))
        return positions

    def _fused_loop(self, loop: Fused, span: tuple[str, str] | None = None) -> None:
        index, size = loop.variable, ir.size_of(loop.variable)
        writes = [Write(write.update.args[1], write.target) for write in loop.writes]
        body = Body([node.args[1] for node in loop.reductions], writes, lambda n: index in n.free)
        is_tiny = size.op == "const" and size.attr < 3
        lanes = self._lanes if body.is_straight and not is_tiny else 1
        with self._loop(index, lanes, loop.reductions, span=span):
            self._run(body)

    def _recurrence(self, node: Node) -> str:
        state = node.args[0]
        shapes = [ir.part(node, slot).shape for slot in range(len(node.attr))]
        buffers = [(self.reserve(shape, zeroed=True), shape) for shape in shapes]
        outer = self._buffers.get(state, [])
        self._buffers[state] = buffers
        self._in_order(node.args[1], state)
        self._buffers[state] = outer
        return " ".join(buffer for buffer, _ in buffers)

    def _in_order(self, update: Node, state: Node) -> None:
        for part in ir.parts(update):
            variable, inner = part.args

            def owns(node: Node, variable: Node = variable) -> bool:
                return variable in node.free

            if part.op == "step":
                with self._inside(_Scope(state, self._scope)):
                    self._run(Body([], [Write(inner, state)], owns))
            else:
                carries = {get: self._first_carried(get, part) for get in carried_reads(part)}
                with self._loop(variable, 1, order=part.attr) as phis:
                    self._run(Body(ir.operands(inner), [], owns))
                    names = {get: self.code.name() for get in carries}
                    self._carried, outer = names, self._carried
                    self._in_order(inner, state)
                    self._carried = outer
                    for get, first in carries.items():
                        last = self._last_stored[self._buffers[state][get.args[0].attr][0]]
                        phis.add(names[get], kind_of(get.type), first, last)

    def _first_carried(self, get: Node, loop: Node) -> str:
        view, position = get.args
        index, size = loop.args[0], view.shape[0]
        start = ir.ZERO if loop.attr == ir.UP else ir.sub(ir.size_of(index), 1)
        place = self.derived(ir.clamp(ir.substitute(position, {index: start}), size))
        buffer = self._buffers[view.args[0]][view.attr][0]
        return self.code.load(kind_of(get.type), self.code.address(buffer, place))

    # Reading and writing elements

    def _offset(self, shape: Sequence[Node], at: Sequence[str], lanes: int) -> str:
        kind, offset = Kind("i64", lanes), at[0]
        for size, position in zip(shape[1:], at[1:], strict=True):
            row = self.code.op("mul", kind, offset, self.value(size, lanes))
            offset = self.code.op("add", kind, row, position)
        return offset

    def _address(self, buffer: str, shape: Sequence[Node], at: Sequence[Node]) -> str | None:
        """Of the element or, if the lanes' elements are neighbours, of the first lane's."""
        scope, code = self._scope, self.code
        if scope.lanes == 1:
            return code.address(buffer, self._offset(shape, [self.value(p) for p in at], 1))
        assert scope.variable
        terms = ir.linear(at[-1])
        if terms.pop(scope.variable, 0) != 1 or any(
            scope.variable in n.free for n in (*at[:-1], *terms)
        ):
            return None
        last = scope.counter
        for atom, factor in terms.items():
            last = code.op("add", I64, last, code.op("mul", I64, self.value(atom), factor))
        return code.address(buffer, self._offset(shape, [*map(self.value, at[:-1]), last], 1))

    def _scattered(self, buffer: str, shape: Sequence[Node], at: Sequence[Node]) -> list[str]:
        """Each lane's address. An idle lane points at element 0."""
        code, scope = self.code, self._scope
        assert scope.mask and scope.variable
        listed = at[0].args[0] if len(at) == 1 and at[0].op == "get" else None
        if (
            listed
            and not listed.varies
            and at[0].args[1:] == (scope.variable,)
            and listed.shape == scope.variable.args
        ):
            # Past the end of a fixed list of positions there are only zeros.
            first = code.address(self.value(listed), scope.counter)
            offsets = [code.load(I64, code.address(first, lane)) for lane in range(scope.lanes)]
        else:
            ints = Kind("i64", scope.lanes)
            wide = self._offset(shape, [self.value(p, scope.lanes) for p in at], scope.lanes)
            wide = code.select(scope.mask, ints, wide, 0)
            offsets = [
                code.let(f"extractelement {ints} {wide}, i64 {lane}") for lane in range(scope.lanes)
            ]
        return [code.address(buffer, offset) for offset in offsets]

    def _get(self, node: Node) -> str:
        source, *at = node.args
        code, lanes, buffer = self.code, self._scope.lanes, self.value(source)
        kind = kind_of(node.type, lanes)
        if address := self._address(buffer, source.shape, at):
            return code.load(kind, address)
        # Single loads: on many processors the gather instruction takes three times as long.
        stored, value = kind.of("i64") if node.type is ir.BOOL else kind, "poison"
        for lane, address in enumerate(self._scattered(buffer, source.shape, at)):
            element = code.load(Kind(stored.scalar), address)
            value = code.let(
                f"insertelement {stored} {value}, {stored.scalar} {element}, i64 {lane}"
            )
        return code.op("icmp ne", stored, value, 0) if node.type is ir.BOOL else value

    def _put(self, update: Node, target: Node) -> None:
        code, scope = self.code, self._scope
        (buffer, shape), (element, *at) = self._buffers[target][update.attr], update.args
        kind, value = kind_of(element.type, scope.lanes), self.value(element, scope.lanes)
        first_write = target.op == "array" and ir.dense_form(target) is not None
        if scope.mask and not (first_write and element.type is ir.REAL):
            value = code.select(scope.mask, kind, value, 0)
        add = "fadd contract" if element.type is ir.REAL else "add"
        if address := self._address(buffer, shape, at):
            if target.op == "state" and scope.variable is target:
                value = self._last_stored[buffer] = self._added(
                    code.load(kind, address), element, target
                )
            elif not first_write:
                value = code.op(add, kind, code.load(kind, address), value)
            self._store(target, kind, value, address)
            return
        # One lane after another, since two may name the same element.
        one = Kind(kind.scalar)
        for lane, address in enumerate(self._lanes_written(target, update)):
            own = code.let(f"extractelement {kind} {value}, i64 {lane}")
            code.store(one, code.op(add, one, code.load(one, address), own), address)

    def _store(self, target: Node, kind: Kind, value: str, address: str) -> None:
        self.code.store(kind, value, address)

    def _lanes_written(self, target: Node, update: Node) -> list[str]:
        buffer, shape = self._buffers[target][update.attr]
        return self._scattered(buffer, shape, update.args[1:])

    def _added(self, total: str, element: Node, state: Node) -> str:
        """total + element, with the part that waits for the last step added last."""
        code, kind, args = self.code, kind_of(element.type), element.args
        if state in element.free and element.op == "select" and ir.is_const(args[2], 0):
            return code.select(self.value(args[0]), kind, self._added(total, args[1], state), total)
        if state in element.free and element.op == "add" and element.varies:
            early, late = sorted(args, key=lambda arg: state in arg.free)
            return self._added(self._added(total, early, state), late, state)
        return code.op(
            "fadd contract" if element.type is ir.REAL else "add", kind, total, self.value(element)
        )
