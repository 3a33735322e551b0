"""A small sample of each campaign of benchmarks/trials/fuzz.py, under its caps and guard pages."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.excesses import CASES

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("trial", "count", "outcome"),
    [
        ("network", 150, "import"),
        ("question", 25, "fit"),
        ("text", 60, "check"),
        ("density", 8, "extreme points"),
        ("workflow", 3, "fit"),
        ("sweeps", 2, "fit"),
        ("limit", len(CASES), "refused"),
    ],
)
def test_no_fault(trial, count, outcome):
    command = [sys.executable, ROOT / "benchmarks/trials/fuzz.py", trial, str(count)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    counts = dict(part.split(": ") for part in done.stdout.strip().split(", "))
    assert int(counts["trials"]) == count
    assert int(counts[outcome]) > 0


@pytest.mark.parametrize(("at_end", "offset"), [(True, 14), (False, -1)])
def test_the_guard_pages_catch_generated_code_that_strays(at_end, offset):
    script = f"""
import numpy as np
from support import guard_pages
from ppl import ir
from ppl.backend.kernel import Effort, Inputs, Kernel

guard_pages.install()
guard_pages.place(at_end={at_end})
k, size = ir.fresh_index(3), ir.const(3)
total = ir.reduce("add", k, ir.get(ir.input_("x", ir.REAL, [size]), ir.add(k, {offset})))
print("built", flush=True)
Kernel(ir.Program((), (total,)), Inputs({{"x": np.ones(3)}}), Effort(False, False))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", capture_output=True)
    assert (done.stdout.strip(), done.returncode) == (b"built", -signal.SIGSEGV), done.stderr
