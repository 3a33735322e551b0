"""Frees continuous draws from what other unknowns decide about them.

A variable that `let` defines in part, from unknowns, becomes a formula of a new one that holds
just the draws: the spike of a spike-and-slab is then a branch like any other. A draw in a branch
that an unknown picks is made whichever branch is taken, where that is safe; if nothing reads it,
it just follows its prior.
"""

from dataclasses import replace

from ppl import ir
from ppl.analysis.definedness import is_one_to_one, visit_of
from ppl.analysis.dependence import Dependence, parents, reachable, variables_read
from ppl.analysis.guarantees import Guarantees
from ppl.analysis.kinds import is_continuous
from ppl.ir.model import Assignment, Draw, Model, Requirement, Statement, Variable, mapped
from ppl.transform.constrain import assigning
from ppl.transform.copying import Copier


def free_draws(model: Model) -> Model:
    return _unconditional(_apart(model))


def _apart(model: Model) -> Model:
    is_fixed = Dependence().is_fixed
    mixed = {
        s.variable
        for s in model.statements
        if isinstance(s, Assignment) and s.variable.draws and s.variable.type is ir.REAL
        if not (is_fixed(s.guard) and is_fixed(s.value))
    }
    if not mixed:
        return model
    copier = Copier(model)
    drawn = {new: replace(new, definitions=[]) for new in map(copier.variable, mixed)}
    statements: list[Statement] = []
    for statement in map(copier.statement, model.statements):
        if isinstance(statement, Draw) and statement.variable in drawn:
            statements += _through(statement, drawn[statement.variable])
        else:
            statements.append(statement)
    return copier.model(statements)


def _through(draw: Draw, inner: Variable) -> list[Statement]:
    """The draw of `inner`, and the assignment that hands it on."""
    leading = draw.at[: len(draw.at) - len(draw.elements)]

    def rule(node: ir.Node) -> ir.Node | None:
        is_own = node.op == "read" and node.attr is draw.variable
        return inner.read(node.args) if is_own and node.args[: len(leading)] == leading else None

    handing_on = replace(assigning(draw, inner.read(draw.at)), order=draw.order + 0.5)
    return [replace(mapped(draw, ir.Rewriter(rule)), variable=inner), handing_on]


def _unconditional(model: Model) -> Model:
    dependence, guarantees = Dependence(), Guarantees()
    guards: dict[Statement, ir.Node] = {}

    def always_exists(variable: Variable) -> bool:
        return all(d in guards or dependence.is_fixed(d.guard) for d in variable.definitions)

    def is_safe(draw: Draw, tests: set[ir.Node]) -> bool:
        """Whether its parameters are valid even where the branch is not taken."""
        law = draw.law
        nodes = [law.logpdf, law.support.low, law.support.high]
        others = [v for v in variables_read(nodes) if v is not draw.variable]
        conditions = (
            guarantees.simplified(s.condition)
            for s in model.statements
            if isinstance(s, Requirement) and s.code == "E0401" and s.order < draw.order
            if not tests.isdisjoint(ir.conjuncts(s.guard))
        )
        return (
            all(map(always_exists, reachable(others, parents)))
            and not any(node.op == "checked" and node.varies for node in ir.postorder(nodes))
            and all(map(dependence.is_fixed, conditions))
        )

    for draw in model.draws:
        fixed, random = dependence.split(draw.guard)
        if (
            random is not ir.TRUE
            and len(draw.variable.definitions) == 1
            and is_continuous(draw.variable)
            and not draw.law.improper
            and is_one_to_one(visit_of(draw))
            and is_safe(draw, set(ir.conjuncts(random)))
        ):
            guards[draw] = fixed
    if not guards:
        return model
    copier = Copier(model)
    freed = (replace(s, guard=guards[s]) if s in guards else s for s in model.statements)
    return copier.model(list(map(copier.statement, freed)))
