"""Small models given as text: their fixed values, their log densities and their errors."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ppl


def draws(source, data=None, count=4000, **options):
    """The reported variables by name, each as (draw, *axes)."""
    fit = ppl.compile(source).fit(data, chains=1, draws=count, seed=1, **options)
    return {variable.name: variable.draws[0] for variable in fit.posterior.variables}


def assert_values(source, data, expected, **options):
    """`expected` maps expressions that read no unknown to their values."""
    found = draws(source, data, 1, query=list(expected), **options)
    for query, value in expected.items():
        assert found[query][0].shape == np.shape(value), query
        np.testing.assert_allclose(found[query][0], value, rtol=1e-12, atol=1e-14, err_msg=query)


def assert_density(source, data, size, truth, **options):
    """`truth` takes the `size` unconstrained coordinates. The gradient must agree with it too."""
    bound = ppl.compile(source).bind(data, **options)
    assert bound.dimension == size
    for x in np.random.default_rng(0).normal(size=(4, size)):
        value, gradient = bound.log_density_gradient(x)
        assert value == pytest.approx(truth(x), rel=1e-10)
        slopes = [(truth(x + step) - truth(x - step)) / 2e-6 for step in 1e-6 * np.eye(size)]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


def normal(x, mean=0.0, sd=1.0):
    return np.sum(stats.norm.logpdf(x, mean, sd))


def half_normal(log_x):
    """With the Jacobian of the logarithm."""
    return np.sum(stats.halfnorm.logpdf(np.exp(log_x)) + log_x)


def errors(action):
    with pytest.raises(ppl.PplError) as caught:
        action()
    return caught.value.diagnostics


class Golden:
    """A file of cases, each `=== title`, the input, `---`, and the rendered errors.

    With PPLC_UPDATE_GOLDEN set, the errors in the file are rewritten.
    """

    def __init__(self, path: Path):
        self.path = path
        parts = re.findall(r"^=== (.*)\n((?s:.*?))^---\n((?s:.*?))(?=^=== |\Z)", self._text(), re.M)
        self.cases = {title: (given, wanted.strip()) for title, given, wanted in parts}
        assert len(self.cases) == len(parts), "two cases share a title"

    def _text(self):
        return self.path.read_text(encoding="utf-8")

    def compare(self, title, diagnostics):
        given, wanted = self.cases[title]
        found = "\n\n".join(map(str, diagnostics))
        if os.environ.get("PPLC_UPDATE_GOLDEN"):
            self.cases[title] = given, found
            cases = (f"=== {t}\n{g}---\n{w}\n" for t, (g, w) in self.cases.items())
            self.path.write_text("\n".join(cases), encoding="utf-8")
        else:
            assert found == wanted
