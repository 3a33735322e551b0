"""Times `--by` on many small logistic regressions, as a whole command, and checks its intervals.

python benchmarks/groups.py [--groups 2000] [--rows 60] [--cluster local]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

MODEL = """data visits { x: real, z: real, y: bool }
a ~ Normal(0, 1)
b ~ Normal(0, 1)
c ~ Normal(0, 1)
for v in visits { v.y ~ Bernoulli(sigmoid(a + b * v.x + c * v.z)) }
"""


def generate(folder: Path, groups: int, rows: int) -> np.ndarray:
    """Gives each group's true coefficients, which are drawn from the prior."""
    rng = np.random.default_rng(1)
    truth, store = rng.normal(size=(groups, 3)), rng.permutation(groups * rows) % groups
    x, z = rng.normal(size=(2, len(store)))
    a, b, c = truth[store].T
    y = rng.logistic(size=len(store)) < a + b * x + c * z
    pl.DataFrame({"store": store, "x": x, "z": z, "y": y}).write_csv(folder / "visits.csv")
    (folder / "model.ppl").write_text(MODEL)
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--groups", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--cluster")
    options = parser.parse_args()
    command = [sys.executable, "-m", "ppl", "model.ppl", "--data", "visits.csv", "--by", "store"]
    command += ["--seed", "1", "--json", *["--cluster", options.cluster] * bool(options.cluster)]
    with tempfile.TemporaryDirectory() as folder:
        truth = generate(Path(folder), options.groups, options.rows)
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - started
    usage, results = resource.getrusage(resource.RUSAGE_CHILDREN), json.loads(done.stdout)["groups"]
    covered = [
        result["variables"][name]["q5"] < value < result["variables"][name]["q95"]
        for label, result in results.items()
        for name, value in zip("abc", truth[int(label)], strict=True)
    ]
    trusted = sum(result["diagnostics"]["ok"] for result in results.values())
    print(f"{len(results):,} groups of {options.rows} rows, {trusted:,} trusted")
    print(f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, ", end="")
    print(f"{usage.ru_maxrss / 1024:.0f} MB in the largest process")
    print(f"90% intervals hold {np.mean(covered):.1%} of the true values")


if __name__ == "__main__":
    main()
