"""Recursion that the data alone decides, which is run once and then stands in the model as data."""

from dataclasses import replace

from ppl import ir
from ppl.analysis.dependence import Dependence, parents, reachable, variables_read
from ppl.ir.model import (
    Assignment,
    Draw,
    Factor,
    Observation,
    Report,
    Requirement,
    Statement,
    attach_definitions,
)
from ppl.ir.procedures import Call, Script, evaluated, everywhere, procedures


def _read_by(calls: list[Call]) -> list[ir.Node]:
    nodes = [node for statement in everywhere(calls) for node in evaluated(statement)]
    return nodes + [node for procedure in procedures(calls) for node in procedure.results]


def is_foldable(statements: list[Statement]) -> bool:
    calls = [statement for statement in statements if isinstance(statement, Call)]
    for statement in (s for procedure in procedures(calls) for s in procedure.statements):
        is_condition = isinstance(statement, Requirement) and statement.code == "E0409"
        if is_condition or isinstance(statement, Draw | Observation | Factor):
            return False
    return not Dependence().unknowns(_read_by(calls))


def fold(statements: list[Statement]) -> tuple[list[Statement], Script]:
    """The statements without their calls, and the script whose reports are the inputs they read."""
    calls = [statement for statement in statements if isinstance(statement, Call)]
    results = {variable for call in calls for variable in call.results}
    needed = set(reachable(variables_read(_read_by(calls)), parents))
    script: list[Statement] = []
    kept: list[Statement] = []
    reports: list[Report] = []
    for statement in statements:
        if isinstance(statement, Call):
            script.append(statement)
            continue
        if isinstance(statement, Assignment):
            variable, value = statement.variable, statement.value
            is_copy = value.op == "read" and value.attr in results
            if is_copy or variable in needed:
                script.append(statement)
            if is_copy:
                key, at = f"#result{len(reports)}", [ir.fresh_index(n) for n in variable.shape]
                reports.append(
                    Report(key, statement.span, variable.axes, tuple(at), variable.read(at), None)
                )
                given = ir.input_(key, variable.type, variable.shape)
                statement = replace(statement, value=ir.get(given, *statement.at))
                variable.definitions.clear()
                attach_definitions([statement])
        kept.append(statement)
    return kept, Script(script, reports)
