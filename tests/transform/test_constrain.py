"""Each transform lands in its support, and its log Jacobian is that of its own map."""

import numpy as np
import pytest
from support.programs_checks import compiling, density_of, slope

import ppl

DATA = {"rows": {"limit": [0.0, 2.0, 0.5], "open": [True, False, True]}}
ROWS = "data rows { limit: real, open: bool }\n"


def flat_on(support, parameters=""):
    """With a log density of 0, what is left is the log Jacobian."""
    return f"dist D({parameters}) on {support} {{ fn logpdf(x) {{ return 0.0 }} }}\n"


def is_definite(x):
    return np.allclose(x, x.T, rtol=1e-14, atol=0) and np.linalg.eigvalsh(x).min() > 0


def zero_sum_basis(n):
    return np.linalg.svd(np.ones((1, n)))[2][1:]


BETWEEN = flat_on("interval(a, b)", "a: real, b: real")
# The support, whether a value lies in it, and the free values that its density is over.
SUPPORTS = {
    "real": (lambda x: True, np.ravel),
    "positive": (lambda x: x > 0, np.ravel),
    "unit": (lambda x: 0 < x < 1, np.ravel),
    "interval(-3, 0.1)": (lambda x: -3 < x < 0.1, np.ravel),
    "interval(2, inf)": (lambda x: x > 2, np.ravel),
    "interval(-inf, 2)": (lambda x: x < 2, np.ravel),
    "positive[K]": (lambda x: (x > 0).all(), np.ravel),
    "simplex(K)": (lambda x: (x > 0).all() and abs(x.sum() - 1) < 1e-14, lambda x: x[:-1]),
    "zero_sum(K)": (lambda x: abs(x.sum()) < 1e-14, lambda x: zero_sum_basis(len(x)) @ x),
    "ordered(real, K)": (lambda x: (np.diff(x) > 0).all(), np.ravel),
    "ordered(positive, K)": (lambda x: (np.diff([0, *x]) > 0).all(), np.ravel),
    "ordered(interval(-1, 2), K)": (lambda x: (np.diff([-1, *x, 2]) > 0).all(), np.ravel),
    "ordered(interval(-inf, 2), K)": (lambda x: (np.diff([*x, 2]) > 0).all(), np.ravel),
    "correlation(K)": (
        lambda x: is_definite(x) and (np.diag(x) == 1).all(),
        lambda x: x[np.tril_indices(len(x), -1)],
    ),
    "covariance(K)": (is_definite, lambda x: x[np.tril_indices(len(x))]),
}


def check_jacobian(density, free, is_inside):
    for u in np.random.default_rng(0).normal(0, 0.8, (3, density.dimension)):
        assert is_inside(*density.monitor.split(density.unknowns(u)))

        def image(u):
            return free(*density.monitor.split(density.unknowns(u)))

        jacobian = np.reshape([slope(image, u, e) for e in np.eye(len(u))], (len(u), len(u)))
        assert density.kernel.run(u)[0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)


@pytest.mark.parametrize(
    ("support", "size"), [(s, n) for s in SUPPORTS for n in ([1, 2, 5] if "K" in s else [1])]
)
def test_fixed_support(support, size):
    is_inside, free = SUPPORTS[support]
    with compiling(8):
        check_jacobian(density_of(f"dim K = {size}\n{flat_on(support)}x ~ D()"), free, is_inside)


LIMIT, OPEN = (np.array(column) for column in DATA["rows"].values())
MOVING = {
    "y ~ D(x - 1, x^2 + 1)": lambda x, y: x - 1 < y < x**2 + 1,
    "y ~ D(x, inf)": lambda x, y: y > x,
    "y ~ D(-inf, exp(x))": lambda x, y: y < np.exp(x),
    "for r in rows { y[r] ~ D(if first(r) { x } else { y[prev(r)] }, 5) }": (
        lambda x, y: (np.diff([x, *y, 5]) > 0).all()
    ),
    "for r in rows { y[r] ~ D(x, x + (if r.open { inf } else { r.limit })) }": (
        lambda x, y: (y > x).all() and (y < x + LIMIT)[~OPEN].all()
    ),
    "for r in rows { let top[r] = if r.open { inf } else { 3 }; y[r] ~ D(x, top[r]) }": (
        lambda x, y: (y > x).all() and (y < 3)[~OPEN].all()
    ),
    "for r in rows { y[r] ~ D(log(r.limit), 1 + x^2) }": (
        lambda x, y: (np.exp(y) > LIMIT).all() and (y < 1 + x**2).all()
    ),
}


@pytest.mark.parametrize("statement", MOVING)
def test_moving_bounds(statement):
    with compiling(4):
        density = density_of(f"{ROWS}{BETWEEN}x ~ Flat()\n{statement}", DATA)
        check_jacobian(density, np.append, MOVING[statement])


def test_far_coordinates_stay_within_the_bounds():
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 200)), axis=0)
    source = "data rows { low: real, high: real }\nfor r in rows { x[r] ~ Uniform(r.low, r.high) }"
    bound = ppl.compile(source).bind({"low": low, "high": high})
    for u in (-800, -40, 40, 800):
        x = bound.constrain(np.full(200, u))["x"]
        assert ((low <= x) & (x <= high)).all()
        value, gradient = bound.log_density_gradient(np.full(200, u))
        assert value == pytest.approx(-200 * abs(u))
        assert gradient == pytest.approx(np.full(200, -np.sign(u)))
