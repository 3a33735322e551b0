"""The code of a function whose long loops are cut into parts, and the code of one part.

A part is a function `(own memory, workspace, number)`. The crew library calls each once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ppl import ir
from ppl.analysis.sizes import Sizes, pairs_gathered
from ppl.backend import instructions, memory
from ppl.backend.assembly import DOUBLE, I64, Kind, Module, kind_of
from ppl.backend.emitter import Emitter
from ppl.backend.memory import PADDING, Slots
from ppl.backend.schedule import Body
from ppl.backend.stages import Stage, parts_for, staged
from ppl.ir import Node

_TILE_ROWS = 64


class SharingEmitter(Emitter):
    def __init__(
        self, module: Module, frame: Slots, workspace: Slots, lanes: int, sizes: Sizes
    ) -> None:
        super().__init__(module, frame, workspace, lanes)
        self._sizes = sizes

    def _run_top(self, body: Body) -> None:
        for step in staged(list(body.steps()), body.needs, self._sizes):
            if isinstance(step, Stage):
                self._stage(step)
            elif isinstance(step, Node) and (parts := self._parts_of_gather(step)):
                self._gather(step, parts)
            else:
                self._step(step, body)

    def _parts_of_gather(self, node: Node) -> int:
        return parts_for(self._sizes.cost(node)) if pairs_gathered(node) else 0

    def _gather(self, node: Node, parts: int) -> None:
        size, _, plan, values = node.args
        output, part = self.reserve((size,)), _Part(self)
        pointers = [part.handed("ptr", output), part.value(plan), part.value(values)]
        part._call("sparse", "gather_part", pointers, ["%number", str(parts)])
        self._share(part, parts)
        self._top.values[node] = output

    def _stage(self, stage: Stage) -> None:
        code, part = self.code, _Part(self)
        totals, copies = part.write(stage)
        first = self._share(part, stage.parts)
        with code.counting(0, stage.parts) as number:
            own = code.address(first, code.op("mul", I64, number, part.stride))
            sound, failed = code.name("sound"), code.address(own, memory.FAILED_SLOT)
            code.branch(code.op("icmp eq", I64, code.load(I64, failed), 0), sound, "failed")
            code.start(sound)
            for target, slot in copies.items():
                self._add_copy(target, code.load("ptr", code.address(own, slot)))
        with code.counting(1, stage.parts) as number:
            own = code.address(first, code.op("mul", I64, number, part.stride))
            for node, slot in totals.items():
                value = code.load(kind_of(node.type), code.address(own, slot))
                _fold(self, node, code.address(first, slot), value)
        for node, slot in totals.items():
            self._top.values[node] = code.load(kind_of(node.type), code.address(first, slot))

    def _add_copy(self, target: Node, copy: str) -> None:
        code, kind = self.code, kind_of(target.type, self._lanes)
        count = self.derived(ir.element_count(target.shape))
        with code.counting(0, count, self._lanes) as start:
            place, own = (code.address(b, start) for b in (self._buffers[target][0][0], copy))
            total = instructions.LOWERINGS["add"](
                code, kind, code.load(kind, place), code.load(kind, own)
            )
            code.store(kind, total, place)

    def _share(self, part: _Part, parts: int) -> str:
        """Runs the parts, and gives the address of the first one's memory."""
        code, name = self.code, f"part{len(self.code.module.definitions)}"
        part.finish(name, DOUBLE.literal(0), ", ptr %workspace, i64 %number")
        first = code.address("%memory", self._slots.repeat(part._slots, parts, part.stride))
        board = code.load("ptr", code.address(self._frame_address, memory.BOARD_SLOT))
        places = [code.let(f"ptrtoint ptr {p} to i64") for p in (first, "%memory", f"@{name}")]
        numbers = [str(parts), str(part.stride)]
        self._call("crew", "share", [board], [*places, *numbers])
        return first


class _Part(Emitter):
    def __init__(self, whole: SharingEmitter) -> None:
        super().__init__(whole.code.module, whole._frame, Slots(), whole._lanes, "%workspace")
        self._whole = whole
        self._shared: set[Node] = set()
        self._tiled: Node | None = None

    @property
    def stride(self) -> int:
        """Two parts never write to one cache line."""
        return self._slots.count + PADDING

    def handed(self, kind: Kind | str, value: str) -> str:
        """A value of the whole function, passed through its workspace."""
        whole, slot = self._whole, self._whole._slots.take(1)
        whole.code.store(kind, value, whole.code.address("%memory", slot))
        return self.code.load(kind, self.code.address("%workspace", slot, self._entry), self._entry)

    def _from_frame(self, node: Node) -> str:
        if node not in self._whole._top.values:
            return super()._from_frame(node)
        kind = "ptr" if node.shape else kind_of(node.type)
        self._top.values[node] = self.handed(kind, self._whole.value(node))
        return self._top.values[node]

    def derived(self, node: Node) -> str:
        return self.value(node) if node in self._whole._top.values else super().derived(node)

    def write(self, stage: Stage) -> tuple[dict[Node, int], dict[Node, int]]:
        """Gives the slots of the reductions' totals, and those of the copies' addresses."""
        code, copies = self.code, {}
        for target in dict.fromkeys(w.target for loop in stage.loops for w in loop.writes):
            if target in stage.copied:
                buffer = self.reserve(target.shape, zeroed=True)
                copies[target] = self._slots.buffers[-1] + memory.ALIGNED
            else:
                buffer = self.handed("ptr", self._whole._buffers[target][0][0])
                self._shared.add(target)
            self._buffers[target] = [(buffer, target.shape)]
        totals = {node: self._slots.take(1) for loop in stage.loops for node in loop.reductions}
        for node, slot in totals.items():
            kind, nothing = kind_of(node.type), ir.identity_of(node.attr, node.type).attr
            code.store(kind, kind.literal(nothing), code.address("%memory", slot))
        with self._tiles(stage) as span:
            for loop in stage.loops:
                self._fused_loop(loop, span)
                for node in loop.reductions:
                    place = code.address("%memory", totals[node])
                    _fold(self, node, place, self._top.values[node])
        return totals, copies

    @contextmanager
    def _tiles(self, stage: Stage) -> Iterator[tuple[str, str]]:
        code, index = self.code, stage.loops[0].variable
        rows = code.intrinsic("smax", I64, self.value(ir.size_of(index)), 0)
        start, end = (
            code.op("sdiv", I64, code.op("mul", I64, rows, number), stage.parts)
            for number in ("%number", code.op("add", I64, "%number", 1))
        )
        if len(stage.loops) == 1:
            yield start, end
            return
        self._tiled = index
        with code.counting(start, end, _TILE_ROWS) as first:
            yield first, code.intrinsic("smin", I64, code.op("add", I64, first, _TILE_ROWS), end)

    def _address(self, buffer: str, shape: Sequence[Node], at: Sequence[Node]) -> str | None:
        """Asks ahead for a table's rows of the next tile, since the processor's own prefetching
        rests while a later loop goes over this one."""
        code, address = self.code, super()._address(buffer, shape, at)
        if address and len(at) == 2 and at[0] is self._tiled and self._scope.lanes > 1:
            ahead = code.address(address, code.op("mul", I64, self.value(shape[1]), _TILE_ROWS))
            code.do(f"call void @llvm.prefetch.p0(ptr {ahead}, i32 0, i32 2, i32 1)")
        return address

    def _store(self, target: Node, kind: Kind, value: str, address: str) -> None:
        """An idle lane's element may be another part's."""
        if target in self._shared and self._scope.mask:
            self.code.masked_store(kind, value, address, self._scope.mask)
        else:
            super()._store(target, kind, value, address)

    def _lanes_written(self, target: Node, update: Node) -> list[str]:
        code, mask, addresses = self.code, self._scope.mask, super()._lanes_written(target, update)
        if target not in self._shared:
            return addresses
        bools, spare = Kind("i1", len(addresses)), code.address("%memory", self._slots.take(1))
        busy = (code.let(f"extractelement {bools} {mask}, i64 {k}") for k in range(bools.lanes))
        return [
            code.select(is_busy, Kind("ptr"), address, spare)
            for is_busy, address in zip(busy, addresses, strict=True)
        ]


def _fold(emitter: Emitter, reduction: Node, place: str, value: str) -> None:
    code, kind = emitter.code, kind_of(reduction.type)
    combine = instructions.LOWERINGS["add" if reduction.attr == "add_log" else reduction.attr]
    code.store(kind, combine(code, kind, code.load(kind, place), value), place)
