"""One machine: the memory in which a thread runs the executions of a program."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ppl.backend.kernel import Floats, check_memory
from ppl.diagnostics import Diagnostic, PplError
from ppl.machine.executable import Executable
from ppl.machine.listing import Instruction
from ppl.native.library import load_library
from ppl.runtime import machine_layout as at

# In words of 8 bytes. The system provides a page only once it is used.
HEAP_WORDS, QUEUE_WORDS, RESULT_WORDS = 2**27, 2**25, 2**25
MAX_STEPS = 2_000_000_000
_ALIGNMENT = 8

_T = TypeVar("_T")


class Results(NamedTuple):
    """A row for each finished execution. A list in `values` is its hash, and its place in `lists`,
    where its length comes before its elements."""

    log_weights: Floats
    origins: Floats
    values: Floats
    lists: Floats


class Machine:
    """`given` are the handles of the row and the parameters."""

    def __init__(self, executable: Executable) -> None:
        self.executable, self._function = executable, cache(load_library("machine").function)
        self._end = at.UNSET + executable.longest
        registers: dict[int, int] = {}
        # A matrix has room behind it for the marks of its rows.
        self.given = [self._take(math.prod(s) + sum(s[:-1])) for s in executable.given_shapes]
        spare = 4 * (executable.largest_frame + at.SLOTS) + 16 * executable.widest + 64
        self._part(registers, at.HEAP, at.HEAP_END, HEAP_WORDS, spare)
        registers[at.ADJOINTS] = self._take(self._end * executable.is_taped)
        self._part(registers, at.TAPE, at.TAPE_END, QUEUE_WORDS * executable.is_taped, spare)
        self._part(registers, at.QUEUE, at.QUEUE_END, QUEUE_WORDS, at.ENTRY)
        self._part(registers, at.ROWS, at.ROWS_END, RESULT_WORDS, at.ROW_OUTPUTS)
        self._part(registers, at.LISTS, at.LISTS_END, RESULT_WORDS, 0)
        registers[at.INPUTS] = self._take(executable.widest)
        registers[at.OUTPUTS] = self._take(at.FIRST_OUTPUT + at.OUTPUT_WIDTH * executable.widest)
        registers[at.FUNCTIONS] = self._take(len(executable.table))
        registers[at.CODE] = self._take(0)
        code, self._instructions = executable.code(registers[at.CODE], self.given)
        room = np.zeros(registers[at.CODE] + len(code) + _ALIGNMENT, np.int64)
        self.words = room[-room.ctypes.data % 64 // 8 :]
        self.reals = self.words.view(np.float64)
        self._workspace = executable.functions.new_workspace()
        registers |= {at.WORKSPACE: self._workspace.ctypes.data, at.STEP_LIMIT: MAX_STEPS}
        registers[at.IS_TAPED] = executable.is_taped
        self.words[list(registers)] = list(registers.values())
        self.words[registers[at.CODE] :][: len(code)] = code
        self.words[registers[at.FUNCTIONS] :][: len(executable.table)] = executable.table
        for handle, shape in zip(
            [at.UNSET, *self.given], [(0,), *executable.given_shapes], strict=True
        ):
            self.words[[handle + at.COUNT, handle + at.OWNERS]] = math.prod(shape), at.NEVER_FREED
        self.forget_results()

    def _take(self, count: int) -> int:
        """There is a gap on either side, for a header and for vectors that run past the end."""
        start = (self._end // _ALIGNMENT + 3) * _ALIGNMENT
        self._end = start + count
        return start

    def _part(
        self, registers: dict[int, int], start: int, end: int, count: int, spare: int
    ) -> None:
        registers[start] = self._take(count + spare)
        registers[end] = registers[start] + count

    def call(self, function: str, *arguments: Any) -> Any:
        """Raises PplError if the program goes wrong."""
        result = self._function(function)(self.words, *arguments)
        self.check()
        return result

    def check(self) -> None:
        status = int(self.words[at.STATUS])
        if status == at.STOPPED:
            raise KeyboardInterrupt
        if status >= at.FAULTED:
            check_memory(self._workspace)
            raise PplError(self._failure(status))

    def parameters(self, *, adjoints: bool = False) -> list[Floats]:
        """Views of their values, or of their gradients."""
        offset = self.words[at.ADJOINTS] if adjoints else 0
        pairs = zip(self.given[1:], self.executable.given_shapes[1:], strict=True)
        return [
            self.reals[offset + start :][: math.prod(shape)].reshape(shape)
            for start, shape in pairs
        ]

    def forget_results(self) -> None:
        self.words[[at.ROWS_TOP, at.LISTS_TOP]] = self.words[[at.ROWS, at.LISTS]]

    def results(self) -> Results:
        """Views, which hold until the machine runs again."""
        words, reals = self.words, self.reals
        flat = reals[words[at.ROWS] : words[at.ROWS_TOP]]
        width = at.ROW_OUTPUTS
        for output in self.executable.outputs if len(flat) else ():
            if not output.is_list:
                rank = len(output.report.indices)
                width += 1 + rank + int(flat[width + 1 : width + 1 + rank].prod())
        width += 2 * sum(output.is_list for output in self.executable.outputs)
        rows = flat.reshape(-1, width)
        lists = reals[words[at.LISTS] : words[at.LISTS_TOP]]
        return Results(
            rows[:, at.ROW_WEIGHT], rows[:, at.ROW_ORIGIN], rows[:, at.ROW_OUTPUTS :], lists
        )

    def waiting(self) -> Floats:
        """The log weights of the executions in the queue."""
        start = self.words[at.QUEUE] + at.PRIORITY
        return self.reals[start : start + at.ENTRY * self.words[at.QUEUED] : at.ENTRY]

    @property
    def last_instruction(self) -> Instruction:
        return self._instructions[int(self.words[at.PLACE])]

    def _failure(self, status: int) -> Diagnostic:
        instruction = self.last_instruction
        span, name = instruction.span, getattr(instruction.target, "name", instruction.unit.name)
        where = f" in `{name}`" if name else ""
        hint = "does the recursion always stop?" if name else None
        if status == at.FAULTED:
            fault, shown = int(self.words[at.FAULT]), float(self.reals[at.SHOWN])
            return self.executable.mistakes.explain(fault, shown, span)
        if status == at.NOT_A_WEIGHT:
            hint = "look for the log or the root of a negative number, or for 0 / 0"
            return Diagnostic(
                "E0601", "this log probability is infinite, or not a number", span, hint
            )
        if status == at.DEFINED_TWICE:
            hint = "each element needs exactly one definition"
            return Diagnostic("E0405", "this defines an element for the second time", span, hint)
        if status == at.TOO_DEEP:
            message = f"calls of `{name}` are nested more than {at.MAX_DEPTH:,} deep"
            return Diagnostic("E0620", message, span, hint)
        if status == at.TOO_LONG:
            message = f"one run of the program is still going{where} after {MAX_STEPS:,} steps"
            return Diagnostic("E0621", message, span, hint)
        message = f"the program has used up its {HEAP_WORDS * 8 // 2**30} GB of memory{where}"
        return Diagnostic("E0622", message, span, hint)


def interruptibly(
    machines: Sequence[Machine],
    work: Callable[[Machine], _T],
    tick: Callable[[], None] = lambda: None,
) -> list[_T]:
    """Runs each machine on a thread of its own, so that Ctrl-C or an error can stop them all."""
    with ThreadPoolExecutor(len(machines)) as pool:
        futures = [pool.submit(work, machine) for machine in machines]
        try:
            while wait(futures, 0.2, "FIRST_EXCEPTION").not_done:
                if failed := [f for f in futures if f.done() and f.exception()]:
                    failed[0].result()
                tick()
            return [future.result() for future in futures]
        except BaseException:
            for machine in machines:
                machine.words[at.STOP] = 1
            raise
