"""What the planner decides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ppl.analysis.terms import Term
from ppl.ir.model import Variable
from ppl.planning.normals import Moments
from ppl.results.posterior import Finding, PlanStep
from ppl.transform.closed_forms import ClosedForm
from ppl.transform.joint import Joint
from ppl.transform.resolve import Reader
from ppl.transform.sum_out import Values
from ppl.transform.sweeps import Site

if TYPE_CHECKING:
    from ppl.inference.density import Density
    from ppl.inference.protocol import Engine, Outcome
    from ppl.inference.reporting import Reporter
    from ppl.planning.grounding import Cases
    from ppl.progress import Progress
    from ppl.results.policy import Decisions
    from ppl.sampling.settings import Settings


class Choice(NamedTuple):
    method: str
    why: str


class Update(NamedTuple):
    """How a sweep renews a variable: by `step`, or else by a slice step on `terms`."""

    variable: Variable
    step: Callable[[Site], Reader] | None
    terms: list[Term]

    @classmethod
    def at_once(cls, variable: Variable, draw: Reader) -> "Update":
        return cls(variable, lambda site: draw, [])


@dataclass
class Plan:
    """`sampled` variables get coordinates and the Markov chain `kernel`; `updates` run beside it.

    `passed_over` holds, for each variable, the better methods that did not apply, with the reason.
    The `redrawn` variables are out of the `joint`, but each sweep draws them for its updates.
    """

    joint: Joint
    kernel: str = "nuts"
    sampled: list[Variable] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    choices: dict[Variable, Choice] = field(default_factory=dict)
    passed_over: dict[Variable, dict[str, str]] = field(default_factory=dict)
    finite: dict[Variable, Values] = field(default_factory=dict)
    closed_forms: dict[Variable, ClosedForm] = field(default_factory=dict)
    moments: dict[Variable, Moments] = field(default_factory=dict)
    exact_reports: dict[str, "Cases"] = field(default_factory=dict)
    redrawn: list[Variable] = field(default_factory=list)
    weighted: bool = False
    # It takes the `sampled` variables in place of the kernel.
    engine: "Engine | None" = None
    run_engine: "Callable[[Density, Settings, Progress], Outcome] | None" = None
    # Given the draws, it settles the decisions, which are random until then.
    decide: "Callable[[Reporter], tuple[Decisions, list[Finding]]] | None" = None
    # Whether the density has the transforms' Jacobians, and may fold a spike at 0 into two modes.
    jacobians: bool = True
    folding: bool = True

    @property
    def steps(self) -> tuple[PlanStep, ...]:
        names: dict[Choice, dict[str, None]] = {}
        for variable, choice in self.choices.items():
            names.setdefault(choice, {})[variable.name] = None
        return tuple(PlanStep(tuple(group), *choice) for choice, group in names.items())
