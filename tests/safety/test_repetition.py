"""A program that fits and predicts all day, perhaps on several threads."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ppl
from ppl.native import machine

SOURCE = """
dim Shop
data rows { shop: Shop, x: real, y: real }
spread ~ HalfNormal(1)
slope ~ Normal(0, 1)
level[Shop] ~ Normal(0, spread)
for r in rows { r.y ~ StudentT(4, level[r.shop] + slope * r.x, 1) }
"""
BRIEF = {"chains": 1, "draws": 20, "warmup": 20, "threads": 1}


def rows(seed, columns=("x", "y")):
    rng, count = np.random.default_rng(seed), 40 + seed % 3
    shops = {"shop": [f"shop {row % 4}" for row in range(count)]}
    return shops | {name: rng.normal(size=count) for name in columns}


def held():
    gc.collect()
    return np.array([len(gc.get_objects()), threading.active_count(), len(os.listdir("/dev/fd"))])


@pytest.mark.parametrize("work", ["fit", "predict"])
def test_a_long_loop_neither_compiles_nor_grows(work, monkeypatch):
    model = ppl.compile(SOURCE)
    fit = model.fit(rows(0), seed=1, **BRIEF)

    def repeat(seeds):
        for seed in seeds:
            if work == "fit":
                model.fit(rows(seed), seed=seed, **BRIEF).to_dict()
            else:
                fit.predict(rows(seed, ["x"]), seed=seed).to_dict()

    repeat(range(6))
    monkeypatch.setattr(machine, "LoadedCode", lambda *_: pytest.fail("code was loaded again"))
    before = held()
    repeat(range(6, 46))
    assert (held() - before < [40, 1, 1]).all()


def test_a_model_that_is_dropped_is_freed():
    model = ppl.compile(SOURCE)
    model.fit(rows(0), **BRIEF)
    variables = list(map(weakref.ref, model.checked.unknowns))
    del model
    gc.collect()
    assert [variable() for variable in variables] == [None] * 3


def test_fits_on_several_threads_are_as_they_are_alone():
    shared = ppl.compile(SOURCE)

    def run(seed):
        model = shared if seed % 2 else ppl.compile(SOURCE.replace("(4,", f"({4 + seed},"))
        fit = model.fit(rows(seed), seed=seed, cache=seed > 3, **BRIEF | {"threads": 2})
        return fit["level"], fit.predict(rows(seed, ["x"]), seed=seed)["rows.y"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, range(8)))
    np.testing.assert_equal(together, list(map(run, range(8))))
