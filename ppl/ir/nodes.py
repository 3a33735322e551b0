"""The nodes of the IR: a pure, interned graph of expressions over loop indices.

Every operation is total. Both sides of a `select` may be evaluated, so a node may be computed
wherever its free indices are known, and every index into an array is in range by construction.
docs/architecture.md lists the operations.
"""

from __future__ import annotations

import enum
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any


class Type(enum.Enum):
    REAL = "real"
    INT = "int"
    BOOL = "bool"
    UPDATE = "update"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every node is hashed with it


REAL, INT, BOOL, UPDATE = Type.REAL, Type.INT, Type.BOOL, Type.UPDATE

# Their first argument is the variable that they bind.
BINDERS = frozenset({"reduce", "for", "recurrence"})
_OF_VARIABLE = ("read", "open_size")
_CLOSED: frozenset[Node] = frozenset()


class Node:
    """`free` holds the unbound indices. `varies` is false if the data alone fixes the value."""

    __slots__ = (
        "__weakref__",
        "_operands",
        "args",
        "attr",
        "free",
        "op",
        "shape",
        "type",
        "varies",
    )

    op: str
    args: tuple[Node, ...]
    attr: Any
    type: Type
    shape: tuple[Node, ...]
    free: frozenset[Node]
    varies: bool
    _operands: tuple[Node, ...] | None

    def __repr__(self) -> str:
        return f"<{self.op} {self.attr!r}>"


_interned: weakref.WeakValueDictionary[object, Node] = weakref.WeakValueDictionary()
_interning = threading.Lock()


def make(
    op: str,
    type: Type,
    args: tuple[Node, ...] = (),
    attr: Any = None,
    shape: tuple[Node, ...] = (),
    varies: bool = False,
) -> Node:
    """The one node with these parts. Only the constructors of this package call it."""
    # A variable leads back to the nodes that read it, so a key that held it, or any node, would
    # keep the whole model alive. The node holds them, for as long as its key stands.
    if op in _OF_VARIABLE:
        mark: object = id(attr) if op == "read" else (id(attr[0]), attr[1])
    else:
        mark = attr.hex() if attr.__class__ is float else attr
    key = (op, type, mark, varies, *map(id, args))
    if (node := _interned.get(key)) is not None:
        return node
    node = Node()
    free = _CLOSED
    for arg in args:
        if arg.free and arg.free is not free:
            free = free | arg.free if free else arg.free
        varies = varies or arg.varies
    if op in ("index", "state"):
        free |= {node}
    elif op in BINDERS:
        free -= {args[0]}
    node.op, node.type, node.args, node.attr, node.shape = op, type, args, attr, shape
    node.free, node.varies, node._operands = free, varies, None
    with _interning:
        return _interned.setdefault(key, node)


def arguments(node: Node) -> tuple[Node, ...]:
    return node.args


def postorder(
    roots: Iterable[Node], children: Callable[[Node], Iterable[Node]] = arguments
) -> list[Node]:
    """Each node that the roots reach, once, after its children."""
    order: list[Node] = []
    seen: set[Node] = set()
    parents: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                parents.append(node)
                pending.append(iter(children(node)))
                break
        else:
            pending.pop()
            if parents:
                order.append(parents.pop())
    return order


def operands(node: Node) -> tuple[Node, ...]:
    """The values that must be known before `node` starts: for a loop, what its body captures."""
    if node._operands is None:
        node._operands = tuple(dict.fromkeys((*_direct_operands(node), *node.shape)))
    return node._operands


def _direct_operands(node: Node) -> Iterable[Node]:
    args = node.args
    match node.op:
        case "index" | "view":
            return ()
        case "reduce":
            return (*args[0].args, *_captured([args[1]], args[0]))
        case "for" | "step":
            return (*args[0].args, *_captured(operands(args[1]), args[0]))
        case "recurrence":
            return (*operands(args[1]), *args[2:])
        case "array":
            return operands(args[0])
        case "all":
            return [value for update in args for value in operands(update)]
    return args


def _captured(roots: Iterable[Node], variable: Node) -> list[Node]:
    reached = postorder(roots, lambda node: operands(node) if variable in node.free else ())
    return [node for node in reached if variable not in node.free]
