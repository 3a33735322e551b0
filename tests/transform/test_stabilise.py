"""Stabilised forms far out in the tails, against mpmath, and unchanged at special values."""

import itertools

import numpy as np
import pytest
from support.evaluate import differentiate, evaluate
from support.exact import mp
from support.interpreter import interpret

import ppl
from ppl import ir
from ppl.transform.stabilise import stabilise

XS = [-800.0, -40.0, -1.5, 0.0, 0.3, 40.0, 800.0]
BEFORE = "fn chance(x) { return sigmoid(x) }"


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def yes(x):
    return mp.log(sigmoid(x))


def no(x):
    return yes(-x)


def mixture(x):
    return mp.log(0.25 * mp.exp(-(x**2)) + 0.75 * mp.exp(-((x - 1) ** 2)))


FORMS = {
    "logpdf(Bernoulli(sigmoid(x)), true)": yes,
    "logpdf(Bernoulli(sigmoid(x)), false)": no,
    "logpdf(Bernoulli(sigmoid(x)), x < 0.1)": lambda x: yes(x) if x < 0.1 else no(x),
    "logpdf(Bernoulli(1 - sigmoid(x)), true)": no,
    "logpdf(Bernoulli(chance(x)), false)": no,
    "logpdf(Bernoulli(if x > 1 { sigmoid(x) } else { sigmoid(-x) }), false)": (
        lambda x: no(x) if x > 1 else yes(x)
    ),
    "logpdf(Bernoulli(if x > -1 { sigmoid(x) } else { 0.25 }), false)": (
        lambda x: no(x) if x > -1 else mp.log(0.75)
    ),
    "logpdf(if x > 1 { Bernoulli(sigmoid(x)) } else { Bernoulli(sigmoid(-x)) }, false)": (
        lambda x: no(x) if x > 1 else yes(x)
    ),
    "logpdf(Bernoulli(1 / (1 + exp(-x))), true)": yes,
    "logpdf(Bernoulli(1 / (exp(-x) + 1)), false)": no,
    "logpdf(Bernoulli(exp(x) / (1 + exp(x))), false)": no,
    "logpdf(Bernoulli(sigmoid(x) * sigmoid(2 * x)), true)": lambda x: yes(x) + yes(2 * x),
    "logpdf(Bernoulli(0.5 * sigmoid(x)), true)": lambda x: yes(x) - mp.log(2),
    "logpdf(Binomial(5, sigmoid(x)), 2)": lambda x: mp.log(10) + 2 * yes(x) + 3 * no(x),
    "logpdf(Binomial(5, sigmoid(x)), 0)": lambda x: 5 * no(x),
    "logpdf(Binomial(5, sigmoid(x)), 5)": lambda x: 5 * yes(x),
    "logpdf(Poisson(exp(x)), 3)": lambda x: 3 * x - mp.exp(x) - mp.log(6),
    "logpdf(Poisson(exp(x)), 0)": lambda x: -mp.exp(x),
    "logpdf(Poisson(2.5 * exp(x)), 1)": lambda x: x + mp.log(2.5) - 2.5 * mp.exp(x),
    "logpdf(Categorical(softmax([x, 0])), 1)": no,
    "logpdf(Categorical(softmax([x, 0, -x])), 0)": lambda x: x - mp.log(1 + 2 * mp.cosh(x)),
    "logpdf(Categorical(softmax([k * x for k in 0..12])), 1)": (
        lambda x: x - mp.log(mp.fsum(mp.exp(k * x) for k in range(12)))
    ),
    "log(0.25 * exp(-x^2) + 0.75 * exp(-(x - 1)^2))": mixture,
    "log(sum([0.25, 0.75][k] * exp(-(x - k)^2) for k in 0..2))": mixture,
    "log(sigmoid(x) * exp(-x^2) + (1 - sigmoid(x)) * exp(-2 * x^2))": (
        lambda x: mp.log(sigmoid(x) * mp.exp(-(x**2)) + sigmoid(-x) * mp.exp(-2 * x**2))
    ),
    "log(exp(x) + exp(2 * x))": lambda x: x - no(x),
    "log(exp(x) + exp(x) + exp(-x))": lambda x: mp.log(2 * mp.exp(x) + mp.exp(-x)),
    "log(1 + exp(x) + exp(-x))": lambda x: mp.log(1 + 2 * mp.cosh(x)),
    "log(1 + exp(x))": lambda x: -no(x),
    "log1p(exp(x))": lambda x: -no(x),
    "log(sqrt(exp(x)))": lambda x: x / 2,
    "log(sigmoid(x)^2)": lambda x: 2 * yes(x),
    "log(sigmoid(x)^2.5)": lambda x: 2.5 * yes(x),
    "log(sigmoid(x)^3)": lambda x: 3 * yes(x),
    "log(prod(sigmoid(k * x) for k in 1..3))": lambda x: yes(x) + yes(2 * x),
    "log(3 / exp(x))": lambda x: mp.log(3) - x,
    "logit(sigmoid(x))": lambda x: x,
}


def truths(formula, xs):
    with mp.workdps(60):
        return np.array([[formula(mp.mpf(x)), mp.diff(formula, x)] for x in xs], float).T


@pytest.mark.parametrize("expression", FORMS)
def test_far_tails(expression):
    # exp(800) is past the largest double, and so is the log density that holds it.
    xs = XS[:-1] if "Poisson" in expression else XS
    values, slopes = truths(FORMS[expression], xs)
    close = {"rel": 1e-13, "abs": 1e-14}
    assert evaluate(expression, BEFORE, x=xs) == pytest.approx(values, **close)
    sampled, found = differentiate(expression, ["x"], BEFORE, x=xs)
    assert sampled == pytest.approx(values, **close)
    assert found["x"] == pytest.approx(slopes, **close)


@pytest.mark.parametrize(
    "statements",
    [
        "for r in rows { let p = sigmoid(a * r.x); r.y ~ Bernoulli(p) }",
        "for r in rows { let p[r] = sigmoid(a * r.x) }\nfor r in rows { r.y ~ Bernoulli(p[r]) }",
        "let p = sigmoid(a * rows.x)\nrows.y ~ Bernoulli(p)",
        """for r in rows {
          if r.x > 0 { let p[r] = sigmoid(a * r.x) } else { let p[r] = 1 - sigmoid(-a * r.x) }
          r.y ~ Bernoulli(p[r])
        }""",
        "fn coin(x) { return Bernoulli(sigmoid(x)) }\nfor r in rows { r.y ~ coin(a * r.x) }",
        "for r in rows { observe r.y * 1 ~ Binomial(1, sigmoid(a * r.x)) }",
        """for r in rows { let p[r] = softmax([0, a * r.x]) }
        for r in rows { observe r.y * 1 ~ Categorical(p[r]) }""",
    ],
)
def test_through_definitions(statements):
    data = {"x": [1.0, -1.0, 1.0, -1.0], "y": [True, True, False, False]}
    bound = ppl.compile("data rows { x: real, y: bool }\na ~ Flat()\n" + statements).bind(data)
    for a in (-800, 800):
        value, gradient = bound.log_density_gradient([a])
        assert [value, *gradient] == pytest.approx([-1600, -2 * np.sign(a)], rel=1e-14)


def test_small_differences_keep_their_digits():
    x = np.array([1e-300, 1e-12, -1e-12])
    for expression in ("exp(x) - 1", "-(1 - exp(x))", "log(1 + x)", "-log(1 - x)"):
        assert evaluate(expression, x=x) == pytest.approx(x, rel=1e-11, abs=0)
    tiny = evaluate("log1p(-exp(x))", x=[-1e-200, -100.0])
    assert tiny == pytest.approx([np.log(1e-200), -np.exp(-100)], rel=1e-14, abs=0)


def rewritten_forms():
    x, y = ir.input_("x", ir.REAL), ir.input_("y", ir.REAL)
    k = ir.fresh_index(2)
    each, exp, sigmoid = ir.select(ir.eq(k, 0), x, y), ir.exp, ir.sigmoid
    inner = [
        *(exp(x), sigmoid(x), ir.sqrt(exp(x)), ir.square(sigmoid(x)), ir.add(x, 1), ir.sub(1, x)),
        *(ir.mul(exp(x), y), ir.div(exp(x), y), ir.div(y, exp(x)), ir.mul(sigmoid(x), ir.abs_(y))),
        *(ir.apply("pow", ir.abs_(x), y), ir.apply("pow", exp(x), y), ir.add(exp(x), exp(y))),
        ir.add(ir.mul(ir.square(y), exp(ir.neg(x))), exp(ir.neg(y))),
        ir.select(ir.lt(x, y), sigmoid(x), sigmoid(y)),
        ir.select(ir.lt(x, y), exp(x), y),
        ir.reduce("mul", k, ir.abs_(each)),
        ir.reduce("add", k, exp(ir.neg(each))),
        *(ir.sub(1, exp(x)), ir.sub(1, sigmoid(x)), ir.div(1, ir.add(exp(x), 1))),
    ]
    return [form for p in inner for form in (ir.log(p), ir.log(ir.sub(1, p)), ir.log1p(p))]


def test_rewrites_keep_special_values():
    """NaN and -inf both rule a point out, so one may stand for the other. A NaN may turn into a
    limit only where an argument is not finite, and 1^y is left open for such a y."""
    values = [0.0, 1.0, -1.0, 0.4, -2.5, np.inf, -np.inf, np.nan]
    program = ir.Program((), tuple(rewritten_forms()))
    stable, wrong = stabilise(program), []
    assert sum(a is not b for a, b in zip(program.outputs, stable.outputs, strict=True)) > 40
    for x, y in itertools.product(values, repeat=2):
        plain, new = (np.array(interpret(p, {"x": x, "y": y})[1]) for p in (program, stable))
        if abs(x) in (0, 1) and not np.isfinite(y):
            continue
        matters = ~np.isnan(plain) | np.isfinite([x, y]).all()
        plain, new = (np.where(np.isnan(v), -np.inf, v) for v in (plain, new))
        differs = ~np.isclose(new, plain, rtol=1e-12, atol=1e-15)
        wrong += [(k, x, y, plain[k], new[k]) for k in np.flatnonzero(differs & matters)]
    assert not wrong
