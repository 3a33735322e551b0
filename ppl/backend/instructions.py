"""Each scalar operation in LLVM, on one lane or on several."""

from collections.abc import Callable

from ppl import ir
from ppl.backend import transcendental
from ppl.backend.assembly import DOUBLE, I1, I64, Code, Kind, kind_of
from ppl.ir import Node

# Takes the kind of the arguments, and the arguments.
Lowering = Callable[..., str]
LIBRARY_CALLS = ("special", "random", "pow")
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def _either(on_reals: str, on_ints: str) -> Lowering:
    return lambda code, kind, *x: code.op(
        on_reals if kind.scalar == "double" else on_ints, kind, *x
    )


def _intrinsic(on_reals: str, on_ints: str = "") -> Lowering:
    return lambda code, kind, *x: code.intrinsic(
        on_reals if kind.scalar == "double" else on_ints, kind, *x
    )


def _transcendental(name: str) -> Lowering:
    def lower(code: Code, kind: Kind, x: str) -> str:
        if kind.lanes > 1:
            return str(getattr(transcendental, name)(code, kind, x))
        return code.call(code.module.external(name, "double", ["double"]), kind, x)

    return lower


def _neg(code: Code, kind: Kind, x: str) -> str:
    return code.op("fneg", kind, x) if kind.scalar == "double" else code.op("sub", kind, 0, x)


def _abs(code: Code, kind: Kind, x: str) -> str:
    if kind.scalar == "double":
        return code.intrinsic("fabs", kind, x)
    return code.intrinsic("smax", kind, x, _neg(code, kind, x))


def _times(code: Code, kind: Kind, a: str, b: str) -> str:
    return code.select(code.op("fcmp oeq", kind, a, 0.0), kind, 0.0, code.op("fmul", kind, a, b))


def _floordiv(code: Code, kind: Kind, a: str, b: str) -> str:
    """Rounds down, as Python does. The divisors 0 and -1, which can trap, are worked round."""
    traps = code.op("icmp ule", kind, code.op("add", kind, b, 1), 1)
    divisor = code.select(traps, kind, 1, b)
    quotient = code.op("sdiv", kind, a, divisor)
    rest = code.op("sub", kind, a, code.op("mul", kind, quotient, divisor))
    signs_differ = code.op("icmp slt", kind, code.op("xor", kind, rest, divisor), 0)
    too_high = code.op("and", kind.of("i1"), signs_differ, code.op("icmp ne", kind, rest, 0))
    lowered = code.op("add", kind, quotient, code.cast("sext", kind.of("i1"), too_high, kind))
    return code.select(traps, kind, code.op("mul", kind, a, b), lowered)


def _mod(code: Code, kind: Kind, a: str, b: str) -> str:
    return code.op("sub", kind, a, code.op("mul", kind, _floordiv(code, kind, a, b), b))


def _mix(code: Code, kind: Kind, key: str, value: str) -> str:
    """SplitMix64's finaliser, of the key moved along by the value."""
    x = code.op("add", kind, key, code.op("mul", kind, code.op("add", kind, value, 1), _GOLDEN))
    for shift, factor in _MIXERS:
        x = code.op("mul", kind, code.op("xor", kind, x, code.op("lshr", kind, x, shift)), factor)
    return code.op("xor", kind, x, code.op("lshr", kind, x, 31))


def _clamp(code: Code, kind: Kind, position: str, size: str) -> str:
    below_end = code.intrinsic("smin", kind, position, code.op("sub", kind, size, 1))
    return code.intrinsic("smax", kind, below_end, 0)


def _from_ordinal(code: Code, kind: Kind, position: str) -> str:
    sign = code.op("and", kind, position, -(2**63))
    bits = code.op("or", kind, _abs(code, kind, position), sign)
    return code.cast("bitcast", kind, bits, kind.of("double"))


LOWERINGS: dict[str, Lowering] = {
    "add": _either("fadd contract", "add"),
    "sub": _either("fsub contract", "sub"),
    "mul": _either("fmul contract", "mul"),
    "div": _either("fdiv", ""),
    "square": lambda code, kind, x: code.op("fmul contract", kind, x, x),
    "neg": _neg,
    "abs": _abs,
    "min": _intrinsic("minimum", "smin"),
    "max": _intrinsic("maximum", "smax"),
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": _intrinsic("rint"),
    **{name: _transcendental(name) for name in ("exp", "expm1", "log", "log1p")},
    "times": _times,
    "floordiv": _floordiv,
    "mod": _mod,
    "mix": _mix,
    "lt": _either("fcmp olt", "icmp slt"),
    "le": _either("fcmp ole", "icmp sle"),
    "eq": _either("fcmp oeq", "icmp eq"),
    "ne": _either("fcmp une", "icmp ne"),
    "not": lambda code, kind, x: code.op("xor", kind, x, True),
    "and": _either("", "and"),
    "or": _either("", "or"),
    "clamp": _clamp,
    "from_ordinal": _from_ordinal,
}


def lower(code: Code, node: Node, args: list[str], lanes: int) -> str:
    source, target = kind_of(node.args[0].type, lanes), kind_of(node.type, lanes)
    if node.op == "select":
        return code.select(args[0], target, args[1], args[2])
    if node.op == "convert":
        return convert(code, source, args[0], target)
    if node.op in ("add", "sub", "mul", "square") and node.type is ir.REAL and not node.varies:
        # Data is rounded at each step, as the user's own tools would round it.
        operation = "fmul" if node.op == "square" else f"f{node.op}"
        return code.op(operation, source, args[0], args[-1])
    return LOWERINGS[node.op](code, source, *args)


def convert(code: Code, source: Kind, value: str, target: Kind) -> str:
    if source == target:
        return value
    if source.scalar == "i1":
        return code.select(value, target, 1, 0)
    if target.scalar == "double":
        return code.cast("sitofp", source, value, target)
    return code.let(
        f"call {target} @llvm.fptosi.sat.{target.suffix}.{source.suffix}({source} {value})"
    )


def library_call(code: Code, node: Node, args: list[str], lanes: int, needed: str | None) -> str:
    """Calls a scalar function, in the lanes where its value is `needed`. The others get zero."""
    kinds = [kind_of(arg.type) for arg in node.args]
    name, library = (
        ("pow", "") if node.op == "pow" else (node.attr, node.op.replace("random", "draws"))
    )
    function = code.module.external(name, "double", list(map(str, kinds)), library)
    if needed is None:
        return code.let(f"call double {function}({_listed(kinds, args)})")
    wide = [Kind(kind.scalar, lanes) for kind in (I1, *kinds)]
    wrapper = _where_needed(code, function, wide)
    return code.let(f"call {Kind('double', lanes)} {wrapper}({_listed(wide, [needed, *args])})")


def _listed(kinds: list[Kind], values: list[str]) -> str:
    return ", ".join(f"{kind} {value}" for kind, value in zip(kinds, values, strict=True))


def _where_needed(caller: Code, function: str, kinds: list[Kind]) -> str:
    lanes = kinds[0].lanes
    name, result = f"{function}.{lanes}", Kind("double", lanes)
    if name in caller.module.definitions:
        return name
    code, names = Code(caller.module), [f"%a{k}" for k in range(len(kinds))]
    stored = [Kind("i64" if kind.scalar == "i1" else kind.scalar, lanes) for kind in kinds]
    results, *places = (code.let(f"alloca {kind}") for kind in (result, *stored))
    code.store(result, "zeroinitializer", results)
    for kind, value, place in zip(kinds, names, places, strict=True):
        code.store(kind, value, place)
    code.do("br label %lane")
    code.start("lane")
    lane = code.let("phi i64 [0, %entry], [%next, %skip]")
    code.branch(code.load(I1, code.address(places[0], lane)), "call", "skip")
    code.start("call")
    scalars = [Kind(kind.scalar) for kind in kinds[1:]]
    args = [code.load(k, code.address(p, lane)) for k, p in zip(scalars, places[1:], strict=True)]
    value = code.let(f"call double {function}({_listed(scalars, args)})")
    code.store(DOUBLE, value, code.address(results, lane))
    code.do("br label %skip")
    code.start("skip")
    code.do(f"%next = add i64 {lane}, 1")
    code.branch(code.op("icmp slt", I64, "%next", lanes), "lane", "done")
    code.start("done")
    code.do(f"ret {result} {code.load(result, results)}")
    code.define(name, f"internal {result} {name}({_listed(kinds, names)})")
    return name
