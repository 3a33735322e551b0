"""From a model with its data to its trained values, and the verdict on them."""

import time

import numpy as np

from ppl.binding.problem import Problem
from ppl.diagnostics import Diagnostic, PplError
from ppl.options import check_options, chosen_seed, thread_count
from ppl.progress import Progress, Silent
from ppl.recursion import deep_recursion
from ppl.results.posterior import Finding
from ppl.training.examples import Examples, examples_of
from ppl.training.objective import Objective, initialise
from ppl.training.options import Options
from ppl.training.trained import Record, Trained
from ppl.training.trainer import Trainer

_MOST_UNFITTED = 0.05


@deep_recursion()
def train(
    problem: Problem, options: Options, seed: int | None, progress: Progress | None
) -> Trained:
    check_options(seed=seed, progress=progress)
    threads = thread_count(options.threads)
    started, seed, examples = time.perf_counter(), chosen_seed(seed), examples_of(problem)
    random, objective = np.random.default_rng(seed), Objective(problem, examples, options.beam)
    initialise(problem, examples.script.parameters, objective.values, random)
    count = len(problem.labels(examples.table)) if examples.table else None
    trainer, compiled = Trainer(objective, count, options, random), time.perf_counter()
    try:
        trainer.run(progress or Silent(), threads)
    except KeyboardInterrupt:
        if not trainer.best:
            raise
        is_interrupted, findings = True, [Finding("Training was interrupted.", fatal=True)]
    else:
        is_interrupted = False
        findings = [*_unfitted(problem, examples, trainer), *_unsettled(trainer, options)]
    assert trainer.best
    record = Record(
        len(trainer.rows),
        len(trainer.held_out),
        trainer.settled.batch,
        options.beam,
        trainer.rounds,
        trainer.best,
        findings,
        is_interrupted,
        seed,
        {"compile": compiled - started, "training": time.perf_counter() - compiled},
    )
    return Trained(problem, [value.copy() for value in objective.values], record)


def _unfitted(problem: Problem, examples: Examples, trainer: Trainer) -> list[Finding]:
    rows, advice = trainer.unfitted(), "Widen `--beam`, or check that the model can give them."
    if not len(rows):
        return []
    if rows[0] < 0 or len(rows) == len(trainer.rows):
        what = "the evidence" if rows[0] < 0 else "any row"
        hint = "widen `--beam`, or check that the model can give what it observes"
        raise PplError(Diagnostic("E0601", f"no execution that was tried fits {what}", hint=hint))
    assert examples.table
    first = problem.dataset.locate_row(examples.table.name, int(rows[0]))
    message = f"No execution in the beam fits {len(rows):,} of the {len(trainer.rows):,} rows "
    message += f"(the first is {first}), so they add nothing to the training."
    return [Finding(message, advice, len(rows) > _MOST_UNFITTED * len(trainer.rows))]


def _unsettled(trainer: Trainer, options: Options) -> list[Finding]:
    if trainer.has_settled:
        return []
    message = f"Training stopped after {trainer.rounds[-1].epoch:,} epochs, before it had settled."
    return [Finding(message, "Raise `--epochs` or `--rate`.", fatal=options.epochs is None)]
