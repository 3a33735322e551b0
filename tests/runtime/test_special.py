"""The special functions and their derivatives, against mpmath."""

import itertools
import math
import random
from math import inf, nan, pi

import pytest
from support import exact
from support.exact import mp

from ppl.ir.catalogue import SPECIAL
from ppl.native.library import load_library, symbol_name

SHAPES = [1e-8, 0.003, 0.5, 1, 2, 7.3, 40, 1e3, 1e6, 1e12]
DEVIATIONS = [-30, -3, -0.4, 0, 0.9, 5, 30]


def native(name):
    return load_library("special").function(name)


def spread(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def gamma_points(rng):
    for a in SHAPES + [spread(rng, 1e-8, 1e12) for _ in range(6)]:
        near = [a + z * math.sqrt(a) for z in DEVIATIONS]
        for x in [*near, 1e-300, 1e-9, 0.3, a / 3, a + 0.95, a * 50, 700, 1e250]:
            if x > 0:
                yield a, x


def beta_points(rng):
    drawn = [(spread(rng, 1e-8, 1e12), spread(rng, 1e-8, 1e12)) for _ in range(20)]
    for a, b in [*itertools.product(SHAPES, SHAPES), *drawn]:
        width = min(math.sqrt(1 / a + 1 / b), 10)
        for z in rng.sample(DEVIATIONS, 3):
            yield a, b, a * math.exp(z * width), b
        yield a, b, spread(rng, 1e-3, 1e3), 1
        yield a, b, spread(rng, 1e-30, 1), spread(rng, 1e-30, 1)


def integral(density, points):
    with mp.workdps(30):
        return mp.quad(density, points, method="gauss-legendre")


def pairs(first, second):
    return list(itertools.product(first, second))


LINE = [(x,) for x in (-26, -3.3, -1e-9, 0, 1e-300, 0.7, 2, 19.5, 100)]
LGAMMA_LINE = [1e-300, 0.49, 1 - 1e-9, 1 + 1e-12, 1.5, 2 - 1e-7, 2.5, 9.99, 10, 1e300, -0.5, -70.3]

# For each function, the truth and the points to try.
CASES = {
    "sin": (mp.sin, lambda _: LINE),
    "cos": (mp.cos, lambda _: LINE),
    "tanh": (mp.tanh, lambda _: [*LINE[:-1], (40,)]),
    "erf": (mp.erf, lambda _: [*LINE[1:-2], (8,)]),
    "erfc": (mp.erfc, lambda _: [*LINE[1:4], *LINE[5:]]),
    "atan2": (mp.atan2, lambda _: [(1, 0), (0, 2), (-3, -4), (1e200, 2e200), (1e-200, -3e-200)]),
    "lgamma": (
        lambda x: mp.loggamma(x).real,
        lambda rng: [(x,) for x in SHAPES + LGAMMA_LINE + [rng.uniform(0, 12) for _ in range(200)]],
    ),
    "log_beta": (exact.log_beta, lambda _: pairs(SHAPES, SHAPES)),
    "log_rising": (
        lambda a, k: mp.loggamma(a + k) - mp.loggamma(a),
        lambda _: pairs([*SHAPES, 1e16], [0, 0.5, 1, 2, 16, 17, 30.5, 1e5, 1e12]),
    ),
    "log_scaled_bessel_i0": (
        lambda x: mp.log(mp.besseli(0, x)) - x,
        lambda _: [(x,) for x in [0, 19.99, 20, *SHAPES]],
    ),
    "log_normal_cdf": (
        exact.log_normal_cdf,
        lambda _: [(z,) for z in (-1e9, -40, -25.01, -25, -24.99, -1, 0, 0.1, 8, 37)],
    ),
    "log_student_cdf": (
        exact.log_student_cdf,
        lambda _: pairs(SHAPES, [-1e200, -1e8, -30, -1.7, -1e-6, 0, 0.3, 2, 25, 1e120]),
    ),
    "log_gamma_cdf": (exact.log_gamma_cdf, gamma_points),
    "log_gamma_ccdf": (exact.log_gamma_ccdf, gamma_points),
    "log_beta_cdf": (exact.log_beta_cdf, beta_points),
    "log_beta_binomial_cdf": (
        exact.log_beta_binomial_cdf,
        lambda rng: [
            (n, a, b, k)
            for a, b in pairs([1e-8, 0.5, 3, 1e3, 1e12], [1e-8, 1, 40, 1e12])
            for n, k in [(1, 0), (12, rng.randrange(12)), (40, rng.randrange(40))]
        ],
    ),
    "log_gamma_kernel": (exact.log_gamma_kernel, gamma_points),
    "log_beta_kernel": (exact.log_beta_kernel, beta_points),
}


def complaints(name, point, value, slopes):
    got = native(name)(*point)
    floor = 1e-14 if name.endswith(("kernel", "log_beta")) else 1e-300
    if not abs(got - value) <= 1e-12 * abs(value) + floor:
        yield f"{name}{point} = {got}, not {float(value)}"
    # A derivative that is next to nothing beside the others is known only to their last digits.
    noise = 1e-14 * (abs(value) + sum(abs(point[k] * slope) for k, slope in slopes.items()))
    for k, slope in slopes.items():
        got = native(f"{name}_d{k}")(*point)
        floor = noise / max(abs(point[k]), 1e-8) + 1e-300
        if got != float(slope) and not abs(got - slope) <= 1e-8 * abs(slope) + floor:
            yield f"{name}_d{k}{point} = {got}, not {float(slope)}"


@pytest.mark.parametrize("name", CASES)
def test_value_and_derivatives(name):
    truth, points = CASES[name]
    wanted = [k for k, smooth in enumerate(SPECIAL[name].differentiable) if smooth]
    found = []
    for point in points(random.Random(1)):
        at = [mp.mpf(x) for x in point]
        slopes = {k: exact.derivative(truth, at, k) for k in wanted}
        found += complaints(name, point, truth(*at), slopes)
    assert not found, "\n".join(found)


def test_the_oracle_agrees_with_mpmath():
    a, b, x = mp.mpf(2.5), mp.mpf(0.3), mp.mpf(0.75)
    beta = mp.betainc(a, b, 0, x, regularized=True)
    assert mp.almosteq(mp.exp(exact.log_beta_cdf(a, b, x, 1 - x)), beta, 1e-50)
    for end in (x, 20 * x):
        gamma = mp.gammainc(a, 0, end, regularized=True)
        assert mp.almosteq(mp.exp(exact.log_gamma_cdf(a, end)), gamma, 1e-50)


def breaks(start, end, *features):
    """Points that close in on each feature, so that a fixed rule resolves it."""
    near = (f + sign * mp.mpf(10) ** e for f in features for sign in (-1, 1) for e in range(-9, 2))
    return sorted({start, end, *(p for p in (*near, *features) if start < p < end)})


@pytest.mark.parametrize("shape", [-1e6, -4, -1e-8, 0, 0.6, 30, 1e4])
def test_skew_normal_cdf(shape):
    found = []
    for point in [(shape, z) for z in (-200, -6, -0.5, 0, 1e-5, 1.2, 9)]:
        a, z = map(mp.mpf, point)

        def density(t, a=a):
            return 2 * mp.npdf(t) * mp.ncdf(a * t)

        # The tail beyond z is integrated relative to the density at z, in units of its decay.
        side, unit = (-1 if z <= 0 else 1), 1 / (1 + abs(z) * (1 + a * a * (a * z < 0)))
        cuts = [0, *(mp.mpf(4) ** e for e in range(-12 if abs(z) < 1e-3 else -2, 5))]
        relative = integral(lambda s: density(z + side * unit * s) / density(z), cuts)  # noqa: B023
        tail = relative * unit * density(z)
        cdf, value = (tail, mp.log(tail)) if z <= 0 else (1 - tail, mp.log1p(-tail))
        in_shape = -mp.exp(-z * z * (1 + a * a) / 2) / (mp.pi * (1 + a * a))
        slopes = {0: in_shape / cdf, 1: density(z) / cdf}
        found += complaints("log_skew_normal_cdf", point, value, slopes)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("loc", "kappa", "ends"),
    [
        (0.3, 0, [-3, 1]),
        (-2, 1e-8, [-pi + 1e-9, 2]),
        (0, 2.5, [-3, 0, 0.4, pi - 1e-9]),
        (3, 40, [-3, -1, 2, 3.1]),
        (-9, 300, [-3.1, -2.7, -2, 3]),
        (1, 1e6, [0.9, 0.999, 1.002, 1.02]),
        (0, 1e12, [-1e-5, 1e-6]),
    ],
)
def test_von_mises_cdf(loc, kappa, ends):
    found = []
    peak, edge = mp.atan2(mp.sin(loc), mp.cos(loc)), mp.mpf(pi)

    def height(t):
        return -2 * mp.sin((t - loc) / 2) ** 2

    def arc(start, end):
        """The mass, and its derivative in kappa, before normalising."""
        cuts = breaks(start, end, start, end, peak)
        top = max(map(height, cuts))
        both = integral(lambda t: mp.exp(kappa * (height(t) - top)) * mp.mpc(1, height(t)), cuts)
        return both.real * mp.exp(kappa * top), both.imag * mp.exp(kappa * top)

    for x in map(mp.mpf, ends):
        (below, below_slope), (above, above_slope) = arc(-edge, x), arc(x, edge)
        at_start, at_x = (mp.exp(kappa * height(t)) for t in (-edge, x))
        slopes = {
            0: (at_start - at_x) / below,
            1: (below_slope / below - above_slope / above) * above / (below + above),
            2: at_x / below,
        }
        value = exact.log_share(below, above)
        found += complaints("log_von_mises_cdf", (loc, kappa, float(x)), value, slopes)
    assert not found, "\n".join(found)


def test_long_beta_binomial_sums():
    cdf = native("log_beta_binomial_cdf")
    # With a = b = 1 every count is equally likely.
    assert cdf(1e6, 1, 1, 3e5) == pytest.approx(math.log(300_001 / 1_000_001), rel=1e-11)
    assert math.isnan(cdf(1e12, 1, 1, 3e11))


def test_every_function_has_a_case():
    assert {*CASES, "log_skew_normal_cdf", "log_von_mises_cdf"} == set(SPECIAL)


def exports(name):
    smooth = SPECIAL[name].differentiable
    return [name, *(f"{name}_d{k}" for k in range(len(smooth)) if smooth[k])]


def test_the_library_holds_the_catalogue():
    wanted = {symbol_name("special", export) for name in SPECIAL for export in exports(name)}
    assert set(load_library("special").symbols) == wanted


@pytest.mark.parametrize("name", SPECIAL)
def test_awkward_arguments_keep_to_the_stated_bounds(name):
    special = SPECIAL[name]
    functions = [native(export) for export in exports(name)]
    awkward = [nan, -inf, -2.0, 0.0, 5e-324, 1e-200, 1.0, 1e200, inf]
    for point in itertools.product(awkward, repeat=len(special.parameters)):
        results = [function(*point) for function in functions]
        assert not (results[0] < special.low or results[0] > special.high), point
        if any(map(math.isnan, point)):
            assert all(map(math.isnan, results)), point


@pytest.mark.parametrize(
    ("name", "point", "expected"),
    [
        ("lgamma", (0,), inf),
        ("lgamma", (-3,), inf),
        ("lgamma", (inf,), inf),
        ("log_beta", (-1, 2), nan),
        ("log_normal_cdf", (-inf,), -inf),
        ("log_normal_cdf", (inf,), 0),
        ("log_student_cdf", (3, -inf), -inf),
        ("log_student_cdf", (3, inf), 0),
        ("log_student_cdf", (0, 1), nan),
        ("log_skew_normal_cdf", (-2, -inf), -inf),
        ("log_skew_normal_cdf", (2, inf), 0),
        ("log_von_mises_cdf", (1, 2, -pi), -inf),
        ("log_von_mises_cdf", (1, 2, pi), 0),
        ("log_von_mises_cdf", (1, -2, 0), nan),
        ("log_gamma_cdf", (2, 0), -inf),
        ("log_gamma_cdf", (2, inf), 0),
        ("log_gamma_cdf", (2, -1), nan),
        ("log_gamma_ccdf", (2, 0), 0),
        ("log_gamma_ccdf", (2, inf), -inf),
        ("log_gamma_ccdf_d1", (1, 0), -1),
        ("log_gamma_ccdf_d1", (2, 0), 0),
        ("log_beta_cdf", (2, 3, 0, 1), -inf),
        ("log_beta_cdf", (2, 3, 1, 0), 0),
        ("log_beta_cdf", (0, 3, 1, 1), nan),
        ("log_beta_cdf_d3", (7, 1, 1, 0), -7),
        ("log_beta_cdf_d3", (7, 2, 1, 0), 0),
    ],
)
def test_limits(name, point, expected):
    assert native(name)(*point) == pytest.approx(expected, nan_ok=True, rel=1e-15, abs=0)
