"""The plan of a program, as `pplc explain` shows it."""

from collections.abc import Sequence

from ppl import ir
from ppl.backend.functions import Forward
from ppl.binding.problem import Problem
from ppl.explain.explanation import Explanation
from ppl.explain.unknowns import described_unknown
from ppl.inference.protocol import Engine
from ppl.ir.printer import show
from ppl.ir.procedures import procedures
from ppl.machine.executable import Executable
from ppl.machine.translation import Mode
from ppl.programs import methods
from ppl.programs.executions import GOOD_ENOUGH
from ppl.programs.methods import Choice, Request
from ppl.programs.running import script_of, step_of
from ppl.results.posterior import PlanStep
from ppl.runtime.machine_layout import MAX_DEPTH


def _choice(problem: Problem, method: str | Engine | None) -> Choice:
    choice, *fallback = methods.choices(script_of(problem), Request(method))
    if fallback:
        then = (
            f"if it leaves over {GOOD_ENOUGH:g} of the posterior, {fallback[0].method} takes over"
        )
        return choice._replace(why=f"{choice.why}; {then}")
    return choice


def plan_of(problem: Problem, method: str | Engine | None) -> tuple[PlanStep, ...]:
    return (step_of(script_of(problem), _choice(problem, method)),)


def explain_program(
    problem: Problem, method: str | Engine | None, notes: Sequence[str], *, stand_in: bool
) -> Explanation:
    script, choice = script_of(problem), _choice(problem, method)
    variables = {draw.variable.span: draw.variable for draw in methods.draws_of(script)}
    own = ["This model runs as a program, in the order of its text."]
    if names := dict.fromkeys(f"`{p.name}`" for p in procedures(script.statements)):
        own.append(f"Calls of {', '.join(names)} may nest up to {MAX_DEPTH:,} deep.")
    return Explanation(
        tuple(described_unknown(variable, *choice, {}, None) for variable in variables.values()),
        (),
        (),
        {name: len(problem.dataset.labels[name]) for name in problem.model.schema.dimensions},
        (" ".join(own), *notes),
        stand_in,
    )


def emit_program(problem: Problem, form: str, method: str | Engine | None) -> str:
    """The blocks, each of which gives its log weight, a fault, and then its values."""
    mode = Mode(choosing=_choice(problem, method).method == "search")
    executable = Executable(
        script_of(problem), problem.dataset, problem.inputs, mode, cache=problem.cache
    )
    if form == "llvm":
        return executable.functions.text
    blocks = (block for block in executable.blocks if isinstance(block, Forward))
    programs = (ir.Program((), (block.fault, *block.outputs), block.weight) for block in blocks)
    return "\n\n".join(f"block {k}\n{show(program)}" for k, program in enumerate(programs))
