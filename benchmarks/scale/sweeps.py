"""One Gibbs sweep of the topic model on one thread, beside tomotopy and the `lda` package.

The folder holds tokens.csv (doc, word). It needs `pip install tomotopy lda`. A sweep's time is the
difference between a long run and a short one, so no system pays for reading or for its summaries.
"""

import argparse
import logging
import runpy
import statistics
import time
from pathlib import Path

import lda
import numpy as np
import polars as pl
import tomotopy

import ppl

MODEL = runpy.run_path(str(Path(__file__).parents[1] / "topics.py"))["MODEL"]
TOPICS, ALPHA, ETA = 20, 0.1, 0.01
SHORT, LONG, ROUNDS = 50, 550, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    path = parser.parse_args().folder / "tokens.csv"
    logging.disable()
    tokens = pl.read_csv(path, infer_schema=False)
    documents = tokens.group_by("doc", maintain_order=True).agg("word")["word"].to_list()
    doc, word = (tokens[name].rank("dense").to_numpy() - 1 for name in ("doc", "word"))
    counts = np.zeros((doc.max() + 1, word.max() + 1), np.int64)
    np.add.at(counts, (doc, word), 1)
    bound = ppl.compile(MODEL).bind(path)

    def by_tomotopy(sweeps: int) -> None:
        model = tomotopy.LDAModel(k=TOPICS, alpha=ALPHA, eta=ETA, seed=1)
        model.optim_interval = 0
        for words in documents:
            model.add_doc(words)
        model.train(sweeps, workers=1)

    systems = {
        "pplc": lambda n: bound.fit(chains=1, threads=1, warmup=n, draws=4, seed=1),
        "tomotopy": by_tomotopy,
        "lda": lambda n: lda.LDA(TOPICS, n, ALPHA, ETA, random_state=1, refresh=n).fit(counts),
    }
    systems["pplc"](SHORT)
    times = {name: [] for name in systems}
    for _ in range(ROUNDS):
        for name, run in systems.items():
            started = time.perf_counter()
            run(SHORT)
            between = time.perf_counter()
            run(LONG)
            times[name].append((time.perf_counter() - 2 * between + started) / (LONG - SHORT))
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name:9} {1e3 * seconds:6.2f} ms a sweep, {seconds / medians['pplc']:.2f}x pplc's")


if __name__ == "__main__":
    main()
