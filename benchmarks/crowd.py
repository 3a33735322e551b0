"""Scores the labelers model against gold labels that it never sees.

The folder holds votes.csv (item, labeler, label) and gold.csv (item, label), with labels 0 and 1.
"""

import argparse
import time
from pathlib import Path

import polars as pl

import ppl

MODEL = """
dim Item
dim Labeler
data votes { item: Item, labeler: Labeler, label: bool }

prevalence ~ Beta(1, 1)
sensitivity[Labeler] ~ Beta(8, 2)
specificity[Labeler] ~ Beta(8, 2)
truth[Item] ~ Bernoulli(prevalence)

for v in votes {
  let p = if truth[v.item] { sensitivity[v.labeler] } else { 1 - specificity[v.labeler] }
  v.label ~ Bernoulli(p)
}
"""


def accuracy(shares: dict[str, float], gold: dict[str, int]) -> float:
    """`shares` are each item's support for the label 1. A tie gets half credit."""
    credit = (0.5 if shares[i] == 0.5 else (shares[i] > 0.5) == label for i, label in gold.items())
    return sum(credit) / len(gold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    started = time.perf_counter()
    fit = ppl.compile(MODEL).fit(options.folder / "votes.csv", seed=options.seed)
    seconds = time.perf_counter() - started

    votes, gold = (
        pl.read_csv(options.folder / name, schema_overrides={"item": pl.String})
        for name in ("votes.csv", "gold.csv")
    )
    answers = dict(gold.select("item", "label").rows())
    inferred = dict(zip(fit.labels("truth")[0], fit["truth"].mean(axis=(0, 1)), strict=True))
    majority = dict(votes.group_by("item").agg(pl.col("label").mean()).rows())
    print(f"methods        {', '.join(step.method for step in fit.posterior.plan)}")
    print(f"accuracy       {accuracy(inferred, answers):.4f}")
    print(f"majority vote  {accuracy(majority, answers):.4f}")
    print(f"diagnostics    {'pass' if fit.ok else 'fail'}")
    print(f"seconds        {seconds:.1f}")


if __name__ == "__main__":
    main()
