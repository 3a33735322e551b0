"""What kind of unknown a variable is, going by the statements that draw it."""

from ppl import ir
from ppl.diagnostics import Diagnostic, PplError
from ppl.ir.model import Variable


def is_continuous(variable: Variable) -> bool:
    return all(d.law.support.type is ir.REAL and not d.law.support.atoms for d in variable.draws)


def has_structure(variable: Variable) -> bool:
    """Whether its elements constrain each other, as those of a simplex do."""
    return any(draw.law.support.structure for draw in variable.draws)


def is_chain(variable: Variable) -> bool:
    """Whether the distribution of one element reads another."""
    for draw in variable.draws:
        leading = len(draw.at) - len(draw.elements)
        for node in ir.postorder([draw.law.logpdf]):
            is_own = node.op == "read" and node.attr is variable
            if is_own and node.args[:leading] != draw.at[:leading]:
                return True
    return False


def why_not_drawable(variable: Variable) -> Diagnostic | None:
    for draw in variable.draws:
        if draw.law.improper:
            message = f"`{variable.name}` cannot be drawn from its prior, which is improper"
            return Diagnostic("E0502", message, draw.span, "give it a proper prior")
        try:
            draw.law.sample()
        except PplError as error:
            return error.diagnostics[0]
    return None
