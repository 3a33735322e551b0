"""Automatic non-centring, by element, as far as the data calls for it.

Take the rest of the model to be one normal observation of x, with precision r^2 and value y.
Given the location m and scale s of x's own distribution, x is then normal, and the coordinate v
is its standardised value. With r = 0 that is the non-centred form, x = m + s v. Where s r is
large it is the centred one, and it passes from one to the other as s moves. Any r and y give the
right posterior; warm-up fits them so that v is nearly independent of m and s.
"""

from collections.abc import Callable
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.analysis.location_scale import LocationScale, Whitening, location_scale, whitening
from ppl.ir import Node
from ppl.ir.model import Draw
from ppl.transform.constrain import Constrained, Coordinates, assigning, is_unbounded


class Guess(NamedTuple):
    """r and y, laid out like the draw's coordinates."""

    sharpness: Coordinates
    value: Coordinates


class Centring(NamedTuple):
    """What warm-up needs in order to fit a guess. Each is over the draw's elements.

    `free` is x, or its log. `pull` gives, from the gradient in the coordinates, the slope in
    `free` of the rest of the model. `coordinate` gives the same point under another guess.
    """

    free: Node
    pull: Callable[[Coordinates], Node]
    coordinate: Callable[[Guess], Node]


class Recentred(NamedTuple):
    constrained: Constrained
    logpdf: Node
    centring: Centring | None


def recentre(draw: Draw, v: Coordinates, guess: Guess, dependence: Dependence) -> Recentred | None:
    support = draw.law.support
    positive = ir.is_const(support.low, 0) and support.high is ir.INF
    if support.structure or not (positive or is_unbounded(support)):
        return None
    if draw.elements:
        joint = whitening(draw) if not positive else None
        if not joint or (dependence.is_fixed(joint.root) and dependence.is_fixed(joint.mean)):
            return None
        return _of_vector(draw, joint, v, guess)
    form = location_scale(draw.law.logpdf, draw.variable.read(draw.at), on_log_scale=positive)
    if form is None:
        return None
    logpdf, centring = draw.law.logpdf, None
    if dependence.is_fixed(form.location) and dependence.is_fixed(form.scale):
        free, log_jacobian = _near_the_prior(form, v())
    else:
        deviation, log_jacobian, centring = _of_scalar(form, v(), guess)
        free = centring.free
        # Taking the location off x again would lose the deviation when the scale is tiny.
        logpdf = ir.replace(logpdf, dict.fromkeys(form.deviations, deviation))
    value = ir.exp(free) if positive else free
    log_jacobian = ir.add(log_jacobian, free) if positive else log_jacobian
    return Recentred(Constrained([assigning(draw, value)], log_jacobian), logpdf, centring)


def _near_the_prior(form: LocationScale, v: Node) -> tuple[Node, Node]:
    """Chains start near 0 on a scale of 1, so a prior that is far away or tight moves there."""
    scale = ir.minimum(form.scale, 1.0)
    location = ir.masked(ir.lt(ir.mul(2, form.scale), ir.abs_(form.location)), form.location)
    return ir.add(location, ir.mul(scale, v)), ir.log(scale)


def _of_scalar(form: LocationScale, v: Node, guess: Guess) -> tuple[Node, Node, Centring]:
    """x - m, the log Jacobian, and the means to fit the guess."""
    m, s = form.location, form.scale

    def conditional(guess: Guess) -> tuple[Node, Node, Node]:
        """Of z = (x - m) / s: its precision less 1, its sd, and its mean in units of that."""
        r = guess.sharpness()
        gain = ir.square(ir.mul(s, r))
        sd = ir.div(1, ir.sqrt(ir.add(gain, 1)))
        return gain, sd, ir.mul(ir.mul(ir.mul(s, ir.square(r)), sd), ir.sub(guess.value(), m))

    gain, sd, shift = conditional(guess)
    z = ir.mul(ir.add(v, shift), sd)

    def coordinate(other: Guess) -> Node:
        _, sd, shift = conditional(other)
        return ir.sub(ir.div(z, sd), shift)

    deviation = ir.mul(s, z)
    centring = Centring(
        ir.add(m, deviation), lambda g: ir.div(ir.add(ir.div(g(), sd), z), s), coordinate
    )
    return deviation, ir.sub(ir.log(s), ir.mul(0.5, ir.log1p(gain))), centring


def _of_vector(draw: Draw, form: Whitening, v: Coordinates, guess: Guess) -> Recentred:
    """The same for x = m + L z: z has the precision C C' = I + L' R^2 L."""
    (i,), root = draw.elements, form.root
    size = ir.size_of(i)

    def vector(element: Callable[[Node], Node]) -> Node:
        k = ir.fresh_index(size)
        return ir.tabulate([k], element(k))

    def matrix(element: Callable[[Node, Node], Node]) -> Node:
        j, k = ir.fresh_index(size), ir.fresh_index(size)
        return ir.tabulate([j, k], element(j, k))

    def total(term: Callable[[Node], Node]) -> Node:
        k = ir.fresh_index(size)
        return ir.reduce("add", k, term(k))

    def conditional(guess: Guess) -> tuple[Node, Node]:
        """C, and z's mean times C'."""
        r = guess.sharpness
        scaled = matrix(lambda j, k: ir.mul(r(j), ir.get(root, j, k)))
        flipped = matrix(lambda j, k: ir.get(scaled, k, j))
        gain = ir.routine("matmul", flipped, scaled)
        factor = ir.routine(
            "cholesky", matrix(lambda j, k: ir.add(ir.get(gain, j, k), ir.eq(j, k)))
        )
        gap = vector(
            lambda k: ir.mul(r(k), ir.sub(guess.value(k), ir.substitute(form.mean, {i: k})))
        )
        pulled = vector(lambda j: total(lambda k: ir.mul(ir.get(flipped, j, k), ir.get(gap, k))))
        return factor, ir.routine("solve_lower", factor, pulled)

    factor, shift = conditional(guess)
    z = ir.routine(
        "solve_lower_transposed", factor, vector(lambda k: ir.add(v(k), ir.get(shift, k)))
    )
    x = ir.add(form.mean, total(lambda k: ir.mul(ir.get(root, i, k), ir.get(z, k))))

    def pull(g: Coordinates) -> Node:
        on_z = vector(
            lambda j: ir.add(total(lambda k: ir.mul(ir.get(factor, j, k), g(k))), ir.get(z, j))
        )
        return ir.get(ir.routine("solve_lower_transposed", root, on_z), i)

    def coordinate(other: Guess) -> Node:
        factor, shift = conditional(other)
        return ir.sub(total(lambda k: ir.mul(ir.get(factor, k, i), ir.get(z, k))), ir.get(shift, i))

    log_jacobian = ir.sub(
        total(lambda k: ir.log(ir.get(root, k, k))), total(lambda k: ir.log(ir.get(factor, k, k)))
    )
    logpdf = ir.replace(draw.law.logpdf, {form.whitened: z})
    return Recentred(
        Constrained([assigning(draw, x)], log_jacobian), logpdf, Centring(x, pull, coordinate)
    )
