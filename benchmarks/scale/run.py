"""Production sizes as whole commands, each also at a tenth: time, peak memory and the truth.

SUITE is the reference suite, with its generate.py. Generated data is kept in WORK.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

import make_data

LOGISTIC = Path(__file__).parents[1] / "applied/logistic/model.ppl"
FLAGGED = 0.95


class Case(NamedTuple):
    """`size` is generate.py's scale, or else the number of rows."""

    model: str
    size: int
    seconds: int
    gigabytes: int
    options: tuple[str, ...] = ()


CASES = {
    "ads_lift": Case("ads_lift", 500, 10, 2),
    "labelers": Case("labelers", 500, 120, 4),
    "outage": Case("outage", 57, 300, 4),
    "outage-approximate": Case("outage", 570, 120, 6, ("--method", "laplace")),
    "radon": Case("radon", 5_000_000, 30, 4),
    "logistic": Case("logistic", 1_000_000, 120, 2),
}


def generated(suite: Path, work: Path, model: str, size: int) -> Path:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    folder = work / f"{model}{size}"
    if not (folder / "truth.json").exists():
        script = make_data.__file__ if model in make_data.MAKERS else suite / "generate.py"
        subprocess.run([sys.executable, script, model, folder, "--scale", str(size)], check=True)
    return folder


def measured(command: list[str | Path]) -> tuple[int, float, float]:
    """The exit status, seconds and gigabytes."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - started
    return os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * unit / 1e9


def recovery(summary: pl.DataFrame, truth: dict) -> str:
    if "failing" in truth:
        broken = {f"failing[{name}]" for name in truth["failing"]}
        is_flagged = pl.col("variable").str.starts_with("failing[") & (pl.col("mean") >= FLAGGED)
        flagged = set(summary.filter(is_flagged)["variable"])
        share, false = len(flagged & broken) / len(broken), len(flagged - broken)
        return f"{share:.1%} of {len(broken):,} broken nodes flagged, and {false} others"
    rows = summary.filter(pl.col("variable").is_in(list(truth))).select("variable", "mean", "sd")
    assert len(rows) == len(truth)
    worst = max(abs(mean - truth[name]) / sd for name, mean, sd in rows.iter_rows())
    return f"all within {worst:.1f} sd"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cases", type=lambda text: text.split(","), default=list(CASES))
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    print("| Case | Size | Exit | Seconds (target) | Peak GB (target) | True values |")
    print("|---|---|---|---|---|---|")
    for name in options.cases:
        case = CASES[name]
        model = LOGISTIC if case.model == "logistic" else options.suite / case.model / "model.ppl"
        for size in (round(case.size / 10), case.size):
            folder = generated(options.suite, options.work, case.model, size)
            data, summary = next(folder.glob("data*")), folder / "summary.parquet"
            summary.unlink(missing_ok=True)
            command = [sys.executable, "-m", "ppl", model, "--data", data, "--summary", summary]
            status, seconds, peak = measured([*command, "--seed", options.seed, *case.options])
            truth = json.loads((folder / "truth.json").read_text())
            found = recovery(pl.read_parquet(summary), truth) if summary.exists() else "no answer"
            most = [f" ({limit})" * (size == case.size) for limit in (case.seconds, case.gigabytes)]
            cells = [name, f"{size:,}", status, f"{seconds:.1f}{most[0]}", f"{peak:.2f}{most[1]}"]
            print("|", " | ".join(map(str, [*cells, found])), "|", flush=True)


if __name__ == "__main__":
    main()
