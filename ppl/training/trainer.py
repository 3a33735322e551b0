"""Adam on minibatches, for as long as the watched rows grow more likely."""

import math
from typing import NamedTuple

import numpy as np

from ppl.backend.kernel import Floats
from ppl.machine.memory import Machine, interruptibly
from ppl.native import crew
from ppl.progress import Progress
from ppl.training.objective import OUTSIDE, Objective, Rows
from ppl.training.options import Options

# A round is as many epochs as make up this many steps. The rows are judged after each.
_LEAST_STEPS, MOST_ROUNDS = 100, 300
# In a mean, this stands for the log probability of a row that no execution in its beam fits.
UNFITTED = -100.0
# A smaller rise in the mean log probability is no progress: with held-out rows, and without.
_NOISE, _ROUNDING = 1e-4, 1e-7


class Round(NamedTuple):
    """Mean log probabilities. With held-out rows, that of `training` is taken along the way."""

    epoch: int
    rate: float
    training: float
    held_out: float | None

    @property
    def watched(self) -> float:
        return self.training if self.held_out is None else self.held_out


def mean_of(logs: Floats) -> float:
    return float(np.where(logs == -np.inf, UNFITTED, logs).mean())


class Trainer:
    """Without a table, `count` is None, and the whole model is one example."""

    def __init__(
        self, objective: Objective, count: int | None, options: Options, random: np.random.Generator
    ) -> None:
        self._objective, self._options, self._random = objective, options, random
        rows = np.array([OUTSIDE]) if count is None else random.permutation(count)
        self.settled = options.settled(objective.size, len(rows))
        self.held_out, self.rows = np.split(rows, [self.settled.held_out])
        self._outside = np.array([] if count is None else [OUTSIDE], np.int64)
        self._best = [value.copy() for value in objective.values]
        self._epochs, self._threads = 0, 1
        self.rounds: list[Round] = []
        self.best: Round | None = None
        self.has_settled = False

    def run(self, progress: Progress, threads: int) -> None:
        """Leaves the best values in place, even after Ctrl-C."""

        def tick() -> None:
            detail = f"best log probability {self.best.watched:.4f}" if self.best else ""
            progress.update("training, epoch", self._epochs, self._options.epochs, detail)

        def work(machine: Machine) -> None:
            if machine is machines[0]:
                self._rounds()

        machines, divide = self._objective.machines, self._objective.divide
        try:
            (self._threads,) = interruptibly(
                machines[:1], lambda _: divide(self.rows, self.settled.batch, threads), tick
            )
            with crew.spare_threads(self._threads - 1):
                interruptibly(machines, work, tick)
        finally:
            for value, best in zip(self._objective.values, self._best, strict=True):
                value[...] = best

    def _rounds(self) -> None:
        """Each round without progress halves the learning rate."""
        length = math.ceil(_LEAST_STEPS / math.ceil(len(self.rows) / self.settled.batch))
        most, rate, idle = self._options.epochs or MOST_ROUNDS * length, self.settled.rate, 0
        while self._epochs < most and not self.has_settled:
            for _ in range(min(length, most - self._epochs)):
                training = self._epoch(rate)
            self.rounds.append(latest := self._judged(rate, training))
            gain = latest.watched - self.best.watched if self.best else math.inf
            if gain > 0:
                self.best, self._best = latest, [value.copy() for value in self._objective.values]
            idle = 0 if gain > (_NOISE if len(self.held_out) else _ROUNDING) else idle + 1
            rate /= 2 if idle else 1
            self.has_settled = idle >= self._options.patience

    def _epoch(self, rate: float) -> float:
        objective, order, size = (
            self._objective,
            self._random.permutation(self.rows),
            self.settled.batch,
        )
        logs = np.empty(len(order))
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            # The evidence outside the rows counts once for all of them.
            scales = np.full(len(rows) + len(self._outside), 1 / len(order))
            scales[: len(rows)] = 1 / len(rows)
            found = objective.add_gradient(np.concatenate([rows, self._outside]), scales)
            logs[start : start + size] = found[: len(rows)]
            objective.ascend(rate)
        self._epochs += 1
        return mean_of(logs)

    def _judged(self, rate: float, training: float) -> Round:
        of_rows = self._objective.log_probabilities
        if len(self.held_out):
            return Round(self._epochs, rate, training, mean_of(of_rows(self.held_out)))
        outside = float(of_rows(self._outside).sum()) / len(self.rows)
        return Round(self._epochs, rate, mean_of(of_rows(self.rows)) + outside, None)

    def unfitted(self) -> Rows:
        """The rows that no execution in their beams fits, which have taught nothing."""
        rows = np.concatenate([self.rows, self._outside])
        with crew.spare_threads(self._threads - 1):
            return np.sort(rows[self._objective.log_probabilities(rows) == -np.inf])
