"""True values that the user chose for some unknowns, in place of draws from their priors."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.backend.kernel import Floats
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir.model import Axis, Draw, Loop, Model, Requirement, Statement, Variable
from ppl.results import posterior
from ppl.results.elements import Elements
from ppl.transform.constrain import assigning

BAD_TRUTH = "E0523"
_NAMES_SEARCHED_FOR_A_HINT = 5_000
_ROUNDING = 1e-6


def chosen_values(problem: Problem, truth: Mapping[str, object]) -> dict[Variable, Floats]:
    """A name is that of an unknown or of one element. NaN marks the elements that are left open."""
    unknowns, found = problem.model.unknowns, {}
    owners = {name: [v for v in unknowns if is_of(name, v.name)] for name in truth}
    if stray := next((name for name in truth if not owners[name]), None):
        raise _not_an_unknown(problem.model, stray)
    for variable in dict.fromkeys(v for own in owners.values() for v in own):
        if sum(other.name == variable.name for other in unknowns) > 1:
            raise _refusal(f"several unknowns are called `{variable.name}`", "rename one of them")
        axes = problem.axes(variable.axes, problem.whole_numbers(variable.shape))
        values = np.full([len(axis.labels) for axis in axes], np.nan)
        if variable.name in truth:
            values[...] = _array(problem, variable, variable.name, truth[variable.name], axes)
        blank = posterior.Variable(variable.name, "real", axes, values[None, None])
        places = {name: k for k, name in enumerate(Elements(blank, 1).names)}
        for name in (n for n in truth if variable in owners[n] and n != variable.name):
            place = places.get(name, places.get(name.replace(", ", ",")))
            if place is None:
                hint = did_you_mean(name, list(places)[:_NAMES_SEARCHED_FOR_A_HINT])
                raise _refusal(f"`{variable.name}` has no element `{name}`", hint)
            values.flat[place] = _number(problem, variable, name, truth[name])
        for draw in variable.draws:
            _refuse_broken_arrays(draw, values)
        found[variable] = values
    return found


def is_of(name: str, variable: str) -> bool:
    return name == variable or (name.startswith(f"{variable}[") and name.endswith("]"))


def _refusal(message: str, hint: str | None = None) -> PplError:
    return PplError(Diagnostic(BAD_TRUTH, message, hint=hint))


def _not_an_unknown(model: Model, name: str) -> PplError:
    if any(is_of(name, report.name) for report in model.reports):
        message = f"`{name}` is not drawn with `~`, so its true value cannot be chosen"
        return _refusal(message, "choose the unknowns that it is computed from")
    hint = did_you_mean(name.partition("[")[0], (variable.name for variable in model.unknowns))
    return _refusal(f"the model has no unknown `{name}`", hint)


def _array(
    problem: Problem, variable: Variable, name: str, value: object, axes: Sequence[posterior.Axis]
) -> Floats:
    """One value stands for all elements. A level is a list in order, or a dict by label."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    shape = [len(axis.labels) for axis in axes]
    if not axes or not isinstance(value, Mapping | list | tuple):
        return np.full(shape, _number(problem, variable, name, value))
    places = {str(label): k for k, label in enumerate(axes[0].labels)}
    if not isinstance(value, Mapping) and len(value) != len(places):
        raise _refusal(f"`{name}` has {len(places):,} elements, but is given {len(value):,}")
    values = np.full(shape, np.nan)
    for label, item in (
        value.items() if isinstance(value, Mapping) else zip(places, value, strict=True)
    ):
        if str(label) not in places:
            hint = did_you_mean(str(label), list(places)[:_NAMES_SEARCHED_FOR_A_HINT])
            raise _refusal(f"`{name}` has no element `{label}`", hint)
        values[places[str(label)]] = _array(problem, variable, f"{name}[{label}]", item, axes[1:])
    return values


def _number(problem: Problem, variable: Variable, name: str, value: object) -> float:
    value = value.item() if isinstance(value, np.generic) else value
    dimension, wanted = variable.dimension, {ir.BOOL: "true or false", ir.INT: "a whole number"}
    if dimension:
        labels = list(map(str, problem.labels(dimension)))
        if str(value) in labels:
            return labels.index(str(value))
    elif isinstance(value, int | float) and abs(value) <= sys.float_info.max:
        is_whole = float(value).is_integer() and abs(value) < 2**53
        if {ir.REAL: True, ir.INT: is_whole, ir.BOOL: value in (0, 1)}[variable.type]:
            return float(value)
    kind = f"a value of {dimension.name}" if dimension else wanted.get(variable.type, "a number")
    shown = json.dumps(value, default=repr, ensure_ascii=False)
    raise _refusal(f"the true value of `{name}` must be {kind}, but it is {shown:.60}")


def _refuse_broken_arrays(draw: Draw, values: Floats) -> None:
    """An array that one distribution gives is chosen whole, and lies in its support."""
    if not draw.elements:
        return
    parts = values.reshape(-1, *values.shape[-len(draw.elements) :])
    is_open = np.isnan(parts).reshape(len(parts), -1)
    name = draw.variable.name
    if (is_open.any(axis=1) != is_open.all(axis=1)).any():
        message = (
            f"{draw.law.name} draws the elements of `{name}` together, but only some are given"
        )
        raise _refusal(message, "give all of them, or none")
    x, fault = parts[~is_open.any(axis=1)], None
    match draw.law.support.structure:
        case "simplex" if (abs(x.sum(axis=-1) - 1) > _ROUNDING).any():
            fault = "add up to 1"
        case "zero_sum" if (abs(x.sum(axis=-1)) > _ROUNDING * abs(x).sum(axis=-1)).any():
            fault = "add up to 0"
        case "ordered" if (np.diff(x) < 0).any():
            fault = "be in ascending order"
        case "correlation" if not np.allclose(np.diagonal(x, 0, 1, 2), 1):
            fault = "have ones on their diagonal"
        case "correlation" | "covariance":
            if not np.allclose(x, x.swapaxes(1, 2)) or (np.linalg.eigvalsh(x) <= 0).any():
                fault = "be symmetric and positive definite"
    if fault:
        raise _refusal(f"the true values of `{name}` must {fault}")


def held_at(problem: Problem, draw: Draw, values: Floats) -> list[Statement]:
    """What takes the place of a draw. The unknowns that it reads still follow their priors."""
    value, statements = ir.get(problem.provide(values), *draw.at), list[Statement]()
    if np.isnan(values).any():
        first = ir.substitute(value, dict.fromkeys(draw.elements, ir.ZERO))
        is_chosen = ir.is_finite(first)
        statements.append(replace(draw, guard=ir.and_(draw.guard, ir.not_(is_chosen))))
        draw = replace(draw, guard=ir.and_(draw.guard, is_chosen))
    held = assigning(draw, ir.convert(value, draw.variable.type))
    return [*statements, _in_support(draw, value), held]


def _in_support(draw: Draw, value: ir.Node) -> Requirement:
    support = draw.law.support
    above = (ir.lt if support.open_low else ir.le)(support.low, value)
    loops = [Loop(index, index, Axis(ir.size_of(index))) for index in draw.elements]
    message = f"{draw.law.name} cannot give the true value {{}} of `{draw.variable.name}`"
    inside = ir.and_(above, ir.le(value, support.high))
    return Requirement(
        draw.span, (*draw.loops, *loops), draw.guard, inside, BAD_TRUTH, message, value
    )
