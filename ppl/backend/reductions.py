"""The running totals of a loop."""

import math

from ppl import ir
from ppl.backend.assembly import DOUBLE, Code, Kind, kind_of
from ppl.backend.instructions import LOWERINGS
from ppl.ir import Node

# A running product that has grown large is scaled down. This keeps it finite and normal for
# factors from 1 to 1e200.
_LARGE, _RESCALE = 2.0**350, 2.0**670
_ACROSS_REALS = {"add": "fadd", "mul": "fmul", "min": "fminimum", "max": "fmaximum"}
_ACROSS_INTS = {"min": "smin", "max": "smax"}


class Accumulator:
    """One reduction's state. `phis` gives its phi nodes once `advance` has been called."""

    def __init__(self, code: Code, node: Node, lanes: int) -> None:
        self._code, self._operation = code, node.attr
        self._kind = kind_of(node.type, lanes)
        self.empty = kind_of(node.type).literal(ir.identity_of(node.attr, node.type).attr)
        is_product = node.attr == "add_log"
        self._initial = [1.0, 0.0] if is_product else [ir.identity_of(node.attr, node.type).attr]
        self._before = [code.name() for _ in self._initial]
        self._after: list[str] = []

    def advance(self, value: str, mask: str | None) -> None:
        code, kind, total = self._code, self._kind, self._before[0]
        if self._operation == "add_log":
            factor = code.select(mask, kind, value, 1.0) if mask else value
            large = code.op("fcmp ogt", kind, total, _LARGE)
            factor = code.select(large, kind, code.op("fmul", kind, factor, 1 / _RESCALE), factor)
            count = code.op("fadd", kind, self._before[1], 1.0)
            self._after = [code.op("fmul", kind, total, factor)]
            self._after.append(code.select(large, kind, count, self._before[1]))
        else:
            new = LOWERINGS[self._operation](code, kind, total, value)
            self._after = [code.select(mask, kind, new, total) if mask else new]

    def phis(self, entry: str, latch: str) -> list[str]:
        kind = self._kind
        return [
            f"  {before} = phi {kind} [{kind.literal(first)}, %{entry}], [{after}, %{latch}]"
            for before, first, after in zip(self._before, self._initial, self._after, strict=True)
        ]

    def finish(self) -> str:
        code, kind = self._code, self._kind
        if self._operation != "add_log":
            return _across_lanes(code, self._operation, kind, self._after[0])
        logs = LOWERINGS["log"](code, kind, self._after[0])
        total = code.intrinsic("fmuladd", kind, self._after[1], math.log(_RESCALE), logs)
        return _across_lanes(code, "add", kind, total)


def _across_lanes(code: Code, operation: str, kind: Kind, value: str) -> str:
    if kind.lanes == 1:
        return value
    is_real = kind.scalar == "double"
    name = _ACROSS_REALS[operation] if is_real else _ACROSS_INTS.get(operation, operation)
    function = f"{kind.scalar} @llvm.vector.reduce.{name}.{kind.suffix}"
    if name in ("fadd", "fmul"):
        start = DOUBLE.literal(-0.0 if name == "fadd" else 1.0)
        return code.let(f"call reassoc {function}(double {start}, {kind} {value})")
    return code.let(f"call {function}({kind} {value})")
