"""The dimensions that need no table: declared labels and sizes."""

from __future__ import annotations

from ppl.data.problems import Code, refusal
from ppl.diagnostics import PplError
from ppl.ir.schema import Dimension

LARGEST_SIZE = 2**31 - 1


def checked_size(dimension: Dimension, size: int, place: str | None = None) -> int:
    if not 0 <= size <= LARGEST_SIZE:
        message = f"the size of {dimension.name} is {size:,}; it must be from 0 to {LARGEST_SIZE:,}"
        raise refusal(Code.BAD_SIZE, message, place, span=dimension.span)
    return size


def no_labels(dimension: Dimension) -> PplError:
    name = dimension.name
    hint = (
        f'use it in a `data` declaration, or write `dim {name} = ["a", "b"]` or `dim {name} = 10`'
    )
    return refusal(
        Code.NO_LABELS, f"no data gives the labels of {name}", None, hint, dimension.span
    )
