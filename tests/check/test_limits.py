"""Large models are checked, and those past a limit are refused."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from support.models import assert_values, errors

import ppl
from ppl.check import context


def test_a_long_sum():
    terms = " + ".join(f"{k} * x" for k in range(2000))
    bound = ppl.compile(f"x ~ Flat()\nfactor {terms}").bind()
    assert bound.log_density_gradient([1.0])[0] == sum(range(2000))


def test_many_else_ifs():
    arms = " else ".join(f"if r.n == {k} {{ {k * k} }}" for k in range(300))
    source = f"data rows {{ n: int }}\nlet y = [{arms} else {{ -1 }} for r in rows]"
    assert_values(source, {"n": [0, 17, 299, 300]}, {"y": [0, 289, 299**2, -1]})


def test_many_twin_draws():
    arms = " else ".join(f"if n == {k} {{ x ~ Normal({k}, 1) }}" for k in range(300))
    bound = ppl.compile(f"data n: int = 250\n{arms} else {{ x ~ Flat() }}\nfactor x").bind()
    assert bound.log_density_gradient([252.0])[1] == pytest.approx([-1])


def test_a_large_network():
    labels = ['"a"', '"b"', '"c"']
    lines = [f"dim Gene = [{', '.join(labels)}]"]
    lines += [f"g{k} ~ Categorical(fill(1, Gene))" for k in range(145)]
    rng = np.random.default_rng(0)
    for k in range(145, 441):
        lines.append("g{} ~ Categorical(match (g{}, g{}) {{".format(k, *rng.choice(k, 2, False)))
        for x, y in itertools.product(labels, repeat=2):
            weights = zip(labels, rng.dirichlet([1, 1, 1]), strict=True)
            lines.append(f"({x}, {y}) => [{', '.join(f'{s}: {w:.3f}' for s, w in weights)}]")
        lines.append("})")
    assert ppl.compile("\n".join(lines)).warnings == ()


def test_a_wide_match():
    names, blanks = [f"c{k}" for k in range(60)], "_, " * 59
    source = "".join(f"{name} ~ Bernoulli(0.5)\n" for name in names)
    source += f"let x = match ({', '.join(names)}) {{ ({blanks}true) => 1, ({blanks}false) => 0 }}"
    assert ppl.compile(source).warnings == ()


def test_the_deepest_recursion():
    source = "fn f(n) { if n == 0 { 0 } else { 1 + f(n - 1) } }"
    assert_values(source, None, {"f(99)": 99})
    assert_values(source, None, {"f(100)": 100})


def test_a_model_that_doubles_with_each_function(monkeypatch):
    monkeypatch.setattr(context, "MAX_STEPS", 10_000)
    lines = [f"fn f{k}(x) {{ f{k + 1}(x) + f{k + 1}(x) }}" for k in range(60)]
    source = "\n".join([*lines, "fn f60(x) { x }", "let y = f0(1)"])
    assert [found.code for found in errors(lambda: ppl.compile(source))] == ["E0217"]


def test_a_tuple_that_doubles_with_each_line():
    lines = ["let t0 = 1", *(f"let t{k + 1} = (t{k}, t{k})" for k in range(60))]
    assert [found.code for found in errors(lambda: ppl.compile("\n".join(lines)))] == ["E0217"]


def test_an_element_beyond_any_array():
    assert [e.code for e in errors(lambda: ppl.compile(f"let x[{2**63 - 1}] = 1"))] == ["E0210"]


def test_the_errors_shown_are_limited():
    source = "\n".join(f"let x{k} = nothing" for k in range(3000))
    assert len(errors(lambda: ppl.compile(source))) == context.MAX_ERRORS


def test_a_long_chain_of_imports(tmp_path):
    for k in range(60):
        (tmp_path / f"m{k}.ppl").write_text(f'import "m{k + 1}.ppl"')
    assert [found.code for found in errors(lambda: ppl.load(tmp_path / "m0.ppl"))] == ["E0217"]


def test_checking_loads_neither_numpy_nor_llvm(tmp_path):
    (tmp_path / "m.ppl").write_text("import gp\nf ~ MvNormal([0, 0], gp.exp_quad([0, 1], 1, 1))")
    script = (
        "import sys, ppl; ppl.load('m.ppl')\n"
        "print([name for name in ('numpy', 'llvmlite', 'numba', 'polars') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.strip() == "[]"
