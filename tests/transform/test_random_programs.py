"""Random models give the interpreter's value and its slopes, at every vector width, and with
their loops whole or cut into parts.

PPLC_PROGRAMS=1000:5000 runs those seeds instead. A failure is shrunk before it is shown.
"""

import contextlib
import os

import pytest
from support.programs import random_case, shrink
from support.programs_checks import WIDTHS, Inconclusive, check_model, cutting

SEEDS = range(*map(int, os.environ.get("PPLC_PROGRAMS", "0:200").split(":")))
BATCH = 25


def failure(case, seed):
    try:
        with cutting() if seed % 3 else contextlib.nullcontext():
            check_model(case.source, case.data, seed, WIDTHS[seed % len(WIDTHS)])
    except Exception as error:
        return error
    return None


def kind(error):
    return type(error), str(error).partition(":")[0]


@pytest.mark.parametrize("start", SEEDS[::BATCH])
def test_random_programs(start):
    seeds = range(start, min(start + BATCH, SEEDS.stop))
    errors = {seed: error for seed in seeds if (error := failure(random_case(seed), seed))}
    for seed, error in errors.items():
        if not isinstance(error, Inconclusive):
            small = shrink(
                random_case(seed), lambda c, s=seed: kind(failure(c, s)) == kind(errors[s])
            )
            raise AssertionError(f"seed {seed}:\n{small.source}") from failure(small, seed)
    assert len(errors) <= 3, f"too few could be checked: {errors}"
