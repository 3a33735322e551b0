"""The result of running a model as a program."""

from collections.abc import Sequence
from typing import Any, NoReturn

from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.fit import Fit
from ppl.programs.top import Outcome, as_text
from ppl.results.posterior import Posterior
from ppl.results.report import methods, paragraphs
from ppl.results.text import Page


class _NoSample:
    """Executions differ in which unknowns they have, so only what they report is kept."""

    def __init__(self, problem: Problem, shape: tuple[int, int]) -> None:
        self.problem, self.shape = problem, shape

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        message = "a run of a program keeps only its reported values, and this needs every unknown"
        hint = "name what you want with `let` or `--query`, and write the draws with `--out`"
        raise PplError(Diagnostic("E0551", message, hint=hint))


class ProgramFit(Fit):
    """`top` are the likeliest results. `facts` say how far the method got: for a search, the
    `executions` and the `mass_left`; otherwise the `particles`, `ess` and `log_evidence_se`."""

    def __init__(
        self,
        posterior: Posterior,
        problem: Problem,
        shape: tuple[int, int],
        top: Sequence[Outcome],
        facts: dict[str, float],
        threads: int,
    ) -> None:
        super().__init__(posterior, _NoSample(problem, shape), threads)
        self.top, self.facts = tuple(top), facts

    def about_run(self) -> dict[str, Any]:
        top = {"top": [outcome._asdict() for outcome in self.top]} if self.top else {}
        return super().about_run() | top | self.facts

    def estimates(self, page: Page) -> str:
        top = f"Likeliest results\n{as_text(self.top, page)}" if self.top else ""
        if top and not self.posterior.variables:
            return paragraphs(methods(self.posterior.plan, page), top)
        return paragraphs(super().estimates(page), top)
