"""What a finished execution reports, as the values of its last block."""

from collections.abc import Sequence
from typing import NamedTuple

from ppl import ir
from ppl.analysis.faults import Faults, first
from ppl.ir import Node
from ppl.ir.model import Report
from ppl.machine.cells import Cells
from ppl.machine.flow import Flow


class Output(NamedTuple):
    report: Report
    is_list: bool


class Reported(NamedTuple):
    """For each output that is no list, `fixed` has whether it exists, its shape, and itself."""

    outputs: list[Output]
    fixed: list[Node]
    lists: list[Node]
    fault: Node


def outputs_of(reports: Sequence[Report], cells: Cells, flow: Flow, faults: Faults) -> Reported:
    """A matrix of unknown size is left out."""
    outputs, fixed, lists, found = [], [], [], []
    for report in reports:
        sizes, present = list(map(ir.size_of, report.indices)), report.present or ir.TRUE
        is_list = not flow.is_fixed(*sizes) or any(size.free for size in sizes)
        if is_list and len(sizes) > 1:
            continue
        outputs.append(Output(report, is_list))
        each = ir.reduce_over("min", report.indices, faults.of([report.element]))
        found.append(faults.under(present, each))
        indices = list(map(cells.resolved, report.indices))
        whole = ir.tabulate(indices, cells.resolved(ir.real(report.element)))
        if is_list:
            lists.append(whole)
        else:
            fixed += [ir.real(present), *(ir.real(ir.maximum(size, 0)) for size in sizes), whole]
    return Reported(outputs, fixed, lists, first(found))
