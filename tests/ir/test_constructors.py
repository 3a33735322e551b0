"""Folding and the constructors' identities leave every value as it was."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.interpreter import SCALARS, interpret

from ppl import ir
from ppl.ir.primitives import PRIMITIVES

REALS = [0.0, 1.0, -1.0, 2.0, 0.5, -0.5, -2.5, 3.0, -3.0, 7.0, math.inf, -math.inf, math.nan]
VALUES = {ir.REAL: REALS, ir.INT: [0, 1, -1, 2, -3, 5], ir.BOOL: [False, True]}
UNARY = ["neg", "abs", "square", "sqrt", "exp", "expm1", "log", "log1p", "sigmoid", "softplus"]
UNARY += ["floor", "ceil", "round"]
BINARY = ["add", "sub", "mul", "min", "max", "div", "times", "logaddexp", "pow"]
FORMS = {
    ir.REAL: [(op, [ir.REAL] * (1 + (op in BINARY))) for op in UNARY + BINARY + BINARY[:5]],
    ir.INT: [(op, [ir.INT] * 2) for op in (*BINARY[:5], "floordiv", "mod")]
    + [(op, [ir.INT]) for op in UNARY[:2]],
    ir.BOOL: [(op, [t, t]) for op in ("lt", "le", "eq", "ne") for t in (ir.INT, ir.REAL)]
    + [("not", [ir.BOOL]), ("and", [ir.BOOL] * 2), ("or", [ir.BOOL] * 2)] * 4,
}


class Unspecified(Exception):
    """The sign of a zero is not kept, and a power of -inf may be taken as a root."""


def expression(rng, type, depth, inputs):
    """A node, and the value that its text has when nothing is simplified."""
    if not depth or rng.random() < 0.15:
        key = rng.choice([f"{type.value}0", f"{type.value}1", None])
        value = (
            inputs.setdefault(key, rng.choice(VALUES[type])) if key else rng.choice(VALUES[type])
        )
        return (ir.input_(key, type) if key else ir.const(value)), value
    if rng.random() < 0.15:
        (c, test), (a, x), (b, y) = (
            expression(rng, t, depth - 1, inputs) for t in (ir.BOOL, type, type)
        )
        return ir.select(c, a, b), x if test else y
    if rng.random() < 0.1:
        node, value = expression(rng, rng.choice([ir.INT, ir.BOOL]), depth - 1, inputs)
        return ir.convert(node, type), {ir.REAL: float, ir.INT: int, ir.BOOL: bool}[type](value)
    op, types = rng.choice(FORMS[type])
    nodes, values = zip(*[expression(rng, t, depth - 1, inputs) for t in types], strict=True)
    if (op == "div" and values[1] == 0) or (op == "pow" and values[0] == 0 and values[1] < 0):
        raise Unspecified
    if op == "pow" and values[0] == -math.inf and abs(values[1]) == 0.5:
        raise Unspecified
    values = [np.float64(v) if t is ir.REAL else v for v, t in zip(values, types, strict=True)]
    return ir.apply(op, *nodes), SCALARS[op](*values)


@np.errstate(all="ignore")
def test_random_expressions_keep_their_values():
    rng, tried = random.Random(0), 0
    for _ in range(6000):
        inputs = {}
        try:
            node, expected = expression(rng, rng.choice(list(FORMS)), 3, inputs)
        except Unspecified:
            continue
        _, (got,) = interpret(ir.Program((), (node,)), inputs)
        assert float(got) == pytest.approx(float(expected), rel=1e-13, nan_ok=True), inputs
        tried += 1
    assert tried > 5000


@pytest.mark.parametrize("op", UNARY + BINARY)
@np.errstate(all="ignore")
def test_every_mixture_of_constants_and_variables(op):
    count = 1 + (op in BINARY)
    for values in itertools.product([*REALS, 800.0, -800.0, 1e-200], repeat=count):
        if op == "pow" and values[0] == -math.inf and abs(values[1]) == 0.5:
            continue
        expected = SCALARS[op](*np.array(values))
        for known in itertools.product([False, True], repeat=count):
            args = [
                ir.const(values[k]) if known[k] else ir.input_(k, ir.REAL) for k in range(count)
            ]
            got, _ = interpret(ir.Program((), (), ir.apply(op, *args)), values)
            assert got == pytest.approx(expected, rel=1e-14, abs=0, nan_ok=True), (values, known)


def test_ints_past_64_bits_are_not_folded_into_constants():
    assert ir.const(2**63).type is ir.REAL
    assert ir.mul(2**62, 4).op == "mul"
    assert ir.apply("floordiv", 1, 0).op == "floordiv"


def test_the_interpreter_knows_every_primitive():
    assert SCALARS.keys() == PRIMITIVES.keys()


def test_equal_loops_are_one_node():
    x = ir.input_("x", ir.REAL, [ir.const(4)])
    i, j = ir.fresh_index(4), ir.fresh_index(4)
    assert ir.reduce("add", i, ir.get(x, i)) is ir.reduce("add", j, ir.get(x, j))


def test_substitution_captures_no_index():
    i, j = ir.fresh_index(3), ir.fresh_index(3)
    inner = ir.reduce("add", j, ir.mul(ir.add(i, 1), ir.mul(j, j)))
    bound = inner.args[0]
    total = ir.reduce("add", bound, ir.substitute(inner, {i: bound}))
    assert interpret(ir.Program((), (total,)), {})[1] == [(1 + 2 + 3) * (0 + 1 + 4)]


def linear_form(coefficients, atoms):
    return ir.total(
        ir.mul(c, atom) for c, atom in zip(coefficients, [ir.ONE, *atoms], strict=False)
    )


SMALL = st.lists(st.sampled_from([0, 0, 0, 1, 1, -1, 2]), min_size=6, max_size=6)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(SMALL, SMALL, st.integers(-1, 1), st.integers(0, 2))
def test_in_range_never_claims_too_much(position, size, offset, spare):
    n, p = ir.input_("n", ir.INT), ir.input_("p", ir.INT)
    i = ir.fresh_index(ir.add(n, offset))
    j = ir.fresh_index(ir.add(i, 1))
    at = linear_form(position, [n, i, j, ir.clamp(p, n), ir.clamp(p, ir.const(3))])
    # Sizes just large enough are the ones that put the proof to the test.
    tight = ir.add(ir.mul(sum(position[1:5]), n), spare + position[0] + 2 * position[5])
    for limit in (linear_form(size[:3], [n, i]), tight, ir.maximum(tight, p)):
        if ir.in_range(at, limit):
            holds = ir.reduce_over("and", [i, j], ir.and_(ir.le(0, at), ir.lt(at, limit)))
            for values in itertools.product(range(4), (-2, 0, 1, 9)):
                assert interpret(ir.Program((), (holds,)), dict(zip("np", values, strict=True)))[1][
                    0
                ]


def test_in_range_proves_the_usual_cases():
    n = ir.input_("n", ir.INT)
    t = ir.fresh_index(ir.sub(n, 1))
    assert ir.in_range(t, n) and ir.in_range(ir.add(t, 1), n)
    assert ir.in_range(ir.sub(ir.sub(n, 1), t), n)
    assert ir.in_range(ir.fresh_index(t), n)
    assert not ir.in_range(ir.sub(t, 1), n) and not ir.in_range(ir.add(t, 2), n)


def test_a_clamp_to_an_empty_range_proves_nothing():
    n, p = ir.input_("n", ir.INT), ir.input_("p", ir.INT)
    assert not ir.in_range(ir.sub(ir.sub(n, 1), ir.clamp(p, n)), n)
    assert ir.in_range(ir.sub(2, ir.clamp(p, ir.const(3))), ir.const(3))
