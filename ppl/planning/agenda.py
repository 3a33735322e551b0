"""A plan in the making."""

from collections.abc import Iterable

from ppl import ir
from ppl.analysis.terms import Obstacle
from ppl.binding.problem import Problem
from ppl.ir.model import Draw, Variable
from ppl.planning.plan import Choice, Plan
from ppl.transform.chance import Keys

ASKED = "asked for"


class Agenda:
    """`pool` holds the variables that evidence bears on and that have no method yet.

    `sliced` gives the reason why a variable needs slice steps, and `shaping` the continuous draws
    whose support or existence a variable sets.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan, self.keys = problem, plan, Keys()
        self.pool: dict[Variable, None] = {}
        self.sliced: dict[Variable, str] = {}
        self.shaping: dict[Variable, list[Draw]] = {}

    @property
    def finite(self) -> list[Variable]:
        return [variable for variable in self.pool if variable in self.plan.finite]

    @property
    def smooth(self) -> list[Variable]:
        return [v for v in self.pool if v.type is ir.REAL and v not in self.sliced]

    def choose(self, variables: Iterable[Variable], method: str, why: str) -> None:
        for variable in variables:
            self.plan.choices[variable] = Choice(method, why)
            self.plan.passed_over.get(variable, {}).pop(method, None)
            self.pool.pop(variable, None)

    def pass_over(self, variables: Iterable[Variable], method: str, obstacle: Obstacle) -> None:
        for variable in variables:
            self.plan.passed_over.setdefault(variable, {})[method] = str(obstacle)

    def why_not(self, variable: Variable, method: str) -> str | None:
        return self.plan.passed_over.get(variable, {}).get(method)
