import math
from itertools import combinations

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from ppl.diagnostics import CompilerBug
from ppl.native.library import load_library
from ppl.solvers.factor_graph import Factors, Schedule, TooCostly, plan

GUARD = 12345.0


class Solved:
    """Every buffer starts as rubbish, and ends in a guard that must survive."""

    def __init__(self, cardinalities, groups, values):
        self.schedule = plan(np.array(cardinalities, np.int64), groups, 1e8)
        self.n, self.values = len(cardinalities), np.array(values, float)
        self.library = load_library("elimination")
        self.state = self.run("reduce", self.schedule.state_size, [])
        self.log_sum = self.state[0]

    def run(self, name, size, state, *last):
        out, scratch = (np.full(k + 1, np.nan) for k in (size, self.schedule.scratch_size))
        out[-1] = scratch[-1] = GUARD
        self.library.function(name)(out, self.schedule.program, self.values, *state, scratch, *last)
        assert out[-1] == scratch[-1] == GUARD
        return out[:-1]

    def slopes(self):
        return self.run("slopes", len(self.values), [self.state], len(self.values))

    def sample(self, key):
        return self.run("sample", self.n, [self.state], key)


def factors(scopes, offsets=0):
    scopes = np.array(scopes, np.int64)
    return Factors(scopes, np.broadcast_to(offsets, len(scopes)))


def separate_tables(cardinalities, scopes):
    sizes = [math.prod(cardinalities[v] for v in scope) for scope in scopes]
    offsets = np.cumsum([0, *sizes])
    return [factors([s], o) for s, o in zip(scopes, offsets, strict=False)], offsets[-1]


def chain(n):
    return np.column_stack([np.arange(n - 1), np.arange(1, n)])


def grid(rows, columns):
    cells = np.arange(rows * columns).reshape(rows, columns)
    across, down = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    return np.concatenate([np.stack(ends, -1).reshape(-1, 2) for ends in (across, down)])


def brute_force(cardinalities, groups, values):
    """The log sum, its slopes, and the probability of each assignment."""
    count = math.prod(cardinalities)
    digits = np.indices(cardinalities).reshape(len(cardinalities), count)
    logs, places = np.zeros(count, np.longdouble), []
    for group in groups:
        for scope, offset in zip(group.variables, group.offsets, strict=True):
            place = np.zeros(count, np.int64)
            for v in scope:
                place = place * cardinalities[v] + digits[v]
            places.append(offset + place)
            logs += values[offset + place]
    slopes, top = np.zeros(len(values)), logs.max()
    if top == -np.inf:
        return top, slopes, None
    weights = np.exp(logs - top)
    joint = (weights / weights.sum()).astype(float)
    for place in places:
        slopes += np.bincount(place, joint, len(values))
    return float(top + np.log(weights.sum())), slopes, joint.reshape(cardinalities)


def assert_exact(cardinalities, groups, values):
    solved = Solved(cardinalities, groups, values)
    log_sum, slopes, joint = brute_force(cardinalities, groups, solved.values)
    assert solved.log_sum == pytest.approx(log_sum, rel=1e-13, abs=1e-12)
    np.testing.assert_allclose(solved.slopes(), slopes, rtol=1e-12, atol=1e-200)
    for key in range(3):
        draw = solved.sample(key)
        assert np.isnan(draw).all() if joint is None else joint[tuple(draw.astype(int))] > 0


def random_logs(rng, count, scale, impossible):
    """Multiples of 2^-20, so that brute force adds them up exactly."""
    values = rng.integers(-2, 3, count) * scale + np.round(rng.normal(size=count) * 2**20) / 2**20
    return np.where(rng.random(count) < impossible, -np.inf, values)


@st.composite
def graphs(draw):
    cardinalities = draw(st.lists(st.integers(1, 4), max_size=7))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    alike = {c: np.flatnonzero(np.array(cardinalities) == c) for c in cardinalities}
    shapes = st.lists(st.sampled_from(cardinalities), max_size=5) if alike else st.just([])
    groups, count = [], 0
    for shape in draw(st.lists(shapes, max_size=7)):
        instances, size = draw(st.integers(0, 4)), math.prod(shape)
        scopes = np.array([rng.choice(alike[c], instances) for c in shape], np.int64)
        # Tables may be shared, overlap, or leave values unused.
        offsets = rng.choice([0, count // 2, count, count + size], instances)
        groups.append(Factors(scopes.reshape(len(shape), instances).T, offsets))
        count += 2 * size
    scale = draw(st.sampled_from([0, 3, 400, 10**4, 10**7]))
    impossible = draw(st.sampled_from([0, 0, 0.05, 0.4]))
    return cardinalities, groups, random_logs(rng, count, scale, impossible)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(graphs())
def test_random_graphs_match_brute_force(graph):
    assert_exact(*graph)


@pytest.mark.parametrize("seed", range(12))
def test_cliques_of_many_rows_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    cardinalities = [[2] * 13, [3, 2, 5, 2, 3, 4, 2, 3], [40, 2, 300]][seed % 3]
    n = len(cardinalities)
    scopes = [*combinations(range(n), 2), *(rng.permutation(n)[:k] for k in (1, 3, n - 1))]
    groups, count = separate_tables(cardinalities, scopes)
    assert_exact(cardinalities, groups, random_logs(rng, count, seed // 6 * 500, seed % 2 * 0.01))


@pytest.mark.parametrize("cardinality", [2, 9])
def test_thousands_of_factors_on_one_clique(cardinality):
    groups = [factors([[0, 1]] * 3000), factors([[0]] * 3000), factors([[1]] * 3000)]
    values = 0.34375 + np.arange(cardinality**2) / 2**16
    solved = Solved([cardinality] * 2, groups, values)
    logs = 3000 * (values.reshape(cardinality, -1) + values[:cardinality])
    logs += 3000 * values[:cardinality, None]
    assert solved.log_sum == pytest.approx(special.logsumexp(logs), rel=1e-14)
    assert solved.slopes()[-1] == pytest.approx(3000 * special.softmax(logs)[-1, -1], rel=1e-11)


@pytest.mark.parametrize("value", [0.0, 0.3466, -1e-9, 745.2, -1e5, 3e11, -1e15, 1e200, -1.7e308])
def test_one_value_of_any_magnitude(value):
    solved = Solved([], [factors([[]])], [value])
    assert solved.log_sum == pytest.approx(value, rel=1e-15, abs=3e-16)
    assert solved.slopes() == [1]


@pytest.mark.parametrize("huge", [-1e13, 1e20, -1e300])
def test_a_huge_table_does_not_drown_the_others(huge):
    solved = Solved([2], [factors([[0], [0]], [0, 2])], [huge, huge, 0, -5])
    assert solved.log_sum == pytest.approx(huge, rel=1e-15)
    np.testing.assert_allclose(solved.slopes()[2:], special.softmax([0, -5]), rtol=1e-14)


@pytest.mark.parametrize("huge", [1e3, 1e10, 1e20, 1e300])
@pytest.mark.parametrize("cardinality", [2, 9])
def test_a_tie_between_factors_that_strongly_disagree(huge, cardinality):
    mild = -5.0 * np.arange(cardinality)
    values = [0, -huge, -huge, 0, *np.zeros(2 * cardinality), *mild]
    groups = [
        factors([[0], [0]], [0, 2]),
        factors([[0, 1]], 4),
        factors([[1]], 4 + 2 * cardinality),
    ]
    slopes = Solved([2, cardinality], groups, values).slopes()
    np.testing.assert_allclose(slopes[:4], 0.5, rtol=1e-12)
    np.testing.assert_allclose(slopes[-cardinality:], special.softmax(mild), rtol=1e-12)


def test_a_long_chain_matches_its_transfer_matrix():
    n, values = 200_000, np.array([-700.1, -701.3, -702.7, -700.4])
    solved = Solved([2] * n, [factors(chain(n))], values)

    def log_sum(*logs):
        matrix = mpmath.matrix(2, 2)
        for i, value in enumerate(logs):
            matrix[i // 2, i % 2] = mpmath.exp(value)
        return mpmath.log(sum(matrix ** (n - 1)))

    with mpmath.workdps(40):
        slopes = [
            float(mpmath.diff(log_sum, values, order)) for order in np.eye(4, dtype=int).tolist()
        ]
        assert solved.log_sum == pytest.approx(float(log_sum(*values)), rel=1e-14)
    np.testing.assert_allclose(solved.slopes(), slopes, rtol=1e-12)


@pytest.mark.parametrize("cardinality", [2, 9])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_shows_even_where_another_factor_is_impossible(cardinality, bad):
    size = cardinality**2
    values = np.zeros(2 * size)
    values[1], values[size + 1] = bad, -np.inf
    solved = Solved([cardinality] * 2, [factors([[0, 1]] * 2, [0, size])], values)
    assert np.isnan([solved.log_sum, *solved.slopes(), *solved.sample(0)]).all()


def test_nan_off_the_diagonal_does_not_count():
    solved = Solved([2], [factors([[0, 0]])], [0, np.nan, np.nan, 0])
    assert solved.log_sum == pytest.approx(math.log(2))
    assert solved.slopes().tolist() == [0.5, 0, 0, 0.5]


def test_draws_follow_the_joint_distribution():
    cardinalities = [2, 3, 3, 2, 1, 2]
    groups, count = separate_tables(
        cardinalities, [(0, 1), (2, 1), (2, 3, 4), (3, 0), (1, 1), (3, 1)]
    )
    values = np.random.default_rng(1).normal(size=count) / 2
    values[1] = -np.inf
    solved = Solved(cardinalities, groups, values)
    state = solved.state.copy()
    joint = brute_force(cardinalities, groups, values)[2].ravel()
    draws = np.array([solved.sample(key) for key in range(-5000, 5000)], int)
    seen = np.bincount(np.ravel_multi_index(draws.T, cardinalities), minlength=len(joint))
    assert not seen[joint == 0].any()
    assert stats.chisquare(seen[joint > 0], len(draws) * joint[joint > 0]).pvalue > 1e-3
    assert (solved.sample(-5000) == draws[0]).all()
    np.testing.assert_array_equal(solved.state, state)


def test_neighbouring_keys_give_unrelated_draws():
    solved = Solved([1000] * 2000, [], [])
    a, b = solved.sample(7), solved.sample(8)
    assert max(np.mean(a == np.roll(b, shift)) for shift in range(-2, 3)) < 0.01


def test_trees_and_hubs_get_their_best_order():
    n, rng = 20_000, np.random.default_rng(0)
    later = np.arange(1, n)
    tree = rng.permutation(n)[np.column_stack([rng.integers(later), later])]
    star = np.column_stack([0 * later, later])
    for edges in (tree, star):
        schedule = plan(np.full(n, 3), [factors(edges)], math.inf)
        assert (schedule.width, schedule.cost) == (1, 9 * (n - 1) + 3)
    assert plan(np.full(n, 3), [factors(star), factors(chain(n))], math.inf).width == 2


def test_a_grid_is_swept_and_its_program_stays_small():
    schedule = plan(np.full(400, 2), [factors(grid(20, 20))], 1e10)
    assert schedule.width == 20
    assert len(schedule.program) < schedule.cost / 1000


def test_the_limit_is_on_the_total_of_clique_entries():
    arguments = np.full(10, 3), [factors(chain(10))]
    assert isinstance(plan(*arguments, 84), Schedule)
    assert plan(*arguments, 83) == TooCostly(84, 1)


@pytest.mark.parametrize("edges", [grid(100, 100), np.column_stack(np.triu_indices(1000, 1))])
def test_wide_graphs_are_refused(edges):
    refusal = plan(np.full(10_000, 2), [factors(edges)], 1e8)
    assert isinstance(refusal, TooCostly)
    assert 1e8 < refusal.cost < math.inf


@pytest.mark.parametrize(
    ("cardinalities", "group"),
    [
        ([0], factors([[0]])),
        ([2], factors([[1]])),
        ([2], factors([[0]], -1)),
        ([2, 3], factors([[0], [1]])),
        ([2], Factors(np.zeros((2, 1), int), np.zeros(1, int))),
    ],
)
def test_a_malformed_graph_never_reaches_native_code(cardinalities, group):
    with pytest.raises(CompilerBug):
        plan(np.array(cardinalities), [group], 1e6)
