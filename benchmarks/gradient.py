"""Time the value and gradient of `wells`: pplc's native code against a plain Numba loop."""

import argparse
import ctypes
import math
import time
from pathlib import Path

import numba
import numpy as np
import polars as pl

import ppl

CALLS, ROUNDS = 2000, 15
PRIOR_SD = np.array([5, 2.5, 2.5, 2.5, 2.5])
POINT = np.array([-0.1, -0.6, 0.5, -0.2, 0.2])  # near the posterior's mode
NATIVE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)


@numba.njit(error_model="numpy")
def plain(columns, b, gradient):
    switched, far, arsenic, education = columns
    total = 0.0
    for k in range(5):
        total -= 0.5 * (b[k] / PRIOR_SD[k]) ** 2 + math.log(PRIOR_SD[k] * math.sqrt(2 * math.pi))
        gradient[k] = -b[k] / PRIOR_SD[k] ** 2
    g0 = g1 = g2 = g3 = g4 = 0.0
    for i in range(switched.size):
        both = far[i] * arsenic[i]
        score = b[0] + b[1] * far[i] + b[2] * arsenic[i] + b[3] * both + b[4] * education[i]
        small = math.exp(-abs(score))
        total += switched[i] * score - max(score, 0.0) - math.log1p(small)
        error = switched[i] - (1.0 if score > 0 else small) / (1 + small)
        g0 += error
        g1 += error * far[i]
        g2 += error * arsenic[i]
        g3 += error * both
        g4 += error * education[i]
    for k, term in enumerate((g0, g1, g2, g3, g4)):
        gradient[k] += term
    return total


@numba.njit
def repeat(function, calls, *arguments):
    """The mean value of many calls, made from native code so that Python's cost stays out."""
    total = 0.0
    for _ in range(calls):
        total += function(*arguments)
    return total / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the suite's folder")
    folder = parser.parse_args().suite / "wells"

    homes = pl.read_csv(folder / "data.csv", infer_schema_length=None).cast(pl.Float64)
    scaled = homes["switched"], homes["distance"] / 100, homes["arsenic"], homes["education"] / 4
    columns = tuple(column.to_numpy() for column in scaled)
    density = ppl.load(folder / "model.ppl").bind(folder / "data.csv").density
    workspace, ours, theirs = density.new_workspace(), np.empty(5), np.empty(5)
    entrants = {
        "pplc": (NATIVE(density.address), [a.ctypes.data for a in (workspace, POINT, ours)]),
        "Numba": (plain, [columns, POINT, theirs]),
    }

    values = [repeat(function, 1, *arguments) for function, arguments in entrants.values()]
    np.testing.assert_allclose(*values, rtol=1e-11)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)

    best = dict.fromkeys(entrants, math.inf)
    for _ in range(ROUNDS):
        for name, (function, arguments) in entrants.items():
            start = time.perf_counter()
            repeat(function, CALLS, *arguments)
            best[name] = min(best[name], (time.perf_counter() - start) / CALLS)
    for name, seconds in best.items():
        print(f"{name}: {1e6 * seconds:.2f} µs a call, {1e9 * seconds / len(homes):.2f} ns a row")
    print(f"pplc is {best['Numba'] / best['pplc']:.1f} times as fast")


if __name__ == "__main__":
    main()
