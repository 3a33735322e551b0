"""A model together with its data, and the means to run code on them."""

import copy
import functools
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.dependence import Dependence, parents
from ppl.analysis.sizes import Sizes
from ppl.backend.kernel import Effort, Floats, Inputs, Kernel
from ppl.binding.alike_rows import AlikeRows
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis, Model, expressions
from ppl.ir.schema import Dimension, missing_key
from ppl.native.library import load_library
from ppl.results import posterior
from ppl.transform import pipeline
from ppl.transform.resolve import Resolver

# Scalar instructions. Fewer take less time than optimising them would.
_WORTH_OPTIMISING = 1e7


class _Arrays(dict[str, NDArray[Any]]):
    def __missing__(self, key: str) -> NDArray[Any]:
        """A column with no empty cell has no mask until the model asks for one."""
        column = key.removesuffix(missing_key(""))
        if column == key:
            raise KeyError(key)
        return np.zeros(self[column].shape, np.int64)


class Problem:
    """`running_seconds` counts the time in native code and solvers. All else is compilation."""

    def __init__(self, model: Model, dataset: Dataset, *, cache: bool) -> None:
        self.dataset, self.cache = dataset, cache
        # As the checker gave it. `model` is rewritten for empty cells, and by the planner.
        self.checked = model
        self.inputs = Inputs(_Arrays(dataset.arrays | _label_positions(model, dataset)))
        if model.ahead:
            from ppl.machine.results import computed_ahead

            computed_ahead(model.ahead, dataset, self.inputs, cache=cache)
        self.sizes = Sizes(self.inputs.sizes)
        self.running_seconds = 0.0
        self._provided = itertools.count()
        self.use(model)

    def use(self, model: Model) -> None:
        self.model, self.dependence = model, Dependence()
        self.parents = functools.cache(parents)
        # For expressions that read no unknown.
        self.resolve_fixed = Resolver(lambda draw: [])

    def for_one_run(self) -> "Problem":
        """A copy that shares the data, so that runs on several threads do not interfere."""
        other = copy.copy(self)
        other.inputs, other._provided = self.inputs.extended(), itertools.count()
        other.sizes, other.running_seconds = Sizes(other.inputs.sizes), 0.0
        other.use(self.model)
        return other

    @contextmanager
    def timing(self, *libraries: str) -> Iterator[None]:
        """Loading the runtime's `libraries` is no part of running, so it comes first."""
        for library in libraries:
            load_library(library)
        started = time.perf_counter()
        try:
            yield
        finally:
            self.running_seconds += time.perf_counter() - started

    def provide(self, array: NDArray[Any]) -> Node:
        """Makes something that planning has computed available to code, as data."""
        key, is_real = f"#planned{next(self._provided)}", array.dtype.kind == "f"
        self.inputs.add(key, array.astype(np.float64 if is_real else np.int64, copy=False))
        shape = [self.provide_number(size) for size in array.shape]
        return ir.input_(key, ir.REAL if is_real else ir.INT, shape)

    def provide_number(self, number: int) -> Node:
        return self.provide(np.array(number))

    def density_kernel(self, density: ir.Program, *, repeated: bool) -> Kernel:
        return self._kernel(
            pipeline.with_gradient(
                density, self.sizes, AlikeRows(self.inputs, self.provide, self.timing)
            ),
            math.inf if repeated else 1,
        )

    def kernel(self, program: ir.Program, calls: float = 1) -> Kernel:
        """`calls` is how often it is expected to run."""
        return self._kernel(pipeline.precisely(program, self.sizes), calls)

    def sweep_kernel(self, sweep: ir.Program, start: ir.Program) -> Kernel:
        sweep, start = (pipeline.plainly(program, self.sizes) for program in (sweep, start))
        return self._kernel(sweep, math.inf, start)

    def _kernel(self, program: ir.Program, calls: float, start: ir.Program | None = None) -> Kernel:
        once, each = self.sizes.work(program.roots)
        effort = Effort(once > _WORTH_OPTIMISING, calls * max(each, 1) > _WORTH_OPTIMISING)
        sizes = self.sizes if calls == math.inf else None
        kernel = Kernel(program, self.inputs, effort, cache=self.cache, start=start, sizes=sizes)
        self.running_seconds += kernel.setup_seconds
        return kernel

    def evaluate(self, nodes: Sequence[Node]) -> list[Floats]:
        """The values of closed expressions that read no unknown."""
        resolved = [self.resolve_fixed(node) for node in nodes]
        values = {node: np.array(float(node.attr)) for node in resolved if node.op == "const"}
        if rest := tuple(node for node in dict.fromkeys(resolved) if node not in values):
            kernel = self.kernel(ir.Program((), rest))
            with self.timing():
                values |= zip(rest, kernel.split(kernel.run(np.empty(0))[1]), strict=True)
        return [values[node] for node in resolved]

    def whole_numbers(self, nodes: Sequence[Node]) -> list[int]:
        """The same for ints. Sizes, and arithmetic on them, need no code to be compiled."""
        known = self.inputs.sizes

        def rule(node: Node) -> Node | None:
            return (
                ir.const(known[node.attr.key])
                if node.op == "input" and node.attr.key in known
                else None
            )

        return [
            int(value) for value in self.evaluate(ir.rewrite(map(self.resolve_fixed, nodes), rule))
        ]

    def source(self, key: str) -> Node:
        """The input that holds a column or a data value."""
        nodes = [node for statement in self.model.statements for node in expressions(statement)]
        nodes += [report.element for report in self.model.reports]
        inputs = (n for n in ir.postorder(nodes) if n.op == "input" and n.attr.key == key)
        shape = [ir.const(size) for size in self.dataset.arrays[key].shape]
        return next(inputs, ir.input_(key, ir.REAL, shape))

    def labels(self, dimension: Dimension | None, size: int | None = None) -> Sequence[str] | range:
        known = self.dataset.labels[dimension.name] if dimension else range(0)
        return known if size in (None, len(known)) else range(size or 0)

    def axes(self, axes: Sequence[Axis], shape: Sequence[int]) -> tuple[posterior.Axis, ...]:
        pairs = zip(axes, shape, strict=True)
        return tuple(posterior.Axis(a.name, self.labels(a.dimension, size)) for a, size in pairs)


def _label_positions(model: Model, dataset: Dataset) -> dict[str, NDArray[Any]]:
    positions, errors = {}, []
    for key, dimension, text, span in model.labels:
        labels = [str(label) for label in dataset.labels[dimension.name]]
        if text in labels:
            positions[key] = np.array(labels.index(text), np.int64)
        else:
            message = f'the data has no {dimension.name} labelled "{text}"'
            errors.append(Diagnostic("E0410", message, span, did_you_mean(text, labels[:10_000])))
    if errors:
        raise PplError(*errors)
    return positions
