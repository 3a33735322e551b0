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
from ppl.ir.model import Draw, Support
from ppl.transform.constrain import Constrained, Coordinates, assigning, is_unbounded

_LARGEST_GAIN = 1e90


class Guess(NamedTuple):
    """r and y, laid out like the draw's coordinates."""

    sharpness: Coordinates
    value: Coordinates


class Centring(NamedTuple):
    """What warm-up needs in order to fit a guess. Each is over the draw's elements.

    `free` is x, or its log. `pull` gives, from the gradient in the coordinates, the slope in
    `free` of the rest of the model. `coordinate` gives the same point under another guess,
    and with a pooled level lifted by some amount.
    """

    free: Node
    pull: Callable[[Coordinates], Node]
    coordinate: Callable[[Guess, Node], Node]


class Recentred(NamedTuple):
    """`mean` is what a pooled set of effects has on top of its location, under a guess."""

    constrained: Constrained
    logpdf: Node
    centring: Centring | None
    mean: Callable[[Guess], Node] | None = None


def scalar_form(draw: Draw) -> LocationScale | None:
    """Of x on the whole line, or of log x on the positive one."""
    support = draw.law.support
    if draw.elements or not (is_positive(support) or is_unbounded(support)):
        return None
    return location_scale(
        draw.law.logpdf, draw.variable.read(draw.at), on_log_scale=is_positive(support)
    )


def is_positive(support: Support) -> bool:
    return ir.is_const(support.low, 0) and support.high is ir.INF


def recentre(
    draw: Draw, v: Coordinates, guess: Guess, dependence: Dependence, level: Node | None = None
) -> Recentred | None:
    """With a `level`, the draw is a set of effects of which the data sees only that level, and
    their differences. Their mean is then non-centred, however sharp the differences are."""
    support = draw.law.support
    if draw.elements and is_unbounded(support) and not support.structure:
        joint = whitening(draw)
        if not joint or (dependence.is_fixed(joint.root) and dependence.is_fixed(joint.mean)):
            return None
        return _of_vector(draw, joint, v, guess)
    if (form := scalar_form(draw)) is None:
        return None
    logpdf, centring, mean = draw.law.logpdf, None, None
    if dependence.is_fixed(form.location) and dependence.is_fixed(form.scale):
        free, log_jacobian = _near_the_prior(form, v())
    else:
        if level:
            z, log_jacobian, centring, mean = _of_effects(
                draw.indices, level, form.scale, v(), guess
            )
        else:
            z, log_jacobian, centring = _of_scalar(form.location, form.scale, v(), guess)
        deviation = ir.mul(form.scale, z)
        free = ir.add(form.location, deviation)
        # Taking the location off x again would lose the deviation when the scale is tiny.
        exact = dict.fromkeys(form.deviations, deviation)
        tops = form.deviations or [draw.variable.read(draw.at)][: ir.is_const(form.location, 0)]
        if is_unbounded(support):
            exact |= {ir.div(top, form.scale): z for top in tops}
        logpdf = ir.replace(logpdf, exact)
    if is_positive(support):
        free, log_jacobian = ir.exp(free), ir.add(log_jacobian, free)
    return Recentred(Constrained([assigning(draw, free)], log_jacobian), logpdf, centring, mean)


def _near_the_prior(form: LocationScale, v: Node) -> tuple[Node, Node]:
    """Chains start near 0 on a scale of 1, so a prior that is far away or tight moves there."""
    scale = ir.minimum(form.scale, 1.0)
    location = ir.masked(ir.lt(ir.mul(2, form.scale), ir.abs_(form.location)), form.location)
    return ir.add(location, ir.mul(scale, v)), ir.log(scale)


def _conditional(m: Node, s: Node, guess: Guess) -> tuple[Node, Node, Node]:
    """Of z = (x - m) / s: the log of its sd, that sd, and its mean in units of the sd."""
    r = guess.sharpness()
    # The bound lets the sum of the logs be taken as the log of a product.
    gain = ir.minimum(ir.square(ir.mul(s, r)), _LARGEST_GAIN)
    sd = ir.div(1, ir.sqrt(ir.add(gain, 1)))
    shift = ir.mul(ir.mul(ir.mul(s, ir.square(r)), sd), ir.sub(guess.value(), m))
    return ir.mul(-0.5, ir.log1p(gain)), sd, shift


def _of_scalar(m: Node, s: Node, v: Node, guess: Guess) -> tuple[Node, Node, Centring]:
    """z, the log Jacobian, and the means to fit the guess."""
    log_sd, sd, shift = _conditional(m, s, guess)
    z = ir.mul(ir.add(v, shift), sd)

    def coordinate(other: Guess, lift: Node) -> Node:
        _, sd, shift = _conditional(m, s, other)
        return ir.sub(ir.div(z, sd), shift)

    centring = Centring(
        ir.add(m, ir.mul(s, z)), lambda g: ir.div(ir.add(ir.div(g(), sd), z), s), coordinate
    )
    return z, ir.add(ir.log(s), log_sd), centring


def _of_effects(
    loops: list[Node], level: Node, s: Node, v: Node, guess: Guess
) -> tuple[Node, Node, Centring, Callable[[Guess], Node]]:
    """The same, with the mean of z stretched to the spread that its prior gives it.

    The level is the effects' mean by precision, so a group with little data does not move it.
    """

    def total(term: Node) -> Node:
        return ir.sum_over(loops, term)

    def precisions(sd: Node) -> tuple[Node, Node]:
        """An element's, and the sum of all, which is kept from 0 where there are none."""
        own = ir.div(1, ir.square(sd))
        return own, ir.maximum(total(own), 1.0)

    count = ir.real(ir.maximum(ir.element_count([ir.size_of(index) for index in loops]), 1))
    log_sd, sd, shift = _conditional(level, s, guess)
    (precision, whole), plain = precisions(sd), ir.mul(ir.add(v, shift), sd)
    standard = ir.div(total(ir.div(v, sd)), ir.sqrt(whole))
    contrast = ir.sub(plain, ir.div(total(plain), count))
    z = ir.add(contrast, ir.div(standard, ir.sqrt(count)))

    def mean(under: Guess) -> Node:
        precision, whole = precisions(_conditional(level, s, under)[1])
        return ir.mul(s, ir.div(total(ir.mul(precision, z)), whole))

    def pull(g: Coordinates) -> Node:
        on_mean = ir.div(ir.mul(standard, precision), ir.sqrt(whole))
        return ir.div(ir.add(ir.add(ir.div(g(), sd), contrast), on_mean), s)

    def coordinate(other: Guess, lift: Node) -> Node:
        _, sd, shift = _conditional(ir.add(level, lift), s, other)
        precision, whole = precisions(sd)
        rest = total(ir.sub(ir.div(shift, sd), ir.mul(precision, contrast)))
        middle = ir.div(ir.add(ir.mul(standard, ir.sqrt(whole)), rest), whole)
        return ir.sub(ir.div(ir.add(contrast, middle), sd), shift)

    stretch = ir.div(ir.mul(0.5, ir.log(ir.div(whole, count))), count)
    centring = Centring(ir.sub(ir.add(level, ir.mul(s, z)), mean(guess)), pull, coordinate)
    return z, ir.add(ir.add(ir.log(s), log_sd), stretch), centring, mean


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

    def coordinate(other: Guess, lift: Node) -> Node:
        factor, shift = conditional(other)
        return ir.sub(total(lambda k: ir.mul(ir.get(factor, k, i), ir.get(z, k))), ir.get(shift, i))

    log_jacobian = ir.sub(
        total(lambda k: ir.log(ir.get(root, k, k))), total(lambda k: ir.log(ir.get(factor, k, k)))
    )
    logpdf = ir.replace(draw.law.logpdf, {form.whitened: z})
    return Recentred(
        Constrained([assigning(draw, x)], log_jacobian), logpdf, Centring(x, pull, coordinate)
    )
