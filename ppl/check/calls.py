"""Calls: matching arguments to parameters, mapping over arrays, and inlining bodies."""

from collections.abc import Sequence
from functools import partial

from ppl import ir
from ppl.check import recursion, supports
from ppl.check.access import dimension_axis
from ppl.check.context import Abandoned, Context, Scope
from ppl.check.operators import over
from ppl.check.shapes import align, fit, merge, misfit, refuse_ragged, texts_of
from ppl.check.values import (
    ABSENT,
    NEVER,
    POISON,
    VOID,
    AlreadyReported,
    Array,
    Builtin,
    Choice,
    Constraint,
    DimensionValue,
    Distribution,
    Function,
    Given,
    Mistake,
    Scalar,
    Stream,
    Value,
    axes_of,
    describe,
    is_distribution,
    is_function,
    nest,
    settled,
    truth,
    unnest,
    wrong_type,
)
from ppl.diagnostics import did_you_mean
from ppl.ir.model import Loop, Support
from ppl.syntax import ast

MAX_CALL_DEPTH = 100
# A function that calls itself more often than this is not written out.
MAX_UNCERTAIN_CALLS, MAX_OWN_CALLS = 80, 2000
_RAGGED_LEVELS = 3
_UNTYPED = ("dimension", "function")


def call(cx: Context, written: ast.Call) -> Value:
    binding = cx.binding[1:] if cx.binding and cx.binding[0] is written else None
    callee = cx.evaluate(written.callee)
    given = [Given(cx.evaluate(a.value), a.value.span, a.name) for a in written.arguments]
    return _call(cx, written, callee, given, binding)


def _call(
    cx: Context,
    written: ast.Call,
    callee: Value,
    given: Sequence[Given],
    binding: tuple[str, bool] | None = None,
) -> Value:
    if isinstance(callee, Choice) and is_function(callee):
        with cx.assuming(callee.condition):
            then = _call(cx, written, callee.then, given)
        with cx.assuming(ir.not_(callee.condition)):
            otherwise = _call(cx, written, callee.otherwise, given)
        return merge(cx, callee.condition, then, otherwise)
    if isinstance(callee, Builtin):
        bound = _match(callee.name, callee.parameters, given)
        names = [name.rstrip("?") for name in callee.parameters]
        return callee.run(cx, *[bound[name].value if name in bound else ABSENT for name in names])
    if not isinstance(callee, Function):
        if callee is POISON:
            raise AlreadyReported
        hint = "index an array with `[ ]`" if isinstance(callee, Array) else None
        if isinstance(written.callee, ast.Name) and cx.prelude.find(written.callee.name):
            hint = f"the model's own `{written.callee.name}` hides the function of that name"
        message = f"`{written.callee.span.text}` is {describe(callee)}, which cannot be called"
        raise Mistake("E0204", message, hint, written.callee.span)
    return apply(cx, callee, given, binding)


def _match(name: str, parameters: Sequence[str], given: Sequence[Given]) -> dict[str, Given]:
    names = [parameter.rstrip("?") for parameter in parameters]
    usage = f"it is `{name}({', '.join(names)})`"
    bound: dict[str, Given] = {}
    for place, argument in enumerate(given):
        if argument.name is None and place >= len(names):
            message = (
                f"`{name}` takes {len(names)} argument{'s' * (len(names) != 1)}, not {len(given)}"
            )
            raise Mistake("E0206", message, usage, argument.span)
        key = argument.name.name if argument.name else names[place]
        span = (argument.name or argument).span
        if key not in names:
            hint = did_you_mean(key, names) or usage
            raise Mistake("E0206", f"`{name}` has no parameter `{key}`", hint, span)
        if key in bound:
            raise Mistake("E0206", f"`{key}` is given twice", usage, span)
        bound[key] = argument
    if missing := [p for p in parameters if not p.endswith("?") and p not in bound]:
        raise Mistake("E0206", f"`{name}` needs a value for `{missing[0]}`", usage)
    if any(argument.value is POISON for argument in given):
        raise AlreadyReported
    for argument in given:
        if argument.value is VOID:
            raise Mistake("E0219", "this has no value", span=argument.span)
    return bound


def apply(
    cx: Context, function: Function, given: Sequence[Given], binding: tuple[str, bool] | None = None
) -> Value:
    """An argument with more axes than its annotation has is taken element by element."""
    declaration = function.declaration
    names = [p.name.name + "?" * (p.default is not None) for p in declaration.parameters]
    bound = _match(declaration.name.name, names, given)
    loops: list[Loop] = []
    for parameter in declaration.parameters:
        argument, rank = bound.get(parameter.name.name), _rank(parameter.type)
        if argument and isinstance(argument.value, Stream):
            hint = "put it in `[ ]` to make an array"
            raise Mistake("E0204", "only a reduction such as `sum` takes a generator", hint)
        if argument and rank is not None and (extra := len(axes_of(argument.value)) - rank) > 0:
            known = len(loops)
            element = align(cx, argument.value, extra, loops)
            if isinstance(declaration, ast.FnDecl) and 0 < known < len(loops):
                raise misfit(loops[0].axis, loops[-1].axis)
            bound[parameter.name.name] = argument._replace(value=element)
    with cx.looping(loops):
        if declaration.name.span in cx.lessons.recursive:
            body = partial(_inline, cx, function, binding=None)
            result = recursion.call(cx, function, _with_defaults(cx, function, bound), body)
        else:
            _watch_recursion(cx, declaration, bound)
            result = _inline(cx, function, bound, binding)
    if result is POISON or result is VOID:
        return result
    return nest([loop.axis for loop in loops], [loop.index for loop in loops], result)


def _with_defaults(cx: Context, function: Function, bound: dict[str, Given]) -> dict[str, Given]:
    complete: dict[str, Given] = {}
    with cx.inside(Scope(function.scope)) as scope:
        for parameter in function.declaration.parameters:
            name = parameter.name.name
            complete[name] = bound.get(name) or _default(cx, parameter)
            scope.names[name] = complete[name].value
    return complete


def _default(cx: Context, parameter: ast.Parameter) -> Given:
    assert parameter.default
    return Given(cx.evaluate(parameter.default), parameter.default.span)


def _inline(
    cx: Context, function: Function, bound: dict[str, Given], binding: tuple[str, bool] | None
) -> Value:
    declaration = function.declaration
    scope, reports = Scope(function.scope), len(cx.diagnostics)
    with cx.calling(scope, declaration) as frame:
        if binding:
            frame.label, frame.public = f"{binding[0]}.", binding[1]
        constraints: list[Constraint] = []
        for parameter in declaration.parameters:
            name = parameter.name.name
            argument = bound.get(name) or _default(cx, parameter)
            scope.spans[name] = parameter.name.span
            scope.names[name] = cx.attempt(
                argument.span, partial(_accept, cx, declaration, parameter, argument, constraints)
            )
        if len(cx.diagnostics) > reports or any(v is POISON for v in scope.names.values()):
            return POISON
        if isinstance(declaration, ast.DistDecl):
            return _distribution(cx, function, declaration, constraints)
        result = run_body(cx, declaration)
        if binding:
            _name_returned_unknown(cx, result, binding[0])
        return result


def _watch_recursion(
    cx: Context, declaration: ast.FnDecl | ast.DistDecl, bound: dict[str, Given]
) -> None:
    """Recursion is written out where its depth, or a small bound on it, is known by now.
    Otherwise the check starts again, with that function as a procedure."""
    if declaration.span.source in cx.prelude_sources:
        return
    depths = [depth for depth, frame in enumerate(cx.frames) if frame.declaration is declaration]
    is_shallow = len(cx.frames) <= MAX_CALL_DEPTH
    if not (depths and isinstance(declaration, ast.FnDecl)):
        if is_shallow or declaration.span.source in cx.library_sources:
            return
        message = f"calls of `{declaration.name.name}` are nested more than {MAX_CALL_DEPTH} deep"
        cx.abandon(Mistake("E0217", message, "does the recursion ever stop?"))
    outermost, before = cx.frames[depths[0]], cx.frames[depths[-1]].scope.names
    outermost.own_calls += 1
    is_certain = all(frame.path is ir.TRUE for frame in cx.frames[depths[0] :])
    outermost.uncertain_calls += not is_certain
    # Networks are too large to write out on the chance that the count ends.
    counts_down = is_certain or (
        not cx.parameters
        and any(
            _fixed_part(argument.value) not in (None, _fixed_part(before.get(key, VOID)))
            for key, argument in bound.items()
        )
    )
    is_few = (
        outermost.uncertain_calls <= MAX_UNCERTAIN_CALLS and outermost.own_calls <= MAX_OWN_CALLS
    )
    # Within loops of varying lengths, each further level multiplies the size of the model.
    sizes = (loop.axis.size for loop in cx.loops[len(outermost.loops) :])
    is_plain = len(depths) <= _RAGGED_LEVELS or all(size.op in ("const", "input") for size in sizes)
    if not (is_shallow and counts_down and is_few and is_plain):
        cx.lessons.recursive.add(declaration.name.span)
        raise Abandoned


def _fixed_part(value: Value) -> float | None:
    """A number, or an array's length, that could end a recursion."""
    if not isinstance(value, Scalar | Array):
        return None
    node = value.node if isinstance(value, Scalar) else value.axis.size
    return float(node.attr) if node.op == "const" else None


def run_body(cx: Context, declaration: ast.FnDecl) -> Value:
    result = cx.run_block(declaration.body, for_value=True)
    exits = cx.frame.exits
    if any(value is POISON and path is ir.FALSE for path, value in exits):
        return POISON
    if result is VOID and exits:
        message = f"`{declaration.name.name}` returns a value on some paths, but not on all"
        raise Mistake("E0219", message, span=declaration.name.span)
    for condition, value in reversed(exits):
        result = merge(cx, condition, value, result)
    return POISON if result is NEVER else result


def _name_returned_unknown(cx: Context, result: Value, name: str) -> None:
    """An unknown that a call returns goes by the name of the `let`, and is reported only once."""
    element = unnest(result)[2]
    node = element.node if isinstance(element, Scalar) else None
    node = node.args[0] if node and node.op == "within" else node
    own = node and node.op == "read" and node.attr.name.startswith(f"{name}.")
    if node and own and all(position.op == "index" for position in node.args):
        if cx.members.pop(node.attr.name, None) and cx.frames[-2].declaration:
            cx.members[name] = node.attr
        node.attr.name = name


def _head(annotation: ast.Expr) -> str | None:
    while isinstance(annotation, ast.Index | ast.Call):
        annotation = annotation.base if isinstance(annotation, ast.Index) else annotation.callee
    return annotation.name if isinstance(annotation, ast.Name) else None


def _axis_names(annotation: ast.Expr) -> list[ast.Expr]:
    if isinstance(annotation, ast.Index):
        return [*annotation.indices, *_axis_names(annotation.base)]
    if isinstance(annotation, ast.Call) and annotation.arguments:
        return [annotation.arguments[-1].value] * supports.STRUCTURE_RANKS.get(
            _head(annotation) or "", 0
        )
    return []


def _rank(annotation: ast.Expr | None) -> int | None:
    if annotation is None or _head(annotation) in (*_UNTYPED, "list"):
        return None
    return len(_axis_names(annotation))


def annotation_support(cx: Context, annotation: ast.Expr) -> Support:
    """Here a type's name means the type, even if the model has a `count` or a `unit` of its own."""
    with cx.inside(Scope(cx.scope)) as scope:
        if (head := _head(annotation)) in supports.TYPE_NAMES:
            scope.names[head] = supports.TYPE_NAMES[head]
        value = cx.evaluate(annotation)
    return supports.as_support(value)


def _accept(
    cx: Context,
    declaration: ast.FnDecl | ast.DistDecl,
    parameter: ast.Parameter,
    argument: Given,
    constraints: list[Constraint],
) -> Value:
    """Checks an argument against its annotation, and binds the dimensions that this names."""
    value, annotation = argument.value, parameter.type
    is_dist = isinstance(declaration, ast.DistDecl)
    if value is ABSENT or value is POISON:
        return value
    if annotation is None or _head(annotation) in ("function", "list"):
        return _trusted(value, constraints) if is_dist else value
    if _head(annotation) == "dimension":
        return DimensionValue(dimension_axis(value))
    names, axes = _axis_names(annotation), axes_of(value)
    refuse_ragged(value)
    if len(axes) != len(names):
        wanted = {1: "a vector", 2: "a matrix"}.get(len(names), f"an array with {len(names)} axes")
        raise wrong_type(value, f"{wanted} for `{parameter.name.name}`")
    for name, axis in zip(names, axes, strict=True):
        if isinstance(name, ast.Name):
            known = cx.scope.find(name.name)
            refines = isinstance(known, DimensionValue) and not known.axis.dimension
            if known is None or (refines and axis.dimension and name.name in cx.scope.names):
                if isinstance(known, DimensionValue):
                    axis = fit(cx, known.axis, axis)
                cx.scope.names[name.name] = DimensionValue(axis)
    if _head(annotation) == "distribution":
        if not is_distribution(unnest(value)[2]):
            raise wrong_type(value, "a distribution")
        if names:
            wanted_axes = [dimension_axis(cx.evaluate(name), name) for name in names]
            pairs = zip(wanted_axes, axes, strict=True)
            value = over(value, [fit(cx, x, y) for x, y in pairs])
        return _trusted(value, constraints) if is_dist else value
    support = annotation_support(cx, annotation)
    if not is_dist:
        return supports.check_type(cx, value, support)
    value, tests, offender = supports.conform(cx, value, support)
    message = (
        f"`{parameter.name.name}` of {declaration.name.name} must be {supports.in_words(support)}"
    )
    message += "" if offender is ir.NAN else f", but {'one' if axes else 'it'} is {{}}"
    span = cx.user_span(argument.span)
    constraints += [Constraint(test, message, span, offender) for test in tests]
    return value


def _trusted(value: Value, constraints: list[Constraint]) -> Value:
    """Moves an inner distribution's constraints to the outer one, so that they are tested once."""
    match value:
        case Distribution():
            constraints += value.constraints
            return value._replace(constraints=())
        case Choice(condition, then, otherwise):
            options = []
            for option, taken in ((then, condition), (otherwise, ir.not_(condition))):
                inner: list[Constraint] = []
                options.append(_trusted(option, inner))
                constraints += [c._replace(condition=ir.implies(taken, c.condition)) for c in inner]
            return Choice(condition, *options)
        case Array(_, position, element) if is_distribution(unnest(value)[2]):
            each: list[Constraint] = []
            value = value._replace(element=_trusted(element, each))
            for c in each:
                shown = ir.reduce("min", position, ir.select(c.condition, ir.INF, ir.real(c.shown)))
                constraints.append(
                    c._replace(condition=ir.reduce("and", position, c.condition), shown=shown)
                )
    return value


def _distribution(
    cx: Context, family: Function, declaration: ast.DistDecl, constraints: list[Constraint]
) -> Value:
    def require(cx: Context, condition: Value, message: Value) -> Value:
        text = f"in {declaration.name.name}, {''.join(texts_of(message))}"
        test = ir.implies(cx.frame.path, truth(condition))
        if test is not ir.TRUE:
            constraints.append(Constraint(test, text, cx.user_span(cx.frame.call)))
        return VOID

    scope = cx.scope
    scope.names["require"] = Builtin("require", ("condition", "message"), require)
    if not any(
        isinstance(s, ast.FnDecl) and s.name.name == "logpdf" for s in declaration.body.statements
    ):
        message = f"the distribution {declaration.name.name} needs a `fn logpdf(x)`"
        raise Mistake("E0216", message, span=declaration.name.span)
    statements = [s for s in declaration.body.statements if not isinstance(s, ast.FnDecl)]
    for statement in statements:
        if isinstance(statement, ast.Tilde | ast.Observe | ast.Factor | ast.Return):
            message = "outside its functions, a `dist` holds only `let` and `require(...)`"
            raise Mistake("E0212", message, span=statement.span)
    cx.run_block(ast.Block(declaration.body.span, tuple(statements)), for_value=False)
    del scope.names["require"]
    if any(value is POISON for value in scope.names.values()):
        return POISON
    support = annotation_support(cx, declaration.support)
    members = {name: settled(value) for name, value in scope.names.items()}
    return Distribution(family, members, support, tuple(constraints))
