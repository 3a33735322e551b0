"""The shapes of reported values, which of their elements exist, and the nodes that give them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.inference.reporting import Reporter
from ppl.ir import Node
from ppl.ir.model import Report

# A longer array of which under half exists, such as a column with a few empty cells, is packed.
_LONG_ARRAY = 5000


class Layout:
    def __init__(self, sample: Reporter, reports: Sequence[Report]) -> None:
        self._sample, self._problem = sample, sample.problem
        self._shapes: dict[Node, tuple[int, ...]] = {}
        masks = {r: ir.tabulate(r.indices, r.present) for r in reports if r.present}
        found = self._problem.evaluate(list(masks.values()))
        self.present = {r: mask.astype(bool) for r, mask in zip(masks, found, strict=True)}
        self.packed = {
            report: self._pack(sample.node(report), mask)
            for report, mask in self.present.items()
            if mask.size > max(_LONG_ARRAY, 2 * int(mask.sum()))
        }

    def _pack(self, whole: Node, mask: NDArray[np.bool_]) -> Node:
        positions = [self._problem.provide(np.array(along)) for along in np.nonzero(mask)]
        place = ir.fresh_index(positions[0].shape[0])
        pairs = zip(positions, whole.shape, strict=True)
        at = [ir.within(ir.get(along, place), size) for along, size in pairs]
        return ir.tabulate([place], ir.get(whole, *at))

    def node(self, report: Report) -> Node:
        """If it is packed, of the elements that exist, in a row."""
        return self.packed[report] if report in self.packed else self._sample.node(report)

    def sizes(self, nodes: Sequence[Node]) -> dict[Node, int]:
        new = [node for node in dict.fromkeys(nodes) if node not in self._shapes]
        numbers = iter(self._problem.whole_numbers([size for n in new for size in n.shape]))
        self._shapes |= {node: tuple(max(next(numbers), 0) for _ in node.shape) for node in new}
        return {node: math.prod(self._shapes[node]) for node in nodes}

    def shape(self, node: Node) -> tuple[int, ...]:
        self.sizes([node])
        return self._shapes[node]
