"""The order of the passes, for a log density and for values that are only reported."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.diagnostics import CompilerBug
from ppl.ir.verifier import verify
from ppl.transform import simplify, sums
from ppl.transform.carry import carry_cheaper_values
from ppl.transform.compress import Classifier, compress
from ppl.transform.differentiate import gradient
from ppl.transform.scatters import gather_scatters
from ppl.transform.small_matrices import write_out_small_matrices
from ppl.transform.stabilise import stabilise
from ppl.transform.tabulate import tabulate

Pass = tuple[str, Callable[[ir.Program], ir.Program]]


def with_gradient(density: ir.Program, sizes: Sizes, data: Classifier) -> ir.Program:
    """Takes a log density whose one output says whether it is allowed to be above zero."""
    passes: list[Pass] = [
        ("powers by logs", simplify.powers_by_logs),
        ("stabilise", stabilise),
        ("choose forms", partial(simplify.choose_forms, precise=False)),
        ("write out small matrices", write_out_small_matrices),
        ("unroll", simplify.unroll),
        ("decide comparisons", simplify.decide_comparisons),
        ("decide by data", partial(simplify.decide_by_data, extremes=data.extremes)),
        ("carry cheaper values", carry_cheaper_values),
        ("avoid roots", simplify.avoid_roots),
        ("compress", partial(compress, sizes=sizes, data=data)),
        ("split sums", partial(sums.split_sums, extremes=data.extremes)),
        ("hoist divisions", simplify.hoist_divisions),
        ("tabulate", partial(tabulate, sizes=sizes)),
        ("differentiate", _differentiate),
        ("hoist divisions again", simplify.hoist_divisions),
        ("gather scatters", partial(gather_scatters, sizes=sizes)),
        ("expand", simplify.expand),
        ("multiply for logs", sums.multiply_for_logs),
    ]
    return _run(density, passes)


def precisely(program: ir.Program, sizes: Sizes) -> ir.Program:
    return _without_gradient(program, sizes, precise=True)


def plainly(program: ir.Program, sizes: Sizes) -> ir.Program:
    """For a sampler's own steps, which need only the accuracy of its density."""
    return _without_gradient(program, sizes, precise=False)


def _without_gradient(program: ir.Program, sizes: Sizes, *, precise: bool) -> ir.Program:
    passes: list[Pass] = [
        ("stabilise", stabilise),
        ("choose forms", partial(simplify.choose_forms, precise=precise)),
        ("write out small matrices", write_out_small_matrices),
        ("unroll", simplify.unroll),
        ("tabulate", partial(tabulate, sizes=sizes)),
        ("gather scatters", partial(gather_scatters, sizes=sizes)),
        ("expand", simplify.expand),
    ]
    return _run(program, passes)


def _differentiate(density: ir.Program) -> ir.Program:
    (allowed,), value = density.outputs, density.result
    sound = ir.select(ir.eq(value, ir.INF), ir.NAN, value)
    outputs = tuple(gradient(value, density.arguments))
    return ir.Program(density.arguments, outputs, ir.select(allowed, sound, ir.MINUS_INF))


def _run(program: ir.Program, passes: Sequence[Pass]) -> ir.Program:
    verifying = bool(os.environ.get("PPLC_DEBUG"))
    for name, run in passes:
        program = run(program)
        if verifying and (faults := verify(program)):
            raise CompilerBug(f"after the pass `{name}`: {'; '.join(faults[:5])}")
    return program
