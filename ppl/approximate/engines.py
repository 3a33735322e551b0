"""Finding an engine by its name, and planning a model for it."""

import functools
import importlib
from typing import Any

from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.protocol import KINDS, Engine
from ppl.planning import planner, requests
from ppl.planning.agenda import ASKED
from ppl.planning.plan import Choice, Plan

ENTRY_POINTS = "pplc.engines"
_WHY = {
    "chains": ASKED,
    "approximation": f"{ASKED}; an approximation",
    "mode": f"{ASKED}; an approximation: only the mode of the density as written",
}


def find_engine(method: object) -> Engine | None:
    """None for a method that the planner runs itself. pplc's own names cannot be taken over."""
    if not isinstance(method, str):
        return None if method is None else _checked(method)
    if method in requests.APPROXIMATIONS:
        module = importlib.import_module(f"ppl.approximate.{method}")
        return _checked(getattr(module, method.title())())
    if method in requests.METHODS:
        return None
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if method not in installed.names:
        requests.check_name(method, sorted(installed.names))
        return None
    try:
        made = installed[method].load()()
    except Exception as error:
        message = f"the method `{method}` could not be loaded from `{installed[method].value}`"
        raise PplError(Diagnostic("E0510", f"{message}: {error!r}")) from error
    return _checked(made)


def _checked(engine: Any) -> Engine:
    if isinstance(engine, type) or not isinstance(engine, Engine):
        message = (
            f"an engine is an object with `name`, `kind` and `run`, but this is {engine!r:.60}"
        )
    elif not isinstance(engine.name, str) or engine.kind not in KINDS:
        message = f"an engine's `name` must be text, and its `kind` one of {', '.join(KINDS)}"
    else:
        return engine
    raise PplError(Diagnostic("E0510", message))


def plan_for(problem: Problem, engine: Engine) -> Plan:
    """Exact integrals come first, unless they would change the mode or leave the engine no work."""
    integrating = engine.kind != "mode"
    plan = planner.plan_by_gradient(problem, integrating=integrating)
    if integrating and not plan.sampled:
        plan = planner.plan_by_gradient(problem, integrating=False)
    for update in plan.updates:
        reason = f"it has no gradient to follow ({plan.choices[update.variable].why})"
        raise requests.refusal(engine.name, update.variable, reason)
    if not plan.sampled:
        message = f"the method `{engine.name}` is for continuous unknowns, and the model has none"
        hint = "leave out `--method`, and pplc will choose"
        raise PplError(Diagnostic("E0502", message, hint=hint))
    plan.choices |= dict.fromkeys(plan.sampled, Choice(engine.name, _WHY[engine.kind]))
    from ppl.approximate.running import run_engine

    plan.engine, plan.run_engine = engine, functools.partial(run_engine, engine)
    plan.jacobians, plan.folding = engine.kind != "mode", engine.kind == "chains"
    return plan
