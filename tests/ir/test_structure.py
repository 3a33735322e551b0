"""The printer, the verifier, the tables of operations and the direction of imports."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.interpreter import interpret
from support.programs_checks import density_of

from ppl import ir
from ppl.backend.instructions import LIBRARY_CALLS, LOWERINGS
from ppl.ir.nodes import make
from ppl.ir.primitives import PRIMITIVES
from ppl.ir.printer import show
from ppl.ir.verifier import verify
from ppl.transform import simplify
from ppl.transform.derivatives import PULLBACKS
from ppl.transform.differentiate import gradient

GOLDEN = Path(__file__).parent / "golden"


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.ppl")), ids=lambda path: path.stem)
def test_printout(path):
    """The density and its gradient, before any tuning for speed. PPLC_UPDATE=1 rewrites them."""
    data = {"g": ["a", "b"], "y": [1.0, 2.0]} if path.stem == "gather" else None
    density = density_of(path.read_text(), data).space.log_density()
    program = density._replace(outputs=tuple(gradient(density.result, density.arguments)))
    assert verify(program) == []
    if os.environ.get("PPLC_UPDATE"):
        path.with_suffix(".ir").write_text(show(program) + "\n")
    assert show(program) + "\n" == path.with_suffix(".ir").read_text()


def broken_programs():
    three = ir.const(3)
    x, n, flag = ir.input_("x", ir.REAL), ir.input_("n", ir.INT), ir.input_("flag", ir.BOOL)
    v, m = ir.input_("v", ir.REAL, [three]), ir.input_("m", ir.REAL, [three, three])
    i, state = ir.fresh_index(3), ir.fresh_state()
    put = ir.put(x, [i])

    def filled(update):
        return ir.part(ir.recurrence(state, update, [(ir.REAL, [three])]), 0)

    return [
        ("free indices", ir.get(v, i)),
        ("not among the arguments", ir.input_("u", ir.REAL, role="argument")),
        ("size that is not an int", ir.input_("w", ir.REAL, [x])),
        ("mixes types", make("add", ir.REAL, (x, n))),
        ("takes an array", make("exp", ir.REAL, (v,))),
        ("wrong types", make("exp", ir.REAL, (n,))),
        ("wrong types", make("lt", ir.REAL, (x, x))),
        ("wrong types", make("and", ir.BOOL, (n, n))),
        ("wrong types", make("select", ir.REAL, (x, x, x))),
        ("wrong types", make("select", ir.REAL, (flag, x, n))),
        ("wrong types", make("select", ir.REAL, (flag, v, v))),
        ("wrong types", make("clamp", ir.INT, (x, three))),
        ("variable of the model", make("read", ir.REAL, (), "mu", varies=True)),
        ("one int for each axis", ir.get(m, ir.ZERO)),
        ("one int for each axis", ir.get(v, x)),
        ("an index and a scalar", make("reduce", ir.REAL, (i, v), "add")),
        ("wrong rank", make("routine", ir.REAL, (v,), "cholesky", (three, three))),
        ("wrong type or rank", ir.array(ir.INT, [three], ir.loop(i, put))),
        ("wrong type or rank", ir.array(ir.REAL, [three, three], ir.loop(i, put))),
        ("wrong type or rank", ir.array(ir.REAL, [three], ir.put(x, [x]))),
        ("no such array", ir.array(ir.REAL, [three], ir.loop(i, ir.put(x, [i], slot=1)))),
        ("misplaced for", ir.array(ir.REAL, [three], ir.loop(i, put, ir.UP))),
        ("misplaced put", filled(ir.loop(i, put, ir.UP))),
        ("misplaced for", filled(ir.loop(i, ir.step(state, put)))),
    ]


@pytest.mark.parametrize(("complaint", "output"), broken_programs())
def test_the_verifier_rejects(complaint, output):
    assert any(complaint in fault for fault in verify(ir.Program((), (output,))))


def test_the_verifier_wants_a_real_result():
    assert verify(ir.Program((), (), ir.ONE)) == ["the result is not a real scalar"]


def test_the_interpreter_refuses_an_index_out_of_range():
    v, k = ir.input_("v", ir.REAL, [ir.const(3)]), ir.input_("k", ir.INT)
    for position in (-1, 3):
        with pytest.raises(IndexError):
            interpret(ir.Program((), (), ir.get(v, k)), {"v": np.ones(3), "k": position})


def test_every_operation_on_reals_has_a_pullback():
    on_reals = {op for op, p in PRIMITIVES.items() if p.signature in ("real", "number")}
    others = {"select", "special", "convert", "frozen", "random", "from_ordinal"}
    assert PULLBACKS.keys() == on_reals | others


@pytest.mark.parametrize("op", sorted(PRIMITIVES.keys() - {*LOWERINGS, *LIBRARY_CALLS}))
def test_an_operation_without_a_lowering_is_rewritten_into_others(op):
    x, y = (ir.input_(key, ir.REAL, role="setting") for key in "xy")
    node = ir.apply(
        op, *{"logaddexp": [x, y], "refined": [x, y], "threshold": [ir.lt(x, y)]}.get(op, [x])
    )
    program = simplify.expand(simplify.choose_forms(ir.Program((), (), node), precise=False))
    assert {n.op for n in ir.postorder(program.roots)} <= {*LOWERINGS, "select", "const", "input"}


def test_every_lowering_is_of_an_operation():
    assert LOWERINGS.keys() - PRIMITIVES.keys() == {"clamp", "from_ordinal"}
