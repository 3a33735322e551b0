"""The methods that can be asked for by name, and why one cannot be had."""

from collections.abc import Sequence

from ppl import ir
from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir.model import Variable
from ppl.planning.agenda import Agenda
from ppl.sampling.settings import METHODS as KERNELS

# What is the matter if the method found nothing to do.
_NEEDS = {
    "conjugate": "it has no conjugate prior",
    "enumerate": "it is not discrete",
    "kalman": "it is not a linear-Gaussian chain",
    "collapsed-gibbs": "it is not a discrete unknown that only adds to a Dirichlet one's counts",
    "gibbs": "its distribution given the rest has no closed form",
    "slice": "its values have no order",
}
STRUCTURAL = ("conjugate", "enumerate", "kalman", "collapsed-gibbs")
METHODS = (*KERNELS, *_NEEDS, "importance", "smc", "search", "forward")
APPROXIMATIONS = ("map", "laplace", "pathfinder")


def check_name(method: str | None, installed: Sequence[str] = ()) -> None:
    known = (*METHODS, *APPROXIMATIONS, *installed)
    listed = f"the methods are {', '.join(known)}"
    if method is not None and method not in METHODS:
        hint = did_you_mean(method, known) or listed
        raise PplError(Diagnostic("E0502", f"there is no method `{method}`", hint=hint))


def refusal(method: str, variable: Variable, reason: str) -> PplError:
    message = f"the method `{method}` cannot take `{variable.name}`: {reason}"
    hint = "leave out `--method`, and pplc will choose"
    return PplError(Diagnostic("E0502", message, variable.span, hint))


def refuse_unmet(agenda: Agenda, method: str) -> None:
    chosen = {v: choice for v, choice in agenda.plan.choices.items() if choice.method != "forward"}
    for variable, choice in chosen.items():
        if not _will_do(choice.method, method, variable):
            raise refusal(method, variable, agenda.why_not(variable, method) or choice.why)
    if method in _NEEDS and chosen and all(c.method != method for c in chosen.values()):
        variable = min(chosen, key=lambda variable: agenda.why_not(variable, method) is None)
        raise refusal(method, variable, agenda.why_not(variable, method) or _NEEDS[method])


def _will_do(given: str, asked: str, variable: Variable) -> bool:
    if asked in (*KERNELS, "slice"):
        return given in (asked, "enumerate")
    if asked == "conjugate":
        return given in ("conjugate", "kalman", "enumerate")
    return asked != "enumerate" or variable.type is ir.REAL or given == asked
