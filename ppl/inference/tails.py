"""Means and standard deviations that the draws cannot vouch for, since they may not exist."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ppl.analysis.guarantees import Guarantees
from ppl.ir import Node
from ppl.results.elements import Elements
from ppl.results.posterior import Finding, Variable
from ppl.results.statistics import Floats, summarise
from ppl.results.text import in_prose

# A tail's index is 1 for a Cauchy. There is no sd from 1/2 on, and no mean from 1 on. Estimates
# are good to about a tenth, and from Markov chains they fall short.
_LOOKED_AT, _DOUBTED, _NO_SD, _NO_MEAN = 0.2, 0.42, 0.6, 0.8
_MOST_LOOKED_AT = 50
# A normal has 0.3 for its sd over the width of its 90% interval, and a range of about 7 sd.
_WIDE_SD, _WIDE_RANGE, _STREAMED_SD = 0.33, 10.0, 1.0
_FEWEST_DRAWS, _CHUNK_VALUES = 400, 1 << 20
_WITHHELD = (
    "the standard deviation seems not to exist. It is left out, and so is a mean that seems not to"
)
_SHAKY = "a few draws decide the standard deviation, which may not exist"

# From a variable's name and an element: an index that its tail is known to reach.
KnownIndex = Callable[[str, int], float]


def without_false_moments(
    variables: Sequence[Variable], bounded: Collection[str], known: KnownIndex | None
) -> tuple[tuple[Variable, ...], list[Finding]]:
    """Those that are named as `bounded` have all their moments."""
    kept = []
    names: dict[str, list[str]] = {_WITHHELD: [], _SHAKY: []}
    counts = dict.fromkeys(names, 0)
    for variable in variables:
        is_exempt = variable.summary or variable.exact or variable.categories
        if is_exempt or variable.kind == "bool" or variable.name in bounded:
            kept.append(variable)
            continue
        indices, elements = _tail_indices(variable), Elements(variable, 1)
        if known and not variable.packed:
            _raise_to_known(indices, variable.name, known)
        own = elements.existing(indices)
        for fate, marked in (
            (_WITHHELD, own > _NO_SD),
            (_SHAKY, (own > _DOUBTED) & (own <= _NO_SD)),
        ):
            names[fate] += map(elements.name, np.flatnonzero(marked)[:2].tolist())
            counts[fate] += int(marked.sum())
        kept.append(_withholding(variable, indices) if (own > _NO_SD).any() else variable)
    return tuple(kept), [
        Finding(
            f"The tails of {in_prose(names[fate], count, 4)} are so heavy that {fate}.",
            "Read the median and the quantiles instead.",
        )
        for fate, count in counts.items()
        if count
    ]


def is_bounded(node: Node, guarantees: Guarantees) -> bool:
    """A sum, mean or multiple of bounded values is bounded too, whatever the data holds."""
    low, high = guarantees.bounds(node)
    if not node.varies or math.isfinite(high - low):
        return True
    if node.op == "reduce":
        return not node.args[0].varies and is_bounded(node.args[1], guarantees)
    if node.op in ("add", "sub", "mul", "times") or (node.op == "div" and not node.args[1].varies):
        moving = [arg for arg in node.args if arg.varies]
        return len(moving) == 1 and is_bounded(moving[0], guarantees)
    return False


def _raise_to_known(indices: Floats, name: str, known: KnownIndex) -> None:
    for element in np.flatnonzero(indices > _LOOKED_AT)[:_MOST_LOOKED_AT].tolist():
        # It has no sampling error, so it needs only a margin for rounding.
        if (index := 1.01 * known(name, element)) > 0.5:
            indices[element] = 1.0 if index > 1 else (_NO_SD + _NO_MEAN) / 2


def _flat(variable: Variable) -> Floats:
    return variable.draws.reshape(*variable.draws.shape[:2], math.prod(variable.draws.shape[2:]))


def _withholding(variable: Variable, indices: Floats) -> Variable:
    found = variable.statistics or summarise(_flat(variable))
    sd, error = (np.where(indices > _NO_SD, np.nan, each) for each in (found.sd, found.mcse_mean))
    mean = np.where(indices > _NO_MEAN, np.nan, found.mean)
    return replace(variable, statistics=replace(found, mean=mean, sd=sd, mcse_mean=error))


@np.errstate(all="ignore")
def _tail_indices(variable: Variable) -> Floats:
    """For all elements in a row, and 0 for those that a cheap look clears."""
    draws, known = _flat(variable), variable.statistics
    count, indices = draws.shape[0] * draws.shape[1], np.zeros(draws.shape[2])
    ratio = known.sd / (known.q95 - known.q5) if known else None
    if count < _FEWEST_DRAWS:
        if ratio is None or not variable.streamed:
            return indices
        return np.where(np.isfinite(ratio) & (ratio > _STREAMED_SD), _NO_SD, 0.0)
    length = max(_CHUNK_VALUES // count, 1)
    for first in range(0, len(indices), length):
        some = draws[..., first : first + length]
        if ratio is None:
            reach = np.ptp(some, axis=(0, 1))
            wide = (reach > _WIDE_RANGE * some.std(axis=(0, 1))) | (reach > 1e150)
        else:
            wide = ratio[first : first + length] > _WIDE_SD
        if wide.any():
            indices[first + np.flatnonzero(wide)] = _hill(some[..., wide].reshape(count, -1))
    return indices


def _hill(draws: Floats) -> Floats:
    """Hill's estimate for each column, from the farthest twentieth. A power law shows in the
    farthest hundredth too, where other long tails have thinned, so that sets a limit."""
    distances = np.abs(draws - np.median(draws, axis=0))
    logs = np.log(np.sort(distances, axis=0)[-len(draws) // 20 :])
    wide, far = (tail[1:].mean(axis=0) - tail[0] for tail in (logs, logs[-len(logs) // 5 :]))
    indices = np.minimum(wide, 1.2 * far)
    return np.where(np.isfinite(wide), indices, 0.0)
