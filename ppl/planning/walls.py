"""Constraints on parameters that turn out to hold, or to fail, whatever the unknowns are."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ppl import ir
from ppl.analysis.terms import Mentions, Term
from ppl.binding.failures import failures, requirement_test
from ppl.binding.problem import Problem
from ppl.diagnostics import PplError
from ppl.ir import Node
from ppl.ir.model import Requirement, Variable
from ppl.transform.joint import Joint
from ppl.transform.sum_out import Values

_MAX_CASES = 1e8


def settle_walls(problem: Problem, joint: Joint, finite: Mapping[Variable, Values]) -> None:
    """Takes out those that hold for every value of the discrete unknowns, which are no evidence."""
    proofs = {}
    for term in joint.terms:
        is_constraint = isinstance(term.origin, Requirement) and term.origin.code == "E0401"
        if is_constraint and (proof := _by_cases(problem, term, finite)):
            proofs[term] = proof
    for term, holds in zip(proofs, problem.evaluate(list(proofs.values())), strict=True):
        if holds:
            joint.replace([term], [])
        elif not term.variables:
            _refuse(problem, joint, term)


def _by_cases(problem: Problem, term: Term, finite: Mapping[Variable, Values]) -> Node | None:
    if not all(variable in finite for variable in term.variables):
        return None
    reads = Mentions(term.variables).reads(term.value)
    count = math.prod(finite[read.attr].size for read in reads)
    if count > _MAX_CASES / problem.sizes.iterations(term.indices):
        return None
    if not all(read.free <= set(term.indices) for read in reads):
        return None
    cases = {read: ir.fresh_index(finite[read.attr].size) for read in reads}
    values = {read: finite[read.attr].at(case, read.type) for read, case in cases.items()}
    return ir.reduce_over("and", [*term.indices, *cases.values()], ir.replace(term.allowed, values))


def _refuse(problem: Problem, joint: Joint, term: Term) -> None:
    """The data gives the parameter the wrong sign. It is shown as if each unknown were 1."""
    assert isinstance(term.origin, Requirement)
    at_one = ir.Rewriter(lambda node: ir.convert(1, node.type) if node.op == "read" else None)
    shown = term.origin.shown and at_one(joint.symbolic(term.origin.shown))
    loops = term.origin.loops[: len(term.indices)]
    loops = tuple(replace(lp, index=i) for lp, i in zip(loops, term.indices, strict=True))
    if len(loops) < len(term.origin.loops):
        shown = None
    fixed = replace(term.origin, loops=loops, guard=ir.TRUE, condition=term.allowed, shown=shown)
    raise PplError(*failures(problem, [requirement_test(problem, fixed)]))
