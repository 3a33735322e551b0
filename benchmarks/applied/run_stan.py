"""One run of a compiled Stan program. race.py times this process."""

import argparse
import json
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "peers"))

from chains import on_each_core, run_stan

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("accept", type=float)
    parser.add_argument("metric")
    parser.add_argument("--seed", type=int, required=True)
    args = parser.parse_args()

    def run_chain(chain: int) -> float:
        """Stan's own clock, which like pplc's leaves out reading the data."""
        output = run_stan(args.program, args.work, chain, args.seed, args.accept, args.metric)
        return float(re.findall(r" ([\d.e-]+) seconds \(Total\)", output.read_text())[0])

    (args.work / "report.json").write_text(json.dumps({"sampling_s": on_each_core(run_chain)}))
