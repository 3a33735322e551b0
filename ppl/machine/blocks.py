"""Getting blocks ready for the back end: sharing work between them, and differentiating them."""

from collections.abc import Callable, Sequence

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend.functions import ADJOINT, SHARE, Backward, Forward
from ppl.ir import Node
from ppl.machine.cells import Cell, Cells
from ppl.machine.listing import Block, Instruction
from ppl.transform import simplify
from ppl.transform.differentiate import gradient
from ppl.transform.small_matrices import write_out_small_matrices
from ppl.transform.stabilise import stabilise
from ppl.transform.tabulate import tabulate

_COSTLY = ("array", "reduce", "part", "routine", "special")


def _program(block: Block) -> ir.Program:
    return ir.Program((), (block.fault, block.shown, *block.outputs), block.weight)


def _update(block: Block, roots: Sequence[Node]) -> None:
    block.weight, block.fault, block.shown, *block.outputs = roots


def _block(run: Instruction) -> Block:
    assert isinstance(run.target, Block)
    return run.target


def _inputs(roots: Sequence[Node], cells: Cells) -> list[Node]:
    return [n for n in ir.postorder(roots) if n.op == "input" and n.attr.key in cells.by_key]


def _is_worth_keeping(node: Node) -> bool:
    return node.op in _COSTLY and node.varies and not node.free


def _outermost(roots: Sequence[Node], is_known: Callable[[Node], bool]) -> list[Node]:
    return list(filter(is_known, ir.postorder(roots, lambda n: () if is_known(n) else n.args)))


def share_work(runs: Sequence[Instruction], cells: Cells) -> None:
    """Everything arrives inlined. What a block before it on every path has computed, such as the
    state of a network that both scores a choice and is passed on, a block reads from a cell."""
    makers: dict[Node, list[Instruction]] = {}
    kept: dict[tuple[Instruction, Node], Cell] = {}
    known: dict[Instruction, dict[Node, Node]] = {}
    for run in runs:
        block = _block(run)
        _update(block, simplify.choose_forms(stabilise(_program(block)), precise=True).roots)

        def maker(node: Node, path: tuple[object, ...] = block.path) -> Instruction | None:
            earlier = makers.get(node, ())
            return next((m for m in earlier if path[: len(_block(m).path)] == _block(m).path), None)

        roots, known[run] = _program(block).roots, {}
        for node in _outermost(roots, lambda node: maker(node) is not None):
            source = maker(node)
            assert source
            if (source, node) not in kept:
                kept[source, node] = cells.new(source.unit, node.type, node.shape)
                source.writes.append(kept[source, node])
                _block(source).outputs.append(node)
            known[run][node] = kept[source, node].node
        own = ir.postorder(roots, lambda node: () if node in known[run] else node.args)  # noqa: B023
        for node in filter(_is_worth_keeping, own):
            is_steady = not any(cells.by_key[n.attr.key].changes for n in _inputs([node], cells))
            if is_steady and node not in known[run]:
                makers.setdefault(node, []).append(run)
    for run in runs:
        rewriter = ir.Rewriter(lambda node: None, known[run])
        _update(_block(run), list(map(rewriter, _program(_block(run)).roots)))


def compiled(
    run: Instruction, cells: Cells, sizes: Sizes, given: Sequence[Node], *, with_gradient: bool
) -> tuple[Forward, Backward | None]:
    """Also tells the instruction which cells it reads."""
    program = write_out_small_matrices(_program(_block(run)))
    program = tabulate(simplify.unroll(program), sizes)
    weight, fault, shown, *outputs = program.roots
    gradients = _gradients(run, weight, outputs, cells) if with_gradient else []
    if gradients:
        gradients = _with_saved_values(run, gradients, [weight, *outputs], outputs, cells)
    roots = _expanded([weight, fault, shown, *outputs, *(n for pair in gradients for n in pair)])
    forward, backward = roots[: 3 + len(outputs)], roots[3 + len(outputs) :]
    keys = list(dict.fromkeys(node.attr.key for node in _inputs(roots, cells)))
    run.reads = [cells.by_key[key] for key in keys]
    pairs = list(zip(backward[::2], backward[1::2], strict=True))
    written = [_output_key(k) for k in range(len(outputs))]
    weight, fault, shown, *outputs = forward
    marks = {x: _marks(g.args[0]) for x, g in pairs if len(x.shape) == 2 and x in given}
    pullback = Backward([*keys, *written], pairs, marks) if pairs else None
    return Forward(keys, weight, fault, shown, outputs), pullback


def _marks(update: Node) -> Node | None:
    """An update that adds to a vector at each row that this one picks out of a matrix."""
    if update.op == "put":
        return None if update.args[1].op == "index" else ir.put(ir.const(1.0), update.args[1:2])
    if update.op == "all":
        parts = [part for part in map(_marks, update.args) if part is not None]
        return ir.together(parts) if len(parts) == len(update.args) else None
    if update.op != "for" or (body := _marks(update.args[1])) is None:
        return None
    return ir.loop(update.args[0], body) if update.args[0] in body.free else body


def _expanded(roots: Sequence[Node]) -> list[Node]:
    return list(simplify.expand(ir.Program((), tuple(roots))).outputs)


def _output_key(number: int) -> str:
    return f"%output {number}"


def _gradients(
    run: Instruction, weight: Node, outputs: Sequence[Node], cells: Cells
) -> list[tuple[Node, Node]]:
    """Of the weight times its share, plus each output times its adjoint."""
    total = ir.mul(SHARE, weight) if weight.varies else ir.const(0.0)
    for number, output in enumerate(outputs):
        if output.type is ir.REAL and output.varies:
            at = [ir.fresh_index(size) for size in output.shape]
            adjoints = ir.input_(ADJOINT + _output_key(number), ir.REAL, output.shape, "setting")
            adjoint = ir.get(adjoints, *at)
            term = ir.mul(adjoint, ir.get(output, *at))
            total = ir.add(
                total, ir.sum_over(at, term if at else ir.masked(ir.ne(adjoint, 0), term))
            )
    sources = [node for node in _inputs([total], cells) if node.type is ir.REAL]
    pairs = zip(sources, gradient(total, sources), strict=True)
    return [
        (x, g)
        for x, g in pairs
        if (g.args[0] is not ir.NOTHING if x.shape else not ir.is_const(g, 0))
    ]


def _with_saved_values(
    run: Instruction,
    gradients: Sequence[tuple[Node, Node]],
    forward: Sequence[Node],
    outputs: list[Node],
    cells: Cells,
) -> list[tuple[Node, Node]]:
    """The costly values that the pullback needs become outputs, so that it does not repeat them."""
    computed = set(filter(_is_worth_keeping, ir.postorder(forward)))
    saved = {}
    for node in _outermost([g for _, g in gradients], computed.__contains__):
        if node not in outputs:
            outputs.append(node)
            run.writes.append(cells.new(run.unit, node.type, node.shape))
        saved[node] = ir.input_(_output_key(outputs.index(node)), node.type, node.shape, "setting")
    rewriter = ir.Rewriter(lambda node: None, saved)
    return [(source, rewriter(slope)) for source, slope in gradients]
