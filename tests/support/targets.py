"""Hand-written targets for the samplers. A density reads its constants from its workspace."""

import functools
import math

import numba
import numpy as np
from numba.extending import intrinsic
from scipy import stats

from ppl.diagnostics import Diagnostic
from ppl.results.statistics import summarise
from ppl.sampling.target import Sweeps, Target

_DOUBLES = numba.types.CPointer(numba.float64)


def assert_means(draws, expected):
    """Within Monte Carlo error, but for one run in 5,000."""
    found = summarise(draws)
    errors = np.abs(found.mean - expected) / found.mcse_mean
    assert errors.max() < stats.norm.isf(1e-4 / len(errors))


@functools.cache
def _compiled(density):
    signature = numba.float64(_DOUBLES, _DOUBLES, _DOUBLES)
    return numba.cfunc(signature, error_model="numpy", fastmath={"reassoc", "contract"})(density)


class NativeTarget(Target):
    """The workspace holds the dimension, then `constants`."""

    tunable = False
    unknown_names = ()

    def __init__(self, density, dimension, *constants, names=None, unknowns=None):
        self.dimension = dimension
        self.address = _compiled(density).address
        self.unknown_names = names or [f"x[{i}]" for i in range(dimension)]
        self.unknowns = unknowns or (lambda positions: positions)
        self.constants = np.concatenate([[dimension], *map(np.ravel, constants)], dtype=float)

    def new_workspace(self):
        return self.constants.copy()

    def explain_failure(self, x):
        return Diagnostic("E0600", f"no density at a point of {len(x)} coordinates")


def _gaussian(w, x, g):
    d, rank = int(w[0]), int(w[1])
    value = 0.0
    for i in range(d):
        offset = x[i] - w[2 + i]
        g[i] = -w[2 + d + i] * offset
        value += 0.5 * g[i] * offset
    for k in range(rank):
        row, residual = 2 + (2 + k) * d, 0.0
        for i in range(d):
            residual += w[row + i] * (x[i] - w[2 + i])
        value -= 0.5 * residual * residual
        for i in range(d):
            g[i] -= w[row + i] * residual
    return value


def gaussian(mean, precisions, rows=(), **options):
    """Its precision matrix is diag(precisions) + rows' rows."""
    d = len(mean)
    rows = np.reshape(rows, (-1, d))
    target = NativeTarget(_gaussian, d, len(rows), mean, precisions, rows, **options)
    target.mean, target.root = np.array(mean, float), np.vstack([rows, np.diag(precisions) ** 0.5])
    return target


def covariance(target):
    inverse = np.linalg.inv(np.linalg.qr(target.root, mode="r"))
    return inverse @ inverse.T


def independent(sds, mean=0.0, **options):
    return gaussian(mean + np.zeros(len(sds)), np.asarray(sds, float) ** -2, **options)


def regression(dimension, correlation, scales=1.0):
    """The coefficients of predictors that are correlated like an autoregression."""
    lags = np.abs(np.subtract.outer(np.arange(dimension), np.arange(dimension)))
    rows = np.linalg.cholesky(correlation**lags).T * scales * 10
    return gaussian(np.cos(np.arange(dimension)) / scales, np.zeros(dimension), rows)


def _grouped(w, x, g):
    d = int(w[0])
    value = g[0] = 0.0
    for j in range(1, d):
        pull = w[j] * (x[0] + x[j])
        g[j] = -pull - x[j]
        g[0] -= pull
        value -= 0.5 * (pull * (x[0] + x[j]) + x[j] * x[j])
    return value


def ridge(dimension):
    """A flat intercept and standard normal group effects; their sums are observed."""
    information = np.random.default_rng(0).lognormal(3.0, 1.0, dimension - 1)
    target = NativeTarget(_grouped, dimension, information)
    sums = np.column_stack([np.ones(dimension - 1), np.eye(dimension - 1)])
    target.mean = np.zeros(dimension)
    target.root = np.vstack([sums * information[:, None] ** 0.5, np.eye(dimension)[1:]])
    return target


def _funnel(w, x, g):
    d, centring, sd, information = int(w[0]), w[1], w[2], w[3]
    inner, outer = math.exp(-centring * x[0]), math.exp((1 - centring) * x[0])
    value = -0.5 * (x[0] / sd) ** 2 - (d - 1) * centring * x[0]
    g[0] = -x[0] / sd**2 - (d - 1) * centring
    for i in range(1, d):
        z, residual = x[i] * inner, x[i] * outer - w[3 + i]
        value -= 0.5 * (z * z + information * residual * residual)
        g[i] = -z * inner - information * residual * outer
        g[0] += centring * z * z - information * residual * x[i] * outer * (1 - centring)
    return value


class Funnel(NativeTarget):
    """log_tau ~ Normal(0, sd) and theta ~ Normal(0, tau), seen as `y` with some information."""

    def __init__(self, y, sd, information=0.0, centring=1.0, tunable=False):
        names = ["log_tau", *(f"theta[{i}]" for i in range(len(y)))]
        constants = centring, sd, information, y
        super().__init__(_funnel, len(names), *constants, names=names, unknowns=self._centred)
        self.tunable, self.retunes = tunable, []

    def new_workspace(self):
        return self.constants

    def _centred(self, positions):
        log_tau = positions[..., :1]
        theta = positions[..., 1:] * np.exp((1 - self.constants[1]) * log_tau)
        return np.concatenate([log_tau, theta], axis=-1)

    def retune(self, positions, gradients, current):
        self.retunes.append((self.constants[1], positions, gradients))
        moved = self._centred(current)
        self.constants[1] /= 50
        moved[:, 1:] *= np.exp((self.constants[1] - 1) * moved[:, :1])
        return moved


def _boxed(w, x, g):
    value = 0.0
    for i in range(int(w[0])):
        if not w[2] < x[i] < w[3]:
            return w[4]
        g[i] = w[1] - x[i]
        value -= 0.5 * g[i] * g[i]
    return value


def truncated(dimension, mean, low, high, outside=-math.inf):
    return NativeTarget(_boxed, dimension, mean, low, high, outside)


def _two_modes(w, x, g):
    left, right = -0.5 * ((x[0] + w[1]) / w[2]) ** 2, -0.5 * ((x[0] - w[1]) / w[2]) ** 2
    share = 1 / (1 + math.exp(left - right))
    g[0], g[1] = ((2 * share - 1) * w[1] - x[0]) / w[2] ** 2, -x[1]
    return max(left, right) + math.log1p(math.exp(-abs(left - right))) - 0.5 * x[1] ** 2


def bimodal(centre, sd):
    return NativeTarget(_two_modes, 2, centre, sd, names=["mu", "other"])


def _student(w, x, g):
    value = 0.0
    for i in range(int(w[0])):
        value -= 0.5 * (w[1] + 1) * math.log1p(x[i] * x[i] / w[1])
        g[i] = -(w[1] + 1) * x[i] / (w[1] + x[i] * x[i])
    return value


def student(dimension, freedom):
    return NativeTarget(_student, dimension, freedom)


def _location_and_scale(w, x, g):
    count, offset, precision = w[1], x[0] - w[2], math.exp(-2 * x[1])
    squares = count * (w[3] ** 2 + offset * offset) * precision
    g[0], g[1] = -count * offset * precision, squares - count
    return -0.5 * squares - count * x[1]


def normal_sample(count, mean, sd):
    """The mean and log sd behind `count` observations, under flat priors."""
    return NativeTarget(_location_and_scale, 2, count, mean, sd, names=["mu", "log_sigma"])


@intrinsic
def _pointer(_, address):
    def emit(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(_DOUBLES))

    return _DOUBLES(numba.int64), emit


@numba.njit
def state_of(w):
    return _pointer(int(w[1]))


@numba.njit
def uniform(w, given, index):
    """A sweep's random numbers: a hash of its key and `index`."""
    z = numba.uint64(given[int(w[0])]) + numba.uint64(index + 1) * numba.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> numba.uint64(30))) * numba.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> numba.uint64(27))) * numba.uint64(0x94D049BB133111EB)
    return (((z ^ (z >> numba.uint64(31))) >> numba.uint64(12)) + 0.5) * 2.0**-52


@numba.njit
def normal(w, given, index):
    radius = math.sqrt(-2 * math.log(uniform(w, given, 2 * index)))
    return radius * math.cos(2 * math.pi * uniform(w, given, 2 * index + 1))


def coin_flips(w, given, out):
    for i in range(int(w[2])):
        out[i] = uniform(w, given, i) < 0.5
    return 0.0


class SweptTarget(NativeTarget):
    """The workspaces hold the dimension, the state's address, its size, then `constants`."""

    def __init__(
        self, density, sweep, dimension, size, *constants, start=coin_flips, recorded=None
    ):
        recorded = size if recorded is None else recorded
        names = [*(f"x[{i}]" for i in range(dimension)), *(f"z[{i}]" for i in range(recorded))]
        super().__init__(density, dimension, 0, size, *constants, names=names)
        addresses = _compiled(start).address, _compiled(sweep).address
        self.sweeps = Sweeps(size, recorded, *addresses, self.new_workspace)

    def new_workspace(self, state):
        assert len(state) == self.sweeps.size + 8
        workspace = self.constants.copy()
        workspace[1] = state.ctypes.data
        return workspace

    def explain_failure(self, x):
        return Diagnostic("E0600", f"no density at a row of {len(x)} columns")
