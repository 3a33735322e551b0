"""A model's decisions in order, what each knows, and the rule that each ends up with."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir import Node
from ppl.ir.model import DECIDE, Draw, Known
from ppl.ir.schema import Dimension
from ppl.results.policy import Situation, Value
from ppl.sampling.target import Floats

Indices = NDArray[np.intp]

MAX_TABLE = 2**22
_MAX_KNOWN = 1000
_TIE = 1e-12


class Fact(NamedTuple):
    """One value that a decision knows: something it was given, or an earlier decision."""

    name: str
    node: Node
    dimension: Dimension | None


class Stage(NamedTuple):
    """`learnt` is what its own `given` adds, and `outcome` what it leaves to later decisions."""

    draw: Draw
    actions: int
    learnt: list[Fact]
    outcome: Fact


def stages_of(problem: Problem) -> list[Stage]:
    stages, learnt = [], []
    for statement in problem.model.statements:
        if isinstance(statement, Known):
            learnt += _elements(problem, statement)
        elif isinstance(statement, Draw) and statement.law.name == DECIDE:
            variable = statement.variable
            (last,) = problem.whole_numbers([statement.law.support.high])
            outcome = Fact(variable.name, variable.read(()), variable.dimension)
            stages.append(Stage(statement, last + 1, learnt, outcome))
            learnt = []
    return stages


def _elements(problem: Problem, known: Known) -> list[Fact]:
    shape = problem.whole_numbers([loop.axis.size for loop in known.loops])
    if math.prod(shape) > _MAX_KNOWN:
        message = f"a decision cannot be given over {_MAX_KNOWN:,} values"
        raise PplError(
            Diagnostic("E0611", message, known.span, "give it a count or another summary")
        )
    axes, facts = problem.axes([loop.axis for loop in known.loops], shape), []
    for at in itertools.product(*map(range, shape)):
        labels = ",".join(str(axis.labels[k]) for axis, k in zip(axes, at, strict=True))
        node = ir.substitute(known.value, dict(zip(known.indices, map(ir.const, at), strict=True)))
        facts.append(Fact(known.span.text + f"[{labels}]" * bool(at), node, known.dimension))
    return facts


def best_actions(utilities: Floats) -> Indices:
    """Along the last axis. Of those that differ only by rounding, the first."""
    top = utilities.max(axis=-1, keepdims=True)
    # A ruinous action must not blur the difference between the good ones.
    slack = _TIE * np.abs(np.nan_to_num(top, posinf=0.0, neginf=0.0))
    return np.asarray((utilities >= top - slack).argmax(axis=-1))


def grouped(values: NDArray[Any]) -> tuple[Indices, Indices]:
    """For rows of values: one row of each distinct kind, in order, and each row's kind."""
    kinds = np.zeros(len(values), np.intp)
    for column in values.T:
        levels, ranks = np.unique(column, return_inverse=True)
        kinds = np.unique(kinds * len(levels) + ranks, return_inverse=True)[1]
    return np.unique(kinds, return_index=True)[1], kinds


def totals(kinds: Indices, amounts: Floats) -> Floats:
    """From (case, column) to (kind, column)."""
    return np.column_stack([np.bincount(kinds, column) for column in amounts.T])


class Cases(NamedTuple):
    """What can happen at one decision under the best policy. Each array has a row for each case:
    the `values` of the `facts`, each action's utility, and the action that is taken."""

    facts: list[Fact]
    values: Floats
    weights: Floats
    utilities: Floats
    choices: Indices


class Rule:
    """Cases merged into situations. A remembered fact stays only if the choice depends on it."""

    def __init__(self, stage: Stage, cases: Cases) -> None:
        kept = list(range(len(cases.facts)))
        for column in [k for k in kept if cases.facts[k] not in stage.learnt]:
            others = [k for k in kept if k != column]
            firsts, kinds = grouped(cases.values[:, others])
            if (cases.choices[firsts][kinds] == cases.choices).all():
                kept = others
        firsts, self.kinds = grouped(cases.values[:, kept])
        self.stage, self.facts = stage, [cases.facts[k] for k in kept]
        self.values, self.choices = cases.values[firsts][:, kept], cases.choices[firsts]
        weights = np.bincount(self.kinds, cases.weights)
        self.chances = weights / weights.sum()
        shares = cases.weights / weights[self.kinds]
        self.utilities = totals(self.kinds, cases.utilities * shares[:, None])

    def situations(self, problem: Problem, errors: Floats) -> list[Situation]:
        actions = _spelled(problem, self.stage.outcome, range(self.stage.actions))
        names = [fact.name for fact in self.facts]
        columns = [
            _spelled(problem, *pair)
            for pair in zip(self.facts, self.values.T.tolist(), strict=True)
        ]
        return [
            Situation(
                {name: column[row] for name, column in zip(names, columns, strict=True)},
                float(self.chances[row]),
                actions[choice],
                dict(zip(actions, self.utilities[row].tolist(), strict=True)),
                dict(zip(actions, errors[row].tolist(), strict=True)),
            )
            for row, choice in enumerate(self.choices)
        ]

    def action(self, problem: Problem) -> Node:
        """The choice, as an expression of the model."""
        levels = [np.unique(column) for column in self.values.T]
        if math.prod(map(len, levels)) > MAX_TABLE:
            message = f"this decision's policy would have over {MAX_TABLE:,} situations"
            raise PplError(
                Diagnostic("E0611", message, self.stage.draw.span, "give it fewer values")
            )
        if np.ptp(self.choices) == 0:
            return ir.const(int(self.choices[0]))
        table = np.zeros(list(map(len, levels)), np.int64)
        table[*map(np.searchsorted, levels, self.values.T)] = self.choices
        stored, at = problem.provide(table), []
        for fact, values, size in zip(self.facts, levels, stored.shape, strict=True):
            listed = problem.provide(values)
            k = ir.fresh_index(listed.shape[0])
            below = ir.convert(ir.lt(ir.get(listed, k), ir.real(fact.node)), ir.INT)
            at.append(ir.clamp(ir.reduce("add", k, below), size))
        return ir.get(stored, *at)


def _spelled(problem: Problem, fact: Fact, values: Sequence[float]) -> list[Value]:
    if fact.dimension:
        labels = problem.labels(fact.dimension)
        return [labels[int(value)] for value in values]
    return [bool(value) if fact.node.type is ir.BOOL else int(value) for value in values]
