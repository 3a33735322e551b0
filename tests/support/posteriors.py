"""Small posteriors by brute force, and what a fit must have in common with them."""

import itertools
import re

import numpy as np
import pytest
from scipy import special

import ppl

# A table for short models. The group "d" has no rows.
ROWS = {
    "b": np.array([True, False, True, True, False, True]),
    "k": np.array([1, 0, 3, 2, 0, 1]),
    "n": np.array([3, 2, 4, 5, 1, 2]),
    "x": np.array([0.5, -1.0, 1.5, 0.2, -0.4, 1.0]),
    "y": np.array([0.3, -0.8, 1.4, 0.9, -0.2, 1.9]),
    "w": np.array([0.5, 1.2, 2.0, 0.7, 1.0, 0.3]),
    "g": np.array([0, 1, 0, 2, 1, 0]),
    "c": np.array([0, 1, 0, 0, 2, 1]),
}
_LABELS = {"g": "abcd", "c": "uvw"}
_HEAD = (
    'dim G = ["a", "b", "c", "d"]; dim C = ["u", "v", "w"]; dim K = 2; '
    "data rows { b: bool, k: int, n: int, x: real, y: real, w: real, g: G, c: C }"
)


def bind(source, count=6, empty=None, order="", **options):
    """The model on the first `count` rows. `empty` lists the empty cells of some columns."""
    columns = {}
    for name, cells in ROWS.items():
        cells = [_LABELS[name][k] for k in cells] if name in _LABELS else cells.tolist()
        gaps = (empty or {}).get(name, ())
        columns[name] = [None if row in gaps else cells[row] for row in range(count)]
    return ppl.compile(f"{_HEAD} {order}\n{source}").bind({"rows": columns}, **options)


def fit(source, method=None, **options):
    return bind(source, **options).fit(method=method, seed=1, threads=1)


def methods(steps):
    """Of a plan, or of a fit."""
    steps = steps.posterior.plan if isinstance(steps, ppl.Fit) else steps
    return {name: step.method for step in steps for name in step.variables}


def refusal(source, method=None, **options):
    with pytest.raises(ppl.PplError) as caught:
        fit(source, method, **options)
    return caught.value.diagnostics[0]


def nodes(low, high, count=200):
    """Gauss-Legendre points, and the logs of their weights."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (points + 1) / 2, np.log(weights * (high - low) / 2)


def cases(values, count=None):
    """Every value or, with `count`, every vector of so many."""
    found = np.array(list(values if count is None else itertools.product(values, repeat=count)))
    return found, np.zeros(len(found))


class Grid:
    """A posterior on the product of some `nodes` and `cases`.

    Functions of the point get each unknown with a last axis: its elements, or else 1 long.
    """

    def __init__(self, log_density, **axes):
        places = np.indices([len(weights) for _, weights in axes.values()]).reshape(len(axes), -1)
        pairs = list(zip(axes.values(), places, strict=True))
        values = [points[at].reshape(len(at), -1) for (points, _), at in pairs]
        self.point = dict(zip(axes, values, strict=True))
        with np.errstate(all="ignore"):
            parts = [np.sum(part, axis=-1) for part in log_density(**self.point)]
        logs = sum(parts) + sum(weights[at] for (_, weights), at in pairs)
        self.log_evidence = special.logsumexp(logs)
        self.weights = np.exp(logs - self.log_evidence)

    def assert_matches(self, fit, **derived):
        """Each unknown that the fit reports, and each of these functions of the point."""
        assert fit.ok, fit.posterior.findings
        values = self.point | {name: function(**self.point) for name, function in derived.items()}
        for name, value in values.items():
            if name in derived or name in fit:
                value = value.reshape(len(self.weights), -1).astype(float)
                mean = self.weights @ value
                assert_moments(fit, name, mean, np.sqrt(self.weights @ (value - mean) ** 2))
        if fit.posterior.log_evidence is not None:
            assert fit.posterior.log_evidence == pytest.approx(self.log_evidence, abs=1e-7)


def records(fit, name):
    pattern = re.compile(re.escape(name) + r"(\[.*\])?")
    return [record for key, record in fit.to_dict()["variables"].items() if pattern.fullmatch(key)]


def assert_moments(fit, name, means, sds):
    """An exact summary must be right to rounding, and the draws within Monte Carlo error."""
    found, draws = records(fit, name), np.ma.array(fit[name]).astype(float)
    count = draws.shape[0] * draws.shape[1]
    columns = np.ma.compress_cols(draws.reshape(count, -1)).T
    for record, own, mean, sd in zip(found, columns, np.ravel(means), np.ravel(sds), strict=True):
        if record["mcse_mean"] == 0 and record["sd"]:
            assert (record["mean"], record["sd"]) == pytest.approx((mean, sd), rel=1e-6, abs=1e-9)
        error = max(record["mcse_mean"], sd / np.sqrt(count))
        assert abs(own.mean() - mean) <= 4.5 * error + 1e-7, name
        squares = (own - mean) ** 2
        square_error = error * max(squares.std() / sd, sd) if sd > 1e-7 else 0
        assert abs(squares.mean() - sd**2) <= 6 * square_error + 1e-7, name


def assert_exact(fit, name, law):
    """`law` is a frozen SciPy distribution, with one set of parameters for each element."""
    assert_moments(fit, name, law.mean(), law.std())
    for key, level in (("q5", 0.05), ("q50", 0.5), ("q95", 0.95)):
        found = [record[key] for record in records(fit, name)]
        np.testing.assert_allclose(found, np.ravel(law.ppf(level)), rtol=1e-7, atol=1e-10)
    assert all(record["mcse_mean"] == 0 for record in records(fit, name))
