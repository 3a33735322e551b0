"""Takes a kernel's outputs a block of draws at a time: stores some, and summarises the others."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.backend.kernel import Kernel
from ppl.inference.reporting import Reporter, draw_numbers
from ppl.ir import Node
from ppl.results.statistics import Floats, Statistics, summarise
from ppl.results.streaming import Stream, count_categories


class Part(NamedTuple):
    """A value whose draws are not stored. A finite one takes the whole numbers in `values`.

    `chances` are then its probabilities given the other unknowns, if they are known: of the second
    value where there are two, and otherwise of each, along a further axis.
    """

    node: Node
    size: int
    is_whole: bool = False
    values: range | None = None
    chances: Node | None = None
    levels: tuple[float, ...] = ()

    @property
    def output(self) -> Node:
        return self.node if self.chances is None else self.chances


class Tally:
    """The running summary of one part."""

    def __init__(self, part: Part, chains: int, threads: int) -> None:
        self.part, count = part, len(part.values or ())
        self._stream = Stream(chains, part.size, threads, quantiles=not count, levels=part.levels)
        self._totals = np.zeros((part.size, 0 if count == 2 else count))
        self._chains = chains

    @property
    def state(self) -> list[NDArray[Any]]:
        return [*self._stream.state, self._totals]

    @property
    def draws(self) -> int:
        """Over all chains."""
        return self._chains * self._stream.draws

    @property
    def undefined(self) -> NDArray[np.bool_]:
        return self._stream.undefined

    def add(self, block: Floats) -> None:
        """(chain, draw, ...) of the part's output."""
        values = self.part.values
        block = block.reshape(*block.shape[:2], -1)
        if values and self._totals.size and self.part.chances is None:
            count_categories(block, values.start, self._totals)
        elif values and self._totals.size:
            chances = block.reshape(*block.shape[:2], *self._totals.shape)
            self._totals += chances.sum(axis=(0, 1))
            block = chances @ np.array(values, float)
        self._stream.add(block)

    @np.errstate(all="ignore")
    def probabilities(self) -> Floats | None:
        """(element, category), of a finite part."""
        if not (values := self.part.values):
            return None
        if len(values) != 2:
            return self._totals / self.draws
        second = self._stream.mean() - values.start * (self.part.chances is None)
        second = np.clip(second, 0.0, 1.0)
        return np.stack([1 - second, second], axis=-1)

    def quantile(self, level: float) -> Floats:
        return self._quantiles([level], self.probabilities())[0]

    def _quantiles(self, levels: Sequence[float], chances: Floats | None) -> list[Floats]:
        if chances is None or not self.part.values:
            found = map(self._stream.quantile, levels)
            return list(map(np.round, found) if self.part.is_whole else found)
        below, low = np.cumsum(chances[:, :-1], axis=-1), float(self.part.values.start)
        undefined = 0 * chances[:, 0]
        return [low + np.count_nonzero(below < level, axis=-1) + undefined for level in levels]

    def statistics(self) -> Statistics:
        found, chances = self._stream.statistics(), self.probabilities()
        q5, q50, q95 = self._quantiles((0.05, 0.5, 0.95), chances)
        if chances is not None and (values := self.part.values):
            steps = np.arange(len(values), dtype=float)
            offset = chances @ steps
            sd = np.sqrt(np.maximum(chances @ steps**2 - offset**2, 0.0))
            found = replace(found, mean=values.start + offset, sd=sd)
        return replace(found, q5=q5, q50=q50, q95=q95)


class Recorder:
    """`kernel` gives the `stored` nodes, and then the outputs of the `parts`."""

    def __init__(
        self,
        kernel: Kernel,
        stored: Sequence[Node],
        parts: Sequence[Part],
        shape: tuple[int, int],
        threads: int,
    ) -> None:
        """`shape` is the number of chains, and the most draws that each will have."""
        self._kernel, self._threads = kernel, threads
        self._drawn = np.zeros(1, np.int64)
        # Pages that no draw reaches take no memory.
        self._stored = {
            node: np.empty((*shape, *axes))
            for node, axes in zip(stored, kernel.output_shapes, strict=False)
        }
        self.tallies = {part.node: Tally(part, shape[0], threads) for part in parts}
        self._statistics: dict[Node, Statistics] = {}

    @property
    def drawn(self) -> int:
        """Of each chain."""
        return int(self._drawn[0])

    @property
    def stored(self) -> Mapping[Node, Floats]:
        return {node: draws[:, : self.drawn] for node, draws in self._stored.items()}

    def state(self) -> Iterator[NDArray[Any]]:
        yield self._drawn
        yield from self.stored.values()
        yield from (array for tally in self.tallies.values() for array in tally.state)

    def add(self, inputs: Floats) -> None:
        """The kernel's arguments (chain, draw, input) for the next draws."""
        outputs = iter(self._kernel.split(self._kernel.run_each(inputs, self._threads)))
        for draws in self._stored.values():
            draws[:, self.drawn : self.drawn + inputs.shape[1]] = next(outputs)
        for tally in self.tallies.values():
            tally.add(next(outputs))
        self._drawn += inputs.shape[1]
        self._statistics.clear()

    def statistics(self, node: Node) -> Statistics:
        if node not in self._statistics and node in self.tallies:
            self._statistics[node] = self.tallies[node].statistics()
        elif node not in self._statistics:
            draws = self.stored[node]
            flat = draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:]))
            self._statistics[node] = summarise(flat, self._threads)
        return self._statistics[node]


class Recording:
    """A recorder as a run sees it."""

    def __init__(
        self,
        recorder: Recorder,
        sample: Reporter,
        monitored: Sequence[Node],
        block_length: int,
        capacity: int,
    ) -> None:
        self._recorder, self._sample, self._monitored = recorder, sample, monitored
        self.block_length, self.capacity = block_length, capacity

    def add(self, rows: Floats) -> None:
        first = self._recorder.drawn
        numbers = draw_numbers(len(rows), range(first, first + rows.shape[1]))
        self._recorder.add(self._sample.at(rows, numbers).inputs())

    def statistics(self) -> Statistics:
        return Statistics.joined([self._recorder.statistics(node) for node in self._monitored])

    def state(self) -> Iterator[NDArray[Any]]:
        return self._recorder.state()
