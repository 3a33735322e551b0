"""A conjugate variable's distribution given the rest: its integral, and a draw from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.conjugacy import Conjugacy, Statistic
from ppl.analysis.terms import Term, gathered
from ppl.ir import Node
from ppl.transform.chance import key_at
from ppl.transform.joint import Joint
from ppl.transform.resolve import Reader

# Draws stay this far inside their support, where a double would round them onto its edge.
_SMALLEST, _BELOW_ONE = 1e-300, 1 - 2.0**-53


class ClosedForm(NamedTuple):
    """`parameters` are those of each element's distribution, over the indices `at`:

    beta: a, b.  gamma: shape, rate.  dirichlet: the element's concentration, and their total.
    inverse-wishart: the degrees of freedom, and the element of the scale matrix.
    """

    conjugacy: Conjugacy
    at: tuple[Node, ...]
    exists: Node
    parameters: tuple[Node, Node]
    integral: Term
    draw: Reader


def closed_form(joint: Joint, found: Conjugacy, key: Node) -> ClosedForm:
    variable = found.variable
    shape = joint.shape(variable)
    at = tuple(ir.fresh_index(size) for size in shape)
    event = {"dirichlet": 1, "inverse-wishart": 2}.get(found.family, 0)
    outer = at[: len(at) - event]

    def natural(statistic: Statistic, where: Sequence[Node] = at) -> Node:
        return gathered(found.shares.get(statistic, []), shape[: len(where)])(where)

    def log_gamma(shape: Node, *where: Node | int) -> Node:
        return ir.random("log_gamma", key_at(key, where), shape)

    def lgamma(x: Node) -> Node:
        return ir.special("lgamma", x)

    if found.family == "beta":
        a, b = ir.add(natural("log"), 1), ir.add(natural("log1m"), 1)
        log_integral, proper = ir.special("log_beta", a, b), ir.lt(0, ir.minimum(a, b))
        value = ir.sigmoid(ir.sub(log_gamma(a, *at, 0), log_gamma(b, *at, 1)))
        value = ir.minimum(ir.maximum(value, _SMALLEST), _BELOW_ONE)
    elif found.family == "gamma":
        power = found.power
        a, b = ir.div(ir.add(natural("log"), 1), power), ir.neg(natural(power))
        log_integral = ir.sub(lgamma(a), ir.add(ir.mul(a, ir.log(b)), math.log(abs(power))))
        proper = ir.lt(0, ir.minimum(a, b))
        value = ir.maximum(ir.exp(ir.div(ir.sub(log_gamma(a, *at), ir.log(b)), power)), _SMALLEST)
    elif found.family == "dirichlet":
        k, a = at[-1], ir.add(natural("log"), 1)
        b = ir.reduce("add", k, a)
        log_integral = ir.sub(ir.reduce("add", k, lgamma(a)), lgamma(b))
        proper = ir.reduce("and", k, ir.lt(0, a))
        logs = ir.get(ir.tabulate(at, log_gamma(a, *at)), *at)
        value = ir.maximum(ir.exp(ir.sub(logs, ir.reduce("logsumexp", k, logs))), _SMALLEST)
    else:
        i, j = at[-2:]
        a = ir.sub(ir.mul(-2, natural("logdet", outer)), ir.add(shape[-1], 1))
        b = ir.neg(ir.add(natural("inverse"), natural("inverse", (*outer, j, i))))
        log_integral, value = _inverse_wishart(a, ir.tabulate([i, j], b), i, j, key_at(key, outer))
        proper = ir.lt(ir.sub(shape[-1], 1), a)
    exists = joint.existence(variable)((*outer, *[ir.ZERO] * event))
    integral = ir.masked(exists, ir.select(proper, log_integral, ir.INF))
    value = ir.select(exists, value, 0.0)

    def draw(where: Sequence[Node]) -> Node:
        return ir.substitute(value, dict(zip(at, where, strict=True)))

    return ClosedForm(found, at, exists, (a, b), Term(variable.span, outer, integral), draw)


def _inverse_wishart(nu: Node, scale: Node, i: Node, j: Node, key: Node) -> tuple[Node, Node]:
    """The log integral, and the element (i, j) of a draw, by Bartlett's decomposition."""
    size, root = ir.size_of(i), ir.routine("cholesky", scale)
    half = ir.mul(0.5, ir.sub(nu, i))
    each = ir.sub(
        ir.add(ir.special("lgamma", half), ir.mul(0.5 * math.log(math.pi), i)),
        ir.mul(nu, ir.sub(ir.log(ir.get(root, i, i)), 0.5 * math.log(2))),
    )
    own = key_at(key, [i, j])
    diagonal = ir.exp(ir.mul(0.5, ir.add(ir.random("log_gamma", own, half), math.log(2))))
    entry = ir.select(ir.eq(i, j), diagonal, ir.masked(ir.lt(j, i), ir.random("normal", own)))
    factor = ir.routine(
        "solve", ir.tabulate([i, j], entry), ir.tabulate([i, j], ir.get(root, j, i))
    )
    k = ir.fresh_index(size)
    return ir.reduce("add", i, each), ir.reduce(
        "add", k, ir.mul(ir.get(factor, k, i), ir.get(factor, k, j))
    )


def integrate_out(joint: Joint, form: ClosedForm) -> None:
    variable = form.conjugacy.variable
    joint.replace(joint.mentioning([variable]), [*form.conjugacy.rest, form.integral])
    joint.recoveries[variable] = form.draw
