"""A slow, plain interpreter of the IR: the oracle for the passes and the back end.

It shares no arithmetic with the compiler. Values are NumPy doubles, Python ints and bools.
"""

import math
import operator

import numpy as np
from scipy import linalg, special, stats

from ppl import ir

LARGEST = 2**63 - 1


def _wrapped(value):
    return (value + 2**63) % 2**64 - 2**63


def _mix(key, value):
    x = (key + (value + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def _truncated(x):
    return 0 if x != x else LARGEST if x >= 2.0**63 else int(max(x, -(2.0**63)))


SCALARS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": np.minimum,
    "max": np.maximum,
    "div": operator.truediv,
    "square": np.square,
    "sqrt": np.sqrt,
    "pow": lambda a, b: np.float64(a) ** b,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "logaddexp": np.logaddexp,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "times": lambda a, b: 0.0 if a == 0 else a * b,
    "refined": lambda plain, precise: precise,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else a,
    "mix": _mix,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "threshold": bool,
    "not": operator.not_,
    "and": operator.and_,
    "or": operator.or_,
}

SPECIALS = {
    "sin": np.sin,
    "cos": np.cos,
    "atan2": np.arctan2,
    "tanh": np.tanh,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
    "log_beta": special.betaln,
    "log_rising": lambda a, k: special.gammaln(a + k) - special.gammaln(a),
    "log_scaled_bessel_i0": lambda x: np.log(special.i0e(x)),
    "log_normal_cdf": special.log_ndtr,
    "log_student_cdf": lambda nu, z: np.log(special.stdtr(nu, z)),
    "log_skew_normal_cdf": lambda shape, z: stats.skewnorm.logcdf(z, shape),
    "log_gamma_cdf": lambda a, x: np.log(special.gammainc(a, max(x, 0))),
    "log_gamma_ccdf": lambda a, x: np.log(special.gammaincc(a, max(x, 0))),
    "log_beta_cdf": lambda a, b, u, v: np.log(special.betainc(a, b, u / (u + v))),
    "log_beta_binomial_cdf": lambda n, a, b, k: stats.betabinom.logcdf(k, n, a, b),
    "log_gamma_kernel": lambda a, x: a * np.log(x) - x - special.gammaln(a),
    "log_beta_kernel": lambda a, b, u, v: (
        -a * np.log1p(v / u) - b * np.log1p(u / v) - special.betaln(a, b)
    ),
}

_REDUCTIONS = {
    "add": sum,
    "mul": math.prod,
    "min": lambda values: np.min(values),
    "max": lambda values: np.max(values),
    "and": all,
    "or": any,
    "logsumexp": np.logaddexp.reduce,
    "add_log": lambda values: np.log(values).sum(),
}

_ROUTINES = {
    "cholesky": np.linalg.cholesky,
    "solve_lower": lambda a, b: linalg.solve_triangular(a, b, lower=True),
    "solve_lower_transposed": lambda a, b: linalg.solve_triangular(a, b, lower=True, trans="T"),
    "solve": np.linalg.solve,
    "inverse": np.linalg.inv,
    "logdet": lambda a: np.array([np.linalg.slogdet(a)[1]]),
    "matmul": np.matmul,
    "sort": np.sort,
}

_DTYPES = {ir.REAL: np.float64, ir.INT: np.int64, ir.BOOL: np.int64}
_CASTS = {ir.REAL: np.float64, ir.INT: lambda x: _wrapped(int(x)), ir.BOOL: bool}


class _Moment:
    """A recurrence's arrays between two steps. What is computed from them holds only then."""

    def __init__(self, arrays):
        self.arrays = arrays


@np.errstate(all="ignore")
def interpret(program, inputs, x=()):
    """The result and the outputs. `inputs` are arrays by key, and `x` the packed arguments."""
    machine, x = _Machine(inputs), np.asarray(x, float)
    for argument in program.arguments:
        shape = machine.shape(argument.shape, {})
        machine.arguments[argument], x = x[: math.prod(shape)].reshape(shape), x[math.prod(shape) :]
    assert not len(x), "too many arguments"
    result, *outputs = (machine.value(root, {}) for root in program.roots)
    return result, outputs


class _Machine:
    """`env` gives each free index its value, and each free state its `_Moment`."""

    def __init__(self, inputs):
        self.inputs, self.arguments, self._known = inputs, {}, {}

    def value(self, node, env):
        if node.op in ("index", "state"):
            return env[node]
        key = (node, *[env[variable] for variable in node.free])
        if key not in self._known:
            found = self._compute(node, env)
            is_scalar = not node.shape and node.type is not ir.UPDATE
            self._known[key] = _CASTS[node.type](found) if is_scalar else found
        return self._known[key]

    def shape(self, sizes, env):
        return tuple(max(self.value(size, env), 0) for size in sizes)

    def _compute(self, node, env):
        args = node.args
        match node.op:
            case "const":
                return node.attr
            case "input":
                return (
                    self.arguments[node] if node in self.arguments else self.inputs[node.attr.key]
                )
            case "constants":
                return np.array(node.attr)
            case "select":
                return self.value(args[1] if self.value(args[0], env) else args[2], env)
            case "and":
                return self.value(args[0], env) and self.value(args[1], env)
            case "or":
                return self.value(args[0], env) or self.value(args[1], env)
            case "reduce":
                values = [self.value(args[1], inner) for inner in self._iterations(args[0], env)]
                return _REDUCTIONS[node.attr](values) if values else _of_nothing(node)
            case "array":
                filled = np.zeros(self.shape(node.shape, env), _DTYPES[node.type])
                self._update(args[0], [filled], env)
                return filled
            case "recurrence":
                parts = [ir.part(node, slot) for slot in range(len(node.attr))]
                arrays = [np.zeros(self.shape(p.shape, env), _DTYPES[p.type]) for p in parts]
                self._update(args[1], arrays, env)
                return arrays
            case "view":
                return env[args[0]].arrays[node.attr]
            case "routine":
                return self._routine(node, env)
        return _strictly(node, *[self.value(arg, env) for arg in args])

    def _iterations(self, index, env, order=ir.UP):
        positions = range(self.value(ir.size_of(index), env))
        return [{**env, index: k} for k in (positions[::-1] if order == ir.DOWN else positions)]

    def _update(self, update, arrays, env):
        args = update.args
        if update.op == "all":
            for part in args:
                self._update(part, arrays, env)
        elif update.op == "for":
            for inner in self._iterations(args[0], env, update.attr):
                self._update(args[1], arrays, inner)
        elif update.op == "step":
            before = _Moment([array.copy() for array in arrays])
            self._update(args[1], arrays, {**env, args[0]: before})
        # A put that its guard has masked to zero names no element.
        elif (value := self.value(args[0], env)) != 0:
            target = arrays[update.attr]
            target[_inside([self.value(at, env) for at in args[1:]], target.shape)] += value

    def _routine(self, node, env):
        given = [np.asarray(self.value(arg, env), float) for arg in node.args]
        try:
            return _ROUTINES[node.attr](*given)
        except ValueError:  # NumPy's LinAlgError is one
            return np.full(self.shape(node.shape, env), np.nan)


def _strictly(node, *values):
    """The operations that need all their arguments."""
    match node.op:
        case "get":
            return values[0][_inside(values[1:], values[0].shape)]
        case "within" | "checked":
            return _inside(values[:1], values[1:])[0]
        case "clamp":
            return max(0, min(values[0], values[1] - 1))
        case "convert":
            return _truncated(values[0]) if node.args[0].type is ir.REAL else values[0]
        case "frozen":
            return values[0]
        case "part":
            return values[0][node.attr]
        case "special":
            return SPECIALS[node.attr](*values)
        case "from_ordinal":
            return np.copysign(np.int64(abs(values[0])).view(np.float64), values[0])
        case "group":
            keys, count = values
            members = [np.flatnonzero(keys == key) for key in range(count)]
            starts = np.cumsum([0, *map(len, members)])
            return np.concatenate([starts, *members, np.zeros(len(keys) - starts[-1], int)])
    return SCALARS[node.op](*values)


def _inside(at, shape):
    if not all(0 <= position < size for position, size in zip(at, shape, strict=True)):
        raise IndexError(f"{list(at)} is outside {list(shape)}")
    return tuple(at)


def _of_nothing(reduction):
    top = math.inf if reduction.type is ir.REAL else LARGEST
    return {"mul": 1, "and": 1, "min": top, "max": -top, "logsumexp": -top}.get(reduction.attr, 0)
