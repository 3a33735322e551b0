"""Code for other processors, and what kernels leave behind."""

import ctypes
import gc
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from support.programs_checks import compiling, cutting

import ppl
from ppl.backend import kernel

# It calls no routine of the runtime, which would have to be built for that processor too.
MODEL = """
dim Group
data rows { g: Group, x: real, y: bool }
s ~ HalfNormal(1)
p ~ Uniform(-1, 2)
a[Group] ~ Normal(0, s)
for r in rows {
  r.y ~ Bernoulli(sigmoid(a[r.g] + p * r.x))
  factor min(expm1(p * r.x), log1p(s * r.x^2)) + floor(p * r.x) // 3 + round(s * r.x) * ceil(p)
}
factor max(a) + logsumexp(a) + prod(a)
"""


def rows(count):
    rng = np.random.default_rng(0)
    groups = rng.choice(list("abcde"), count)
    return {"g": groups, "x": rng.normal(size=count), "y": rng.random(count) < 0.5}


def density_and_gradient():
    bound = ppl.compile(MODEL).bind(rows(37))
    value, gradient = bound.log_density_gradient(np.linspace(-1, 1.3, bound.dimension))
    return [value, *gradient]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
def test_a_processor_without_avx_gives_the_same_values():
    script = f"""
import json, sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1])]!r}
import test_portability, test_transcendental as t
from ppl.native import machine
errors = {{}}
for name in t.ULPS:
    x = t.arguments(name, 400)
    errors[name] = t.ulps(name, x, t.natively(getattr(t.ir, name), x, lanes=2)) / t.ULPS[name]
print(json.dumps([machine.lanes(), test_portability.density_and_gradient(), errors]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PPLC_CPU": "x86-64"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    lanes, values, errors = json.loads(done.stdout)
    assert lanes == 2
    assert values == pytest.approx(density_and_gradient(), rel=1e-13)
    assert max(errors.values()) <= 1, errors


class MallocInfo(ctypes.Structure):
    _fields_ = [(f"field{k}", ctypes.c_size_t) for k in range(10)]


def allocated():
    """The bytes that glibc has handed out, from mappings and from the heap."""
    gc.collect()
    function = ctypes.CDLL(None).mallinfo2
    function.restype = MallocInfo
    info = function()
    return info.field4 + info.field7


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc")
@pytest.mark.parametrize("fitting", [False, True])
def test_repeated_runs_give_their_buffers_back(fitting):
    model = ppl.compile(
        """
        data n: int = 200000
        data y: real = 0.5
        a ~ Normal(0, 1)
        let _fixed[0] = 0.0
        let _moving[0] = a
        for t in 1..n {
          let _fixed[t] = 0.5 * _fixed[t - 1] + 1
          let _moving[t] = 0.5 * _moving[t - 1] + a * _fixed[t]
        }
        y ~ Normal(_moving[n - 1] * a, 3)
        """
    )
    buffer = 8 * 200_000

    def run():
        bound = model.bind()
        if fitting:
            bound.fit(method="metropolis", chains=2, warmup=5, draws=5, seed=1)
        else:
            bound.log_density_gradient([0.1])

    run()
    run()
    before = allocated()
    for _ in range(5):
        run()
    assert allocated() - before < buffer


EXAMPLES = Path(__file__).parents[2] / "examples"
MODELS = sorted([*EXAMPLES.glob("*/model.ppl"), *EXAMPLES.glob("recursion/*.ppl")])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_module_of_a_fit_compiles_for_aarch64(path, monkeypatch):
    texts, load = [], kernel._load_once
    monkeypatch.setattr(kernel, "_load_once", lambda *job: texts.append(job[0]) or load(*job))
    data = path.with_name("data")
    with compiling(lanes=2), cutting():
        bound = ppl.load(path).bind(data if data.exists() else None)
        bound.fit(seed=1, chains=1, warmup=5, draws=5)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=2)
    assert texts
    for text in texts:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = arm.triple, str(arm.target_data)
        assert int.from_bytes(arm.emit_object(module)[18:20], "little") == 183  # ELF's AArch64
