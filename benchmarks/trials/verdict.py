"""How often a sound model fails its verdict: each example, with default settings, on many seeds.

python benchmarks/trials/verdict.py [SEEDS] [EXAMPLE...]

The exit status is 1 if over 1% of the runs fail.
"""

import argparse
import sys
from pathlib import Path

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"
TOLERATED_SHARE = 0.01


def failures(folder: Path, seeds: int) -> list[str]:
    data = folder / "data"
    bound = ppl.load(folder / "model.ppl").bind(data if data.exists() else None)
    fits = (bound.fit(seed=seed, threads=1) for seed in range(1, seeds + 1))
    return [
        f"seed {fit.posterior.seed}: {finding.message}"
        for fit in fits
        for finding in [each for each in fit.posterior.findings if each.fatal][:1]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="?", type=int, default=50)
    parser.add_argument("examples", nargs="*")
    options = parser.parse_args()
    names = options.examples or sorted(path.parent.name for path in EXAMPLES.glob("*/model.ppl"))
    failed = 0
    for name in names:
        found = failures(EXAMPLES / name, options.seeds)
        failed += len(found)
        print(f"{name:22}{len(found)} of {options.seeds}", *found, sep="\n    ", flush=True)
    runs = options.seeds * len(names)
    print(f"{failed} of {runs} runs failed their verdict")
    return int(failed > TOLERATED_SHARE * runs)


if __name__ == "__main__":
    sys.exit(main())
