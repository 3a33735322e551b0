"""A program as instructions, before its blocks are compiled and its slots are numbered."""

from __future__ import annotations

from dataclasses import dataclass, field

from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.machine.cells import Cell, Unit


class Label:
    """A place among the instructions."""


@dataclass(eq=False)
class Block:
    """A straight stretch of arithmetic. Its `path` names the branches and loops that it is in."""

    path: tuple[object, ...]
    weight: Node
    fault: Node
    shown: Node
    outputs: list[Node]


@dataclass(eq=False)
class Instruction:
    """The operations are those of ppl/runtime/machine_layout.py."""

    operation: int
    unit: Unit
    span: Span | None
    reads: list[Cell] = field(default_factory=list)
    writes: list[Cell] = field(default_factory=list)
    target: Label | Unit | Block | int = 0
