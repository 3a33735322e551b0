"""Time `wells` from command to summary, in runs of `python -c "import numpy"`."""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median


def seconds(command: list[str | Path], cache: str) -> float:
    variables = os.environ | {"PPLC_CACHE": cache}
    start = time.perf_counter()
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    elapsed = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"{command[0]} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the suite's folder")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    folder, pplc = args.suite / "wells", Path(sysconfig.get_path("scripts"), "pplc")
    fit = [pplc, folder / "model.ppl", "--data", folder / "data.csv", "--no-cache", "--seed", "1"]
    unit = [sys.executable, "-c", "import numpy"]

    with tempfile.TemporaryDirectory() as cache:
        first = seconds(fit, cache)
        rounds = [(seconds(fit, cache), seconds(unit, cache)) for _ in range(args.rounds)]
    run, numpy = map(median, zip(*rounds, strict=True))
    print(f"import numpy: {numpy:.3f} s")
    print(f"wells: {run:.3f} s, or {run / numpy:.1f} times as long")
    print(
        f"first run, with an empty cache: {first:.1f} s, of which {first - run:.1f} s is one-time"
    )


if __name__ == "__main__":
    main()
