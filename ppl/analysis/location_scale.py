"""Finding a location and a scale in a log density, by its form and not by its name."""

from collections.abc import Sequence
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


def _always_used(logpdf: Node, x: Node) -> list[Node]:
    """Leaves out what only one side of a choice uses, as it may be NaN on the other side."""

    def children(node: Node) -> Sequence[Node]:
        if node.op != "select" or _mentions(node.args[0], x):
            return ir.operands(node) if node.varies else ()
        then, otherwise = (ir.postorder([side], ir.operands) for side in node.args[1:])
        shared = set(otherwise)
        return [part for part in then if part in shared]

    return ir.postorder([logpdf], children)


def location_scale(logpdf: Node, x: Node, *, on_log_scale: bool) -> LocationScale | None:
    if logpdf.op == "select" and not _mentions(logpdf.args[0], x):
        condition, *branches = logpdf.args
        forms = [location_scale(branch, x, on_log_scale=on_log_scale) for branch in branches]
        if not any(forms):
            return None
        a, b = (form or LocationScale(ir.const(0.0), ir.const(1.0), ()) for form in forms)
        # A numerator that the other branch has too is not x - location there.
        deviations = tuple(
            deviation
            for form, other in ((a, branches[1]), (b, branches[0]))
            for deviation in form.deviations
            if a.location is b.location or not _mentions(other, deviation)
        )
        location = ir.select(condition, a.location, b.location)
        return LocationScale(location, ir.select(condition, a.scale, b.scale), deviations)
    subject = ir.log(x) if on_log_scale else x
    found, used = set(), dict.fromkeys(_always_used(logpdf, x))
    for node in used:
        if node.op != "div" or _mentions(node.args[1], x):
            continue
        top, scale = node.args
        if ir.log(scale) not in used:
            # A user's density may divide by a negative number. Any positive scale is a valid one.
            scale = ir.select(ir.lt(0, scale), scale, 1.0)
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
    for node in _always_used(draw.law.logpdf, x):
        if node.op == "routine" and node.attr == "solve_lower":
            root, right = node.args
            if (dense := ir.dense_form(right)) and right.shape == (ir.size_of(k),):
                deviation = ir.substitute(dense[1], {dense[0][0]: k})
                if deviation is x:
                    found.append(Whitening(ir.const(0.0), root, node))
                elif deviation.op == "sub" and deviation.args[0] is x:
                    found.append(Whitening(deviation.args[1], root, node))
    return found[0] if len(found) == 1 else None
