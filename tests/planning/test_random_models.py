"""The planner's answers to random models, against brute force and against plain NUTS.

PPLC_RANDOM_MODELS sets how many are tried.
"""

import os

import numpy as np
import pytest
from support.random_models import RandomModel

import ppl

COUNT = int(os.environ.get("PPLC_RANDOM_MODELS", 36))
# Standard errors. A run of hundreds of models makes some ten thousand comparisons.
LIMIT = 5.0


def weighted(values, weights):
    """The mean, and its standard error."""
    mean = weights @ values
    return mean, np.sqrt(weights**2 @ (values - mean) ** 2)


def assert_agrees(fit, model):
    result = fit.to_dict()
    assert fit.ok, result["diagnostics"]["messages"]
    likelihoods = np.exp(model.log_weights - model.log_weights.max())
    weights = likelihoods / likelihoods.sum()
    for name, values in model.truth.items():
        found, values = result["variables"][name], values.astype(float)
        mean, error = weighted(values, weights)
        sd = np.sqrt(weights @ (values - mean) ** 2)
        draws = fit[name].astype(float)
        # A rare value that no draw took leaves the reported error at zero.
        own_error = max(found["mcse_mean"], sd / np.sqrt(draws.size))
        is_exact = found["mcse_mean"] == 0 and found["sd"]
        assert (
            abs(found["mean"] - mean)
            <= LIMIT * np.hypot(error, 0 if is_exact else own_error) + 1e-9
        ), name
        assert abs(draws.mean() - mean) <= LIMIT * np.hypot(error, own_error) + 1e-9, name
        # The spread, as a share, whose error has a bound whatever the tails are.
        share, error = weighted(abs(values - mean) > 0.7 * sd, weights)
        effective = min(found["ess_bulk"] or np.inf, found["ess_tail"] or np.inf, draws.size) / 2
        gap = (abs(draws - mean) > 0.7 * sd).mean() - share
        assert abs(gap) <= LIMIT * np.hypot(error, 0.5 / np.sqrt(effective)), name
    if result["log_evidence"] is not None:
        truth = model.log_weights.max() + np.log(likelihoods.mean())
        error = likelihoods.std() / likelihoods.mean() / np.sqrt(len(likelihoods))
        assert abs(result["log_evidence"] - truth) <= LIMIT * error + 1e-9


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
