"""Rewrites that keep digits: the log of a sigmoid, an exponential, a product, a softmax."""

from ppl import ir
from ppl.analysis.bounds import Bounds
from ppl.ir import Node


def stabilise(program: ir.Program) -> ir.Program:
    return program.with_roots(ir.rewrite(program.roots, _Stabiliser().rule))


def _one_plus(node: Node) -> Node | None:
    """x, for 1 + x."""
    if node.op == "add" and ir.is_const(node.args[1], 1):
        return node.args[0]
    return None


def _one_minus(node: Node) -> Node | None:
    """x, for 1 - x."""
    return node.args[1] if node.op == "sub" and ir.is_const(node.args[0], 1) else None


class _Stabiliser:
    def __init__(self) -> None:
        self._bounds = Bounds()
        self._logs: dict[Node, Node | None] = {}

    def rule(self, node: Node) -> Node | None:
        if node.op in ("eq", "ne", "lt", "le") and node.varies:
            return _compared_with_extreme(node)
        if node.type is not ir.REAL or not node.args:
            return None
        first = node.args[0]
        match node.op:
            case "log":
                return self._better_log(first)
            case "log1p" if first.op == "exp":
                return ir.softplus(first.args[0])
            case "log1p" if first.op == "neg":
                return self._better_log_complement(first.args[0])
            case "sub":
                return _difference(*node.args)
            case "div":
                return _logistic(*node.args)
            case "select":
                return _shared_branches(*node.args)
            case "reduce" if node.attr == "add" and _is_softmax(*node.args):
                return ir.real(ir.lt(0, ir.size_of(first)))
        return None

    def _log(self, x: Node) -> Node:
        return self._better_log(x) or ir.log(x)

    def _better_log(self, x: Node) -> Node | None:
        if x not in self._logs:
            self._logs[x] = self._find_log(x)
        return self._logs[x]

    def _find_log(self, x: Node) -> Node | None:
        args, positive = x.args, self._is_positive
        match x.op:
            case "exp":
                return args[0]
            case "sigmoid":
                return ir.neg(ir.softplus(ir.neg(args[0])))
            case "sqrt" if self._better_log(args[0]):
                return ir.mul(0.5, self._log(args[0]))
            case "square" if self._bounds.nonnegative(args[0]) and self._better_log(args[0]):
                return ir.mul(2, self._log(args[0]))
            case "pow" if self._bounds.nonnegative(args[0]):
                return ir.times(args[1], self._log(args[0]))
            # One positive factor is enough: a negative other gives NaN on both sides.
            case "mul" | "div" if any(positive(a) and self._better_log(a) for a in args):
                return ir.apply("add" if x.op == "mul" else "sub", *[self._log(a) for a in args])
            case "select" if any(self._better_log(a) for a in args[1:]):
                return self._chosen(args[0], self._log(args[1]), self._log(args[2]))
            case "reduce" if x.attr == "mul" and self._bounds.nonnegative(args[1]):
                return ir.reduce("add", args[0], self._log(args[1]))
            case "reduce" if x.attr == "add" and self._is_exponential(args[1]):
                return ir.reduce("logsumexp", args[0], self._log(args[1]))
            case "add" if all(map(self._is_exponential, args)):
                return ir.apply("logaddexp", self._log(args[0]), self._log(args[1]))
            case "add" if rest := _one_plus(x):
                return self.rule(ir.log1p(rest)) or ir.log1p(rest)
            case "sub" if rest := _one_minus(x):
                return self._log_complement(rest)
        return None

    def _log_complement(self, p: Node) -> Node:
        return self._better_log_complement(p) or ir.log1p(ir.neg(p))

    def _better_log_complement(self, p: Node) -> Node | None:
        """log(1 - p)."""
        if p.op == "sigmoid":
            return ir.neg(ir.softplus(p.args[0]))
        if rest := _one_minus(p):
            return self._log(rest)
        if p.op == "neg" and p.args[0].op == "expm1":
            return p.args[0].args[0]
        if p.op == "select" and any(self._better_log_complement(a) for a in p.args[1:]):
            return self._chosen(p.args[0], *[self._log_complement(a) for a in p.args[1:]])
        if p.op in ("exp", "reduce", "pow") and (log_p := self._better_log(p)):
            # Samplers need only a small absolute error, which the first form has everywhere.
            plain = ir.log(ir.neg(ir.expm1(log_p)))
            precise = ir.select(ir.lt(-0.7, log_p), plain, ir.log1p(ir.neg(ir.exp(log_p))))
            return ir.apply("refined", plain, precise)
        return None

    def _chosen(self, condition: Node, a: Node, b: Node) -> Node:
        return _shared_branches(condition, a, b) or ir.select(condition, a, b)

    def _is_positive(self, x: Node) -> bool:
        return self._bounds(x).low > 0

    def _is_exponential(self, x: Node, weighted: bool = True) -> bool:
        """Whether it has a factor that may well underflow. The exponential of a coordinate is
        often just a positive unknown, so it counts only alone or `weighted` by a probability."""
        if x.op == "exp":
            return weighted or x.args[0].op not in ("input", "get")
        if x.op == "select":
            parts = x.args[1:]
        elif x.op == "add":
            parts = tuple(a for a in x.args if a.op != "const")
            is_sum = len(parts) == 2 or _one_plus(x) is not None
            return is_sum and all(self._is_exponential(a, weighted) for a in parts)
        elif x.op in ("mul", "div"):
            parts = x.args if x.op == "mul" else x.args[:1]
            weighted = weighted and any(a.op in ("const", "sigmoid") for a in x.args)
        else:
            return False
        return any(self._is_exponential(a, weighted) for a in parts) and self._bounds.nonnegative(x)


def _difference(a: Node, b: Node) -> Node | None:
    if ir.is_const(b, 1) and a.op == "exp":
        return ir.expm1(a.args[0])
    if ir.is_const(a, 1) and b.op == "exp":
        return ir.neg(ir.expm1(b.args[0]))
    if ir.is_const(a, 1) and b.op == "sigmoid":
        return ir.sigmoid(ir.neg(b.args[0]))
    return None


def _logistic(top: Node, bottom: Node) -> Node | None:
    """A sigmoid that is written out by hand."""
    odds = _one_plus(bottom)
    if odds is None or odds.op != "exp":
        return None
    if top is odds:
        return ir.sigmoid(odds.args[0])
    return ir.sigmoid(ir.neg(odds.args[0])) if ir.is_const(top, 1) else None


def _shared_branches(condition: Node, a: Node, b: Node) -> Node | None:
    """One costly function of a chosen argument, in place of two."""
    if a.op == b.op == "neg" and (inner := _shared_branches(condition, a.args[0], b.args[0])):
        return ir.neg(inner)
    if a.op != b.op or a.op != "softplus" or not (condition.free <= a.free | b.free):
        return None
    x, y = a.args[0], b.args[0]
    if x is ir.neg(y):
        return ir.softplus(ir.mul(ir.select(condition, -1.0, 1.0), y))
    return ir.softplus(ir.select(condition, x, y))


def _compared_with_extreme(test: Node) -> Node | None:
    """`x[k] == max(x)` reads both sides from one array. Two loops that each computed x could round
    differently, by fusing other operations or by using vector lanes, and then find no match."""
    for side, extreme in enumerate(test.args):
        if extreme.op != "reduce" or extreme.attr not in ("min", "max"):
            continue
        (index, body), element = extreme.args, test.args[1 - side]
        if extreme.type is not ir.REAL or (body.op == "get" and not body.args[0].free):
            continue
        for at in ir.postorder([element], ir.operands):
            if at.type is not ir.INT or at.shape or not ir.in_range(at, ir.size_of(index)):
                continue
            if ir.substitute(body, {index: at}) is element:
                values = ir.tabulate([index], body)
                sides = [ir.reduce(extreme.attr, index, ir.get(values, index)), ir.get(values, at)]
                return ir.apply(test.op, sides[side], sides[1 - side])
    return None


def _is_softmax(index: Node, body: Node) -> bool:
    if body.op != "exp" or body.args[0].op != "sub":
        return False
    score, normaliser = body.args[0].args
    return index not in normaliser.free and normaliser is ir.reduce("logsumexp", index, score)
