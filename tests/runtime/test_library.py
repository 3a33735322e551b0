import os
import subprocess
import sys

import numpy as np
import pytest

from ppl.diagnostics import CompilerBug
from ppl.native import library

EXAMPLE = """
import math
from ppl.runtime.jit import kernel, summing_kernel

@summing_kernel
def total(values, count):
    result = 0.0
    for i in range(count):
        result += values[i]
    return result

@kernel
def log_mean(values, count):
    return math.log(total(values, count) / count)

def fill(out, count, value):
    for i in range(count):
        out[i] = value

EXPORTS = {
    "total": (total, "f8(f8*,i8)"),
    "log_mean": (log_mean, "f8(f8*, i8)"),
    "fill": (fill, "void(i8*,i8,u8)"),
}
"""


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    (tmp_path / "jit.py").write_text((library.RUNTIME / "jit.py").read_text())
    monkeypatch.setattr(library, "RUNTIME", tmp_path)
    monkeypatch.setattr(library, "_loaded", {})
    monkeypatch.setenv("PPLC_CACHE", str(tmp_path / "cache"))
    return tmp_path


def test_a_library_is_built_once_and_then_loads_without_numba(runtime, capsys):
    (runtime / "example.py").write_text(EXAMPLE)
    example = library.load_library("example")
    assert "Building" in capsys.readouterr().err
    assert library.load_library("example") is example
    assert example.symbols["pplc_example_fill"] == example.address("fill")

    values = np.arange(1.0, 100.0)
    assert example.function("log_mean")(values, 99) == pytest.approx(np.log(50))
    assert np.isnan(example.function("log_mean")(values.ctypes.data, 0))
    out = np.zeros(3, np.int64)
    example.function("fill")(out, 2, 7)
    assert out.tolist() == [7, 7, 0]
    with pytest.raises(Exception, match="contiguous array of f8"):
        example.function("total")(values[::2], 3)

    script = f"""
import pathlib, sys
from ppl.native import library
library.RUNTIME = pathlib.Path({str(runtime)!r})
assert library.load_library("example").function("total")(None, 0) == 0
assert "numba" not in sys.modules
"""
    again = subprocess.run([sys.executable, "-c", script], capture_output=True, env=os.environ)
    assert (again.returncode, again.stderr) == (0, b"")


def test_a_kernel_that_needs_python_is_refused_and_not_cached(runtime):
    (runtime / "raising.py").write_text(
        "def f(x):\n    assert x > 0\n    return x\nEXPORTS = {'f': (f, 'f8(f8)')}\n"
    )
    with pytest.raises(CompilerBug, match="neither raise nor allocate"):
        library.load_library("raising")
    assert not list((runtime / "cache").iterdir())


def test_the_key_follows_imports(runtime):
    files = {
        "top": "from ppl.runtime import (\n    left,\n    right,\n)\n",
        "left": "from ppl.runtime.deep import f\n",
        "right": "import ppl.runtime.top\n",
        "deep": "f = 1\n",
        "unused": "g = 2\n",
    }
    for name, text in files.items():
        (runtime / f"{name}.py").write_text(text)
    assert set(library._sources("top")) == set(files.values()) - {files["unused"]}
