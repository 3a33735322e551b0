"""What a model observes, as points that other models of the same data number alike.

A point is a row of a table, or a cell of a data array. A unit is the points left out together.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.comparison.iterations import NONE, Iterations, end_to_end
from ppl.data.dataset import Integers
from ppl.diagnostics import Diagnostic, PplError, Span
from ppl.ir import Node
from ppl.ir.model import Observation, cell_source, data_cell, source_key
from ppl.ir.schema import Dimension, column_key, missing_key
from ppl.recursion import deep_recursion
from ppl.results.posterior import Axis
from ppl.transform.joint import Joint
from ppl.transform.missing import is_missing


class Units(NamedTuple):
    """`of_point` is `NONE` for a point that is never left out. `name` is that of the dimension."""

    name: str
    size: int
    of_point: Integers
    label: Callable[[int], str]

    def only(self, some: Integers) -> "Units":
        """The others' points stay in."""
        numbers = np.full(self.size + 1, NONE)
        numbers[some] = np.arange(len(some))
        return Units(self.name, len(some), numbers[self.of_point], lambda k: self.label(some[k]))


class Seen(NamedTuple):
    """An observation, and the point of each of its iterations. If it `is_split`, it is one normal
    vector whose elements are points of their own."""

    observation: Observation
    iterations: Iterations
    points: Integers
    is_split: bool


class _Space(NamedTuple):
    name: str
    dimensions: tuple[Dimension | None, ...]
    shape: tuple[int, ...]


class _Found(NamedTuple):
    """`places` are flat positions in the `space`: of each iteration, and of each of `values`."""

    seen: Seen
    space: _Space
    places: Integers
    values: Floats
    is_repeat: bool


class Points:
    """`values` are all that was observed, sorted by their `owners`, the points, and then by size.
    `rows` has each point's position in the data as it was given."""

    @deep_recursion()
    def __init__(self, problem: Problem) -> None:
        if problem.model.is_open:
            message = "this model runs as a program, which has no likelihood for each row"
            raise PplError(Diagnostic("E0551", message, hint="compare the models' log evidence"))
        if problem.model.unsupported:
            raise PplError(*problem.model.unsupported)
        self.problem = problem = problem.for_one_run()
        self._joint = Joint(problem.model)
        self._tables = {
            column_key(table.name, column.name): table.name
            for table in problem.model.schema.tables.values()
            for column in table.columns
            if column.type.kind != "list"
        }
        self._taken: dict[Node, Node] = {}
        observations = [s for s in problem.model.statements if isinstance(s, Observation)]
        found = [f for f in map(self._find, observations) if f and len(f.values)]
        if not found:
            message = "the model observes no data, so there is nothing to leave out"
            raise PplError(Diagnostic("E0540", message, hint="put data on the left of a `~`"))
        self._number(found)

    def _number(self, found: list[_Found]) -> None:
        def fingerprint(space: _Space) -> tuple[int, float]:
            own = np.concatenate([f.values for f in found if f.space == space and not f.is_repeat])
            return -len(own), float(f"{np.abs(own[np.isfinite(own)]).sum():.6g}")

        # Neither the order of the statements nor the names of the tables may matter.
        self._spaces: dict[_Space, Integers] = {}
        numbers, rows, self.count = {}, [], 0
        for space in sorted(dict.fromkeys(f.space for f in found), key=fingerprint):
            places = np.unique(end_to_end([f.places for f in found if f.space == space]))
            given = self._as_given(space, places)
            self._spaces[space] = places = places[np.argsort(given)]
            numbers[space] = np.full(math.prod(space.shape) + 1, NONE)
            numbers[space][places] = self.count + np.arange(len(places))
            rows.append(np.sort(given))
            self.count += len(places)
        self.rows = end_to_end(rows)
        self.seen = [f.seen._replace(points=numbers[f.space][f.seen.points]) for f in found]
        owners = end_to_end([numbers[f.space][f.places] for f in found if not f.is_repeat])
        values = np.concatenate([f.values for f in found if not f.is_repeat])
        order = np.lexsort((values, owners))
        self.owners, self.values = owners[order], values[order]

    def _as_given(self, space: _Space, places: Integers) -> Integers:
        """Undoes a table's `by` and `order`."""
        place = self.problem.dataset.row_places.get(space.name)
        return place.orders[0][places] if place and place.orders[0] is not None else places

    def _find(self, observation: Observation) -> _Found | None:
        problem, symbolic = self.problem, self._joint.symbolic
        value, guard = symbolic(observation.value), symbolic(observation.guard)
        tests = [test for test in ir.conjuncts(guard) if not test.varies]
        is_certain = len(tests) == len(ir.conjuncts(guard))
        if value.op == "select" and (cell := data_cell(value.args[2])) and value.varies:
            value, tests = cell, [*tests, ir.not_(is_missing(cell))]  # some cells are imputed
        loops = list(map(symbolic, observation.indices))
        elements = list(map(symbolic, observation.elements))
        if any(node.varies for node in (value, *loops, *elements)):
            return None
        is_split = observation.law.name == "MvNormal" and not loops
        iterations = Iterations(problem, loops + elements * is_split)
        cells = iterations if is_split or not elements else Iterations(problem, loops + elements)
        space, place = self._space(observation, value, iterations)
        own = ir.conjunction(tests)
        places, values = cells.evaluate(ir.select(own, place, NONE), value)
        points = places
        if cells is not iterations:
            (points,) = iterations.evaluate(
                ir.select(ir.reduce_over("or", elements, own), place, NONE)
            )
        taken = places != NONE
        # Branches that an unknown picks between observe the same cells.
        is_repeat = not is_certain and self._taken.get(value) is own
        self._taken[value] = own
        return _Found(
            Seen(observation, iterations, points.astype(np.int64), is_split),
            space,
            places[taken].astype(np.int64),
            self._comparable(observation, values[taken]),
            is_repeat,
        )

    def _comparable(self, observation: Observation, values: Floats) -> Floats:
        """A label's position depends on how its dimension was declared, but its text does not."""
        dimension = observation.law.support.dimension
        if dimension is None or dimension.positional:
            return values
        codes = [zlib.crc32(str(text).encode()) for text in self.problem.labels(dimension)]
        return np.array(codes, float)[values.astype(np.int64)]

    def _space(
        self, observation: Observation, value: Node, iterations: Iterations
    ) -> tuple[_Space, Node]:
        """Where the observation's points lie, and the flat position of each iteration there."""
        problem, schema, loops = self.problem, self.problem.model.schema, set(iterations.loops)

        def over(name: str, axes: list[tuple[Dimension, Node]]) -> tuple[_Space, Node]:
            shape = tuple(len(problem.labels(dimension)) for dimension, _ in axes)
            sizes = list(map(problem.provide_number, shape))
            place = ir.flat_position([position for _, position in axes], sizes)
            return _Space(name, tuple(dimension for dimension, _ in axes), shape), place

        outermost = ir.postorder([value], lambda n: () if data_cell(n) else n.args)
        for cell in filter(None, map(data_cell, outermost)):
            key, at = source_key(cell), cell_source(cell)[1]
            if key in self._tables and at[0].free <= loops and (at[0].free or not loops):
                return over(self._tables[key], [(schema.dimensions[self._tables[key]], at[0])])
            if key in schema.values and (cell.free or cell is data_cell(value)):
                pairs = zip(schema.values[key].dimensions, at, strict=True)
                return over(key, [pair for pair in pairs if pair[1].free <= loops])
        for loop in observation.loops:
            if (dimension := loop.axis.dimension) and dimension.kind == "table":
                return over(dimension.name, [(dimension, self._joint.symbolic(loop.position))])
        name = f"line {observation.span.line}"
        if all(loop.axis.dimension for loop in observation.loops) and not observation.elements:
            named = [(o.axis.dimension, o.position) for o in observation.loops if o.axis.dimension]
            return over(name, [(d, self._joint.symbolic(position)) for d, position in named])
        position, count = ir.numbering(iterations.loops)
        return _Space(name, (None,), tuple(problem.whole_numbers([count]))), position

    def label(self, point: int) -> str:
        for space, places in self._spaces.items():
            if point < len(places):
                at = np.unravel_index(places[point], space.shape) if space.shape else ()
                axes = zip(space.dimensions, space.shape, at, strict=True)
                labels = [str(self.problem.labels(d, size)[int(k)]) for d, size, k in axes]
                return space.name + (f"[{','.join(labels)}]" if labels else "")
            point -= len(places)
        raise IndexError(point)

    @property
    def layout(self) -> tuple[tuple[Axis, ...], Integers]:
        """Axes along which to lay the points, and the point at each flat position."""
        (space, places), *others = self._spaces.items()
        if others or len(places) < math.prod(space.shape):
            return (Axis("point", list(map(self.label, range(self.count)))),), np.arange(self.count)
        pairs = zip(space.dimensions, space.shape, strict=True)
        axes = (Axis(d.name if d else "point", self.problem.labels(d, size)) for d, size in pairs)
        return tuple(axes), np.argsort(places)

    def span(self, point: int) -> Span:
        return next(seen.observation.span for seen in self.seen if (seen.points == point).any())

    @property
    def singly(self) -> Units:
        name = " and ".join(space.name for space in self._spaces)
        return Units(name, self.count, np.arange(self.count), self.label)

    def groupings(self) -> list[str]:
        """The dimensions by which points can be left out."""
        return list({way[1].name: 0 for space in self._spaces for way in self._ways(space)})

    def grouped(self, wanted: str) -> Units | None:
        """By a dimension, or by a column that is named as `column` or `table.column`."""
        parts, dimensions = [], set[Dimension]()
        for space, places in self._spaces.items():
            ways = [
                (name, dimension, codes)
                for name, dimension, codes in self._ways(space)
                if wanted in (dimension.name, name, name.partition(".")[2])
            ]
            if len(ways) > 1 and ways[0][0] != wanted:
                names = " and ".join(f"`{name}`" for name, _, _ in ways)
                message = f"each of `{space.name}` has more than one {wanted}: {names}"
                raise PplError(Diagnostic("E0541", message, hint="leave out by one of these"))
            parts.append(ways[0][2] if ways else np.full(len(places), NONE))
            dimensions.update(way[1] for way in ways[:1])
        if len(dimensions) != 1:
            return None
        codes, (dimension,) = end_to_end(parts), dimensions
        present, labels = np.unique(codes[codes != NONE]), self.problem.labels(dimension)
        of_point = np.where(codes == NONE, NONE, np.searchsorted(present, codes))
        return Units(
            dimension.name, len(present), of_point, lambda unit: str(labels[int(present[unit])])
        )

    def _ways(self, space: _Space) -> Iterator[tuple[str, Dimension, Integers]]:
        """Each axis of the space, and each column of labels that links lead to from there."""
        arrays, tables = self.problem.dataset.arrays, self.problem.model.schema.tables
        at = np.unravel_index(self._spaces[space], space.shape) if space.shape else ()
        pending = [(d.name, d, k) for d, k in zip(space.dimensions, at, strict=True) if d]
        visited = set()
        for way in pending:
            yield way
            _, dimension, codes = way
            if dimension.kind == "table" and dimension not in visited:
                visited.add(dimension)
                for column in tables[dimension.name].columns:
                    if column.type.kind == "label" and column.type.dimension and not column.group:
                        key = column_key(dimension.name, column.name)
                        empty = arrays.get(missing_key(key), np.zeros(len(arrays[key])))[codes]
                        linked = np.where((codes == NONE) | (empty != 0), NONE, arrays[key][codes])
                        pending.append((key, column.type.dimension, linked))
