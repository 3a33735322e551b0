"""The matrix routines, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ppl.native.library import load_library

sizes = pytest.mark.parametrize("n", [0, 1, 2, 3, 5, 8, 21, 70])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def run(name, shape, inputs, *sizes, dtype=float):
    """The output and scratch start as rubbish, and are followed by cells that must not change."""
    n, m = (*sizes, 0)[:2]
    out = np.full(int(np.prod(shape)) + 8, 77, dtype)
    scratch = np.full(2 * n * n + 2 * n + n * m + 8, np.nan)
    copies = [np.array(array, order="C") for array in inputs]
    load_library("linalg").function(name)(out, *copies, scratch, *sizes)
    assert np.all(out[-8:] == 77)
    assert np.all(np.isnan(scratch[-8:]))
    for copy, array in zip(copies, inputs, strict=True):
        assert_array_equal(copy, array)
    return out[:-8].reshape(shape)


def covariance(rng, n):
    root = rng.normal(size=(n, n))
    return root @ root.T + np.eye(n)


def lower_only(a):
    return np.where(np.tri(len(a), dtype=bool), a, np.nan)


@sizes
def test_cholesky(rng, n):
    a = covariance(rng, n)
    assert_allclose(run("cholesky", (n, n), [lower_only(a)], n), np.linalg.cholesky(a), atol=1e-12)


@sizes
def test_cholesky_pullback(rng, n):
    a, adjoint, step = covariance(rng, n), rng.normal(size=(n, n)), 1e-6 * covariance(rng, n)
    got = run("cholesky_pullback", (n, n), [np.linalg.cholesky(a), lower_only(adjoint)], n)
    change = (np.linalg.cholesky(a + step) - np.linalg.cholesky(a - step)) / 2
    assert_array_equal(got, got.T)
    assert_allclose(np.sum(got * step), np.sum(adjoint * change), rtol=1e-6)


@sizes
def test_triangular_solves(rng, n):
    lower, b = np.linalg.cholesky(covariance(rng, n)), rng.normal(size=n)
    inputs = [lower_only(lower), b]
    assert_allclose(lower @ run("solve_lower", n, inputs, n), b, atol=1e-12)
    assert_allclose(lower.T @ run("solve_lower_transposed", n, inputs, n), b, atol=1e-12)


@sizes
def test_lu_routines_pivot(rng, n):
    a = rng.normal(size=(n, n))
    if n > 1:
        np.fill_diagonal(a, 0)
    for m in (1, 6):
        b = rng.normal(size=(n, m))
        assert_allclose(run("solve", (n, m), [a, b], n, m), np.linalg.solve(a, b), atol=1e-10)
    assert_allclose(run("inverse", (n, n), [a], n), np.linalg.inv(a), atol=1e-10)
    assert_allclose(run("logdet", 1, [a], n), np.linalg.slogdet(a)[1], atol=1e-11)


@pytest.mark.parametrize(("n", "m", "k"), [(3, 3, 3), (2, 0, 4), (9, 14, 1), (1, 7, 33), (0, 2, 2)])
def test_matmul(rng, n, m, k):
    a, b = rng.normal(size=(n, m)), rng.normal(size=(m, k))
    assert_allclose(run("matmul", (n, k), [a, b], n, m, k), a @ b, atol=1e-13)


@sizes
def test_sort(rng, n):
    for v in (rng.normal(size=n), rng.choice([-np.inf, 0, 1, np.inf], n)):
        assert_array_equal(run("sort", n, [v], n), np.sort(v))


@sizes
@pytest.mark.parametrize("m", [0, 1, 6])
def test_group(rng, n, m):
    keys = rng.integers(-1, m + 1, n)
    out = run("group", m + 1 + n, [keys], n, m, dtype=np.int64)
    groups = [np.flatnonzero(keys == key).tolist() for key in range(m)]
    rows = [row for group in groups for row in group]
    assert out[: m + 1].tolist() == np.cumsum([0, *map(len, groups)]).tolist()
    assert out[m + 1 :].tolist() == rows + [0] * (n - len(rows))


@pytest.mark.parametrize("corner", [1.0, np.nan, np.inf])
def test_failure_fills_the_output_with_nan(corner):
    a, b = np.array([[1, 1], [1, corner]]), np.ones(2)
    lower = np.array([[1, 0], [1, corner - 1]])
    assert np.isnan(run("cholesky", 4, [a], 2)).all()
    assert np.isnan(run("inverse", 4, [a], 2)).all()
    assert np.isnan(run("solve", 2, [a, b], 2, 1)).all()
    assert np.isnan(run("solve_lower", 2, [lower, b], 2)).all()
    assert np.isnan(run("solve_lower_transposed", 2, [lower, b], 2)).all()
    assert_array_equal(run("logdet", 1, [a], 2), -np.inf if corner == 1 else np.nan)


def test_nan_spreads():
    assert np.isnan(run("sort", 3, [np.array([1, np.nan, 0])], 3)).all()
    assert np.isnan(run("cholesky_pullback", 4, [np.full((2, 2), np.nan), np.eye(2)], 2)).all()
