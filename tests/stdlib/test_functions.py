"""The standard library's functions and Gaussian process kernels."""

import re
from importlib import resources

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.spatial.distance import cdist
from support import exact
from support.evaluate import differentiate, evaluate
from support.exact import mp
from support.models import draws

LINE = [-7.5, -0.3, 1e-9, 2.0, 20.5]
SCALAR = {
    "log10(x)": (mp.log10, [1e-30, 0.5, 1000.0]),
    "sin(x)": (mp.sin, LINE),
    "cos(x)": (mp.cos, LINE),
    "tan(x)": (mp.tan, LINE),
    "atan2(x, -2)": (lambda x: mp.atan2(x, -2), LINE),
    "atan2(y = 3, x = x)": (lambda x: mp.atan2(3, x), LINE),
    "tanh(x)": (mp.tanh, LINE),
    "logit(x)": (lambda p: mp.log(p / (1 - p)), [1e-30, 0.3, 1 - 1e-12]),
    "lgamma(x)": (lambda x: mp.loggamma(x).real, LINE),
    "erf(x)": (mp.erf, LINE[:-1]),
    "erfc(x)": (mp.erfc, LINE),
    "normal_cdf(x)": (mp.ncdf, [-30.0, *LINE[:-1]]),
}


@pytest.mark.parametrize("expression", SCALAR)
def test_scalar_functions(expression):
    truth, x = SCALAR[expression]
    value, slopes = differentiate(expression, ["x"], x=x)
    assert_allclose(value, [float(truth(mp.mpf(t))) for t in x], rtol=1e-12)
    expected = [float(exact.derivative(truth, [mp.mpf(t)], 0)) for t in x]
    assert_allclose(slopes["x"], expected, rtol=1e-10)


def distances(x, length):
    return cdist(*[np.reshape(x, (len(x), -1))] * 2) / length


def matern(nu, r):
    s = np.sqrt(2 * nu) * np.maximum(r, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s)


JITTER = 1e-10 * np.eye(3)
ARRAY = {
    "softmax([a, b, 700 * a])": lambda a, b: special.softmax([a, b, 700 * a]),
    "softmax([a, b, 1])": lambda a, b: special.softmax([a, b, 1]),
    "logit([a, a / b])": lambda a, b: special.logit([a, a / b]),
    "dot([a, b, 2], [3, a, b])": lambda a, b: 3 * a + a * b + 2 * b,
    "cumsum([a, b, a * b])": lambda a, b: np.cumsum([a, b, a * b]),
    "argmax([a, b, -1, b])": lambda a, b: 1,
    "diag([a, b])": lambda a, b: np.diag([a, b]),
    "diag([[a, 1], [2, b]])": lambda a, b: [a, b],
    "transpose([[a, 1, 2], [3, b, 4]])": lambda a, b: [[a, 3], [1, b], [2, 4]],
    "gp.exp_quad([0, a, 2], b, a)": lambda a, b: (
        b**2 * (np.exp(-(distances([0, a, 2], a) ** 2) / 2) + JITTER)
    ),
    "gp.exp_quad([[0, 1], [a, 0]], sd = 2, length = b, jitter = 0)": lambda a, b: (
        4 * np.exp(-(distances([[0, 1], [a, 0]], b) ** 2) / 2)
    ),
    "gp.matern32([0, a, 2], b, a)": lambda a, b: (
        b**2 * (matern(1.5, distances([0, a, 2], a)) + JITTER)
    ),
    "gp.matern52([[0, 1], [a, 0], [a, 0]], b, a)": lambda a, b: (
        b**2 * (matern(2.5, distances([[0, 1], [a, 0], [a, 0]], a)) + JITTER)
    ),
    "gp.periodic([0, a, 2], 3, a, period = b)": lambda a, b: (
        9 * (np.exp((np.cos(2 * np.pi * distances([0, a, 2], b)) - 1) / a**2) + JITTER)
    ),
}


@pytest.mark.parametrize("expression", ARRAY)
def test_array_functions(expression):
    truth, point = ARRAY[expression], {"a": 0.6, "b": 1.7}
    expected = np.asarray(truth(**point))
    assert_allclose(evaluate(expression, "import gp", **point)[0], expected, rtol=1e-12)
    weights = np.random.default_rng(1).normal(size=expected.shape)
    total = f"{'sum' if expected.ndim else ''}({weights.tolist()} * {expression})"
    slopes = differentiate(total, list(point), "import gp", **point)[1]
    for name, at in point.items():
        before, after = (np.asarray(truth(**{**point, name: at + s})) for s in (-1e-6, 1e-6))
        assert_allclose(
            slopes[name], np.sum(weights * (after - before)) / 2e-6, rtol=1e-6, atol=1e-8
        )


def test_indices_and_whole_numbers_keep_their_types():
    before = 'dim Sky = ["dry", "wet"]'
    assert evaluate('argmax(["dry": a, "wet": 1]) == "wet"', before, a=[0.0, 2.0]).tolist() == [
        1,
        0,
    ]
    assert evaluate("[10, 20, 30, 40][cumsum([1, k])[1]]", k=[0, 2]).tolist() == [20, 40]


def sources():
    files = resources.files("ppl.stdlib").iterdir()
    return {file.name: file.read_text("utf-8") for file in files if file.name.endswith(".ppl")}


NETWORK = """import nn
dim H = 1
let table = [[1.0, -2.0], [0.5, 4.0]]
let w = [[0.1, 0.2], [-0.3, 0.1], [0.5, -0.2], [0.2, 0.3]]
let u = [[0.4], [-0.1], [0.3], [0.2]]
let bias = [0.1, 0.2, -0.3, 0.4]
let xs = nn.embed(table, [1, 0])
let layer = nn.relu(nn.dense(nn.bag(table, [1, 0, 0]), w, bias))
let (one, _m1) = nn.lstm_step(nn.lstm_start(H), xs[0], w, u, bias)
let (two, _m2) = nn.lstm(nn.lstm_start(H), xs, w, u, bias)
"""


def test_the_layers_of_networks():
    table, bias = np.array([[1, -2], [0.5, 4]]), np.array([0.1, 0.2, -0.3, 0.4])
    w = np.array([[0.1, 0.2], [-0.3, 0.1], [0.5, -0.2], [0.2, 0.3]])
    found = draws(NETWORK, count=1, query=["layer", "one", "two"])
    assert_allclose(found["layer"][0], np.maximum(w @ table[[1, 0, 0]].mean(axis=0) + bias, 0))
    output = memory = 0.0
    for name, x in (("one", table[1]), ("two", table[0])):
        z = w @ x + np.array([0.4, -0.1, 0.3, 0.2]) * output + bias
        memory = special.expit(z[1]) * memory + special.expit(z[0]) * np.tanh(z[2])
        output = special.expit(z[3]) * np.tanh(memory)
        assert_allclose(found[name][0], [output])


def test_every_function_has_a_case():
    public = re.findall(r"^fn ([^_]\w*)", "\n".join(sources().values()), re.MULTILINE)
    own = {call.partition("(")[0].removeprefix("gp.") for call in SCALAR | ARRAY}
    assert set(public) == own | set(re.findall(r"\bnn\.(\w+)", NETWORK))


def test_every_public_name_has_a_comment():
    for text in sources().values():
        assert not re.findall(r"^(?!#).*\n(?:fn|dist) ([^_]\w*)", text, re.MULTILINE)
