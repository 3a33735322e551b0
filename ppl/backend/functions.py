"""Many small functions as one module. They are the blocks of a program, and their pullbacks.

Each is `f(workspace, in, out)`, where `in` holds the address of each input. All share one frame.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppl import ir
from ppl.backend import memory
from ppl.backend.assembly import DOUBLE, I64, Module, kind_of
from ppl.backend.emitter import Emitter
from ppl.backend.functions_dense import recognised
from ppl.backend.kernel import Compiled, Inputs
from ppl.backend.lowering import Lowered, write_setup
from ppl.backend.schedule import Body, Fused, Write
from ppl.ir import Node
from ppl.native import machine
from ppl.runtime.machine_layout import FIRST_OUTPUT, OUTPUT_WIDTH, UNMARKED

# The inputs of a pullback: how much its block's weight counts, and the adjoint of an output.
SHARE = ir.input_("%share", ir.REAL, role="setting")
ADJOINT = "%adjoint of "


class Forward(NamedTuple):
    """`keys` name the inputs, in order. It gives its `weight`, and leaves the rest in `out`."""

    keys: Sequence[str]
    weight: Node
    fault: Node
    shown: Node
    outputs: Sequence[Node]


class Backward(NamedTuple):
    """It adds to the adjoint of each input. `out` holds the share, and the distance in words from
    any value to its adjoint. `marks` are the updates of the matrices' marks, where known."""

    keys: Sequence[str]
    gradients: Sequence[tuple[Node, Node]]
    marks: Mapping[Node, Node | None]


class Functions(Compiled):
    def __init__(
        self, functions: Sequence[Forward | Backward], inputs: Inputs, *, cache: bool
    ) -> None:
        module, frame, workspace = Module(), memory.Slots(), memory.Slots()
        for number, function in enumerate(functions):
            emitter = _Block(module, frame, workspace, machine.lanes())
            is_forward = isinstance(function, Forward)
            result = emitter.forward(function) if is_forward else emitter.backward(function)  # type: ignore[arg-type]
            emitter.finish(f"block{number}", result, ", ptr %in, ptr %out")
        write_setup(Emitter(module, frame, None, machine.lanes()), frame)
        lowered = Lowered(module.text(), frame, workspace, sorted(module.libraries))
        super().__init__(lowered, optimise=True, cache=cache)
        self._bind(inputs)
        self.text = lowered.text
        self.addresses = [self._code.address(f"block{k}") for k in range(len(functions))]


class _Block(Emitter):
    def _fused_loop(self, loop: Fused, span: tuple[str, str] | None = None) -> None:
        others = []
        for write in loop.writes:
            if not write.update.free and (dense := recognised(*write, self._lanes)):
                addresses = self._buffers[write.target][0][0], *map(self.value, dense.sources)
                dense.write(self.code, self._lanes, dense.rows, dense.columns, *addresses)
            else:
                others.append(write)
        if others or loop.reductions:
            super()._fused_loop(loop._replace(writes=others), span)

    def _address_of(self, keys: Sequence[str], key: str) -> str:
        code = self.code
        if key == SHARE.attr.key:
            return "%out"
        address = code.load("ptr", code.address("%in", keys.index(key.removeprefix(ADJOINT))))
        if key.startswith(ADJOINT):
            return code.address(address, code.load(I64, code.address("%out", 1)))
        return address

    def _bind_inputs(self, keys: Sequence[str], roots: Sequence[Node]) -> None:
        """An array's size may be a formula of other inputs."""
        for node in ir.postorder(roots):
            if node.op == "input" and node.attr.role != "data":
                self.compute(node.shape)
                address = self._address_of(keys, node.attr.key)
                self.bind(
                    node, address if node.shape else self.code.load(kind_of(node.type), address)
                )

    def forward(self, block: Forward) -> str:
        code = self.code
        sizes = [
            (ir.element_count(o.shape), memory.room_for(o.shape)) if o.shape else (ir.ONE, ir.ONE)
            for o in block.outputs
        ]
        roots = [block.weight, block.fault, block.shown, *block.outputs]
        roots += [size for pair in sizes for size in pair]
        self._bind_inputs(block.keys, roots)
        self.compute(roots)
        code.store(I64, self.value(block.fault), "%out")
        code.store(DOUBLE, self.value(block.shown), code.address("%out", 1))
        for k, (output, (count, room)) in enumerate(zip(block.outputs, sizes, strict=True)):
            words = [code.address("%out", FIRST_OUTPUT + OUTPUT_WIDTH * k + j) for j in range(4)]
            if not output.shape:
                code.store(kind_of(output.type), self.value(output), words[3])
            code.store("ptr", self.value(output) if output.shape else words[3], words[0])
            code.store(I64, self.value(count), words[1])
            code.store(I64, self.value(room), words[2])
        return self.value(block.weight)

    def backward(self, block: Backward) -> str:
        """An array's gradient is an update, which goes straight into the adjoint: so the cost is
        that of the elements that were read."""
        code, scalars, writes = self.code, [], []
        self._bind_inputs(block.keys, [node for pair in block.gradients for node in pair])
        for source, gradient in block.gradients:
            adjoint = self._address_of(block.keys, ADJOINT + source.attr.key)
            if source.shape:
                self._buffers[source] = [(adjoint, source.shape)]
                writes.append(Write(gradient.args[0], source))
            else:
                scalars.append((adjoint, gradient))
            if (update := block.marks.get(source)) is not None:
                self.compute([count := ir.element_count(source.shape)])
                marks = ir.input_(
                    f"%marks of {source.attr.key}", ir.REAL, source.shape[:1], "setting"
                )
                self._buffers[marks] = [(code.address(adjoint, self.value(count)), marks.shape)]
                writes.append(Write(update, marks))
            elif len(source.shape) == 2:
                code.store(I64, "1", code.address(adjoint, UNMARKED))

        def owns(node: Node) -> bool:
            return node.varies and node not in self._top.values

        self._run(Body([gradient for _, gradient in scalars], writes, owns))
        for adjoint, gradient in scalars:
            total = code.op("fadd", DOUBLE, code.load(DOUBLE, adjoint), self.value(gradient))
            code.store(DOUBLE, total, adjoint)
        return DOUBLE.literal(0)
