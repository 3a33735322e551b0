"""The scalar operations, and the array routines that the runtime library provides.

Each also has a derivative (transform/derivatives.py) and a lowering (backend/instructions.py);
a test holds the three tables in step.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple


class Primitive(NamedTuple):
    """`signature` is one of:

    real: reals to a real.  number: ints to an int, or else reals to a real.
    compare: two of one type to a bool.  logic: bools to a bool.  int: ints to an int.
    `fold` may raise on special values, which are then left for the machine to compute.
    """

    signature: str
    fold: Callable[..., Any] | None
    cost: int = 1


def _while_moderate(limit: float, function: Callable[[float], float]) -> Callable[[float], float]:
    """Beyond the limit, folding would lose what a later `log` of the value can still recover."""

    def fold(x: float) -> float:
        if limit < abs(x) < math.inf:
            raise ArithmeticError
        return function(x)

    return fold


def _softplus(x: float) -> float:
    return max(x, 0) + math.log1p(math.exp(-abs(x)))


def _keeping_nan(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: math.nan if a != a or b != b else choose(a, b)


PRIMITIVES = {
    "add": Primitive("number", operator.add),
    "sub": Primitive("number", operator.sub),
    "mul": Primitive("number", operator.mul),
    "neg": Primitive("number", operator.neg),
    "abs": Primitive("number", abs),
    "min": Primitive("number", _keeping_nan(min)),
    "max": Primitive("number", _keeping_nan(max)),
    "div": Primitive("real", operator.truediv, 4),
    "square": Primitive("real", lambda x: x * x),
    "sqrt": Primitive("real", math.sqrt, 6),
    "pow": Primitive("real", math.pow, 100),
    "exp": Primitive("real", _while_moderate(700, math.exp), 20),
    "expm1": Primitive("real", math.expm1, 20),
    "log": Primitive("real", lambda x: math.log(x) if x else -math.inf, 20),
    "log1p": Primitive("real", math.log1p, 20),
    "sigmoid": Primitive("real", _while_moderate(5, lambda x: 1 / (1 + math.exp(-x))), 25),
    "softplus": Primitive("real", _softplus, 40),
    "logaddexp": Primitive("real", None, 40),
    "floor": Primitive("real", math.floor),
    "ceil": Primitive("real", math.ceil),
    "round": Primitive("real", round),
    # a * b, but 0 wherever a is 0
    "times": Primitive("real", lambda a, b: a * b if a else 0.0),
    # one value in two forms: the plain one for samplers, and the precise one for reports
    "refined": Primitive("real", lambda plain, precise: precise, 0),
    "floordiv": Primitive("int", operator.floordiv, 10),
    "mod": Primitive("int", operator.mod, 10),
    # folds an int into a key of the counter-based random generator
    "mix": Primitive("int", None, 5),
    "lt": Primitive("compare", operator.lt),
    "le": Primitive("compare", operator.le),
    "eq": Primitive("compare", operator.eq),
    "ne": Primitive("compare", operator.ne),
    # marks the model's own comparison of unknown reals, across which the density may jump
    "threshold": Primitive("logic", bool, 0),
    "not": Primitive("logic", operator.not_),
    "and": Primitive("logic", operator.and_),
    "or": Primitive("logic", operator.or_),
}

LIBRARY_CALL_COST = 150


class Routine(NamedTuple):
    """Shapes as strings of size letters. The sizes are passed in the order n, m, k."""

    inputs: tuple[str, ...]
    output: str


ROUTINES = {
    "cholesky": Routine(("nn",), "nn"),
    "cholesky_pullback": Routine(("nn", "nn"), "nn"),
    "solve_lower": Routine(("nn", "n"), "n"),
    "solve_lower_transposed": Routine(("nn", "n"), "n"),
    "solve": Routine(("nn", "nm"), "nm"),
    "inverse": Routine(("nn",), "nn"),
    "logdet": Routine(("nn",), "1"),
    "matmul": Routine(("nm", "mk"), "nk"),
    "sort": Routine(("n",), "n"),
}
