"""Time every command and Python call on a small and a large input. Needs Linux.

At size 1 the inputs are 500 sales in 20 shops with long names (also as 10 files), a series of 100
days, 5 predictors of 2,000 cases, 250 parts, 2 metrics of 5,000 users, 2 regions, 5 model files, a
model of 30 lines and a network of 20 variables. Each of the first numbers grows with the size.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from lsp.client import Client  # noqa: E402

Cost = Sequence[float]  # seconds on the clock, seconds on the processors, and the peak in MB
COUNTS = "counts.ppl --data sales.csv"
# Those that read a saved file come after the one that saves it.
COMMANDS = [
    "check long.ppl",
    "check models",
    "check counts.ppl --data daily",
    "fmt long.ppl models",
    "import chain.bif",
    f"explain {COUNTS} --graph graph.svg",
    "explain long.ppl",
    f"run {COUNTS} --save counts.fit",
    f"run {COUNTS} --json --out draws.parquet --summary summary.csv",
    f"run {COUNTS} --method map",
    f"run {COUNTS} --method laplace",
    f"run {COUNTS} --method pathfinder",
    "run series.ppl --data days.csv --save series.fit",
    "run wide.ppl --data cases.csv --save wide.fit",
    "run mixture.ppl --data parts.csv --save mixture.fit",
    "run series.ppl --data days.csv --report report.html",
    "run pooled.ppl --data regions.csv --by region",
    "run outbreak.ppl",
    f"simulate {COUNTS}",
    "simulate series.ppl --data days.csv --datasets 20 --out simulated",
    "predict counts.ppl --fit counts.fit --new new_sales.csv --table predicted.csv",
    "predict series.ppl --fit series.fit --rows 100 --json",
    "predict wide.ppl --fit wide.fit --new cases.csv",
    "compare counts.ppl pooled.ppl --data sales.csv --fit counts.fit",
    "compare series.ppl --fit series.fit",
    "compare mixture.ppl --fit mixture.fit",
    f"test {COUNTS} --junit junit.xml",
    "test pooled.ppl --data sales.csv --calibrate --replications 20",
    "experiment users.csv --arm arm --report experiment.html",
    "train learned.ppl --data sales.csv --epochs 10 --save learned.fit",
    "predict learned.ppl --fit learned.fit --new new_sales.csv --table learned.csv",
]
SEEDED = ("run", "simulate", "predict", "compare", "experiment", "train")
FINISHED = (0, 3)


def awaited(child: subprocess.Popen[bytes], started: float) -> Cost:
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measured(arguments: Sequence[str | Path], folder: Path) -> Cost:
    """What `pplc` costs with these arguments."""
    with tempfile.TemporaryFile() as output:
        started, command = time.perf_counter(), [sys.executable, "-m", "ppl", *arguments]
        child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        cost = awaited(child, started)
        if child.returncode not in FINISHED:
            output.seek(0)
            sys.exit(f"{arguments} exited with {child.returncode}:\n{output.read().decode()}")
    return cost


def editing(folder: Path) -> Cost:
    started, client = time.perf_counter(), Client(folder)
    path = folder / "long.ppl"
    for edit in range(10):
        client.write(path.as_uri(), f"{path.read_text('utf-8')}let edited = {edit} * m1\n")
    client.request("shutdown")
    client.notify("exit")
    return awaited(client.process, started)


def costs(folder: Path, only: Sequence[str]) -> Iterator[tuple[str, Cost]]:
    def is_wanted(title: str) -> bool:
        return not only or any(text in title for text in only)

    for command in filter(is_wanted, COMMANDS):
        seed = ["--seed", "1"] if command.startswith(SEEDED) else []
        yield f"`pplc {command}`", measured([*command.split(), *seed], folder)
    if is_wanted("lsp"):
        yield "`pplc lsp`, ten edits of `long.ppl`", editing(folder)
    if is_wanted("python"):
        calls = [sys.executable, HERE / "interfaces_calls.py"]
        printed = subprocess.run(calls, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        yield from map(json.loads, printed.splitlines())


def row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 40])
    parser.add_argument("--only", nargs="+", default=[], help="parts of commands, or `python`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(size)) for size in args.sizes]
        for folder in folders:
            folder.mkdir()
            writer = [sys.executable, HERE / "interfaces_inputs.py", folder, folder.name]
            subprocess.run(writer, check=True)
        units = ("seconds", "CPU seconds", "peak MB")
        row(["Call", *(f"Size {size}: {unit}" for size in args.sizes for unit in units)])
        row(["---", *["---:"] * len(units) * len(folders)])
        for found in zip(*(costs(folder, args.only) for folder in folders), strict=True):
            cells = ("{:.2f} | {:.2f} | {:.0f}".format(*cost) for _, cost in found)
            row([found[0][0], *cells])


if __name__ == "__main__":
    main()
