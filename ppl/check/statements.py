"""Blocks and statements."""

from collections.abc import Callable

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.check import (
    branches,
    checks,
    decisions,
    definitions,
    distributions,
    parameters,
    supports,
    tables,
)
from ppl.check.context import Context, Running
from ppl.check.iteration import iterating
from ppl.check.shapes import align, as_label, is_text, misfit
from ppl.check.values import (
    NEVER,
    POISON,
    VOID,
    AlreadyReported,
    Array,
    Group,
    Mistake,
    Scalar,
    Text,
    Value,
    axes_of,
    describe,
    first_option,
    nodes_of,
    number,
    settled,
    truth,
    unnest,
    wrong_type,
)
from ppl.diagnostics import Span
from ppl.ir import Node
from ppl.ir.model import Factor, Loop, Observation, data_cell
from ppl.syntax import ast

_FILE_LEVEL = {
    ast.DimDecl: "`dim`",
    ast.TableDecl: "`data`",
    ast.ValueDecl: "`data`",
    ast.FnDecl: "`fn`",
    ast.DistDecl: "`dist`",
    ast.Import: "`import`",
    ast.ParamDecl: "`param`",
    ast.Decide: "`decide`",
}


def run_block(cx: Context, block: ast.Block, *, for_value: bool) -> Value:
    result: Value = VOID
    frame = cx.frame
    outside_loops = len(cx.loops) == len(frame.loops)
    for statement in block.statements:
        if frame.path is ir.FALSE:
            break
        if outside_loops:
            frame.running.append(Running(block, statement, frame.path))
        result = _run_statement(cx, statement, for_value and statement is block.statements[-1])
        if outside_loops:
            frame.running.pop()
    return NEVER if frame.path is ir.FALSE else result


def _run_statement(cx: Context, statement: ast.Statement, for_value: bool) -> Value:
    result = cx.attempt(statement.span, lambda: _run(cx, statement, for_value))
    if result is POISON:
        _poison_names(cx, statement)
    return result if for_value else VOID


def defined_names(statement: ast.Statement) -> list[ast.Name]:
    target = getattr(statement, "target", None) or getattr(statement, "name", None)
    target = target.base if isinstance(target, ast.Index) else target
    names = target.items if isinstance(target, ast.Tuple) else [target]
    return [name for name in names if isinstance(name, ast.Name)]


def _poison_names(cx: Context, statement: ast.Statement) -> None:
    """What a faulty statement would have defined causes no further errors."""
    indexed = isinstance(getattr(statement, "target", None), ast.Index)
    for name in defined_names(statement):
        if not any(name.name in scope.names for scope in cx.scope.chain(cx.frame.scope)):
            cx.define(name, POISON, cx.frame.scope if indexed else None)


def _run(cx: Context, statement: ast.Statement, for_value: bool) -> Value:
    if type(statement) in _FILE_LEVEL and (cx.frame.declaration or cx.scope is not cx.frame.scope):
        raise Mistake("E0212", f"{_FILE_LEVEL[type(statement)]} belongs at the top level of a file")
    if cx.next_key and isinstance(statement, ast.Observe | ast.Factor):
        raise Mistake("E0212", "a distribution's `draw` cannot observe or add a factor")
    match statement:
        case ast.ExprStatement(value=value):
            return _expression(cx, value, for_value)
        case ast.Tilde():
            _tilde(cx, statement)
        case ast.Let():
            _let(cx, statement)
        case ast.For() if len(cx.loops) == len(cx.frame.loops):
            definitions.with_arrays_ahead(cx, lambda: _loop(cx, statement))
        case ast.For():
            _loop(cx, statement)
        case ast.Observe(value=value, distribution=None):
            _evidence(cx, value)
        case ast.Observe(value=value, distribution=ast.Expr() as distribution):
            _observe(cx, cx.evaluate(value), value.span, distribution)
        case ast.Factor(value=value):
            _, positions, term = unnest(cx.evaluate(value))
            total = ir.sum_over(positions, ir.real(number(term, value.span)))
            cx.statements.append(Factor(cx.user_span(), cx.loops, cx.guard, total))
        case ast.Return(value=value):
            if not cx.frame.declaration:
                raise Mistake("E0212", "`return` belongs in a function")
            result = cx.evaluate(value)
            if len(cx.loops) > len(cx.frame.loops):
                hint = "use a reduction such as `any`, `min` or `sum`"
                cx.report(Mistake("E0212", "a loop cannot `return`", hint))
                cx.frame.exits.append((ir.FALSE, POISON))
                return VOID
            cx.frame.exits.append((cx.frame.path, result))
            cx.frame.path = ir.FALSE
        case ast.Check():
            checks.run_check(cx, statement)
        case ast.DimDecl():
            cx.define(statement.name, tables.declare_dimension(cx, statement))
        case ast.TableDecl():
            tables.declare_table(cx, statement)
        case ast.ValueDecl():
            cx.define(statement.name, tables.declare_value(cx, statement))
        case ast.Import():
            cx.run_import(statement)
        case ast.ParamDecl():
            cx.define(statement.name, parameters.declare(cx, statement))
        case ast.Decide():
            decisions.run_decide(cx, statement)
        case ast.Utility():
            decisions.run_utility(cx, statement)
    return VOID


def _loop(cx: Context, statement: ast.For) -> None:
    with iterating(cx, statement.clause) as (loop, _):
        loop.scoped = cx.in_order
        if len(cx.frames) == len(cx.loops) == 1:
            cx.turn_scopes.append((loop, cx.scope))
        cx.run_block(statement.body, for_value=False)


def _expression(cx: Context, written: ast.Expr, for_value: bool) -> Value:
    if isinstance(written, ast.If):
        return branches.run_if(cx, written, for_value=for_value)
    value = cx.evaluate(written)
    if for_value or value is VOID or value is POISON or value is NEVER:
        return value
    hint = unused_hint(written) or "name it with `let`, or remove it"
    raise Mistake("E0207", f"this is {describe(value)}, and nothing uses it", hint)


def unused_hint(written: ast.Syntax) -> str | None:
    if written.span.text.startswith("-"):
        return "to continue a sum, put the `-` at the end of the line before"
    if isinstance(written, ast.Binary) and written.operator == "==":
        return "to state evidence, write `observe ...`"
    return None


def _let(cx: Context, statement: ast.Let) -> None:
    target = statement.target
    names = defined_names(statement)
    if isinstance(statement.value, ast.Call) and not isinstance(target, ast.Tuple):
        lasting = isinstance(target, ast.Index) or cx.scope is cx.frame.scope
        public = cx.frame.public and lasting
        cx.binding = statement.value, cx.frame.label + _label(cx, target), public
    if isinstance(target, ast.Index):
        definitions.define_elements(cx, target, statement.value, random=False)
        return
    value = cx.evaluate(statement.value)
    if value is VOID:
        hint = "give the `if` an `else`" if isinstance(statement.value, ast.If) else None
        raise Mistake("E0219", "this has no value", hint, statement.value.span)
    if not isinstance(target, ast.Tuple):
        cx.define(names[0], value)
    elif isinstance(value, Group) and len(value.items) == len(names):
        for name, item in zip(names, value.items, strict=True):
            cx.define(name, item)
    else:
        raise wrong_type(value, f"a tuple of {len(names)}", statement.value.span)


def _label(cx: Context, target: ast.Expr) -> str:
    """A call's unknowns go by an array's own name if their elements line up with the array's."""
    if isinstance(target, ast.Index):
        loops = cx.loops[len(cx.frame.loops) :]
        from_zero = all(lp.position is lp.index and lp.value in (None, lp.index) for lp in loops)
        if from_zero and [lp.name for lp in loops] == [i.span.text for i in target.indices]:
            return target.base.span.text
    return "".join(target.span.text.split())


def _is_data(value: Value | None) -> bool:
    element = value and unnest(settled(value))[2]
    return isinstance(element, Scalar) and data_cell(element.node) is not None


def _tilde(cx: Context, statement: ast.Tilde) -> None:
    target, distribution = statement.target, statement.distribution
    name = target.base if isinstance(target, ast.Index) else target
    if isinstance(name, ast.Name) and not _is_data(known := cx.scope.find(name.name)):
        own = any(name.name in scope.names for scope in cx.scope.chain(cx.frame.scope))
        if own and known is POISON and name is target:
            cx.evaluate(distribution)  # It may have been meant as data.
            return
        if own and isinstance(known, Scalar | Array) and not any(n.varies for n in nodes_of(known)):
            cx.evaluate(distribution)
            hint = f"to treat it as observed, write `observe {target.span.text} ~ ...`"
            raise Mistake("E0202", f"`{name.name}` is already defined", hint, name.span)
        if isinstance(target, ast.Index):
            definitions.define_elements(cx, target, distribution, random=True)
        else:
            definitions.draw_plain(cx, name, distribution)
        return
    value = cx.evaluate(target)
    if value is not POISON and not _is_data(value):
        cx.evaluate(distribution)
        hint = f"for a value computed from data, write `observe {target.span.text} ~ ...`"
        raise Mistake("E0212", "the left of `~` must be a new name or data", hint, target.span)
    _observe(cx, value, target.span, distribution)


def _observe(cx: Context, value: Value, span: Span, written: ast.Expr) -> None:
    distribution = cx.evaluate(written)
    if value is POISON or distribution is POISON:
        raise AlreadyReported
    if not isinstance(first_option(inner := unnest(value)[2]), Scalar | Text):
        raise wrong_type(inner, "a number, a label or an array of them", span)
    with cx.at(written.span):
        support = supports.support_of(cx, unnest(distribution)[2])
        axes, positions, value = unnest(value, max(0, len(axes_of(value)) - len(support.axes)))
        loops = [Loop(index, index, axis) for index, axis in zip(positions, axes, strict=True)]
        count = len(loops)
        distribution = align(cx, distribution, len(axes_of(distribution)), loops)
        if len(loops) > count:
            if count:
                raise misfit(loops[-1].axis, loops[0].axis)
            message = (
                f"this is one distribution for each of {loops[0].axis.name}, for a single value"
            )
            raise Mistake("E0205", message, "index its arguments")
    if is_text(value) and not support.dimension:
        value = as_label(cx, value, span)
    _, elements, inner = unnest(value)
    with cx.looping(loops), cx.at(span):
        law, requirements = distributions.law(cx, distribution, value, elements, observed=span)
        if is_text(inner):
            inner = supports.conform(cx, inner, support)[0]
        node = distributions.number_of(inner)
        observation = Observation(cx.user_span(), cx.loops, cx.guard, node, tuple(elements), law)
    cx.statements.append(observation)
    for requirement in requirements:
        requirement.observation = observation

    def refuse_jacobian(name: str) -> Mistake:
        message = f"an observed value cannot depend on the continuous unknown `{name}`"
        hint = "that would need a Jacobian; give the transformed value its own prior, "
        return Mistake("E0213", message, hint + f"and compute `{name}` from it with `let`", span)

    _if_continuous(cx, [node], refuse_jacobian)


def _evidence(cx: Context, written: ast.Expr) -> None:
    _, positions, element = unnest(cx.evaluate(written))
    condition = ir.reduce_over("and", positions, truth(element, written.span))
    cx.require(condition, "E0409", "this `observe` is false", span=written.span)

    def refuse_equality(name: str) -> Mistake:
        message = f"`{name}` is continuous, so this equality has probability zero"
        hint = "allow for noise, as in `observe value ~ Normal(prediction, sd)`, or use `<` and `>`"
        return Mistake("E0214", message, hint, written.span)

    def needed(node: Node) -> list[Node]:
        return list(node.args) if node.op in ("and", "or", "reduce") else []

    equalities = [node for node in ir.postorder([condition], needed) if node.op == "eq"]
    _if_continuous(cx, [side for node in equalities for side in node.args], refuse_equality, True)


def _if_continuous(
    cx: Context, nodes: list[Node], mistake: Callable[[str], Mistake], smoothly: bool = False
) -> None:
    def test() -> Value:
        dependence = Dependence(through_jumps=not smoothly)
        for variable in dependence.unknowns(nodes):
            laws = [draw.law.support for draw in variable.draws]
            if any(s.type is ir.REAL and not (smoothly and s.atoms) for s in laws):
                raise mistake(variable.name)
        return VOID

    if any(node.varies for node in nodes):
        cx.postponed.append((cx.user_span(), test))
