"""The tests on a fit of the data: its diagnostics, the `check` statements and the baseline."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ppl.bound import BoundModel
from ppl.data.problems import counted, listed
from ppl.fit import Fit
from ppl.results import report
from ppl.results.posterior import CheckResult
from ppl.results.text import number
from ppl.sampling.convergence import FIRST_DRAWS
from ppl.testing import baseline
from ppl.testing.baseline import Move, Record
from ppl.testing.labels import switching_note
from ppl.testing.outcomes import Case, Outcome

_GROWTH = 4
_MOVES_SHOWN = 8


class Fits:
    """A first fit, and longer ones for as long as they are wanted and may be had."""

    def __init__(self, bound: BoundModel, most_draws: int, options: Mapping[str, Any]) -> None:
        self._bound, self._most_draws, self._options = bound, most_draws, options
        self.latest = self._fit()
        self.draws = self._options["draws"] or max(
            [
                FIRST_DRAWS,
                *(variable.sample_shape[1] for variable in self.latest.posterior.variables),
            ]
        )

    def _fit(self, **changes: Any) -> Fit:
        fit = self._bound.fit(**{**self._options, **changes})
        if fit.posterior.interrupted:
            raise KeyboardInterrupt
        return fit

    def lengthen(self) -> bool:
        if self.draws >= self._most_draws:
            return False
        self.draws = min(_GROWTH * self.draws, self._most_draws)
        self.latest = self._fit(draws=self.draws, seed=self.latest.posterior.seed + 2)
        return True


def fit_cases(fits: Fits, compare: Callable[[Fits], Case] | None, strict: bool) -> list[Case]:
    """The diagnostics are those of the last fit, which may find what a shorter one missed."""
    checks = fits.latest.posterior.checks
    while fits.latest.ok and not all(check.decided for check in checks) and fits.lengthen():
        pairs = zip(checks, fits.latest.posterior.checks, strict=True)
        checks = tuple(old if old.decided and not new.decided else new for old, new in pairs)
    cases = [_check(check, fits.draws, strict) for check in checks]
    if compare:
        cases.append(compare(fits) if fits.latest.ok else Case("baseline", "skipped"))
    if not fits.latest.ok:
        cases = [Case(case.name, "skipped") for case in cases]
    found = report.findings(fits.latest.posterior)
    details = tuple(" ".join(filter(None, [finding.message, finding.advice])) for finding in found)
    return [Case("diagnostics", "passed" if fits.latest.ok else "untrusted", details), *cases]


def _check(check: CheckResult, draws: int, strict: bool) -> Case:
    outcome: Outcome = "passed" if check.passed else "failed"
    details = [
        f"{name} = {number(value, error)}" + f" ± {number(error, error)}" * (error > 0)
        for name, value in check.statistics.items()
        for error in [check.errors.get(name, 0.0)]
    ]
    if not check.decided:
        outcome = "failed" if strict else "undecided"
        details.append(f"After {draws:,} draws a chain, Monte Carlo error could still turn it.")
    if outcome != "passed":
        details.append(f"at {check.place}")
    values = {name: x if math.isfinite(x) else None for name, x in check.statistics.items()}
    facts = {"place": check.place, "statistics": values}
    return Case(f"check {' '.join(check.text.split())}", outcome, tuple(details), facts)


def against_baseline(old: Mapping[str, Record], fits: Fits) -> Case:
    """A move that chance could explain has to show again in a longer, independent fit."""
    new = baseline.summaries(fits.latest)
    moves = baseline.moves(old, new)
    if moves and math.isfinite(moves[0].errors) and fits.lengthen():
        new, suspects = baseline.summaries(fits.latest), {move.element for move in moves}
        moves = [move for move in baseline.moves(old, new) if move.element in suspects]
    gone = [name for name in old if name not in new.records]
    added = [name for name in new.records if name not in old]
    details = list(_described(moves))
    if gone:
        details.append(f"No longer reported: {listed(gone, len(gone))}.")
    if added:
        details.append(f"Not in the baseline: {listed(added, len(added))}.")
    if moves or gone:
        details.append("If the change is meant, run again with `--record`.")
    facts = {"moved": list(dict.fromkeys(move.element for move in moves)), "gone": gone}
    outcome: Outcome = "failed" if moves or gone else "passed"
    return Case("baseline", outcome, (*details, *switching_note(new.switching)), facts)


def _described(moves: list[Move]) -> Iterator[str]:
    largest = {move.element: move for move in reversed(moves)}
    for move in sorted(largest.values(), reverse=True)[:_MOVES_SHOWN]:
        old, new = (number(value, abs(move.new - move.old)) for value in (move.old, move.new))
        size = f" ({move.errors:.0f} Monte Carlo errors)" if math.isfinite(move.errors) else ""
        yield f"{move.element}: {move.statistic} moved from {old} to {new}{size}"
    if len(largest) > _MOVES_SHOWN:
        yield f"and {counted(len(largest) - _MOVES_SHOWN, 'more element')}"
