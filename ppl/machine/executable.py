"""A script as machine code: its instructions, and the compiled blocks that they run."""

import math

import numpy as np

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend.functions import Backward, Forward, Functions
from ppl.backend.kernel import Inputs
from ppl.data.dataset import Dataset
from ppl.diagnostics import Span
from ppl.ir.procedures import Script
from ppl.machine import blocks
from ppl.machine.cells import Cell, Unit
from ppl.machine.listing import Block, Instruction, Label
from ppl.machine.translation import Mode, Translation
from ppl.recursion import deep_recursion
from ppl.runtime import machine_layout as op


class _ShortLists(Sizes):
    """A length that only the execution knows is taken to be small."""

    def of(self, size: ir.Node) -> float:
        return 8 if size.varies else super().of(size)


class Executable:
    """`given_shapes` are those of the row and the parameters, which a machine holds for it."""

    @deep_recursion()
    def __init__(
        self,
        script: Script,
        dataset: Dataset,
        inputs: Inputs,
        mode: Mode,
        *,
        cache: bool,
        with_gradient: bool = False,
    ) -> None:
        translation = Translation(script, dataset, mode, _first_span(script))
        self.outputs, self.mistakes = translation.outputs, translation.mistakes
        self.dataset, self.is_taped = dataset, with_gradient
        self._listing, self._main = translation.listing, translation.main
        self.instructions = [item for item in self._listing if isinstance(item, Instruction)]
        cells, sizes = translation.cells, Sizes(inputs.sizes)
        runs = [instruction for instruction in self.instructions if instruction.operation == op.RUN]
        blocks.share_work(runs, cells)
        self.blocks: list[Forward | Backward] = []
        self._numbers: dict[Instruction, tuple[int, int]] = {}
        given = [cell.node for cell in translation.given]
        for run in runs:
            forward, backward = blocks.compiled(
                run, cells, sizes, given, with_gradient=with_gradient
            )
            self._numbers[run] = len(self.blocks), len(self.blocks) + 1 if backward else 0
            self.blocks += [forward, backward] if backward else [forward]
        self.functions = Functions(self.blocks, inputs, cache=cache)
        guesses = _ShortLists(inputs.sizes)
        # Each block's address, and how many steps it counts for.
        self.table = [
            word
            for block, address in zip(self.blocks, self.functions.addresses, strict=True)
            for word in (address, _steps(block, guesses))
        ]

        def known(size: ir.Node) -> int:
            is_data = size.op == "input" and not size.varies
            return (
                inputs.sizes[size.attr.key] if is_data else size.attr if size.op == "const" else 1
            )

        self.given_shapes = [tuple(map(known, cell.node.shape)) for cell in translation.given]
        shapes = (cell.node.shape for cell in cells.by_key.values())
        self.longest = max(math.prod(max(known(size), 1) for size in shape) for shape in shapes)
        self.widest = max(len(i.reads) + len(i.writes) for i in self.instructions)
        self.largest_frame = max(item.slots for item in self._listing if isinstance(item, Unit))

    def code(self, start: int, given: list[int]) -> tuple[np.ndarray, dict[int, Instruction]]:
        """The words, if they are put at `start`, and the instruction at each place."""
        places: dict[object, int] = {}
        place = start + op.OPERANDS + len(given)
        for item in self._listing:
            places[item] = place
            if isinstance(item, Instruction):
                place += op.OPERANDS + len(item.reads) + len(item.writes)
        words = [op.CALL, places[self._main], self._main.slots, len(given), 0, *given]
        for instruction in self.instructions:
            match target := instruction.target:
                case Block():
                    a, b = self._numbers[instruction]
                case Unit():
                    a, b = places[target], target.slots
                case _:
                    a, b = places[target] if isinstance(target, Label) else target, 0
            slots = [
                _slot(cell, instruction.unit) for cell in (*instruction.reads, *instruction.writes)
            ]
            words += [
                instruction.operation,
                a,
                b,
                len(instruction.reads),
                len(instruction.writes),
                *slots,
            ]
        return np.array(words, np.int64), {places[i]: i for i in self.instructions}


def _steps(block: Forward | Backward, sizes: Sizes) -> int:
    roots = [block.weight, *block.outputs] if isinstance(block, Forward) else []
    return min(int(sizes.work(roots)[1] / op.OPERATIONS_IN_A_STEP), op.MAX_DEPTH)


def _slot(cell: Cell, reader: Unit) -> int:
    assert cell.unit is reader or cell.unit.name is None
    return cell.slot if cell.unit is reader else ~cell.slot


def _first_span(script: Script) -> Span | None:
    return next((statement.span for statement in script.statements), None)
