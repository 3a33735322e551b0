"""Finding a location and a scale in a log density, by its form and not by its name."""

from typing import NamedTuple

from ppl import ir
from ppl.ir import Node
from ppl.ir.model import Draw


class LocationScale(NamedTuple):
    """The density holds `(x - location) / scale`, or the same of log x. `deviations` are its
    nodes for the numerator."""

    location: Node
    scale: Node
    deviations: tuple[Node, ...]


class Whitening(NamedTuple):
    """The density holds `whitened`, the solution z of `root` z = x - mean."""

    mean: Node
    root: Node
    whitened: Node


def _mentions(node: Node, x: Node) -> bool:
    return x in ir.postorder([node], lambda n: n.args if n.varies else ())


def location_scale(logpdf: Node, x: Node, *, on_log_scale: bool) -> LocationScale | None:
    if logpdf.op == "select" and not _mentions(logpdf.args[0], x):
        condition, *branches = logpdf.args
        forms = [location_scale(branch, x, on_log_scale=on_log_scale) for branch in branches]
        if not any(forms):
            return None
        a, b = (form or LocationScale(ir.const(0.0), ir.const(1.0), ()) for form in forms)
        # A numerator that is x itself may stand in the other branch too, so it is left alone.
        deviations = tuple(d for d in (*a.deviations, *b.deviations) if d.op == "sub")
        location = ir.select(condition, a.location, b.location)
        return LocationScale(location, ir.select(condition, a.scale, b.scale), deviations)
    subject = ir.log(x) if on_log_scale else x
    found = set()
    for node in ir.postorder([logpdf], lambda n: ir.operands(n) if n.varies else ()):
        if node.op != "div" or _mentions(node.args[1], x):
            continue
        top, scale = node.args
        if top is subject:
            found.add(LocationScale(ir.const(0.0), scale, ()))
        elif top.op == "sub" and top.args[0] is subject and not _mentions(top.args[1], x):
            found.add(LocationScale(top.args[1], scale, (top,)))
        elif top.op == "add" and top.args[0] is subject and not _mentions(top.args[1], x):
            found.add(LocationScale(ir.neg(top.args[1]), scale, (top,)))
        elif on_log_scale and top is x:
            found.add(LocationScale(ir.log(scale), ir.const(1.0), ()))
    return found.pop() if len(found) == 1 else None


def whitening(draw: Draw) -> Whitening | None:
    """`mean` is written in the draw's element index."""
    if len(draw.elements) != 1:
        return None
    (k,), x = draw.elements, draw.variable.read(draw.at)
    found = []
    for node in ir.postorder([draw.law.logpdf], lambda n: ir.operands(n) if n.varies else ()):
        if node.op == "routine" and node.attr == "solve_lower":
            root, right = node.args
            if (dense := ir.dense_form(right)) and right.shape == (ir.size_of(k),):
                deviation = ir.substitute(dense[1], {dense[0][0]: k})
                if deviation is x:
                    found.append(Whitening(ir.const(0.0), root, node))
                elif deviation.op == "sub" and deviation.args[0] is x:
                    found.append(Whitening(deviation.args[1], root, node))
    return found[0] if len(found) == 1 else None
