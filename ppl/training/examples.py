"""How a model's evidence falls apart into examples, which minibatches can take in any order."""

from typing import NamedTuple

from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.model import Assignment, Draw, Loop, Statement, is_evidence
from ppl.ir.procedures import Call, Script, everywhere
from ppl.ir.schema import Dimension
from ppl.machine.choices import why_not_listed
from ppl.machine.tree import is_filled
from ppl.programs.methods import draws_of


class Examples(NamedTuple):
    """The `loops` over the rows of a `table`. Without one, the whole model is a single example."""

    script: Script
    table: Dimension | None
    loops: frozenset[Loop]


def examples_of(problem: Problem) -> Examples:
    """They are the rows of the longest table on which the file's own loops have evidence."""
    model = problem.checked
    assert model.script
    script = model.script()
    if not script.parameters:
        hint = "declare one, as in `param p: unit`, or use `pplc run`"
        raise PplError(Diagnostic("E0552", "the model has no `param` to train", hint=hint))
    for draw in draws_of(script):
        if why := why_not_listed(draw):
            message = f"training sums over hidden choices, but not `{draw.variable.name}`: {why}"
            raise PplError(Diagnostic("E0553", message, draw.span, "make it a `param`"))
    evidence = [s for s in script.statements if any(map(is_evidence, everywhere([s])))]
    if not evidence:
        raise PplError(Diagnostic("E0552", "the model observes nothing to be trained on"))
    tables = [table for statement in evidence if (table := _table_of(statement))]
    if not tables:
        return Examples(script, None, frozenset())
    table = max(tables, key=lambda dimension: len(problem.labels(dimension)))
    for statement in script.statements:
        _refuse_shared(statement, table)
    loops = frozenset(s.loops[0] for s in script.statements if _table_of(s) is table)
    return Examples(script, table, loops)


def _table_of(statement: Statement) -> Dimension | None:
    dimension = statement.loops[0].axis.dimension if statement.loops else None
    return dimension if dimension and dimension.kind == "table" else None


def _refuse_shared(statement: Statement, table: Dimension) -> None:
    if _table_of(statement) is not table:
        inside = list(everywhere([statement]))
        has_evidence = isinstance(statement, Call) and any(map(is_evidence, inside))
        if has_evidence or any(isinstance(s, Draw) for s in inside):
            message = f"training takes each row of `{table.name}` by itself, so a hidden choice, "
            message += "or recursion with evidence, cannot stand outside the loop over them"
            hint = "move it into the loop, or make it a `param`"
            raise PplError(Diagnostic("E0553", message, statement.span, hint))
    elif isinstance(statement, Assignment | Draw):
        variable = statement.variable
        if is_filled(variable) and not variable.scope:
            message = f"training takes each row of `{table.name}` by itself, "
            message += f"so `{variable.name}` cannot be an array over them"
            hint = "give it a plain name within the loop that observes the rows"
            raise PplError(Diagnostic("E0553", message, statement.span, hint))
