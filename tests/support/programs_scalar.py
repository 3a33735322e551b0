"""One scalar expression of the IR, run down columns of values on native code."""

import numpy as np
from support.programs_checks import compiling

from ppl import ir
from ppl.backend.kernel import Effort, Inputs, Kernel
from ppl.transform import simplify

FULL_EFFORT = Effort(setup=True, run=True)
_TYPES = {"f": ir.REAL, "i": ir.INT, "b": ir.BOOL}


def natively(build, *columns, lanes=8):
    """The values of `build(*cells)`, with none of the passes that rewrite arithmetic."""
    size = ir.const(len(columns[0]))
    row = ir.fresh_index(size)
    cells = [
        ir.get(ir.input_(str(k), _TYPES[column.dtype.kind], [size]), row)
        for k, column in enumerate(columns)
    ]
    program = ir.Program((), (ir.tabulate([row], ir.real(build(*cells))),))
    stored = [c if c.dtype.kind == "f" else c.astype(np.int64) for c in columns]
    inputs = Inputs({str(k): column for k, column in enumerate(stored)})
    with compiling(lanes):
        return Kernel(simplify.expand(program), inputs, FULL_EFFORT).run(np.zeros(0))[1]
