"""Which values have their draws stored."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ppl.diagnostics import Diagnostic, PplError, did_you_mean
from ppl.ir import Node
from ppl.ir.model import Report, Variable
from ppl.results import posterior
from ppl.results.posterior import Finding
from ppl.results.text import in_prose
from ppl.sampling.settings import GIGABYTE

# Of draws that are asked for by name, whatever the budget.
MAX_DRAW_BYTES = 8 * GIGABYTE
# Each has its number and the sampler's statistics, even if nothing else is stored.
_MOST_DRAWS = 10**8
# Where names are given, the others are stored only if that takes next to nothing.
_SHARE_OF_UNNAMED = 1 / 16


class Budget(NamedTuple):
    memory: float = GIGABYTE
    keep: Collection[str] = ()

    def check_names(self, reports: Sequence[Report]) -> None:
        names = [report.name for report in reports]
        for name in self.keep:
            if name not in names:
                array = name.partition("[")[0]
                hint = f"keep the whole of `{array}`" if array in names else None
                message = f"`{name}` cannot be kept, since it is not a reported variable"
                raise PplError(Diagnostic("E0653", message, hint=hint or did_you_mean(name, names)))

    def stored(self, sizes: Mapping[Node, int], kept: Collection[Node], draws: int) -> set[Node]:
        """Those that are `kept`, and then the others, the smallest first and as far as they fit."""
        room = self.memory * (_SHARE_OF_UNNAMED if self.keep else 1)
        named = _fitting({node: sizes[node] for node in kept}, MAX_DRAW_BYTES / draws)
        return named | _fitting({n: sizes[n] for n in sizes if n not in kept}, room / draws)


def _fitting(sizes: Mapping[Node, int], room: float) -> set[Node]:
    """`room` is in bytes for each draw. A scalar always fits."""
    chosen = set()
    for node in sorted(sizes, key=sizes.__getitem__):
        room -= 8 * sizes[node]
        if room >= 0 or sizes[node] <= 1:
            chosen.add(node)
    return chosen


def most_draws(elements: int) -> int:
    """Over all chains, of so many elements that are asked for by name."""
    return MAX_DRAW_BYTES // (8 * max(elements, 1))


def refuse_endless(chains: int, draws: int) -> None:
    if chains * draws > _MOST_DRAWS:
        message = f"{chains} chains of {draws:,} draws do not fit in memory"
        raise PplError(Diagnostic("E0652", message, hint=f"ask for {_MOST_DRAWS:,} in all at most"))


def refuse_excess(asked: Sequence[tuple[Report | Variable, int]], draws: int) -> None:
    """Each comes with its number of elements."""
    if asked and draws > most_draws(sum(size for _, size in asked)):
        largest, _ = max(asked, key=lambda pair: pair[1])
        message = (
            f"the draws would take over {MAX_DRAW_BYTES // GIGABYTE} GB, "
            f"most of it for `{largest.name}`"
        )
        hint = "take fewer draws, or read its summary, which needs none to be stored"
        raise PplError(Diagnostic("E0411", message, largest.span, hint))


def storage_note(variables: Sequence[posterior.Variable]) -> Finding | None:
    """A summary in closed form loses nothing, so it needs no word."""
    streamed = {v.name: v.streamed for v in variables if v.streamed and v.statistics}
    if not streamed:
        return None
    message = (
        f"To save memory, the draws of {in_prose(list(streamed))} are not stored. The summaries "
        f"were accumulated from {min(found.summarised for found in streamed.values()):,} draws."
    )
    if averaged := [name for name, found in streamed.items() if found.averaged]:
        message += f" Those of {in_prose(averaged)} average the conditional probabilities."
    limit = f"up to {MAX_DRAW_BYTES // GIGABYTE} GB"
    return Finding(message, f"`--keep NAME` stores a variable's draws, {limit}.")
