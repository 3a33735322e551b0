"""A program as an LLVM module with three entry points.

`setup(frame)` computes all that the data fixes. `run(workspace, in, out)` is the program.
`run_each(workspace, in, out, count)` runs it on consecutive rows.
"""

from typing import NamedTuple

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend import instructions
from ppl.backend.assembly import DOUBLE, I64, Code, Module, kind_of
from ppl.backend.emitter import Emitter
from ppl.backend.memory import Slots
from ppl.backend.sharing import SharingEmitter
from ppl.ir import Node


class Lowered(NamedTuple):
    text: str
    frame: Slots
    workspace: Slots
    libraries: list[str]


def lower(
    program: ir.Program,
    setup_lanes: int,
    lanes: int,
    start: ir.Program | None = None,
    sizes: Sizes | None = None,
) -> Lowered:
    """`start` becomes a further function like `run`, which takes the same workspace.

    Given `sizes`, the loops of `run` that are long enough are cut into parts.
    """
    module, frame, workspace = Module(), Slots(), Slots()
    parts = module, frame, workspace, lanes
    _run(SharingEmitter(*parts, sizes) if sizes else Emitter(*parts), "run", program)
    if start:
        _run(Emitter(module, frame, workspace, 1), "start", start)
    for packed in (*program.arguments, *program.outputs):
        for size in packed.shape:
            frame.of(size)
    write_setup(Emitter(module, frame, None, setup_lanes), frame)
    _run_each(Code(module))
    return Lowered(module.text(), frame, workspace, sorted(module.libraries))


def _as_reals(node: Node) -> Node:
    at = [ir.fresh_index(size) for size in node.shape]
    return node if node.type is ir.REAL else ir.tabulate(at, ir.real(ir.get(node, *at)))


def _offsets(packed: list[Node] | tuple[Node, ...]) -> list[Node]:
    offsets = [ir.ZERO]
    for node in packed:
        offsets.append(ir.add(offsets[-1], ir.element_count(node.shape)))
    return offsets


def _copy(code: Code, target: str, source: str, count: str) -> None:
    size = code.op("shl", I64, count, 3)
    code.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)")


def _run(emitter: Emitter, name: str, program: ir.Program) -> None:
    outputs = [_as_reals(output) for output in program.outputs]
    starts, ends = _offsets(program.arguments), _offsets(outputs)
    code, packed = emitter.code, "%in"
    if any(argument.shape for argument in program.arguments):
        # Vector loads run past an array's end, which the caller's memory may not allow.
        packed = emitter.reserve((starts[-1],))
        _copy(code, packed, "%in", emitter.value(starts[-1]))
    for argument, start in zip(program.arguments, starts, strict=False):
        value = code.address(packed, emitter.value(start))
        if not argument.shape:
            place = code.address("%in", emitter.value(start))
            value = instructions.convert(
                code, DOUBLE, code.load(DOUBLE, place), kind_of(argument.type)
            )
        emitter.bind(argument, value)
    emitter.compute([program.result, *outputs])
    for output, start in zip(outputs, ends, strict=False):
        place = code.address("%out", emitter.value(start))
        if output.shape:
            _copy(code, place, emitter.value(output), emitter.value(ir.element_count(output.shape)))
        else:
            code.store(DOUBLE, emitter.value(output), place)
    emitter.finish(name, emitter.value(program.result), ", ptr %in, ptr %out")


def write_setup(emitter: Emitter, frame: Slots) -> None:
    wanted = [node for node in frame.values if node.op != "input"]
    emitter.compute(wanted)
    for node in wanted:
        place = emitter.code.address("%memory", frame.of(node))
        emitter.code.store("ptr" if node.shape else kind_of(node.type), emitter.value(node), place)
    emitter.finish("setup", DOUBLE.literal(0), "")


def _run_each(code: Code) -> None:
    with code.counting(0, "%count") as row:
        source = code.address("%in", code.op("mul", I64, row, "%in_width"))
        target = code.address("%out", code.op("mul", I64, row, "%out_width"))
        code.let(f"call double @run(ptr %memory, ptr {source}, ptr {target})")
    code.do("ret void")
    parameters = "ptr %memory, ptr %in, ptr %out, i64 %in_width, i64 %out_width, i64 %count"
    code.define("run_each", f"void @run_each({parameters})")
