"""Words for what the compiler itself defines. The rest is documented in `stdlib/`."""

from ppl.check.modules import prelude
from ppl.check.values import Builtin, Function, Value

STATISTICS = {
    "mean": (("e",), "The mean of `e`."),
    "sd": (("e",), "The standard deviation of `e`."),
    "prob": (("condition",), "The probability that the condition holds."),
    "quantile": (("e", "q"), "The value that `e` stays below with probability `q`."),
}
COLUMN_TYPES = ("real", "int", "bool", "date", "key", "list")

ABOUT = {
    "pi": "The ratio of a circle's circumference to its diameter.",
    "inf": "Infinity.",
    "none": "The default of a parameter that may be left out.",
    "exp": "e to the power `x`.",
    "log": "The natural logarithm.",
    "log1p": "log(1 + x), accurate where `x` is tiny.",
    "expm1": "exp(x) - 1, accurate where `x` is tiny.",
    "sqrt": "The square root.",
    "abs": "The absolute value.",
    "sigmoid": "1 / (1 + exp(-x)): the probability that has these log odds.",
    "softplus": "log(1 + exp(x)).",
    "floor": "The largest whole number that is at most `x`.",
    "ceil": "The smallest whole number that is at least `x`.",
    "round": "The nearest whole number.",
    "min": "The smaller of two values, or the least of an array or a generator.",
    "max": "The larger of two values, or the greatest of an array or a generator.",
    "sum": "The sum of an array or a generator.",
    "prod": "The product of an array or a generator.",
    "logsumexp": "log(sum(exp(values))), without overflow.",
    "mean": "The mean of an array or a generator.",
    "sd": "The standard deviation of an array or a generator.",
    "any": "Whether any of the values is true.",
    "all": "Whether all of the values are true.",
    "len": "The size of an array, a dimension or a table.",
    "fill": "An array over `Dim` with `value` in every place.",
    "identity": "The identity matrix over `Dim`.",
    "concat": "The elements of `a`, and then those of `b`.",
    "cholesky": "The lower Cholesky factor of a positive definite matrix.",
    "logdet": "The log determinant of a matrix.",
    "solve": "The `x` for which a @ x is `b`.",
    "first": "Whether the row begins its table, or its `by` group.",
    "prev": "The row before this one.",
    "is_missing": "Whether a cell of the data is empty.",
    "logpdf": "The log density, or log probability, of `x` under `D`.",
    "logcdf": "The log probability that a draw from `D` is at most `x`.",
    "logccdf": "The log probability that a draw from `D` is above `x`.",
    "support": "The values that `D` can take.",
    "real": "Any real number.",
    "positive": "A real number above 0.",
    "nonnegative": "A real number that is at least 0.",
    "unit": "A real number from 0 to 1.",
    "int": "A whole number.",
    "count": "A whole number that is at least 0.",
    "bool": "True or false.",
    "interval": "A real number from `low` to `high`.",
    "integers": "A whole number from `low` to `high`.",
    "above": "A real number above `low`.",
    "ordered": "A vector over `Dim` whose elements increase.",
    "simplex": "A vector over `Dim` of shares that sum to 1.",
    "zero_sum": "A vector over `Dim` that sums to 0.",
    "correlation": "A correlation matrix over `Dim`.",
    "covariance": "A covariance matrix over `Dim`.",
}


def built_in() -> dict[str, Value]:
    return {name: v for name, v in prelude()[1].names.items() if not isinstance(v, Function)}


def parameters_of(name: str) -> list[str] | None:
    value = built_in().get(name)
    return [p.rstrip("?") for p in value.parameters] if isinstance(value, Builtin) else None
