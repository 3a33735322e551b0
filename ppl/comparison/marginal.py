"""What comes of summing or integrating some unknowns out of the units' likelihoods."""

from typing import NamedTuple

from ppl.data.dataset import Mask
from ppl.ir import Node
from ppl.ir.model import Variable


class Marginal(NamedTuple):
    """`value` is a function of the unit. It stands for the iterations that are `covered`, of each
    part that reads the `variables`, and evaluates each of them so many `times`."""

    variables: list[Variable]
    value: Node
    covered: list[Mask]
    times: int
