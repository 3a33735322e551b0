"""Runs many random inputs through pplc, with a guard page on either side of every array.

    python benchmarks/trials/fuzz.py text 3000
    python benchmarks/trials/fuzz.py density 1 --first 217 --show

The trials are in tests/support/trials.py. They run in a child process under caps on memory and on
CPU time, which is started again after a trial that kills it. The exit status is 1 after any fault.
"""

import argparse
import faulthandler
import os
import resource
import signal
import subprocess
import sys
import traceback
from collections import Counter
from pathlib import Path

SECONDS_EACH = 20
MEMORY_BYTES = 6 * 2**30


def work(options):
    """Prints a line as each trial starts, and one for each thing that it did."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    from support import guard_pages, trials

    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    guard_pages.install()

    def show(*parts):
        if options.show:
            print(*parts, sep="\n", file=sys.stderr)

    for seed in range(options.first, options.first + options.count):
        print("trials", flush=True)
        guard_pages.place(at_end=seed % 5 < 3)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)
        try:
            for outcome in trials.TRIALS[options.trial](seed, show):
                print(outcome)
        except Exception:
            print("faults")
            print(f"seed {seed}:", traceback.format_exc(-4, chain=False), file=sys.stderr)


def campaign(options):
    counts = Counter(faults=0)
    environment = os.environ | {"PPLC_DEBUG": "1", "OPENBLAS_NUM_THREADS": "1"}
    while left := options.count - counts["trials"]:
        first = options.first + counts["trials"]
        command = [sys.executable, __file__, options.trial, str(left), f"--first={first}"]
        command += ["--child", *["--show"] * options.show]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
        if not child.stdout:
            sys.exit("the trials could not start")
        counts.update(child.stdout.splitlines())
        if child.returncode:
            counts["faults"] += 1
            seed = options.first + counts["trials"] - 1
            print(f"seed {seed}: the process ended with {child.returncode}", file=sys.stderr)
    print(", ".join(f"{what}: {count}" for what, count in sorted(counts.items())))
    return bool(counts["faults"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", help="the name of a function in tests/support/trials.py")
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", action="store_true", help="print each input")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.exit(work(options) if options.child else campaign(options))
