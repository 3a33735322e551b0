"""The planner's answers to random models, against brute force and against plain NUTS.

PPLC_RANDOM_MODELS sets how many are tried.
"""

import os

import pytest
from support.random_models import RandomModel, assert_agrees

import ppl

COUNT = int(os.environ.get("PPLC_RANDOM_MODELS", 36))


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_model_agrees_with_brute_force(seed):
    model = RandomModel(seed)
    print(model.source, model.data, sep="\n")
    bound = ppl.compile(model.source).bind(model.data)
    assert_agrees(bound.fit(seed=seed, threads=1), model)
    other = ["gibbs", "nuts", "conjugate", None][seed % 4]
    try:
        fit = other and bound.fit(method=other, seed=seed, threads=1)
    except ppl.PplError as refusal:
        assert refusal.diagnostics[0].code == "E0502"
    else:
        if fit:
            assert_agrees(fit, model)
