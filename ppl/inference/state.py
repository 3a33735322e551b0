"""The variables that sweeps update, as one vector of reals: their values, then slice widths."""

from collections.abc import Mapping, Sequence
from functools import partial

from ppl import ir
from ppl.analysis.kinds import why_not_drawable
from ppl.ir import Node
from ppl.ir.model import DRAW_NUMBER, SEED, Assignment, Draw, Variable
from ppl.planning.plan import Plan
from ppl.transform.chance import key_at, uniform
from ppl.transform.constrain import assigning, constrain
from ppl.transform.resolve import Reader, Resolver
from ppl.transform.sweeps import Site, slice_step
from ppl.transform.unconstrain import Unconstrained, drawn_forward

_ADAPTING = ir.input_("#adapting", ir.REAL, role="argument")
_FIRST_WIDTH = 2.0


class State:
    def __init__(self, plan: Plan, space: Unconstrained) -> None:
        self._plan, self._space = plan, space
        self._shapes = {
            update.variable: plan.joint.shape(update.variable) for update in plan.updates
        }
        self._sliced = [update.variable for update in plan.updates if update.step is None]
        self._values, self.recorded = self._starts(list(self._shapes), ir.ZERO)
        self._widths, self.size = self._starts(self._sliced, self.recorded)
        self.live = ir.input_("#state", ir.REAL, [self.size], "state")
        self.stored = ir.input_("#stored", ir.REAL, [self.recorded], "argument")

    def _starts(self, variables: list[Variable], start: Node) -> tuple[dict[Variable, Node], Node]:
        starts = {}
        for variable in variables:
            starts[variable], start = start, ir.add(start, ir.element_count(self._shapes[variable]))
        return starts, start

    def _reader(self, vector: Node, start: Node, variable: Variable, type: ir.Type) -> Reader:
        shape = self._shapes[variable]
        return lambda at: ir.convert(
            ir.get(vector, ir.add(start, ir.flat_position(at, shape))), type
        )

    def _readers(self, vector: Node) -> dict[Variable, Reader]:
        return {v: self._reader(vector, start, v, v.type) for v, start in self._values.items()}

    def reading(self, vector: Node) -> ir.Rewriter:
        """Replaces the reads of the variables by reads of the `live` or the `stored` vector."""
        return _replacing(self._readers(vector))

    def _whole(self, variable: Variable, reader: Reader) -> Node:
        at = [ir.fresh_index(size) for size in self._plan.joint.shape(variable)]
        return ir.tabulate(at, reader(at))

    def _program(self, outputs: list[Node]) -> ir.Program:
        arguments = (*self._space.arguments, DRAW_NUMBER, _ADAPTING)
        keyed = ir.Rewriter(lambda node: None, {SEED: ir.ZERO})
        return ir.Program(arguments, tuple(map(keyed, outputs)))

    def sweep(self) -> ir.Program:
        """Each update sees the new values of those before it."""
        current, values, widths = self._readers(self.live), [], []
        redrawn = _replacing({variable: self._redrawn(variable) for variable in self._plan.redrawn})
        for number, (variable, step, terms) in enumerate(self._plan.updates):
            site = Site(variable, self._shapes[variable], variable.read)
            if step:
                readers = [step(site)]
            else:
                old_width = self._reader(self.live, self._widths[variable], variable, ir.REAL)
                key = key_at(DRAW_NUMBER, [-1, number])
                readers = list(slice_step(site, terms, old_width, ir.ne(_ADAPTING, 0), key))
            now = _replacing(dict(current))
            new, *width = (
                now(self._space.resolve(redrawn(self._whole(variable, reader))))
                for reader in readers
            )
            current[variable] = partial(_element, new)
            values.append(new)
            widths += width
        return self._program([*values, *widths])

    def _redrawn(self, variable: Variable) -> Reader:
        """Given the state as the sweep finds it."""
        drawn = self._space.resolve(self._whole(variable, variable.read))
        return partial(_element, self.reading(self.live)(drawn))

    def start(self) -> ir.Program:
        """Finite variables start anywhere, and the others at a draw from their prior."""
        plan, key = self._plan, key_at(DRAW_NUMBER, [-1, -1])

        def anywhere(variable: Variable, number: int, at: Sequence[Node]) -> Node:
            values = plan.finite[variable]
            case = ir.mul(uniform(key_at(key, [number, *at])), values.size)
            return values.at(ir.convert(case, ir.INT), variable.type)

        def assignments(draw: Draw) -> list[Assignment]:
            if draw.variable in plan.sampled:
                return self._space.assignments_for(draw)
            if why_not_drawable(draw.variable) is None:
                return drawn_forward(draw)
            own = key_at(key, [draw.variable.span.start, *draw.indices])
            found = constrain(
                draw, lambda *at: ir.sub(ir.mul(8, uniform(key_at(own, at))), 4)
            ).assignments
            return (
                found
                if draw.variable.type is ir.REAL
                else [assigning(draw, ir.convert(found[0].value, ir.INT))]
            )

        finite = {
            v: partial(anywhere, v, k) for k, v in enumerate(self._shapes) if v in plan.finite
        }
        resolve = Resolver(assignments, finite)
        values = [resolve(self._whole(variable, variable.read)) for variable in self._shapes]
        widths = [
            self._whole(variable, lambda at: ir.const(_FIRST_WIDTH)) for variable in self._sliced
        ]
        return self._program([*values, *widths])


def _element(array: Node, at: Sequence[Node]) -> Node:
    return ir.get(array, *at)


def _replacing(readers: Mapping[Variable, Reader]) -> ir.Rewriter:
    def rule(node: Node) -> Node | None:
        return readers[node.attr](node.args) if node.op == "read" and node.attr in readers else None

    return ir.Rewriter(rule)
