"""Each primitive on native code, against the interpreter's table and Python's own integers."""

import itertools

import numpy as np
import pytest
from support.interpreter import SCALARS
from support.programs_checks import WIDTHS, compiling
from support.programs_scalar import FULL_EFFORT, natively

from ppl import ir
from ppl.backend.kernel import Inputs, Kernel
from ppl.ir.primitives import PRIMITIVES

REALS = [0.0, 1.0, 0.5, 1.5, 2.5, 3.0, 1e-310, 40.0, 800.0, 1e200, np.inf, np.nan]
REALS += [-x for x in REALS]
INTS = [0, 1, -1, 2, -2, 7, -7, 12, 2**53 + 1, 2**63 - 1, -(2**63)]
BINARY = {"add", "sub", "mul", "div", "min", "max", "pow", "logaddexp", "times", "and", "or"}
BINARY |= {"lt", "le", "eq", "ne", "floordiv", "mod", "mix"}


def cases():
    for op in sorted(SCALARS.keys() - {"refined", "threshold"}):
        signature = PRIMITIVES[op].signature
        if signature in ("real", "number", "compare"):
            yield pytest.param(op, REALS, id=f"{op}-real")
        if signature in ("int", "number", "compare"):
            yield pytest.param(op, INTS, id=f"{op}-int")
        if signature == "logic":
            yield pytest.param(op, [False, True], id=op)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize(("op", "values"), list(cases()))
def test_primitive(op, values, lanes):
    rows = list(itertools.product(values, repeat=1 + (op in BINARY)))
    columns = list(np.array(rows).T.copy())
    if values is REALS:
        with np.errstate(all="ignore"):
            expected = [float(SCALARS[op](*row)) for row in np.array(rows)]
        got = natively(lambda *cells: ir.apply(op, *cells), *columns, lanes=lanes)
        np.testing.assert_allclose(got, expected, rtol=1e-15, atol=0)
    else:
        # A real could not hold all the digits, so the comparison is native too.
        expected = np.array([(int(SCALARS[op](*row)) + 2**63) % 2**64 - 2**63 for row in rows])

        def agrees(wanted, *cells):
            return ir.eq(ir.apply(op, *cells), wanted)

        assert natively(agrees, expected, *columns, lanes=lanes).all()


@pytest.mark.parametrize("lanes", WIDTHS)
def test_division_of_ints_is_pythons(lanes):
    a, b = np.random.default_rng(0).integers(-50, 50, (2, 1001))
    b[b == 0] = -1
    for op, expected in (("floordiv", a // b), ("mod", a % b)):
        got = natively(lambda a, b, op=op: ir.apply(op, a, b), a, b, lanes=lanes)
        assert got.tolist() == expected.tolist()


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_real_saturates_as_it_becomes_an_int(lanes):
    x = np.array([2.9, -2.9, 1e300, -1e300, np.inf, np.nan])
    got = natively(lambda x: ir.convert(x, ir.INT), x, lanes=lanes)
    assert got.tolist() == [2, -2, 2.0**63, -(2.0**63), 2.0**63, 0]


def reduced(kind, values, lanes):
    size = ir.input_("size", ir.INT)
    x, k = ir.input_("x", ir.REAL, [size], "argument"), ir.fresh_index(size)
    program = ir.Program((x,), (), ir.reduce(kind, k, ir.get(x, k)))
    with compiling(lanes):
        return Kernel(program, Inputs({"size": np.array(len(values))}), FULL_EFFORT).run(values)[0]


@pytest.mark.parametrize("lanes", WIDTHS)
@pytest.mark.parametrize(
    ("kind", "truth"),
    [
        ("add", np.sum),
        ("mul", np.prod),
        ("min", lambda x: x.min(initial=np.inf)),
        ("max", lambda x: x.max(initial=-np.inf)),
        ("add_log", lambda x: np.log(x).sum()),
    ],
)
def test_reductions_of_any_length(kind, truth, lanes):
    for length in (0, 1, 7, 8, 9, 17, 100):
        x = np.random.default_rng(length).uniform(1, 2, length)
        assert reduced(kind, x, lanes) == pytest.approx(truth(x), rel=1e-13)
        if length:
            x[length // 2] = np.nan
            assert np.isnan(reduced(kind, x, lanes))


@pytest.mark.parametrize("lanes", WIDTHS)
@pytest.mark.parametrize("largest", [0.3, 99, 200])
def test_a_sum_of_logs_as_a_product_stays_in_range(largest, lanes):
    x = 10 ** np.random.default_rng(0).uniform(0, largest, 20_000)
    x[:1000] = 10.0**largest
    assert reduced("add_log", x, lanes) == pytest.approx(np.log(x).sum(), rel=1e-13)
