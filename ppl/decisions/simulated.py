"""The best policy over draws of the posterior, by backward induction.

Every sequence of actions is played out at each draw, with the same random numbers, so that
differences between actions are far more precise than their utilities.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np

from ppl import ir
from ppl.binding.failures import requirement_test
from ppl.decisions.diagram import under_some_choice
from ppl.decisions.stages import (
    Cases,
    Indices,
    Rule,
    Stage,
    best_actions,
    grouped,
    stages_of,
    totals,
)
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.reporting import Reporter
from ppl.ir import Node
from ppl.ir.model import Requirement, Utility
from ppl.results.policy import Decisions, described
from ppl.results.posterior import Finding
from ppl.sampling.target import Floats

MAX_SEQUENCES, _MAX_VALUES = 10_000, 2**27
_MORE_DRAWS = "Take more `--draws`, or give the decisions fewer values to tell apart."


def solve(sample: Reporter, relaxed: Collection[float]) -> tuple[Decisions, list[Finding]]:
    """Afterwards the sample follows the policy. `relaxed` are the places in the model's order of
    the requirements that a choice could break."""
    problem, stages = sample.problem, stages_of(sample.problem)
    requirements = (s for s in problem.model.statements if isinstance(s, Requirement))
    tests = [requirement_test(problem, r) for r in requirements if r.order in relaxed]
    # The sample still chooses at random, so these tests try every action.
    if broken := sample.failures(tests):
        raise PplError(under_some_choice(broken[0]))
    sample.refuse_stray_indices()
    utilities, learnt = _play(sample, stages)
    with problem.timing(), np.errstate(all="ignore"):
        tree = _Tree(stages, utilities, learnt, sample.shape)
        rules = list(tree.rules())
        policy = {
            rule.stage.outcome.name: rule.situations(problem, tree.errors(rule.kinds, own))
            for rule, own in rules
        }
        mean, error = float(tree.achieved.mean()), tree.error(tree.achieved)
        decisions = Decisions(mean, error, policy, exact=False)
        findings = [*_overfitting(tree, decisions), *_close_calls(tree, rules, decisions)]
    _follow(sample, [rule for rule, _ in rules])
    return decisions, findings


def _forcing(stage: Stage, action: Node) -> dict[Node, Node]:
    """Replaces the random number behind a decision by one that gives this action."""
    behind = (node for node in ir.postorder([stage.draw.law.sample()]) if node.op == "random")
    return dict.fromkeys(behind, ir.div(ir.add(action, 0.5), stage.actions))


def _play(sample: Reporter, stages: list[Stage]) -> tuple[Floats, list[list[Floats]]]:
    """The utility (draw, *actions), and each stage's facts (draw, *earlier actions)."""
    problem, actions = sample.problem, [ir.fresh_index(ir.const(s.actions)) for s in stages]

    def played(node: Node, count: int) -> Node:
        forced: dict[Node, Node] = {}
        for place, stage in enumerate(stages):
            forced |= _forcing(stage, actions[place] if place < count else ir.ZERO)
        return ir.tabulate(actions[:count], ir.replace(sample.resolve(node), forced))

    stated = (s for s in problem.model.statements if isinstance(s, Utility))
    total = ir.real(ir.total(ir.sum_over(s.indices, ir.masked(s.guard, s.value)) for s in stated))
    nodes = [played(total, len(stages))]
    nodes += [played(fact.node, k) for k, stage in enumerate(stages) for fact in stage.learnt]
    count = math.prod(sample.shape)
    kernel = sample.kernel(nodes, count)
    if count * kernel.output_size > _MAX_VALUES:
        message = f"{count:,} draws of every sequence of actions do not fit in memory"
        raise PplError(Diagnostic("E0611", message, hint="take fewer `--draws`"))
    with problem.timing():
        utilities, *facts = kernel.split(sample.outputs(kernel).reshape(count, -1))
    remaining = iter(facts)
    return utilities, [[next(remaining) for _ in stage.learnt] for stage in stages]


def _follow(sample: Reporter, rules: list[Rule]) -> None:
    at_random = sample.resolve
    forced: dict[Node, Node] = {}
    for rule in rules:
        forced |= _forcing(rule.stage, ir.ZERO)
    for rule in rules:
        action = ir.replace(at_random(rule.action(sample.problem)), forced)
        forced |= _forcing(rule.stage, action)
    following = ir.Rewriter(lambda node: None, forced)
    sample.resolve = lambda node: following(at_random(node))


class _Tree:
    """A history is all that a decision knows. Arrays are (draw, *earlier actions)."""

    def __init__(
        self,
        stages: list[Stage],
        utilities: Floats,
        learnt: list[list[Floats]],
        shape: tuple[int, int],
    ) -> None:
        self._stages, self._utilities, self._learnt = stages, utilities, learnt
        chain, draw = np.indices(shape).reshape(2, -1)
        self.early = draw < shape[1] / 2
        # Stretches of a chain that are long beside its autocorrelation count as independent.
        batches = math.isqrt(shape[1])
        self._batches = chain * batches + draw * batches // shape[1]
        self._histories: list[Indices] = []
        history = np.zeros(len(utilities), np.intp)
        for stage, facts in zip(stages, learnt, strict=True):
            columns = np.column_stack([values.ravel() for values in (history, *facts)])
            self._histories.append(grouped(columns)[1].reshape(history.shape))
            history = self._histories[-1][..., None] * stage.actions + np.arange(stage.actions)
        self.achieved, self._steps = self.induce(np.ones(len(utilities), bool))

    def induce(
        self, teaching: np.typing.NDArray[np.bool_]
    ) -> tuple[Floats, list[tuple[Floats, Indices]]]:
        """The policy that some draws teach: each draw's utility under it, and for each stage the
        utilities of its actions and the one that is taken."""
        worth, steps = self._utilities, []
        for history in reversed(self._histories):
            taught = np.where(teaching.reshape(-1, *[1] * (worth.ndim - 1)), worth, 0.0)
            sums = totals(history.ravel(), taught.reshape(history.size, -1))
            choices = best_actions(sums)[history]
            steps.append((worth, choices))
            worth = np.take_along_axis(worth, choices[..., None], axis=-1)[..., 0]
        return worth, steps[::-1]

    def rules(self) -> Iterator[tuple[Rule, Floats]]:
        """With each, the utilities (draw, action) where the policy has led."""
        path: tuple[Indices, ...] = (np.arange(len(self.achieved)),)
        facts, columns = [], []
        for stage, learnt, (worth, choices) in zip(
            self._stages, self._learnt, self._steps, strict=True
        ):
            facts += stage.learnt
            columns += [values[path] for values in learnt]
            values = np.reshape(columns, (len(columns), len(path[0]))).T
            cases = Cases(list(facts), values, np.ones(len(values)), worth[path], choices[path])
            yield Rule(stage, cases), cases.utilities
            facts.append(stage.outcome)
            columns.append(cases.choices.astype(float))
            path = (*path, cases.choices)

    def errors(self, kinds: Indices, values: Floats) -> Floats:
        """Of each column's mean within each kind, by batch means. NaN if one batch has it all."""
        counts = np.bincount(kinds)[:, None]
        residuals = values - (totals(kinds, values) / counts)[kinds]
        firsts, cells = grouped(np.column_stack([kinds, self._batches]))
        batches = np.bincount(kinds[firsts])[:, None]
        squares = totals(kinds[firsts], totals(cells, residuals) ** 2)
        errors = np.sqrt(squares * batches / (batches - 1)) / counts
        return np.where(errors < 1e-12 * np.abs(totals(kinds, values) / counts), 0.0, errors)

    def error(self, values: Floats) -> float:
        return float(self.errors(np.zeros(len(values), np.intp), values[:, None])[0, 0])


def _overfitting(tree: _Tree, decisions: Decisions) -> Iterator[Finding]:
    """A policy flatters itself on the draws that taught it, so each half also tries the other's."""
    tried = np.where(tree.early, tree.induce(~tree.early)[0], tree.induce(tree.early)[0])
    if tree.achieved.mean() - tried.mean() > 3 * max(
        decisions.mcse, tree.error(tree.achieved - tried)
    ):
        yield Finding(
            "The draws are too few for so many situations, so the policy follows their noise: on "
            f"draws that did not teach it, its expected utility is {tried.mean():.4g}.",
            _MORE_DRAWS,
            fatal=True,
        )


def _close_calls(
    tree: _Tree, rules: list[tuple[Rule, Floats]], decisions: Decisions
) -> Iterator[Finding]:
    for rule, utilities in rules:
        taken = np.take_along_axis(utilities, rule.choices[rule.kinds, None], axis=1)
        leads = rule.utilities.max(axis=1, keepdims=True) - rule.utilities
        close = leads < 2 * tree.errors(rule.kinds, taken - utilities)
        if (doubtful := close.any(axis=1)).any():
            row, name = np.argmax(rule.chances * doubtful), rule.stage.outcome.name
            situation = decisions.policy[name][row]
            rival = list(situation.utilities)[np.argmin(np.where(close[row], leads[row], np.inf))]
            where = f" where {described(situation)}" * bool(situation.given)
            others = f", and likewise in {doubtful.sum() - 1:,} more situations" * bool(
                doubtful.sum() > 1
            )
            yield Finding(
                f"For `{name}`{where}, {situation.choose} leads {rival} by less than two Monte "
                f"Carlo errors{others}.",
                "Little is lost by either. More `--draws` would tell them apart.",
            )
