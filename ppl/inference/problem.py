"""A model together with its data, and the means to run code on them."""

import copy
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.backend.kernel import Floats, Inputs, Kernel
from ppl.data.dataset import Dataset
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir import Node
from ppl.ir.model import Axis, Model, expressions
from ppl.ir.schema import Dimension, missing_key
from ppl.results import posterior
from ppl.transform import pipeline
from ppl.transform.resolve import Resolver


class _Arrays(dict[str, NDArray[Any]]):
    def __missing__(self, key: str) -> NDArray[Any]:
        """A column with no empty cell has no mask until the model asks for one."""
        column = key.removesuffix(missing_key(""))
        if column == key:
            raise KeyError(key)
        return np.zeros(self[column].shape, np.int64)


class Problem:
    def __init__(self, model: Model, dataset: Dataset, *, cache: bool) -> None:
        self.dataset, self._cache = dataset, cache
        self.inputs = Inputs(_Arrays(dataset.arrays | _label_positions(model, dataset)))
        self.compile_seconds = 0.0
        self.use(model)

    def use(self, model: Model) -> None:
        self.model, self.dependence = model, Dependence()
        # For expressions that read no unknown.
        self.resolve_fixed = Resolver(lambda draw: [])

    def for_one_run(self) -> "Problem":
        """A copy that shares the data, so that runs on several threads do not interfere."""
        other = copy.copy(self)
        other.compile_seconds = 0.0
        other.use(self.model)
        return other

    def density_kernel(self, density: ir.Program) -> Kernel:
        start = time.perf_counter()
        program = pipeline.with_gradient(density, self.inputs.sizes)
        return self._kernel(program, start, hot=True)

    def kernel(self, program: ir.Program) -> Kernel:
        start = time.perf_counter()
        return self._kernel(pipeline.precisely(program, self.inputs.sizes), start, hot=False)

    def _kernel(self, program: ir.Program, start: float, *, hot: bool) -> Kernel:
        kernel = Kernel(program, self.inputs, hot=hot, cache=self._cache)
        self.compile_seconds += time.perf_counter() - start
        return kernel

    def evaluate(self, nodes: Sequence[Node]) -> list[Floats]:
        """The values of closed expressions that read no unknown."""
        resolved = [self.resolve_fixed(node) for node in nodes]
        if all(node.op == "const" for node in resolved):
            return [np.array(float(node.attr)) for node in resolved]
        kernel = self.kernel(ir.Program((), tuple(resolved)))
        return kernel.split(kernel.run(np.empty(0))[1])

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
