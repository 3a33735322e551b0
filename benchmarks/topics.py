"""Fits a topic model written the natural way, and prints log p(words, assignments) by chain.

The folder holds tokens.csv (doc, word), with one row for each token.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import ppl

MODEL = """
dim Doc
dim Word
dim Topic = 20
data tokens { doc: Doc, word: Word }

mix[Doc] ~ Dirichlet(fill(0.1, Topic))
words[Topic] ~ Dirichlet(fill(0.01, Word))

for t in tokens {
  topic ~ Categorical(mix[t.doc])
  t.word ~ Categorical(words[topic])
}
"""


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in (("seed", 1), ("chains", 4), ("warmup", None), ("draws", None)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    tokens = options.pop("folder") / "tokens.csv"
    started, cpu = time.perf_counter(), time.process_time()
    fit = ppl.compile(MODEL).fit(tokens, **options)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu

    lp = fit.posterior.sampler_statistics["lp"]
    print(f"methods      {', '.join(dict.fromkeys(step.method for step in fit.posterior.plan))}")
    print(f"last lp      {'  '.join(f'{value:,.0f}' for value in lp[:, -1])}")
    print(f"draws kept   {lp.shape[1]} a chain")
    print(f"seconds      {seconds:.1f} ({cpu:.1f} of processor time)")
    print(f"peak memory  {peak_gigabytes():.2f} GB")
    print(f"diagnostics  {'pass' if fit.ok else 'fail'}")
    for finding in fit.posterior.findings:
        print(f"  {finding.message}")


if __name__ == "__main__":
    main()
