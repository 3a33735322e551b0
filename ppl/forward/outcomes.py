"""The cells that a model observes, and how a new value for each is drawn."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from ppl import ir
from ppl.analysis.definedness import Visit
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic
from ppl.forward.censoring import add_limits
from ppl.ir import Node
from ppl.ir.model import (
    Censoring,
    Model,
    Observation,
    cell_source,
    data_cell,
    expressions,
    source_key,
)
from ppl.ir.procedures import Call, everywhere

Change = Callable[[Node], Node]


class Outcome(NamedTuple):
    """`draw` gives the new value, of this `type`. It applies its argument to whatever it takes from
    the model, and what it reads of the data besides stays as it was given. `prepare` adds any
    inputs that it needs to a problem."""

    observation: Observation
    cell: Node
    type: ir.Type
    draw: Callable[[Change], Node]
    prepare: Callable[[Problem], None] | None = None

    @property
    def key(self) -> str:
        return source_key(self.cell)

    @property
    def visit(self) -> Visit:
        seen = self.observation
        return Visit((*seen.indices, *seen.elements), cell_source(self.cell)[1], seen.guard)


def find_outcomes(model: Model, *, censored: bool = True) -> tuple[list[Outcome], list[Diagnostic]]:
    """Also gives the reason for each observation of cells that cannot be redrawn. Unless they are
    to be `censored`, a record with a flag gets its true value, and the flag is no outcome."""
    observations = [s for s in model.statements if isinstance(s, Observation)]
    direct = {source_key(o.cell) for o in observations if o.cell}
    found: list[Outcome] = []
    refusals = []
    for observation in observations:
        solved = (observation.cell, _same) if observation.cell else _solved(observation, direct)
        if solved and censored and observation.law.censoring:
            with_flags = _censored(observation, *solved, observation.law.censoring)
            found += with_flags or []
            if not with_flags:
                message = "pplc cannot redraw the flag that says whether this value is censored"
                hint = "give the flag a `bool` column of its own"
                refusals.append(Diagnostic("E0521", message, observation.span, hint))
        elif solved:
            found.append(_plain(observation, *solved))
        elif any(_is_column(node) for node in ir.postorder([observation.value])):
            message = "pplc cannot work out a cell of the data from a draw of this value"
            hint = "observe one cell, through `log`, `logit` or arithmetic with fixed numbers; "
            hint += "or keep the computed value in a column of its own"
            refusals.append(Diagnostic("E0521", message, observation.span, hint))
    ahead = _read_ahead(model)
    for outcome in (outcome for outcome in found if cell_source(outcome.cell)[0] in ahead):
        message = f"pplc cannot redraw `{outcome.key}`, since a recursive function reads it"
        refusals.append(Diagnostic("E0521", message, outcome.observation.span))
    return [outcome for outcome in found if cell_source(outcome.cell)[0] not in ahead], refusals


def _read_ahead(model: Model) -> set[Node]:
    """All that recursion reads which is run once, on the data as it is given."""
    nodes = []
    for statement in everywhere(model.ahead.statements if model.ahead else ()):
        nodes += expressions(statement)
        if isinstance(statement, Call):
            nodes += [*statement.arguments, *statement.procedure.results]
    return set(ir.postorder(nodes))


def _same(node: Node) -> Node:
    return node


def _is_column(node: Node) -> bool:
    return node.op == "get" and data_cell(node) is not None


def _type(observation: Observation) -> ir.Type:
    return observation.law.support.type if observation.cell else ir.REAL


def _plain(observation: Observation, cell: Node, inverse: Change) -> Outcome:
    sample = (observation.law.censoring or observation.law).sample
    return Outcome(observation, cell, _type(observation), lambda change: change(inverse(sample())))


def _solved(observation: Observation, direct: Collection[str]) -> tuple[Node, Change] | None:
    """The one cell that a computed value stands for, and the way back to it."""
    if observation.value.varies:
        return None
    low = observation.law.support.low
    is_positive = low.op == "const" and low.attr >= 0
    ways = dict(_ways_back(observation.value, _same, is_positive))
    cells = [cell for cell in _cells_in(observation.value) if source_key(cell) not in direct]
    cells = [cell for cell in cells if cell.op == "get"] or cells
    if len({source_key(cell) for cell in cells}) == 1:
        cells = [cell for cell in cells if all(_is_after(cell, other) for other in cells)]
    return (cells[0], ways[cells[0]]) if len(cells) == 1 and cells[0] in ways else None


def _cells_in(value: Node) -> list[Node]:
    """Those in an index or in an aggregate are not the ones observed."""
    nodes = ir.postorder([value], lambda n: () if n.op in ("get", "read", "reduce") else n.args)
    return [node for node in nodes if data_cell(node) is node]


def _is_after(cell: Node, other: Node) -> bool:
    """In a difference of two cells of one column, the later one is observed."""

    def bare(position: Node) -> Node:
        while position.op in ("checked", "within", "select"):
            position = position.args[-1 if position.op == "select" else 0]
        return position

    pairs = zip(cell_source(cell)[1], cell_source(other)[1], strict=True)
    gaps = [ir.linear(ir.sub(bare(a), bare(b))) for a, b in pairs]
    return all(gap.keys() <= {ir.ONE} and gap.get(ir.ONE, 0) >= 0 for gap in gaps)


def _ways_back(node: Node, outer: Change, is_positive: bool) -> Iterator[tuple[Node, Change]]:
    """The cells that `node` is a one-to-one function of. `outer` gives its value from a draw."""
    if node.op in ("get", "input") and data_cell(node):
        yield node, outer
        return
    for inner, undo in _steps_back(node, is_positive):
        yield from _ways_back(inner, composed(undo, outer), is_positive=False)


def composed(second: Change, first: Change) -> Change:
    return lambda value: second(first(value))


def _steps_back(node: Node, is_positive: bool) -> list[tuple[Node, Change]]:
    if node.op == "convert" and node.type is ir.REAL:
        return [(node.args[0], _same)]
    unary: dict[str, Change] = {"log": ir.exp, "log1p": ir.expm1, "neg": ir.neg, "refined": _same}
    if is_positive:
        unary |= {"sqrt": ir.square, "exp": ir.log}
    if node.op in unary:
        return [(node.args[0], unary[node.op])]
    if node.op not in ("add", "sub", "mul", "div"):
        return []
    a, b = node.args
    if node.op == "sub" and a.op == "log" and b is ir.log1p(ir.neg(a.args[0])):
        return [(a.args[0], ir.sigmoid)]
    undo: dict[str, tuple[Change, Change]] = {
        "add": (lambda y: ir.sub(y, b), lambda y: ir.sub(y, a)),
        "sub": (lambda y: ir.add(y, b), lambda y: ir.sub(a, y)),
        "mul": (lambda y: ir.div(y, b), lambda y: ir.div(y, a)),
        "div": (lambda y: ir.mul(y, b), lambda y: ir.div(a, y)),
    }
    if set(_cells_in(a)).intersection(_cells_in(b)):
        return []
    return list(zip((a, b), undo[node.op], strict=True))


def _censored(
    observation: Observation, cell: Node, inverse: Change, censoring: Censoring
) -> list[Outcome] | None:
    """The value is drawn, and cut short at the record's limit. The flag says whether it was."""
    source, at = cell_source(cell)
    limits, flags = {}, []
    for flag, sign in ((censoring.above, 1.0), (censoring.below, -1.0)):
        if flag is ir.FALSE:
            continue
        if not (setter := _flag_setter(flag)) or source_key(setter[0]) == source_key(cell):
            return None
        name = f"{source_key(cell)}#limits{observation.order}:{sign}"
        limits[sign] = ir.get(ir.input_(name, ir.REAL, source.shape), *at)
        outcome = _flag(observation, censoring, sign, limits[sign], *setter)
        flags.append(
            outcome._replace(prepare=partial(add_limits, observation, cell, flag, sign, name))
        )

    def draw(change: Change) -> Node:
        value = ir.minimum(change(censoring.sample()), limits.get(1.0, ir.INF))
        stand_in = ir.input_("#censored", ir.REAL, role="argument")
        within = ir.maximum(value, limits.get(-1.0, ir.MINUS_INF))
        return ir.replace(change(inverse(stand_in)), {stand_in: within})

    return [Outcome(observation, cell, _type(observation), draw), *flags]


def _flag(
    observation: Observation,
    censoring: Censoring,
    sign: float,
    limit: Node,
    cell: Node,
    set_to: Change,
) -> Outcome:
    def draw(change: Change) -> Node:
        return set_to(ir.lt(ir.mul(sign, limit), ir.mul(sign, change(censoring.sample()))))

    return Outcome(observation, cell, ir.BOOL, draw)


def _flag_setter(flag: Node) -> tuple[Node, Change] | None:
    """The cell behind a condition such as `not row.died` or `row.status == 0`, and the way to the
    cell's value from the condition's."""
    if flag.op == "not":
        inner = _flag_setter(flag.args[0])
        return inner and (inner[0], composed(inner[1], ir.not_))
    if flag.op in ("eq", "ne"):
        fixed, other = sorted(flag.args, key=lambda side: side.op != "const")
        if fixed.op != "const" or fixed.attr not in (0, 1) or not (cell := data_cell(other)):
            return None
        return cell, _same if (flag.op == "eq") == bool(fixed.attr) else ir.not_
    cell = data_cell(flag)
    return (cell, _same) if cell else None
