"""Time simulate, predict, compare and the report on `radon`, as whole commands."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import polars as pl

from interfaces import measured

NEW_ROWS = 100_000
SEED = ("--seed", "1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the suite's folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the commands whose names start with this")
    args = parser.parse_args()
    model, data = ((args.suite / "radon" / name).resolve() for name in ("model.ppl", "data.csv"))
    predict = ["predict", model, "--new", "new.csv"]
    commands = {
        "simulate": ["simulate", model, "--data", data, "--out", "simulated"],
        "simulate, 100 datasets": ["simulate", model, "--data", data],
        "predict, to a table": [*predict, "--fit", "radon.fit", "--table", "rows.csv"],
        "predict, to JSON": [*predict, "--fit", "radon.fit", "--json"],
        "predict, fitting first": [*predict, "--data", data, "--table", "rows.csv"],
        "compare, fitting both": ["compare", model, "no_floor.ppl", "--data", data],
        "report, fitting first": [model, "--data", data, "--report", "report.html"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = pl.read_csv(data).drop("log_radon").sample(NEW_ROWS, with_replacement=True, seed=1)
        rows.write_csv(folder / "new.csv")
        text = model.read_text("utf-8").replace(" + b_floor * h.floor", "")
        (folder / "no_floor.ppl").write_text(text, "utf-8")
        measured([model, "--data", data, "--save", "radon.fit", *SEED], folder)
        print(f"{NEW_ROWS:,} new rows; medians of {args.rounds} runs, after one to fill the cache")
        print("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for title, arguments in commands.items():
            if title.startswith(args.only):
                _, *rounds = (measured([*arguments, *SEED], folder) for _ in range(args.rounds + 1))
                seconds, cpu, memory = map(median, zip(*rounds, strict=True))
                print(f"| {title} | {seconds:.2f} | {cpu:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
