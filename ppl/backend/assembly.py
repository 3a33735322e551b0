"""Writing LLVM's assembly text. Text is several times quicker to make than llvmlite's objects."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ppl import ir

_SCALAR_TYPES = {ir.REAL: "double", ir.INT: "i64", ir.BOOL: "i1"}
_SUFFIXES = {"double": "f64", "i64": "i64", "i1": "i1"}


class Kind(NamedTuple):
    """An LLVM type: a scalar, or `lanes` of them."""

    scalar: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.scalar if self.lanes == 1 else f"<{self.lanes} x {self.scalar}>"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell it."""
        return (f"v{self.lanes}" if self.lanes > 1 else "") + _SUFFIXES[self.scalar]

    def of(self, scalar: str) -> "Kind":
        return Kind(scalar, self.lanes)

    def literal(self, value: float) -> str:
        if self.scalar == "double":
            text = f"0x{struct.unpack('<Q', struct.pack('<d', value))[0]:016X}"
        else:
            text = str(bool(value)).lower() if self.scalar == "i1" else str(int(value))
        return text if self.lanes == 1 else f"splat ({self.scalar} {text})"


DOUBLE, I64, I1 = Kind("double"), Kind("i64"), Kind("i1")


def kind_of(type: ir.Type, lanes: int = 1) -> Kind:
    return Kind(_SCALAR_TYPES[type], lanes)


class Module:
    """What the functions of one module share."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self.libraries: set[str] = set()

    def external(self, name: str, returns: str, takes: list[str], library: str = "") -> str:
        """Declares a function of the C library, or of one of the runtime's."""
        if library:
            self.libraries.add(library)
            name = f"pplc_{library}_{name}"
        self.definitions.setdefault(name, f"declare {returns} @{name}({', '.join(takes)}) nounwind")
        return f"@{name}"

    def text(self) -> str:
        attributes = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
        return "\n".join(
            [*self.definitions.values(), f"attributes #0 = {{ nounwind {attributes} }}\n"]
        )


Lines = list["str | Lines"]


class Code:
    """The body of one function. Operands are names or, where a method says so, numbers."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: Lines = ["entry:"]
        self.block = "entry"
        self._count = 0

    def name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str, into: Lines | None = None) -> None:
        (self.lines if into is None else into).append("  " + instruction)

    def let(self, instruction: str, into: Lines | None = None) -> str:
        name = self.name()
        self.do(f"{name} = {instruction}", into)
        return name

    def placeholder(self) -> Lines:
        """A place here for lines that are written later."""
        later: Lines = []
        self.lines.append(later)
        return later

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def branch(self, condition: str, then: str, otherwise: str) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def counting(self, start: str | int, end: str | int, step: int = 1) -> Iterator[str]:
        """A plain loop, which carries nothing but its counter."""
        before, counter = self.block, self.name()
        test, body, after = (self.name(label) for label in ("test", "turn", "after"))
        self.do(f"br label %{test}")
        self.start(test)
        phi = self.placeholder()
        self.branch(self.op("icmp slt", I64, counter, end), body, after)
        self.start(body)
        yield counter
        following = self.op("add nsw", I64, counter, step)
        self.do(f"{counter} = phi i64 [{start}, %{before}], [{following}, %{self.block}]", phi)
        self.do(f"br label %{test}")
        self.start(after)

    def op(self, operation: str, kind: Kind, *operands: str | float) -> str:
        return self.let(f"{operation} {kind} {', '.join(_texts(kind, operands))}")

    def select(self, condition: str, kind: Kind, then: str | float, otherwise: str | float) -> str:
        a, b = _texts(kind, (then, otherwise))
        return self.let(f"select {kind.of('i1')} {condition}, {kind} {a}, {kind} {b}")

    def cast(self, operation: str, source: Kind, value: str, target: Kind) -> str:
        return self.let(f"{operation} {source} {value} to {target}")

    def call(self, function: str, kind: Kind, *operands: str | float) -> str:
        return self.let(
            f"call {kind} {function}({', '.join(f'{kind} {x}' for x in _texts(kind, operands))})"
        )

    def intrinsic(self, name: str, kind: Kind, *operands: str | float) -> str:
        return self.call(f"@llvm.{name}.{kind.suffix}", kind, *operands)

    def splat(self, kind: Kind, value: str, into: Lines | None = None) -> str:
        first = self.let(f"insertelement {kind} poison, {kind.scalar} {value}, i64 0", into)
        everywhere = f"<{kind.lanes} x i32> zeroinitializer"
        return self.let(f"shufflevector {kind} {first}, {kind} poison, {everywhere}", into)

    def address(self, base: str, offset: str | int, into: Lines | None = None) -> str:
        """Every element takes 8 bytes."""
        return self.let(f"getelementptr i64, ptr {base}, i64 {offset}", into)

    def load(self, kind: Kind | str, address: str, into: Lines | None = None) -> str:
        if isinstance(kind, Kind) and kind.scalar == "i1":
            stored = self.load(kind.of("i64"), address, into)
            return self.let(f"icmp ne {kind.of('i64')} {stored}, zeroinitializer", into)
        return self.let(f"load {kind}, ptr {address}, align 8", into)

    def store(self, kind: Kind | str, value: str, address: str) -> None:
        if isinstance(kind, Kind) and kind.scalar == "i1":
            kind, value = kind.of("i64"), self.cast("zext", kind, value, kind.of("i64"))
        self.do(f"store {kind} {value}, ptr {address}, align 8")

    def masked_store(self, kind: Kind, value: str, address: str, mask: str) -> None:
        name = f"@llvm.masked.store.{kind.suffix}.p0"
        self.do(f"call void {name}({kind} {value}, ptr {address}, i32 8, {kind.of('i1')} {mask})")

    def define(self, name: str, signature: str) -> None:
        self.module.definitions[name] = "\n".join(
            [f"define {signature} #0 {{", *_flat(self.lines), "}"]
        )


def _texts(kind: Kind, operands: tuple[str | float, ...]) -> list[str]:
    return [x if isinstance(x, str) else kind.literal(x) for x in operands]


def _flat(lines: Lines) -> list[str]:
    return [text for line in lines for text in ([line] if isinstance(line, str) else _flat(line))]
