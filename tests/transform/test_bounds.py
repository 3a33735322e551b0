"""Inferred ranges hold the values that expressions really take."""

import random

import numpy as np
import pytest
from support.interpreter import interpret

from ppl import ir
from ppl.analysis.bounds import Bounds

UNARY = ["neg", "abs", "square", "sqrt", "exp", "expm1", "log", "log1p", "sigmoid", "softplus"]
BINARY = ["add", "sub", "mul", "div", "min", "max", "times", "pow"]
CONSTANTS = [0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 1e-20, 1e150, 1e300]
SAMPLES = [0.0, 0.3, -0.3, 1.0, -1.0, 7.0, -7.0, 60.0, -60.0, 900.0, -900.0]
X, Y = ir.input_("x", ir.REAL), ir.input_("y", ir.REAL)


def expression(rng, depth, leaves=(X, Y)):
    if not depth:
        return rng.choice(leaves) if rng.random() < 0.6 else ir.const(rng.choice(CONSTANTS))

    def part(*more):
        return expression(rng, rng.randrange(depth), (*leaves, *more))

    match rng.choice(["unary"] * 5 + ["binary"] * 5 + ["select", "special", "reduce"]):
        case "unary":
            return ir.apply(rng.choice(UNARY), part())
        case "binary":
            return ir.apply(rng.choice(BINARY), part(), part())
        case "select":
            return ir.select(ir.lt(X, Y), part(), part())
        case "special":
            return ir.special(rng.choice(["sin", "tanh", "erfc", "log_normal_cdf"]), part())
    k = ir.fresh_index(ir.convert(ir.lt(X, 0), ir.INT) if rng.random() < 0.3 else 3)
    listed = ir.get(ir.constants([ir.const(rng.choice(CONSTANTS)) for _ in range(3)]), k)
    return ir.reduce(rng.choice(["add", "mul", "min", "max"]), k, part(ir.real(k), listed))


def test_sampled_values_lie_in_range():
    rng, bounds, wrong, finite = random.Random(0), Bounds(), [], 0
    nodes = [expression(rng, 5) for _ in range(2500)]
    for _ in range(12):
        inputs = {"x": rng.choice(SAMPLES), "y": rng.choice(SAMPLES)}
        for node, value in zip(
            nodes, interpret(ir.Program((), tuple(nodes)), inputs)[1], strict=True
        ):
            low, high = bounds(node).closed
            finite += low > -np.inf
            # Rounding may differ, and a division by zero has no certain sign.
            slack = 1e-12 * abs(value) + 1e-290
            if np.isfinite(value) and not low - slack <= value <= high + slack:
                wrong.append((node, inputs, value, low, high))
    assert not wrong
    assert finite > 10_000


@pytest.mark.parametrize(
    ("test", "decided"),
    [
        (ir.lt(0, ir.exp(X)), True),
        (ir.le(ir.exp(X), 0), False),
        (ir.lt(ir.neg(ir.exp(X)), 0), True),
        (ir.lt(0, ir.sqrt(ir.add(ir.square(Y), ir.mul(1e-200, ir.exp(X))))), True),
        (ir.lt(0, ir.div(ir.sigmoid(X), ir.exp(Y))), True),
        (ir.le(ir.sigmoid(X), 1), True),
        (ir.le(0, ir.square(X)), True),
        (ir.lt(0, ir.square(X)), None),
        # To be positive is not to be above any other number.
        (ir.lt(1e-310, ir.exp(X)), None),
        (ir.lt(1e-10, ir.mul(1e300, ir.exp(X))), None),
        (ir.lt(1e-200, ir.sqrt(ir.exp(X))), None),
        (ir.lt(-400, ir.log(ir.sqrt(ir.exp(X)))), None),
        (ir.le(ir.log1p(ir.mul(1e-20, ir.sigmoid(X))), 0), None),
    ],
)
def test_comparisons(test, decided):
    assert Bounds().decide(test) is decided
