"""Importance sampling and sequential Monte Carlo, with the program itself as the proposal.

Both run independent batches of particles until these are worth enough draws, and pool them by
their evidence. Particles that descend from the same first one count as one.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl.backend.kernel import Floats
from ppl.machine.executable import Executable
from ppl.machine.memory import HEAP_WORDS, RESULT_WORDS, Machine, Results, interruptibly
from ppl.programs.executions import Executions, log_total, spread_evenly
from ppl.progress import Progress
from ppl.results.posterior import Finding
from ppl.runtime import machine_layout as at

MOST_STEPS, MOST_PARTICLES = 1_500_000_000, 2**25
_PILOT, _LARGEST_BATCH, _FIRST_BATCHES, _MOST_THREADS = 100, 10_000, 4, 8
# Without resampling, the weights must be worth this many times the draws, which then seldom repeat.
_SURPLUS, _WIDE = 10, 100
_LEAST_ESS = 400
# Batches of more steps than this are first judged after just two.
_COSTLY = 20_000_000


class _Batch(NamedTuple):
    """Its rows are thinned to a few times their worth. `log_squares` is over its lineages."""

    log_total: float
    log_squares: float
    rows: Results
    steps: int


def _run(machine: Machine, seed: int, number: int, count: int, resampling: bool) -> _Batch:
    random = np.random.default_rng([seed, number])
    machine.words[[at.SEED, at.DRAWS, at.STEPS]] = random.integers(2**62), 0, 0
    machine.forget_results()
    machine.call("particles", count, resampling)
    rows, steps = machine.results(), int(machine.words[at.STEPS])
    if (total := log_total(rows.log_weights)) == -math.inf:
        return _Batch(total, total, rows, steps)
    shares = np.exp(rows.log_weights - total)
    squares = float(np.square(np.bincount(rows.origins.astype(np.int64), shares)).sum())
    if (kept := math.ceil(4 / squares) + _PILOT) < len(shares):
        chosen, logs = spread_evenly(shares, kept, random), np.full(kept, total - math.log(kept))
    else:
        chosen, logs = np.arange(len(shares)), rows.log_weights.copy()
    values, lists = _own_lists(machine, rows.values[chosen], rows.lists)
    return _Batch(
        total, 2 * total + math.log(squares), Results(logs, logs[:0], values, lists), steps
    )


def _list_places(executable: Executable, values: Floats) -> Floats:
    """A view of the columns that say where each list is."""
    count = sum(output.is_list for output in executable.outputs)
    return values[:, values.shape[1] - 2 * count + 1 :: 2]


def _own_lists(machine: Machine, values: Floats, lists: Floats) -> tuple[Floats, Floats]:
    """Copies just the lists that these rows name."""
    places = _list_places(machine.executable, values)
    starts = places.astype(np.int64).ravel()
    lengths = lists.view(np.int64)[starts] + 1
    new_starts = np.cumsum(lengths) - lengths
    places[...] = new_starts.reshape(places.shape)
    return values, lists[np.repeat(starts - new_starts, lengths) + np.arange(lengths.sum())]


def _batch_size(machine: Machine, pilot: _Batch, resampling: bool) -> int:
    """Resampling is the better the more particles there are, as far as memory and time allow."""
    words = machine.words
    results = words[at.ROWS_TOP] - words[at.ROWS] + words[at.LISTS_TOP] - words[at.LISTS]
    limits = [MOST_STEPS / _FIRST_BATCHES / 4 / pilot.steps, RESULT_WORDS / 8 / max(results, 1)]
    if resampling:
        limits.append(HEAP_WORDS / 8 / (words[at.TOP] - words[at.HEAP]))
    return int(np.clip(_PILOT * min(limits), _PILOT, _LARGEST_BATCH * (5 if resampling else 1)))


def _is_hopeless(ess: float, growth: float) -> bool:
    """Whether `growth` times the work would be worth too little, even if this much was unlucky.
    Until some run fits the evidence there is no result to give, so the search for one goes on."""
    return ess > 0 and (ess + 3 * math.sqrt(ess) + 3) * growth < _LEAST_ESS


def weigh(
    executable: Executable,
    wanted: int,
    seed: int,
    threads: int,
    progress: Progress,
    *,
    resampling: bool,
) -> Executions:
    """The result does not depend on the number of threads."""
    machines = [Machine(executable)]
    (pilot,) = interruptibly(machines, lambda machine: _run(machine, seed, 0, _PILOT, resampling))
    size = _batch_size(machines[0], pilot, resampling)
    machines += [Machine(executable) for _ in range(min(threads, _MOST_THREADS) - 1)]
    batches: dict[int, _Batch] = {}

    def work(machine: Machine, numbers: Iterator[int], end: int) -> None:
        while (number := next(numbers)) <= end:
            batches[number] = _run(machine, seed, number, size, resampling)

    def tick() -> None:
        progress.update("weighting", size * len(batches), None, f"worth {ess:,.0f} draws")

    ess, end = 0.0, 2 if size * pilot.steps > _COSTLY * _PILOT else _FIRST_BATCHES
    while end > len(batches):
        numbers = itertools.count(len(batches) + 1)
        interruptibly(machines, lambda machine: work(machine, numbers, end), tick)  # noqa: B023
        done = [batches[number] for number in sorted(batches)]
        total = log_total(np.array([batch.log_total for batch in done]))
        squares = log_total(np.array([batch.log_squares for batch in done]))
        ess = math.exp(2 * total - squares) if total > -math.inf else 0.0
        is_wide = max(batch.rows.values.shape[1] for batch in done) > _WIDE
        enough = 0.999 * max(wanted, _LEAST_ESS) * (1 if resampling or is_wide else _SURPLUS)
        most = min(MOST_STEPS * end // sum(batch.steps for batch in done), MOST_PARTICLES // size)
        if (ess < enough or end < _FIRST_BATCHES) and not _is_hopeless(ess, most / end):
            end = min(2 * end, most)
    return _pooled(executable, done, size * len(done), total, ess)


def _pooled(
    executable: Executable, batches: list[_Batch], count: int, total: float, ess: float
) -> Executions:
    parts, offset = [batch.rows for batch in batches if batch.log_total > -math.inf], 0
    for rows in parts:
        _list_places(executable, rows.values)[...] += offset
        offset += len(rows.lists)
    logs, _, values, lists = map(np.concatenate, zip(*parts or [batches[0].rows], strict=True))
    log_evidence = total - math.log(count)
    executions = Executions(
        executable.outputs, np.exp(logs - total), values, lists, log_evidence, False
    )
    error = math.sqrt(max(1 / ess - 1 / count, 0)) if ess else math.inf
    executions.facts = {"particles": count, "ess": ess, "log_evidence_se": error}
    message = (
        f"{count:,} weighted runs of the program are worth {ess:,.0f} draws from the posterior."
    )
    message += f" The log evidence has a standard error of {error:.2g}." * (error > 1e-6)
    advice = "The program seldom lands where the evidence is. Narrow its priors, or observe sooner."
    advice += " If you chose this method, try the one that pplc chooses."
    is_poor = ess < _LEAST_ESS
    executions.findings.append(Finding(message, advice if is_poor else None, is_poor))
    return executions
