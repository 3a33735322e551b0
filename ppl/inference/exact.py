"""Summaries that are known in closed form."""

import functools
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl import ir
from ppl.binding.problem import Problem
from ppl.diagnostics import show_number
from ppl.ir.model import Report, Variable
from ppl.planning.plan import Plan
from ppl.results import posterior
from ppl.results.posterior import Exact
from ppl.sampling.target import Floats
from ppl.solvers import marginals

if TYPE_CHECKING:
    from ppl.planning.grounding import Cases

MAX_CATEGORIES = 1000


class _Bell(NamedTuple):
    """A Student distribution or, without degrees of freedom, a normal one."""

    nu: Floats | None
    location: Floats
    scale: Floats

    @property
    def summary(self) -> Exact:
        if self.nu is None:
            return marginals.normal(self.location, self.scale)
        return marginals.student(self.nu, self.location, self.scale)

    @property
    def formula(self) -> str | None:
        if self.nu is None:
            return _call("Normal", self.location, self.scale)
        return _call("StudentT", self.nu, self.location, self.scale)


class ClosedForms:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._plan = problem, plan

    @functools.cached_property
    def _parameters(self) -> dict[Variable, tuple[Floats, Floats]]:
        """Of the conjugate variables that depend on no other unknown."""
        forms = {v: f for v, f in self._plan.closed_forms.items() if not f.integral.variables}
        wanted = [
            ir.tabulate(form.at, ir.real(node))
            for form in forms.values()
            for node in form.parameters
        ]
        values = iter(self._problem.evaluate(wanted))
        return dict(zip(forms, zip(values, values, strict=True), strict=True))

    def with_summary(self, report: Report, variable: posterior.Variable) -> posterior.Variable:
        """Adds what is known exactly of a reported value."""
        shape, plan = variable.draws.shape[2:], self._plan
        if plan.engine and plan.engine.kind == "mode":
            unknowns = set(self._problem.dependence.unknowns([report.element]))
            if unknowns and unknowns <= set(plan.sampled):
                return replace(variable, exact=True, point=True)
        unknown = reported_unknown(report)
        if unknown in plan.finite and variable.kind == "int" and variable.categories is None:
            low, size = plan.finite[unknown]
            variable = replace(
                variable, categories=range(low, low + size) if size <= MAX_CATEGORIES else None
            )
        if cases := plan.exact_reports.get(report.name):
            return of_cases(variable, cases)
        summary = self._summary(unknown) if unknown else None
        return replace(variable, summary=_reshaped(summary, shape)) if summary else variable

    @np.errstate(all="ignore")
    def _summary(self, variable: Variable) -> Exact | None:
        if bell := self._bell(variable):
            return bell.summary
        if variable not in self._parameters:
            return None
        (a, b), found_as = self._parameters[variable], self._plan.closed_forms[variable].conjugacy
        match found_as.family:
            case "beta":
                return marginals.beta(a, b)
            case "gamma":
                return marginals.gamma_power(a, b, found_as.power)
            case "dirichlet":
                return marginals.beta(a, b - a) if a.shape[-1] > 1 else None
        return _inverse_wishart(a, b)

    def _bell(self, variable: Variable) -> _Bell | None:
        if variable not in self._plan.moments:
            return None
        mean, variance, scale = self._plan.moments[variable]
        if scale is None:
            return _Bell(None, mean, np.sqrt(variance))
        if scale.variable not in self._parameters:
            return None
        found = self._plan.closed_forms[scale.variable].conjugacy
        if found.family != "gamma" or found.power != scale.power:
            return None
        owners = scale.owners.astype(int)
        shape, rate = (values.ravel()[owners] for values in self._parameters[scale.variable])
        return _Bell(2 * shape, mean, np.sqrt(variance * rate / shape))

    def formula(self, variable: Variable) -> str | None:
        """The posterior of a variable or, for an array, of its first element."""
        if bell := self._bell(variable):
            return bell.formula
        if variable not in self._parameters:
            return None
        (a, b), found_as = self._parameters[variable], self._plan.closed_forms[variable].conjugacy
        if found_as.family == "gamma":
            text = _call("InverseGamma" if found_as.power == -1 else "Gamma", a, b)
            return text if abs(found_as.power) == 1 else text and f"{text}^(1 / {found_as.power:g})"
        if found_as.family == "inverse-wishart":
            return f"an element of InverseWishart({a.flat[0]:g}, ...)" if a.size else None
        return _call("Beta", a, b - a if found_as.family == "dirichlet" else b)


def reported_unknown(report: Report) -> Variable | None:
    """The variable whose own elements these are."""
    element = report.element.args[0] if report.element.op == "within" else report.element
    return element.attr if element.op == "read" and element.args == report.indices else None


def _call(name: str, *parameters: Floats) -> str | None:
    if not parameters[0].size:
        return None
    numbers = (show_number(float(f"{values.flat[0]:.6g}")) for values in parameters)
    return f"{name}({', '.join(numbers)})"


def _reshaped(summary: Exact, shape: tuple[int, ...]) -> Exact:
    return Exact(*(np.reshape(values, shape) for values in astuple(summary)))


def of_cases(variable: posterior.Variable, cases: "Cases") -> posterior.Variable:
    values, weights = cases
    shape, possible = variable.draws.shape[2:], values[weights > 0]
    categories = variable.categories
    if (
        variable.kind == "int"
        and categories is None
        and possible.size
        and np.ptp(possible) < MAX_CATEGORIES
    ):
        categories = range(int(possible.min()), int(possible.max()) + 1)
    probabilities = None
    if count := 2 if variable.kind == "bool" else len(categories or ()):
        low = categories.start if isinstance(categories, range) else 0
        cells = (
            np.clip(values - low, 0, count - 1).astype(np.int64)
            + count * np.arange(len(values))[:, None]
        )
        totals = np.bincount(cells.ravel(), weights.ravel(), len(values) * count)
        probabilities = totals.astype(float).reshape((*shape, count))
    summary = _reshaped(marginals.finite(values, weights), shape)
    return replace(variable, categories=categories, summary=summary, probabilities=probabilities)


def _inverse_wishart(nu: Floats, scale: Floats) -> Exact:
    """Only the diagonal has quantiles in closed form."""
    size = scale.shape[-1]
    spare, diagonal = nu - size, np.diagonal(scale, axis1=-2, axis2=-1)
    spread = (spare + 1) * scale**2 + (spare - 1) * diagonal[..., :, None] * diagonal[..., None, :]
    mean = np.where(spare > 1, scale / (spare - 1), np.nan)
    sd = np.where(spare > 3, np.sqrt(spread / (spare * (spare - 1) ** 2 * (spare - 3))), np.nan)
    own = marginals.gamma_power((spare + 1) / 2, np.abs(scale) / 2, -1.0)
    return Exact(
        mean,
        sd,
        *(np.where(np.eye(size, dtype=bool), q, np.nan) for q in (own.q5, own.q50, own.q95)),
    )
