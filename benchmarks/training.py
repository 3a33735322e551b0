"""Times an epoch of the sentiment model and of the calculator against PyTorch on the CPU.

    python benchmarks/training.py --sentiment FOLDER --torch PYTHON [--epochs 3] [--accuracy]

FOLDER has train.csv and test.csv, with the columns sentence and label. PYTHON is an interpreter
with PyTorch. Both sides train the same networks by Adam on all rows, in batches of the same size.
Each runs on one thread and on all cores, and PyTorch in several ways. The ratios are to pplc's
fastest time. `--accuracy` also trains with pplc's defaults, and tests.
"""

import argparse
import json
import os
import runpy
import subprocess
import tempfile
import time
from pathlib import Path

import ppl

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"
ANSWERS_ALONE = {"beam": 64, "rate": 0.005, "epochs": 10}


def epoch_of_pplc(model, data, options, threads):
    """A few held-out rows spare it from scoring all the others after each epoch."""
    settings = {"batch": options.batch, "holdout": 0.001, "patience": options.epochs, "seed": 1}
    record = model.train(data, epochs=options.epochs, threads=threads, **settings).record
    return record.seconds["training"] / record.rounds[-1].epoch, record.rounds[-1].training


def ways_of_torch(name, data, options):
    script = [options.torch, HERE / "training_torch.py", name, data]
    command = [*script, str(options.batch), str(options.epochs)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def accuracy(model, train, test, **options):
    started = time.perf_counter()
    trained = model.train(train, seed=1, **options)
    seconds = time.perf_counter() - started
    found = ", ".join(f"{k} {x:.3f}" for k, x in trained.predict(test).accuracy.items())
    print(f"  pplc on {train.name}: {seconds:.1f} s in all; test accuracy: {found}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sentiment", type=Path, required=True)
    parser.add_argument("--torch", required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--accuracy", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as questions:
        runpy.run_path(str(EXAMPLES / "calculator/make_questions.py"))["main"](questions)
        for name, folder in (("sentiment", options.sentiment), ("calculator", Path(questions))):
            model, data = ppl.load(EXAMPLES / name / f"{name}.ppl"), folder / "train.csv"
            own = {t: epoch_of_pplc(model, data, options, t) for t in sorted({1, os.cpu_count()})}
            seconds = min(own.values())[0]
            print(f"{name}: seconds an epoch, the last epoch's mean log probability, and the ratio")
            for threads, (taken, score) in own.items():
                way = f"pplc, {threads} thread{'s' * (threads > 1)}"
                print(f"  {way:48}{taken:8.3f}{score:9.3f}")
            ways = ways_of_torch(name, data, options)
            for way, (other, score) in sorted(ways.items(), key=lambda item: item[1]):
                print(f"  {'PyTorch, ' + way:48}{other:8.3f}{score:9.3f}{other / seconds:7.1f}x")
            if options.accuracy:
                accuracy(model, data, folder / "test.csv")
            if options.accuracy and name == "calculator":
                accuracy(model, folder / "answers.csv", folder / "test.csv", **ANSWERS_ALONE)


if __name__ == "__main__":
    main()
