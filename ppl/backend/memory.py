"""Where a kernel keeps things.

The frame holds the inputs, and all that the data alone fixes. A workspace belongs to one thread.
Both are vectors of 8-byte slots, and own buffers that grow on first use. A buffer is padded, so
that a vector may run past an array's end, and so that even an empty array has an element 0.
"""

from ppl import ir
from ppl.backend.assembly import I64, Code, Module
from ppl.ir import Node

PADDING = 8
MAX_ELEMENTS = 2**32
# The slots of a frame or a workspace. Only a workspace points to a frame and a state, and only a
# frame to the crew's board.
FRAME_SLOT, FAILED_SLOT, STATE_SLOT, BOARD_SLOT, FIRST_FREE_SLOT = range(5)
# The slots of a buffer.
ALIGNED, CAPACITY, ALLOCATION = range(3)


class Slots:
    def __init__(self) -> None:
        self.count = FIRST_FREE_SLOT
        self.values: dict[Node, int] = {}
        self.buffers: list[int] = []

    def of(self, node: Node) -> int:
        if node not in self.values:
            self.values[node] = self.take(1)
        return self.values[node]

    def new_buffer(self) -> int:
        self.buffers.append(self.take(3))
        return self.buffers[-1]

    def repeat(self, inner: "Slots", times: int, stride: int) -> int:
        """Takes in copies of other slots, with their buffers."""
        first = self.take(times * stride)
        self.buffers += [first + k * stride + slot for k in range(times) for slot in inner.buffers]
        return first

    def take(self, count: int) -> int:
        self.count += count
        return self.count - count


def room_for(shape: tuple[Node, ...]) -> Node:
    """As a real, the product cannot overflow."""
    if len(shape) == 1:
        return ir.maximum(shape[0], 1)
    return ir.convert(
        ir.combine("mul", (ir.real(ir.maximum(size, 1)) for size in shape), 1), ir.INT
    )


def reserve(code: Code, base: str, slot: int, count: str) -> str:
    """The address of a buffer with room for `count` elements. Failure jumps to `%failed`."""
    buffer = code.address(base, slot)
    grow, ready = code.name("grow"), code.name("ready")
    capacity = code.load(I64, code.address(buffer, CAPACITY))
    code.branch(code.op("icmp sgt", I64, count, capacity), grow, ready)
    code.start(grow)
    code.branch(
        code.let(f"call i1 {_grower(code.module)}(ptr {buffer}, i64 {count})"), ready, "failed"
    )
    code.start(ready)
    return code.load("ptr", buffer)


def _grower(module: Module) -> str:
    if "grow" not in module.definitions:
        code = Code(module)
        code.branch(code.op("icmp sle", I64, "%count", MAX_ELEMENTS), "allocate", "failed")
        code.start("allocate")
        calloc = module.external("calloc", "ptr", ["i64", "i64"])
        new = code.let(
            f"call ptr {calloc}(i64 {code.op('add', I64, '%count', 3 * PADDING)}, i64 8)"
        )
        code.branch(code.let(f"icmp eq ptr {new}, null"), "failed", "swap")
        code.start("swap")
        allocation = code.address("%buffer", ALLOCATION)
        free = module.external("free", "void", ["ptr"])
        code.do(f"call void {free}(ptr {code.load('ptr', allocation)})")
        code.store("ptr", new, allocation)
        code.store(I64, "%count", code.address("%buffer", CAPACITY))
        end = code.op("add", I64, code.let(f"ptrtoint ptr {new} to i64"), 63)
        code.store(I64, code.op("and", I64, end, -64), code.address("%buffer", ALIGNED))
        code.do("ret i1 true")
        code.start("failed")
        code.do("ret i1 false")
        code.define("grow", "internal i1 @grow(ptr %buffer, i64 %count) cold noinline")
    return "@grow"
