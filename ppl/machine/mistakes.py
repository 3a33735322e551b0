"""The mistakes that only show when a program runs: as expressions, and then as errors."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from ppl import ir
from ppl.analysis.faults import NO_FAULT, Faults
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, Span, show_number
from ppl.ir import Node
from ppl.ir.model import Requirement, cell_source, source_key
from ppl.ir.schema import missing_key
from ppl.transform.missing import is_missing


class _AllFaults(Faults):
    """Stray indices and undefined elements in one analysis."""

    def __init__(
        self, empty: dict[str, Callable[..., Node]], undefined: Callable[[Node], Node | None]
    ) -> None:
        super().__init__(empty, lambda node: True)
        self._is_undefined = undefined

    def _find(self, node: Node) -> Node:
        if node.op == "read" and (failing := self._is_undefined(node)):
            return self._after(self.of(node.args), node, failing, ir.ZERO)
        return super()._find(node)


class Mistakes:
    """A fault is an int. Those of broken requirements are negative."""

    def __init__(
        self, nodes: Sequence[Node], dataset: Dataset, undefined: Callable[[Node], Node | None]
    ) -> None:
        sources = (n for n in ir.postorder(nodes) if n.op == "input" and n.attr.role == "data")
        incomplete = (n for n in sources if missing_key(n.attr.key) in dataset.arrays)
        empty = {source.attr.key: partial(_is_empty, source) for source in incomplete}
        self.incomplete: Collection[str] = empty.keys()
        self.faults = _AllFaults(dict(empty), undefined)
        self._dataset = dataset
        self._requirements: list[Requirement] = []

    def unless(self, holds: Node, requirement: Requirement) -> Node:
        self._requirements.append(requirement)
        return ir.select(holds, NO_FAULT, -len(self._requirements))

    def explain(self, fault: int, shown: float, span: Span | None) -> Diagnostic:
        if fault < 0:
            broken = self._requirements[-fault - 1]
            message = broken.message.replace("{}", show_number(shown), 1)
            return Diagnostic(broken.code, message, broken.span, broken.hint)
        culprit, detail = self.faults.decode(fault)
        if culprit.op == "checked":
            message = f"`{culprit.attr.text}` is {detail}, which is outside the array"
            return Diagnostic(
                "E0404", message, culprit.attr, "positions run from 0 to the length less 1"
            )
        if culprit.op == "read":
            message = f"this reads an element of `{culprit.attr.name}` that is not yet defined, "
            hint = "each element needs exactly one definition, before it is read"
            return Diagnostic("E0406", message + "or is not a number", span, hint)
        key = source_key(culprit)
        at = np.unravel_index(detail, self._dataset.arrays[key].shape or (1,))
        place = self._dataset.locate(key, tuple(map(int, at[: len(cell_source(culprit)[1])])))
        hint = "fill it in, or skip the row with `where not is_missing(...)`"
        return Diagnostic(
            "E0403", f"the model reads `{key}`, but this cell is empty", span, hint, place
        )


def _is_empty(source: Node, *at: Node) -> Node:
    return is_missing(ir.get(source, *at))
