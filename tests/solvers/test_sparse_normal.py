import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.sparse.linalg import splu

from ppl.native.library import load_library
from ppl.solvers.sparse_normal import Schedule, TooCostly, plan

GUARD = 16


class Block:
    """Every buffer starts as NaN, and is followed by a guard that must stay as it is."""

    def __init__(self, n, rows, columns):
        self.n, self.schedule = n, plan(n, rows, columns, np.inf)

    def call(self, name, size, *arguments, last=()):
        out = np.full(size + GUARD, np.nan)
        scratch = np.full(self.schedule.scratch_size + GUARD, np.nan)
        out[-GUARD:] = scratch[-GUARD:] = 7.0
        function = load_library("gaussian").function(name)
        function(out, self.schedule.program, *arguments, scratch, *last)
        assert np.all(out[-GUARD:] == 7.0) and np.all(scratch[-GUARD:] == 7.0)
        return out[:size]

    def reduce(self, values):
        self.values = np.array(values, float)
        self.state = self.call("reduce", self.schedule.state_size, self.values)
        return self.state[:2]

    def read(self, name, size, last):
        return self.call(name, size, self.values, self.state, last=[last])

    def slopes(self):
        return self.read("slopes", len(self.values), len(self.values))

    def moments(self):
        return self.read("moments", 2 * self.n, 2 * self.n).reshape(2, -1)

    def sample(self, key):
        return self.read("sample", self.n, key)


def entries(n, a, b):
    """The diagonal and the edges a-b."""
    a, b = np.concatenate([a, np.arange(n)]), np.concatenate([b, np.arange(n)])
    return (n, *np.divmod(np.unique(np.maximum(a, b) * n + np.minimum(a, b)).astype(int), n))


def cliques(members, dense=0):
    """Each row of `members` is joined up, and also to `dense` more nodes."""
    n = members.max() + 1
    members = np.hstack([members, np.tile(np.arange(n, n + dense), (len(members), 1))])
    a, b = np.tril_indices(members.shape[1])
    return entries(n + dense, members[:, a].ravel(), members[:, b].ravel())


def arrow(leaves, dense, size=1):
    return cliques(np.arange(leaves * size).reshape(leaves, size), dense)


def chains(length, size=1, count=1, dense=0):
    states = np.arange(count * length * size).reshape(count, length, size)
    return cliques(np.dstack([states[:, :-1], states[:, 1:]]).reshape(-1, 2 * size), dense)


def crossed(sizes, rows, dense=0):
    levels = np.random.default_rng(1).integers(sizes, size=(rows, len(sizes)))
    return cliques(levels + np.cumsum([0, *sizes[:-1]]), dense)


def nested(leaves, groups, dense=0):
    return cliques(np.c_[np.arange(leaves), leaves + np.arange(leaves) % groups], dense)


def grid(side):
    cells = np.arange(side * side).reshape(side, side)
    return entries(
        side * side,
        np.r_[cells[1:].flat, cells[:, 1:].flat],
        np.r_[cells[:-1].flat, cells[:, :-1].flat],
    )


def trailing_hub(length, leaves):
    """A hub with many leaves, whose degree stays just above the least while a chain is eaten."""
    hub = length + 4
    a, b = np.tril_indices(5)
    return entries(
        hub + 1 + leaves,
        np.r_[np.arange(length), length + a, np.full(leaves + 1, hub)],
        np.r_[np.arange(length) + 1, length + b, 0, hub + 1 + np.arange(leaves)],
    )


def random_block(rng, n, rows, columns):
    """A block with its entries shuffled, its precision and its h."""
    shuffle = rng.permutation(len(rows))
    rows, columns = rows[shuffle], columns[shuffle]
    precision = np.zeros((n, n))
    precision[rows, columns] = precision[columns, rows] = rng.normal(size=len(rows))
    precision += (0.3 - np.linalg.eigvalsh(precision)[0]) * np.eye(n)
    h = rng.normal(size=n)
    block = Block(n, rows, columns)
    block.reduce(np.r_[precision[rows, columns], h])
    return block, rows, columns, precision, h


def assert_matches_dense_algebra(rng, pattern):
    block, rows, columns, precision, h = random_block(rng, *pattern)
    covariance = np.linalg.inv(precision)
    mean = covariance @ h
    log_integral = 0.5 * (h @ mean - np.linalg.slogdet(precision / (2 * np.pi))[1])
    assert block.state[0] == pytest.approx(log_integral, rel=1e-11, abs=1e-11)
    # No pivot is below the precision of its unknown with all the others integrated out.
    assert (1 - 1e-9) / np.max(np.diag(precision) * np.diag(covariance)) <= block.state[1] <= 1
    second = (covariance + np.outer(mean, mean))[rows, columns]
    expected = np.r_[-second * np.where(rows == columns, 0.5, 1), mean]
    np.testing.assert_allclose(block.slopes(), expected, rtol=1e-10, atol=1e-11)
    np.testing.assert_allclose(block.moments(), [mean, np.diag(covariance)], rtol=1e-10, atol=1e-11)


PATTERNS = {
    "one": arrow(1, 0),
    "independent": arrow(1203, 0),
    "dense 2": arrow(1, 1),
    "dense 25": arrow(1, 24),
    "dense 150": arrow(1, 149),
    "arrow": arrow(403, 3),
    "wide arrow": arrow(90, 21),
    "arrow of pairs": arrow(50, 3, size=2),
    "wide arrow of triples": arrow(40, 14, size=3),
    "arrow of panels": arrow(12, 9, size=7),
    "chain": chains(100),
    "chain with coefficients": chains(60, dense=4),
    "vector chain": chains(30, size=3),
    "wide vector chain": chains(12, size=11, dense=2),
    "many chains": chains(9, size=2, count=13, dense=1),
    "crossed": crossed([150, 40, 6], 900, dense=2),
    "nested": nested(300, 11, dense=2),
    "grid": grid(22),
    "trailing hub": trailing_hub(150, 100),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_shapes_match_dense_algebra(name):
    assert_matches_dense_algebra(np.random.default_rng(0), PATTERNS[name])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(1, 70),
    st.integers(1, 80),
    st.integers(1, 6),
    st.integers(0, 14),
    st.integers(0, 2**32),
)
def test_random_patterns_match_dense_algebra(n, count, size, dense, seed):
    rng = np.random.default_rng(seed)
    assert_matches_dense_algebra(rng, cliques(rng.integers(n, size=(count, size)), dense))


def test_slopes_match_finite_differences():
    block = random_block(np.random.default_rng(2), *arrow(9, 2))[0]
    values, slopes = block.values, block.slopes()
    steps = 1e-6 * np.eye(len(values))
    differences = [
        block.reduce(values + step)[0] - block.reduce(values - step)[0] for step in steps
    ]
    np.testing.assert_allclose(slopes, np.array(differences) / 2e-6, atol=1e-7)


def test_chain_matches_a_kalman_filter_and_smoother():
    n, decay, drift, noise = 200, 0.9, 0.3, 0.7
    y = np.random.default_rng(3).normal(size=n)
    mean, variance, log_likelihood, filtered = 0.0, drift, 0.0, []
    for value in y:
        log_likelihood += stats.norm.logpdf(value, mean, np.sqrt(variance + noise))
        gain = variance / (variance + noise)
        filtered.append((mean + gain * (value - mean), (1 - gain) * variance))
        mean, variance = decay * filtered[-1][0], decay**2 * filtered[-1][1] + drift
    smoothed = [filtered[-1]]
    for mean, variance in filtered[-2::-1]:
        ahead = decay**2 * variance + drift
        gain = decay * variance / ahead
        later_mean, later_variance = smoothed[-1]
        smoothed.append(
            (
                mean + gain * (later_mean - decay * mean),
                variance + gain**2 * (later_variance - ahead),
            )
        )

    t = np.arange(n)
    block = Block(n, np.r_[t, t[1:]], np.r_[t, t[:-1]])
    diagonal = 1 / noise + (1 + decay**2 * (t < n - 1)) / drift
    log_integral = block.reduce(np.r_[diagonal, np.full(n - 1, -decay / drift), y / noise])[0]
    constant = -0.5 * (y @ y / noise + n * np.log(4 * np.pi**2 * drift * noise))
    assert log_integral + constant == pytest.approx(log_likelihood, rel=1e-12)
    np.testing.assert_allclose(block.moments().T, smoothed[::-1], rtol=1e-10)


@pytest.mark.parametrize(
    "pattern", [arrow(1, 1), arrow(11, 2, size=2), chains(20), chains(4, size=7), arrow(3, 13)]
)
def test_draws_have_the_joint_law(pattern):
    block, _, _, precision, h = random_block(np.random.default_rng(4), *pattern)
    draws = np.array([block.sample(key) for key in range(-2000, 2000)])
    white = (draws - np.linalg.solve(precision, h)) @ np.linalg.cholesky(precision)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
    # Neighbouring keys must be independent too.
    both = np.c_[white[1:], white[:-1], np.ones(len(white) - 1)]
    errors = both.T @ both / len(both) - np.eye(both.shape[1])
    assert np.abs(errors).max() < 5.5 / np.sqrt(len(both))
    assert np.array_equal(block.sample(-2000), draws[0])


@pytest.mark.parametrize("name", ["one", "arrow", "chain", "dense 25", "crossed"])
@pytest.mark.parametrize("bad", [0.0, -1.0, np.nan, np.inf])
def test_a_precision_that_is_not_positive_definite_gives_nan(name, bad):
    block, rows, columns, _, _ = random_block(np.random.default_rng(5), *PATTERNS[name])
    good = block.values
    for place in np.flatnonzero(rows == columns)[:5]:
        log_integral, ratio = block.reduce(np.where(np.arange(len(good)) == place, bad, good))
        assert np.isnan(log_integral) and ratio == 0
        for result in block.slopes(), block.moments(), block.sample(1):
            assert np.isnan(result).all()


def test_two_negative_pivots_do_not_cancel():
    assert np.isnan(Block(*arrow(2, 0)).reduce([-1, -1, 0, 0])[0])


def test_the_pivot_ratio_shows_lost_digits():
    block = Block(2, np.array([0, 1, 1]), np.array([0, 0, 1]))
    assert block.reduce([4, 6 * np.sqrt(1 - 1e-8), 9, 0, 0])[1] == pytest.approx(1e-8, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1.0, 1e300])
def test_the_determinant_neither_overflows_nor_underflows(scale):
    diagonal = scale * np.random.default_rng(6).uniform(0.5, 0.51, 5000)
    log_integral, ratio = Block(*arrow(5000, 0)).reduce(np.r_[diagonal, np.zeros(5000)])
    assert log_integral == pytest.approx(0.5 * np.log(2 * np.pi / diagonal).sum(), rel=1e-13)
    assert ratio == pytest.approx(1)


def test_an_empty_block_integrates_to_one():
    assert list(Block(0, np.zeros(0, int), np.zeros(0, int)).reduce([])) == [0, 1]


@pytest.mark.parametrize(
    ("pattern", "depth"), [(chains(50_000), 2), (arrow(50_000, 3), 4), (nested(50_000, 200, 1), 3)]
)
def test_trees_and_arrows_get_no_fill_in_any_numbering(pattern, depth):
    n, rows, columns = pattern
    names = np.random.default_rng(7).permutation(n)
    schedule = plan(*entries(n, names[rows], names[columns]), np.inf)
    assert schedule.cost <= 1.5 * depth * (depth + 1) * n
    assert len(schedule.program) + schedule.state_size + schedule.scratch_size < 30 * n


@pytest.mark.parametrize("pattern", [grid(50), crossed([800, 200], 3000), chains(200, size=4)])
def test_the_order_is_as_good_as_superlu_s(pattern):
    n, rows, columns = pattern
    lower = sparse.csc_array((np.where(rows == columns, n, -1.0), (rows, columns)))
    depths = np.diff(
        splu(lower + lower.T, "MMD_AT_PLUS_A", options={"SymmetricMode": True}).L.indptr
    )
    assert plan(*pattern, np.inf).cost < 1.25 * np.sum(1.5 * depths * (depths + 1))


def test_the_limit_is_sharp():
    pattern = PATTERNS["grid"]
    cost = plan(*pattern, np.inf).cost
    assert isinstance(plan(*pattern, cost), Schedule)
    assert plan(*pattern, cost - 1) == TooCostly(cost)
    assert 1e7 < plan(*crossed([20_000, 20_000], 200_000), 1e7).cost < 1e8


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([0, 1, 0], [0, 1, 1]),
        ([0, 1], [0, 0]),
        ([0, 1, 2], [0, 1, 0]),
        ([0, 1, 1, 1], [0, 1, 0, 0]),
    ],
)
def test_a_malformed_pattern_is_refused(rows, columns):
    with pytest.raises(ValueError, match="must"):
        plan(2, np.array(rows), np.array(columns), np.inf)
