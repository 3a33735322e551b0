"""Choosing among `search`, `importance` and `smc`."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.diagnostics import Diagnostic, PplError
from ppl.inference.protocol import Engine
from ppl.ir.model import Draw, Factor, Observation, Statement, is_evidence
from ppl.ir.procedures import Call, Script, everywhere
from ppl.machine.choices import why_not_listed
from ppl.planning import requests
from ppl.planning.agenda import ASKED

METHODS = ("search", "importance", "smc")
MOST_WIDTH = 1_000_000


class Request(NamedTuple):
    """`beam` is the width of a search, and `top` how many of the likeliest results to list."""

    method: str | Engine | None = None
    beam: int | None = None
    top: int | None = None


class Choice(NamedTuple):
    method: str
    why: str


def draws_of(script: Script) -> list[Draw]:
    return [statement for statement in everywhere(script.statements) if isinstance(statement, Draw)]


def only_lowers_weights(script: Script) -> bool:
    """A density or a `factor` may be above 1, unlike a probability."""
    return not any(
        isinstance(s, Factor) or (isinstance(s, Observation) and s.law.support.type is ir.REAL)
        for s in everywhere(script.statements)
    )


def choices(script: Script, request: Request) -> list[Choice]:
    """The method to use. A second takes over if the first, a search, leaves too much unlisted."""
    method = request.method
    method = method if method is None or isinstance(method, str) else method.name
    for name, value in (("beam", request.beam), ("top", request.top)):
        if value is not None and not 1 <= value <= MOST_WIDTH:
            message = f"`{name}` must be between 1 and {MOST_WIDTH:,}, but it is {value}"
            raise PplError(Diagnostic("E0701", message))
    if request.beam and method not in (None, "search"):
        raise PplError(Diagnostic("E0502", f"a beam belongs to `search`, not to `{method}`"))
    if method not in (None, *METHODS):
        if isinstance(request.method, str) and method not in requests.APPROXIMATIONS:
            requests.check_name(method)
        message = f"the method `{method}` needs a fixed set of unknowns, which this program lacks"
        raise PplError(Diagnostic("E0502", message, hint=f"its methods are {', '.join(METHODS)}"))
    unlisted = next(((d, why) for d in draws_of(script) if (why := why_not_listed(d))), None)
    if method == "search" or request.beam:
        if unlisted:
            raise requests.refusal("search", unlisted[0].variable, unlisted[1])
        how = f"a beam of {request.beam:,}" if request.beam else "the likeliest executions first"
        return [Choice("search", f"{ASKED}: {how}")]
    if method:
        return [Choice(method, ASKED)]
    if _draws_after_evidence(script.statements):
        sampling = Choice("smc", "draws follow evidence, so particles are resampled on the way")
    else:
        sampling = Choice("importance", "run forward, and weighted by the evidence at the end")
    if unlisted:
        cause = f"`{unlisted[0].variable.name}` cannot be searched, since {unlisted[1]}"
        return [sampling._replace(why=f"{cause}; {sampling.why}")]
    return [Choice("search", "all choices are discrete, so the executions are listed"), sampling]


def _draws_after_evidence(statements: Sequence[Statement]) -> bool:
    """Within one loop or one recursion, either can come first."""
    weighed_at: list[Statement] = []
    drawn_at: list[Statement] = []
    for statement in statements:
        inside = list(everywhere([statement])) if isinstance(statement, Call) else [statement]
        weighed_at += [statement] * any(map(is_evidence, inside))
        drawn_at += [statement] * any(isinstance(s, Draw) for s in inside)
    if not (weighed_at and drawn_at):
        return False
    looping = {statement.loops[0] for statement in drawn_at if statement.loops}
    in_one_loop = any(statement.loops and statement.loops[0] in looping for statement in weighed_at)
    return in_one_loop or weighed_at[0].order <= drawn_at[-1].order
