"""Partial non-centring: x = m + k (v - c m), with k = (s / s0)^(1 - c).

m and s are the location and scale of x's distribution. c = 1 samples x itself, and c = 0 its
standardised value times s0. Warm-up chooses c and the typical scale s0 for each element.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ppl import ir
from ppl.analysis.dependence import Dependence
from ppl.analysis.location_scale import LocationScale, Whitening, location_scale, whitening
from ppl.ir import Node
from ppl.ir.model import Draw
from ppl.transform.constrain import (
    Constrained,
    Coordinates,
    assigning,
    companion,
    in_turn,
    is_unbounded,
)

# Makes a setting that is laid out like the draw's coordinates.
Settings = Callable[[str], Coordinates]


class Centring(NamedTuple):
    """`location` and `log_scale` are m and log s, over the draw's elements."""

    location: Node
    log_scale: Node
    initial: float


class Recentred(NamedTuple):
    constrained: Constrained
    logpdf: Node
    centring: Centring | None


def recentre(
    draw: Draw, v: Coordinates, settings: Settings, dependence: Dependence
) -> Recentred | None:
    support = draw.law.support
    positive = ir.is_const(support.low, 0) and support.high is ir.INF
    if support.structure or not (positive or is_unbounded(support)):
        return None
    if draw.elements:
        joint = whitening(draw) if not positive else None
        if not joint or (dependence.is_fixed(joint.root) and dependence.is_fixed(joint.mean)):
            return None
        return _sequential(draw, joint, v, settings)
    x = draw.variable.read(draw.at)
    form = location_scale(draw.law.logpdf, x, on_log_scale=positive)
    if form is None:
        return None
    centring = None
    if dependence.is_fixed(form.location) and dependence.is_fixed(form.scale):
        free, log_jacobian = _near_the_prior(form, v())
        deviation = None
    else:
        log_scale = ir.const(0.0) if dependence.is_fixed(form.scale) else ir.log(form.scale)
        centring = Centring(form.location, log_scale, initial=0.5)
        deviation, log_jacobian = _deviation(centring, v(), settings, ())
        free = ir.add(form.location, deviation)
    # Taking the location off x again would lose the deviation when the scale is tiny.
    exact = dict.fromkeys(form.deviations, deviation) if deviation else {}
    value = ir.exp(free) if positive else free
    log_jacobian = ir.add(log_jacobian, free) if positive else log_jacobian
    constrained = Constrained([assigning(draw, value)], log_jacobian)
    return Recentred(constrained, ir.replace(draw.law.logpdf, exact), centring)


def _near_the_prior(form: LocationScale, v: Node) -> tuple[Node, Node]:
    """Chains start near 0 on a scale of 1, so a prior that is far away or tight moves there."""
    scale = ir.minimum(form.scale, 1.0)
    location = ir.masked(ir.lt(ir.mul(2, form.scale), ir.abs_(form.location)), form.location)
    return ir.add(location, ir.mul(scale, v)), ir.log(scale)


def _deviation(
    centring: Centring, v: Node, settings: Settings, at: tuple[Node, ...]
) -> tuple[Node, Node]:
    """x - m, and log k."""
    c, log_typical = settings("centring")(*at), settings("log_scale")(*at)
    log_k = ir.mul(ir.sub(1, c), ir.sub(centring.log_scale, log_typical))
    shifted = v if ir.is_const(centring.location, 0) else ir.sub(v, ir.mul(c, centring.location))
    unit_scale = ir.is_const(centring.log_scale, 0)
    return (shifted, ir.const(0.0)) if unit_scale else (ir.mul(ir.exp(log_k), shifted), log_k)


def _sequential(draw: Draw, form: Whitening, v: Coordinates, settings: Settings) -> Recentred:
    """Each element of a correlated vector is centred on its distribution given those before it."""
    (i,) = draw.elements
    whitened, z = companion(draw, f"{draw.variable.name}#whitened")
    j, diagonal = ir.fresh_index(i), ir.get(form.root, i, i)
    location = ir.add(form.mean, ir.reduce("add", j, ir.mul(ir.get(form.root, i, j), z(j))))
    # A nearly singular covariance makes all but the non-centred form unstable, so that comes first.
    centring = Centring(location, ir.log(diagonal), initial=0.0)
    deviation, log_k = _deviation(centring, v(i), settings, (i,))
    step = replace(assigning(draw, ir.div(deviation, diagonal)), variable=whitened)
    whitened.definitions.append(in_turn(step))
    value = ir.add(location, ir.mul(diagonal, z(i)))
    logpdf = ir.replace(draw.law.logpdf, {form.whitened: ir.tabulate([i], z(i))})
    constrained = Constrained([assigning(draw, value)], ir.reduce("add", i, log_k))
    return Recentred(constrained, logpdf, centring)
