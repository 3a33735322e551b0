"""Each unknown's kind and method, in words."""

from typing import NamedTuple

from ppl import ir
from ppl.binding.problem import Problem
from ppl.check.supports import in_words
from ppl.explain.graph import axis_names, one_line
from ppl.inference.exact import ClosedForms
from ppl.ir.model import Variable
from ppl.planning.plan import Plan

_LONGEST_STATEMENT = 120


class Unknown(NamedTuple):
    """`passed_over` gives, for each better method, why it does not apply. `closed_form` is the
    posterior of the unknown or, for an array, of its first element."""

    name: str
    type: str
    dimensions: tuple[str, ...]
    support: str | None
    distribution: str
    line: int
    statement: str
    method: str
    why: str
    passed_over: dict[str, str]
    closed_form: str | None


def unknowns_of(problem: Problem, plan: Plan, *, stand_in: bool) -> tuple[Unknown, ...]:
    forms, found = ClosedForms(problem, plan), []
    for variable, (method, why) in plan.choices.items():
        formula = forms.formula(variable)
        if formula and stand_in:
            formula = formula.partition("(")[0] + "(...)"  # Its numbers would be made up too.
        better = plan.passed_over.get(variable, {})
        found.append(described_unknown(variable, method, why, better, formula))
    return tuple(found)


def described_unknown(
    variable: Variable, method: str, why: str, better: dict[str, str], formula: str | None
) -> Unknown:
    draw = variable.draws[-1]
    return Unknown(
        variable.name,
        variable.dimension.name if variable.dimension else variable.type.value,
        axis_names(variable),
        _support(variable),
        " or ".join(dict.fromkeys(d.law.name for d in variable.draws)),
        draw.span.line,
        one_line(draw.span, _LONGEST_STATEMENT),
        method,
        why,
        {other: reason for other, reason in better.items() if other != method},
        formula,
    )


def _support(variable: Variable) -> str | None:
    """What its type does not already say."""
    if variable.dimension or variable.type is ir.BOOL:
        return None
    supports = (draw.law.support._replace(type=ir.REAL) for draw in variable.draws)
    return " or ".join(dict.fromkeys(in_words(s) or "unbounded" for s in supports))
