"""Runs of a model that has seen no data. Each is drawn forward, and dropped if it breaks a
condition. Evidence that this cannot honour, such as a `factor`, is left to inference."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppl import ir
from ppl.analysis.dependence import parents, reachable, variables_read
from ppl.analysis.kinds import why_not_drawable
from ppl.backend.kernel import Floats
from ppl.binding.failures import Test
from ppl.binding.problem import Problem
from ppl.binding.validation import fault_tests
from ppl.data.problems import listed
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.aggregates import circular_aggregates
from ppl.forward.evaluation import Counterparts, Evaluator, Fetch, failing, spread
from ppl.forward.outcomes import find_outcomes
from ppl.forward.redrawing import Redrawing, declaration
from ppl.forward.truth import BAD_TRUTH, chosen_values
from ppl.inference.engine import infer
from ppl.ir import Node
from ppl.ir.model import (
    DECIDE,
    Factor,
    Observation,
    Requirement,
    Statement,
    Variable,
    data_cell,
    expressions,
    source_key,
)
from ppl.planning import planner
from ppl.progress import Silent
from ppl.recursion import deep_recursion
from ppl.results.report import findings
from ppl.sampling.convergence import FIRST_DRAWS
from ppl.sampling.settings import Settings
from ppl.transform.joint import holds

NO_RUN = "E0522"
_CONDITION = "E0409"
# How many runs in a row may fail: as many as take this work, within these limits.
_MOST_WORK, _LEAST_PATIENCE, _MOST_PATIENCE = 1e9, 100, 1e6
_TRIAL_RUNS, _FEWEST_PASSING = 1000, 10
# A Markov chain's draws are this many times the runs, so that those taken are nearly independent.
_THINNING, _CHAINS = 10, 4


class NoRun(PplError):
    """Too few runs keep the conditions. `number` is one that does not."""

    def __init__(self, diagnostic: Diagnostic, number: int) -> None:
        super().__init__(diagnostic)
        self.number = number


class Prior:
    """For about `count` runs. `problem` is a copy whose model has the observed cells as variables.

    `refusals` are of observations that cannot be redrawn, and `notes` are for the user.
    `dropped` counts the runs that have failed a test.
    """

    def __init__(
        self,
        given: Problem,
        count: int,
        truth: Mapping[str, object] | None = None,
        *,
        seed: int,
        threads: int,
    ) -> None:
        if given.checked.unsupported:
            raise PplError(*given.checked.unsupported)
        self.problem = problem = given.for_one_run()
        problem.use(given.checked)
        self._count, self._seed, self._threads = count, seed, threads
        outcomes, self.refusals = find_outcomes(given.checked)
        aggregates = circular_aggregates(given.checked, outcomes)
        chosen = chosen_values(problem, truth or {})
        self.redrawing = Redrawing(problem, given.checked, outcomes, aggregates, chosen=chosen)
        self.reports = self.redrawing.reports
        self.notes: list[str] = []
        if aggregates.replacements:
            self.notes.append(
                "The model uses a summary of an observed column to draw that column. "
                "The summary keeps the value that it has in the given data."
            )
        if decisions := [d.variable.name for d in self.problem.model.draws if d.law.name == DECIDE]:
            self.notes.append(f"Decisions are made at random: {listed(decisions, len(decisions))}.")
        self._known: list[Variable] = []
        self.dropped = 0
        self.evaluator = self._evaluator(lambda variables: [])
        self._honour_evidence()

    def _evaluator(self, fetch: Fetch) -> Evaluator:
        return Evaluator(
            self.problem,
            np.arange(self._count),
            dict.fromkeys(self._known),
            fetch,
            seed=self._seed,
            threads=self._threads,
            cells=self.redrawing.variables,
        )

    def ancestors(self, nodes: Sequence[Node]) -> list[Variable]:
        """The variables that must be drawn to compute these."""
        known = set(self._known)
        found = reachable(variables_read(nodes), lambda v: () if v in known else parents(v))
        return [variable for variable in found if variable not in known]

    def obstacles(self, nodes: Sequence[Node]) -> list[Diagnostic]:
        return list(filter(None, map(why_not_drawable, self.ancestors(nodes))))

    def _honour_evidence(self) -> None:
        is_fixed, cells = self.problem.dependence.is_fixed, set(self.redrawing.variables)
        refused = {refusal.span for refusal in self.refusals}
        moving = [
            s for s in self.problem.model.statements if not all(map(is_fixed, expressions(s)))
        ]
        weights = [
            s for s in moving if isinstance(s, Factor | Observation) and s.span not in refused
        ]
        for statement in weights:
            if read := cells.intersection(self.ancestors(expressions(statement))):
                name = min(variable.name for variable in read)
                message = f"this weighs the values of `{name}`, so they cannot be drawn forward"
                hint = "put what it says of them into their distribution"
                raise PplError(Diagnostic(NO_RUN, message, statement.span, hint))
            self._note_weighed_data(statement)
        walls = [s for s in moving if isinstance(s, Requirement) and not s.advisory]
        walls = [s for s in walls if cells.isdisjoint(self.ancestors(expressions(s)))]
        conditions = [s for s in walls if s.code == _CONDITION]
        if weights or (conditions and self._seldom_hold(conditions)):
            self._infer([*weights, *conditions], walls)

    def _note_weighed_data(self, statement: Statement) -> None:
        """A `factor` on columns of the data may be their likelihood, which cannot be drawn from."""
        nodes = ir.postorder(expressions(statement))
        keys = dict.fromkeys(source_key(n) for n in nodes if n.op == "get" and data_cell(n))
        schema = self.problem.model.schema
        if weighed := [key for key in keys if declaration(schema, key)[0].dimension is None]:
            names = ", ".join(f"`{key}`" for key in weighed)
            if not self.redrawing.cells:
                message = f"only this statement speaks of {names}, so there is nothing to draw"
                hint = "give the data a distribution with `~`, be it a `dist` of your own"
                raise PplError(Diagnostic(NO_RUN, message, statement.span, hint))
            self.notes.append(f"Line {statement.span.line} weighs {names}, which is not redrawn.")

    def _seldom_hold(self, conditions: Sequence[Requirement]) -> bool:
        holding = ir.conjunction(ir.reduce_over("and", c.indices, holds(c)) for c in conditions)
        if self.obstacles([holding]):
            return True
        return bool(
            self.evaluator.values([holding], np.arange(_TRIAL_RUNS))[0].sum() < _FEWEST_PASSING
        )

    def _infer(self, evidence: Sequence[Statement], walls: Sequence[Requirement]) -> None:
        """Fits the part of the model that the evidence bears on."""
        needed = set(self.ancestors([node for s in evidence for node in expressions(s)]))
        kept: set[Statement] = {*evidence, *(d for v in needed for d in v.definitions)}
        kept |= {s for s in walls if needed.issuperset(self.ancestors(expressions(s)))}
        whole, part = self.problem.model, copy.copy(self.problem)
        statements = [statement for statement in whole.statements if statement in kept]
        model = replace(whole, statements=statements, reports=[], checks=[])
        part.use(model)
        plan = planner.plan(part, None)
        draws = max(_THINNING * self._count // _CHAINS, FIRST_DRAWS)
        settings = Settings(
            method=plan.kernel, chains=_CHAINS, draws=draws, seed=self._seed, threads=self._threads
        )
        result, sample = infer(part, plan, settings, [], Silent())
        if fault := next((f for f in findings(result) if f.fatal), None):
            message = (
                f"the prior that this statement shapes could not be drawn from. {fault.message}"
            )
            hint = "choose true values for the unknowns in it"
            raise PplError(Diagnostic(NO_RUN, message, evidence[0].span, hint))
        self._known, fetch = model.unknowns, Counterparts(sample, model)
        first = spread(sample, self._count)
        order = np.concatenate([first, np.setdiff1d(spread(sample, None), first)])
        self.evaluator = self._evaluator(lambda variables: [x[order] for x in fetch(variables)])
        lines = ", ".join(dict.fromkeys(str(statement.span.line) for statement in evidence))
        self.notes.append(f"The prior includes the evidence in the model's text (line {lines}).")

    def runs(
        self, nodes: Sequence[Node], tests: Sequence[Test], count: int
    ) -> Iterator[list[Floats]]:
        """Blocks of (run, *shape) for each node, of the first `count` runs that pass the tests."""
        with deep_recursion():
            strays = list(fault_tests(self.problem, {}, of_draws=True))
            strays = [test for test in strays if not self.obstacles([test.failing])]
            verdicts = [ir.combine("or", map(failing, some), False) for some in (tests, strays)]
            wanted = [*verdicts, *nodes]
            work = self.problem.sizes.work(map(self.evaluator.resolve, wanted))[1]
        patience = np.clip(_MOST_WORK / max(work, 1), _LEAST_PATIENCE, _MOST_PATIENCE)
        tried = found = failing_streak = 0
        while found < count:
            numbers = np.arange(tried, tried + max(count - found, failing_streak))
            for failed, strayed, *values in self.evaluator.blocks(wanted, numbers):
                passed = np.flatnonzero(failed == 0)[: count - found]
                if strayed[passed].any():
                    raise PplError(self.evaluator.failures(strays, tried + passed)[0])
                found += len(passed)
                tried += int(passed[-1]) + 1 if found == count else len(failed)
                failing_streak = 0 if len(passed) else failing_streak + len(failed)
                if failing_streak > patience:
                    raise self._no_run(tests, tried - 1, failing_streak)
                self.dropped = tried - found
                yield [block[passed] for block in values]
                if found == count:
                    return

    def _no_run(self, tests: Sequence[Test], number: int, tries: int) -> NoRun:
        cause = self.evaluator.failures(tests, np.array([number]))[0]
        if cause.code != BAD_TRUTH:
            cause = replace(
                cause, code=NO_RUN, message=f"{tries:,} runs in a row failed: {cause.message}"
            )
        return NoRun(cause, number)


@deep_recursion()
def prior_draws(
    problem: Problem,
    count: int = 1000,
    names: Collection[str] | None = None,
    *,
    seed: int = 0,
    threads: int = 1,
) -> dict[str, Floats]:
    """(draw, *axes) for the reported values, or for those with these `names`. One that follows from
    an improper prior is left out. Raises PplError if the model's evidence cannot be honoured."""
    prior = Prior(problem, count, seed=seed, threads=threads)
    reports = [r for r in prior.reports if names is None or r.name in names]
    reports = [r for r in reports if not prior.obstacles([r.element])]
    tests = prior.redrawing.conditions(of_values=False)
    tests = [test for test in tests if not prior.obstacles([test.failing])]
    blocks = prior.runs([ir.tabulate(r.indices, r.element) for r in reports], tests, count)
    wholes = map(np.concatenate, zip(*blocks, strict=True))
    return {report.name: draws for report, draws in zip(reports, wholes, strict=True)}
