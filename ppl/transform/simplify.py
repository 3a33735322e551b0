"""Small passes that each apply one kind of rule."""

from collections import Counter
from collections.abc import Callable

from ppl import ir
from ppl.analysis.bounds import Bounds
from ppl.ir import Node
from ppl.recursion import remembering
from ppl.transform.derivatives import lead

# A nested loop of a fixed size is written out if it is at most this long, and this large then.
MAX_UNROLLED_LENGTH = 8
MAX_UNROLLED_NODES = 1200


def _everywhere(program: ir.Program, rule: Callable[[Node], Node | None]) -> ir.Program:
    return program.with_roots(ir.rewrite(program.roots, rule))


def choose_forms(program: ir.Program, *, precise: bool) -> ir.Program:
    """Settles each `refined` value. Checked indices become clamps: they are tested elsewhere."""

    def rule(node: Node) -> Node | None:
        if node.op == "refined":
            return node.args[precise]
        if node.op == "threshold":
            return node.args[0]
        return ir.clamp(*node.args) if node.op == "checked" else None

    return _everywhere(program, rule)


def powers_by_logs(program: ir.Program) -> ir.Program:
    """A power that cannot be whole is defined for no negative base, and so is exp(b log a), which
    has no need of a library call."""

    def rule(node: Node) -> Node | None:
        if node.op != "pow" or not (node.varies and node.free):
            return None
        base, power = node.args
        is_fraction = power.op == "const" and not power.attr.is_integer()
        is_moving = power.varies and not any(map(_may_stand_still, ir.postorder([power])))
        if not (is_fraction or is_moving):
            return None
        if Bounds()(base).low > 0:
            return ir.exp(ir.mul(power, ir.log(base)))
        at_zero = ir.select(ir.lt(0, power), 0.0, ir.select(ir.lt(power, 0), ir.INF, 1.0))
        is_zero = ir.eq(base.args[0] if base.op == "div" else base, 0)
        return ir.select(is_zero, at_zero, ir.exp(ir.mul(power, ir.log(base))))

    return _everywhere(program, rule)


def _may_stand_still(node: Node) -> bool:
    """Whether it may keep one value while the unknowns in it move."""
    if node.type is not ir.REAL:
        return False
    if node.op in ("mul", "times", "div"):
        return node.varies and any(not a.varies and a.op != "const" for a in node.args)
    flat = ("convert", "floor", "ceil", "round", "select", "min", "max", "reduce", "array", "part")
    return node.op in flat


def decide_comparisons(program: ir.Program) -> ir.Program:
    """Drops the tests that a transform already guarantees, such as `0 < exp(u)`."""
    bounds = Bounds()

    def rule(node: Node) -> Node | None:
        decided = bounds.decide(node) if node.varies else None
        return None if decided is None else ir.const(decided)

    return _everywhere(program, rule)


def decide_by_data(
    program: ir.Program, extremes: Callable[[str], tuple[float, float]]
) -> ir.Program:
    """Drops the tests that come out alike for a whole column, such as `y == 0` for positive y."""

    def rule(node: Node) -> Node | None:
        if node.op not in ("lt", "le", "eq", "ne") or node.varies or not node.free:
            return None
        for side, cell in enumerate(node.args):
            limit = node.args[1 - side]
            cell = cell.args[0] if cell.op == "convert" and cell.type is ir.REAL else cell
            if limit.op != "const" or cell.op != "get" or cell.args[0].op != "input":
                continue
            if cell.args[0].attr.role != "data":
                continue
            low, high = extremes(cell.args[0].attr.key)
            if limit.attr < low or limit.attr > high:
                is_less = (limit.attr > high) == (side == 0)
                return ir.const(node.op == "ne" or (node.op != "eq" and is_less))
            if limit.attr == low and (node.op, side) in (("le", 1), ("lt", 0)):
                return ir.const(node.op == "le")
        return None

    return _everywhere(program, rule)


def unroll(program: ir.Program) -> ir.Program:
    """Writes out short inner loops, so that the loop around them can use vector lanes."""

    def rule(node: Node) -> Node | None:
        if node.op != "reduce":
            return None
        return (
            _logsumexp(*node.args) if node.attr == "logsumexp" else _unrolled(node.attr, *node.args)
        )

    return _everywhere(program, rule)


def _logsumexp(index: Node, body: Node) -> Node:
    if ir.is_const(ir.size_of(index), 2):
        return ir.apply("logaddexp", *_copies(index, body))
    largest = ir.frozen(_unrolled("max", index, body))
    shift = ir.masked(ir.is_finite(largest), largest)
    terms = ir.masked(ir.ne(body, ir.MINUS_INF), ir.exp(ir.sub(body, shift)))
    return ir.add(shift, ir.log(_unrolled("add", index, terms)))


def _copies(index: Node, body: Node) -> list[Node]:
    return [ir.substitute(body, {index: ir.const(k)}) for k in range(ir.size_of(index).attr)]


def _unrolled(kind: str, index: Node, body: Node) -> Node:
    size = ir.size_of(index)
    if size.op == "const" and 0 < size.attr <= (MAX_UNROLLED_LENGTH if body.free - {index} else 2):
        inside = ir.postorder([body], lambda n: n.args if index in n.free else ())
        if size.attr * sum(index in node.free for node in inside) <= MAX_UNROLLED_NODES:
            return ir.combine(kind, _copies(index, body), 0)
    return ir.reduce(kind, index, body)


def avoid_roots(program: ir.Program) -> ir.Program:
    """A density needs only the square and the log of a scale, so a root in a loop can go."""

    def rule(node: Node) -> Node | None:
        if node.op == "log" and (root := _as_root(node.args[0])):
            return ir.add(ir.log(root[0]), ir.mul(0.5, ir.log(root[1])))
        if node.op == "lt" and ir.is_const(node.args[0], 0) and (root := _as_root(node.args[1])):
            return ir.and_(ir.lt(0, root[0]), ir.lt(0, root[1]))
        is_squared_ratio = node.op == "square" and node.args[0].op == "div"
        if is_squared_ratio and (root := _as_root(node.args[0].args[1])):
            square = ir.select(ir.lt(root[1], 0), ir.NAN, ir.mul(ir.square(root[0]), root[1]))
            return ir.div(ir.square(node.args[0].args[0]), square)
        return None

    return _everywhere(program, rule)


def _as_root(node: Node) -> tuple[Node, Node] | None:
    """The fixed f and the varying x of f * sqrt(x)."""
    if node.op == "sqrt" and node.varies and node.free:
        return ir.const(1.0), node.args[0]
    for factor, other in (node.args, node.args[::-1]) if node.op == "mul" else ():
        if not factor.varies and other.op == "sqrt" and other.varies and other.free:
            return factor, other.args[0]
    return None


def hoist_divisions(program: ir.Program) -> ir.Program:
    """Multiplies by a reciprocal where that is computed less often than the quotient, or shared."""
    nodes = ir.postorder(program.roots)
    uses = Counter(node.args[1] for node in nodes if node.op == "div" and node.varies)
    shared: set[Node] = set()

    @remembering
    def is_smooth(node: Node) -> bool:
        """Whether a real unknown moves it. If only whole ones do, it may be an exact multiple."""
        if (
            not node.varies
            or node.type in (ir.INT, ir.BOOL)
            or node.op in ("floor", "ceil", "round")
        ):
            return False
        return node.op in ("input", "view") or True in [is_smooth(arg) for arg in node.args]

    def rule(node: Node) -> Node | None:
        if node.op != "div" or not node.varies or ir.is_const(node.args[0], 1):
            return None
        top, bottom = node.args
        if top.op == "convert" or (top.varies and not is_smooth(top)):
            return None  # 49 * (1 / 49) is not 1.
        rarer = top.op != "const" and (bottom.free < node.free or not bottom.varies)
        return ir.mul(top, ir.div(1, bottom)) if rarer or bottom in shared else None

    rewriter = ir.Rewriter(rule)
    for node in nodes:
        if uses[node] > 1:
            shared.add(rewriter(node))
    return program.with_roots(list(map(rewriter, program.roots)))


def expand(program: ir.Program) -> ir.Program:
    """The last step: sigmoid and softplus share one exponential, and the marks go."""

    def rule(node: Node) -> Node | None:
        args = node.args
        match node.op:
            case "within" | "frozen":
                return args[0]
            case "softplus":
                return ir.add(_positive_part(args[0]), ir.log1p(_decay(args[0])))
            case "sigmoid":
                decay = _decay(args[0])
                return ir.mul(ir.select(ir.lt(0, args[0]), 1.0, decay), ir.div(1, ir.add(decay, 1)))
            case "logaddexp":
                a, b = args
                return ir.add(ir.select(ir.lt(a, b), b, a), ir.log1p(_decay(lead(a, b))))
        return None

    return _everywhere(program, rule)


def _positive_part(x: Node) -> Node:
    return ir.masked(ir.lt(0, x), x)


def _decay(x: Node) -> Node:
    return ir.exp(ir.neg(ir.abs_(x)))
