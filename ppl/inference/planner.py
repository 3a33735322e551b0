"""Choosing a method for each unknown. A pure function of the model."""

import math
from typing import NamedTuple

from ppl import ir
from ppl.analysis.bounds import Bounds, Range
from ppl.analysis.dependence import Dependence, parents, reachable, variables_read
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.inference.settings import METHODS
from ppl.ir import Node
from ppl.ir.model import Factor, Model, Observation, Requirement, Variable, expressions
from ppl.results.posterior import PlanStep
from ppl.transform.unconstrain import holds, is_moving

_LATER_METHODS = (
    "conjugate", "enumerate", "kalman", "gibbs", "collapsed-gibbs", "slice", "importance", "smc",
    "search", "map", "laplace", "pathfinder",
)  # fmt: skip
_TINY = 1e-300


class Plan(NamedTuple):
    """The unknowns that are not `sampled` by `method` are drawn forward."""

    method: str
    sampled: list[Variable]
    steps: tuple[PlanStep, ...]


def plan(model: Model, method: str | None) -> Plan:
    _check_method(method)
    if model.unsupported:
        raise PplError(*model.unsupported)
    unknowns = model.unknowns
    roots = evidence(model)
    if method in METHODS:
        roots += [
            variable for variable in unknowns if _is_smooth(variable) and _has_smooth_past(variable)
        ]
    needed = set(reachable(roots, parents))
    roots += [v for v in unknowns if v not in needed and not _is_drawable(v)]
    needed = set(reachable(roots, parents))
    sampled = [variable for variable in unknowns if variable in needed]
    forward = [variable for variable in unknowns if variable not in needed]
    if method == "forward" and sampled:
        message = f"`{sampled[0].name}` cannot be drawn forward: evidence bears on it, or its prior cannot be drawn from"
        raise PplError(Diagnostic("E0502", message, sampled[0].span, "leave out `--method`"))
    _refuse_unsampleable(sampled)
    why = "asked for" if method else "continuous and differentiable"
    method = method if method in METHODS else "nuts"
    steps = [
        PlanStep(_names(sampled), method, why),
        PlanStep(
            _names(forward),
            "forward",
            "nothing observed depends on them, so they are drawn exactly",
        ),
    ]
    return Plan(method, sampled, tuple(step for step in steps if step.variables))


def _names(variables: list[Variable]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(variable.name for variable in variables))


def _check_method(method: str | None) -> None:
    known = (*METHODS, "forward")
    if method in _LATER_METHODS:
        message = f"the method `{method}` is not available yet"
        raise PplError(Diagnostic("E0502", message, hint=f"the methods are {', '.join(known)}"))
    if method is not None and method not in known:
        hint = did_you_mean(method, known) or f"the methods are {', '.join(known)}"
        raise PplError(Diagnostic("E0502", f"there is no method `{method}`", hint=hint))


def evidence(model: Model) -> list[Variable]:
    """The variables that observations, factors and constraints which can fail bear on directly."""
    dependence, bounds = Dependence(), Bounds(_range_of_unknown)

    def decided(node: Node) -> Node | None:
        value = bounds.decide(node)
        return None if value is None else ir.const(value)

    nodes = []
    for statement in model.statements:
        if isinstance(statement, Observation | Factor):
            nodes += expressions(statement)
        elif isinstance(statement, Requirement) and not statement.advisory:
            if is_moving(statement, dependence):
                nodes.append(
                    ir.Rewriter(decided)(ir.reduce_over("and", statement.indices, holds(statement)))
                )
    return variables_read(nodes)


def _range_of_unknown(node: Node) -> Range | None:
    if node.op != "read" or len(node.attr.draws) != len(node.attr.definitions):
        return None
    supports = [draw.law.support for draw in node.attr.draws]
    bounds = Bounds()
    low = min((bounds(support.low).low for support in supports), default=-math.inf)
    high = max((bounds(support.high).high for support in supports), default=math.inf)
    is_open = node.type is ir.REAL and not any(support.atoms for support in supports)
    return Range(_TINY if low == 0 and is_open else low, high)


def _is_smooth(variable: Variable) -> bool:
    return all(d.law.support.type is ir.REAL and not d.law.support.atoms for d in variable.draws)


def _has_smooth_past(variable: Variable) -> bool:
    return all(map(_is_smooth, reachable([variable], parents)))


def _is_drawable(variable: Variable) -> bool:
    try:
        return all(not draw.law.improper and draw.law.sample() for draw in variable.draws)
    except PplError:
        return False


def _refuse_unsampleable(sampled: list[Variable]) -> None:
    dependence, errors = Dependence(), []
    for variable in sampled:
        if not _is_smooth(variable):
            kind = "partly discrete" if variable.type is ir.REAL else "discrete"
            message = (
                f"pplc cannot yet infer `{variable.name}`, which is {kind} and has evidence on it"
            )
            hint = "sum it out with `Mixture`, or with `factor logsumexp(...)`"
            errors.append(Diagnostic("E0501", message, variable.span, hint))
        elif not all(
            dependence.is_fixed(i) for d in variable.draws for i in (*d.indices, *d.elements)
        ):
            message = (
                f"pplc cannot yet infer `{variable.name}`, whose number of elements is unknown"
            )
            errors.append(Diagnostic("E0501", message, variable.span))
    if errors:
        raise PplError(*errors)
