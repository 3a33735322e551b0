"""Times `pplc test --calibrate` as a whole process, by default on the eight schools."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """
data schools { school: key, effect: real, se: real }

mu ~ Normal(0, 5)
tau ~ HalfCauchy(5)

for s in schools {
  theta[s] ~ Normal(mu, tau)
  s.effect ~ Normal(theta[s], s.se)
}
"""
# The standard errors of Rubin (1981). The effects are simulated.
DESIGN = "school,se\nA,15\nB,10\nC,16\nD,11\nE,9\nF,11\nG,10\nH,18\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pplc.")
    parser.add_argument("--model", type=Path, help="a model or a folder, in place of the schools")
    options, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schools.ppl").write_text(MODEL)
        Path(folder, "schools.csv").write_text(DESIGN)
        command = [sys.executable, "-m", "ppl", "test", options.model or folder, "--calibrate"]
        started = time.perf_counter()
        status = subprocess.run([*command, *rest], check=False).returncode
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{time.perf_counter() - started:.1f} s ({cpu:.1f} of processor time)")
    return status


if __name__ == "__main__":
    sys.exit(main())
