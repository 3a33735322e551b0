"""The truth about the distributions that are built from others, and the table of all laws."""

from collections.abc import Callable
from typing import NamedTuple

from support.exact import mp
from support.scalar_laws import CONTINUOUS, DISCRETE, Law, exp, log


class _Base(NamedTuple):
    """A distribution to build on, as plain probabilities of the point and one parameter, t."""

    mass: Callable
    below: Callable
    above: Callable


def _base(law, lowest=-mp.inf):
    def inside(function, otherwise):
        return lambda x, t: exp(function(x, t)) if x >= lowest else mp.mpf(otherwise)

    return _Base(*map(inside, law, (0, 0, 1)))


def _with(name, *before, after=()):
    law = (CONTINUOUS | DISCRETE)[name]
    return [
        lambda x, t, f=f: f(x, *map(mp.mpf, before), t, *map(mp.mpf, after))
        for f in (law.logpdf, law.logcdf, law.logccdf)
    ]


NORMAL = _base(_with("Normal", after=[1]))
WIDE = _base(_with("Laplace", after=[3]))
GAMMA = _base(_with("Gamma", 2.5), 1e-300)
POISSON = _base(_with("Poisson"), 0)
SIGNED = _Base(
    lambda x, t: mp.mpf(-2 <= x <= 3) / 6,
    lambda x, t: mp.mpf(x + 3) / 6,
    lambda x, t: mp.mpf(3 - x) / 6,
)


def _built(parameters, functions, points):
    return Law(parameters, *(lambda *a, f=f: log(f(*a)) for f in functions), None, points)


def _truncated(base, parameters, bounds, points):
    """`bounds` turns the parameters after t into (a, b), for a < X <= b. None is no bound."""

    def between(a, b, t):
        if a is None or b is None:
            return base.below(b, t) if a is None else base.above(a, t)
        return base.above(a, t) - base.above(b, t) if a > t else base.below(b, t) - base.below(a, t)

    return _built(
        parameters,
        [
            lambda x, t, *p: base.mass(x, t) / between(*bounds(*p), t),
            lambda x, t, *p: between(bounds(*p)[0], x, t) / between(*bounds(*p), t),
            lambda x, t, *p: between(x, bounds(*p)[1], t) / between(*bounds(*p), t),
        ],
        points,
    )


def _censored(base, lower, upper, step, points):
    def mass(x, t):
        if x == upper:
            return base.above(x - step, t)
        return base.below(x, t) if x == lower else base.mass(x, t)

    return _built(
        "t",
        [
            mass,
            lambda x, t: base.below(x, t) if x < upper else 1,
            lambda x, t: base.above(x, t) if x < upper else 0,
        ],
        points,
    )


def _extra_zeros(base, is_discrete, is_hurdle, points):
    def event(probability, has_zero):
        def function(x, t, p):
            removed = base.mass(mp.zero, t) if is_discrete and is_hurdle else 0
            rest = (probability(x, t) - has_zero(x) * removed) / (1 - removed)
            return p * has_zero(x) + (1 - p) * rest

        return function

    return _built(
        "t p",
        [
            event(lambda x, t: base.mass(x, t) if x or is_discrete else 0, lambda x: x == 0),
            event(base.below, lambda x: x >= 0),
            event(base.above, lambda x: x < 0),
        ],
        points,
    )


_COUNTS = {(2.5, 0.3): [0, 1, 6], (1e-9, 1e-12): [0, 1, 3], (300.0, 0.5): [0, 1, 900]}

BUILT = {
    "Truncated(D = Normal(t, 1), lower = a, upper = b)": _truncated(
        NORMAL,
        "t a b",
        lambda a, b: (a, b),
        {
            (0.3, -1.0, 2.0): [-0.5, 1.5],
            (0.0, 50.0, 60.0): [50.01, 59.0],
            (0.0, -60.0, -50.0): [-59.0, -50.01],
        },
    ),
    "Truncated(Gamma(2.5, t), lower = a)": _truncated(
        GAMMA, "t a", lambda a: (a, None), {(1.5, 2.0): [2.2, 7.0], (1.0, 900.0): [901.0, 2000.0]}
    ),
    "Truncated(Normal(t, 1), upper = b)": _truncated(
        NORMAL, "t b", lambda b: (None, b), {(0.3, 1.0): [-2.0, 0.9], (0.0, -45.0): [-45.1]}
    ),
    "Truncated(Poisson(t), lower = a, upper = b)": _truncated(
        POISSON,
        "t a b",
        lambda a, b: (a - 1, b),
        {(4.5, 3, 7): [3, 5, 7], (0.01, 30, 40): [30, 39], (800.0, 0, 5): [0, 4]},
    ),
    "Censored(D = Normal(t, 1), lower = -1, upper = 1.5)": _censored(
        NORMAL, -1, 1.5, 0, {(0.3,): [-1.0, 0.2, 1.5], (45.0,): [-1.0, 1.0], (-45.0,): [1.5]}
    ),
    "Censored(Poisson(t), lower = 1, upper = 5)": _censored(
        POISSON, 1, 5, 1, {(3.0,): [1, 2, 5], (1e-5,): [1, 5]}
    ),
    "Mixture(weights = [a, b], components = [Normal(t, 1), Laplace(t, 3)])": _built(
        "t a b",
        [
            lambda x, t, a, b, f=f, g=g: (a * f(x, t) + b * g(x, t)) / (a + b)
            for f, g in zip(NORMAL, WIDE, strict=True)
        ],
        {(0.5, 3.0, 1.0): [-4.0, 1.0], (0.0, 1.0, 1e-30): [-5000.0, 11.0, 5000.0]},
    ),
    "Mixture([a, 1 - a], [Normal(t, 1), Gamma(2.5, t)])": _built(
        "t a",
        [
            lambda x, t, a, f=f, g=g: a * f(x, t) + (1 - a) * g(x, t)
            for f, g in zip(NORMAL, GAMMA, strict=True)
        ],
        {(0.5, 0.3): [-1.0, 2.0]},
    ),
    "ZeroInflated(p_zero = p, D = Poisson(t))": _extra_zeros(POISSON, True, False, _COUNTS),
    "ZeroInflated(p, Normal(t, 1))": _extra_zeros(
        NORMAL, False, False, {(0.5, 0.3): [-1.0, 0.0, 2.0]}
    ),
    "Hurdle(p_zero = p, D = Poisson(t))": _extra_zeros(POISSON, True, True, _COUNTS),
    "Hurdle(p, DiscreteUniform(-2, 3))": _extra_zeros(
        SIGNED, True, True, {(0.0, 0.3): [-2, -1, 0, 2]}
    ),
    "Hurdle(p, Gamma(2.5, t))": _extra_zeros(GAMMA, False, True, {(1.5, 0.3): [0.0, 0.4, 900.0]}),
}


def _call(name, law):
    """With every argument passed by name, which tests the names too."""
    arguments = ", ".join(f"{parameter} = {parameter}" for parameter in law.parameters.split())
    return name if "(" in name else f"{name}({arguments})"


LAWS = {_call(name, law): law for name, law in (CONTINUOUS | DISCRETE | BUILT).items()}
