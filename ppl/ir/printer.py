"""The IR as text, with each value in the outermost loop that can compute it."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.ir.arrays import DOWN, UP, parts
from ppl.ir.nodes import UPDATE, Node, operands, postorder
from ppl.ir.program import Program


def show(program: Program) -> str:
    printer = _Printer()
    printer.values(program.roots)
    printer.lines.append(f"return {printer.names_of([program.result, *program.outputs])}")
    return "\n".join([f"program({printer.names_of(program.arguments)}):", *printer.lines])


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Node, str] = {}
        self._depth = 0
        self._count = 0

    def names_of(self, nodes: Iterable[Node]) -> str:
        return ", ".join(map(self._name, nodes))

    def values(self, roots: Iterable[Node]) -> None:
        for node in postorder(roots, lambda n: () if n in self._names else operands(n)):
            if node not in self._names and node.op not in ("const", "input", "index"):
                self._define(node)

    def _name(self, node: Node) -> str:
        match node.op:
            case "const":
                return str(node.attr).lower()
            case "input":
                return f"${node.attr.key}"
            case "index" | "state":
                return f"{node.op[0]}{node.attr}"
        return self._names[node]

    def _write(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def _define(self, node: Node) -> None:
        name, self._count = f"%{self._count}", self._count + 1
        shape = f"[{self.names_of(node.shape)}]" if node.shape else ""
        head = f"{name}: {node.type.value}{shape} = "
        if node.op == "reduce":
            self._block(f"{head}reduce {node.attr} {self._range(node.args[0])}", *node.args[:2])
        elif node.op == "array":
            self._block(f"{head}array", None, node.args[0])
        elif node.op == "recurrence":
            self._block(f"{name} = recurrence {self._name(node.args[0])}", None, node.args[1])
        elif node.op == "get":
            self._write(f"{head}{self._name(node.args[0])}[{self.names_of(node.args[1:])}]")
        elif node.op == "checked":
            self._write(f"{head}checked({self.names_of(node.args)}) for line {node.attr.line}")
        else:
            attr = "" if node.attr is None else f" {node.attr}"
            self._write(f"{head}{node.op}{attr}({self.names_of(node.args)})")
        self._names[node] = name

    def _range(self, index: Node) -> str:
        return f"{self._name(index)} < {self._name(index.args[0])}"

    def _block(self, head: str, variable: Node | None, body: Node) -> None:
        self._write(head + ":")
        outside = self._names
        self._names = {node: name for node, name in outside.items() if variable not in node.free}
        self._depth += 1
        if body.type is UPDATE:
            self.values(operands(body))
            for update in parts(body):
                self._update(update)
        else:
            self.values([body])
            self._write(f"yield {self._name(body)}")
        self._depth -= 1
        self._names = outside

    def _update(self, update: Node) -> None:
        if update.op == "put":
            value, *at = update.args
            self._write(f"#{update.attr}[{self.names_of(at)}] += {self._name(value)}")
        elif update.op == "step":
            self._block("step", *update.args)
        else:
            order = {UP: " upwards", DOWN: " downwards"}.get(update.attr, "")
            self._block(f"for {self._range(update.args[0])}{order}", *update.args)
