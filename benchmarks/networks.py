"""Times exact queries of Bayesian networks as whole commands, and checks their answers.

The folder holds NAME.bif files and expected.json, which lists each network's queries: what is
`given`, the `log_evidence`, and some `marginals`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ppl import bif

TOLERANCE, SECONDS = 1e-6, 5.0


def largest_error(result: dict, query: dict) -> float:
    errors = [abs(result["log_evidence"] - query["log_evidence"])]
    for name, marginal in query["marginals"].items():
        found = result["variables"][name]["probs"]
        errors += [abs(found.get(label, 0.0) - share) for label, share in marginal.items()]
    return max(errors)


def ask(model: Path, query: dict) -> tuple[dict, float]:
    """The answer and the seconds that it took, with the model's code compiled afresh."""
    command = [sys.executable, "-m", "ppl", "run", str(model), "--json", "--no-cache"]
    for name, label in query["given"].items():
        command += ["--given", f'{name} == "{label}"']
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output), time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="networks to run; all by default")
    options = parser.parse_args()
    expected = json.loads((options.folder / "expected.json").read_text("utf-8"))
    holds = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or expected:
            model = Path(scratch, f"{name}.ppl")
            model.write_text(bif.to_model(options.folder / f"{name}.bif"), "utf-8")
            for number, query in enumerate(expected[name], 1):
                result, seconds = ask(model, query)
                error = largest_error(result, query)
                holds &= error <= TOLERANCE and seconds < SECONDS
                print(f"{name:12} query {number}  error {error:.1e}  {seconds:5.2f} s", flush=True)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
