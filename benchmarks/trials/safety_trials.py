"""Stops commands at random moments, shares a cold cache, and repeats fits.

python benchmarks/trials/safety_trials.py stops 100    # SIGKILL or Ctrl-C, while a file is replaced
python benchmarks/trials/safety_trials.py cache 10     # processes on an empty, then a damaged cache
python benchmarks/trials/safety_trials.py loop 500     # fits and predictions in one process
"""

import argparse
import gc
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

import ppl

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from safety.writers import WRITERS, contents, make_project


def start(arguments: list[str], **environment: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "ppl", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def is_writing() -> bool:
    """The check of a destination writes one byte."""
    with suppress(OSError):
        return any(path.stat().st_size != 1 for path in Path().glob(".*.tmp"))
    return False


def stops(count: int) -> bool:
    """The seeds are fixed, so a whole new file differs from the old only in times and dates."""
    rng, seconds, tally = random.Random(1), dict[str, float](), Counter[str]()
    for trial in range(count):
        name, command = list(WRITERS.items())[trial % len(WRITERS)]
        if name not in seconds:
            started = time.monotonic()
            start(command).communicate()
            seconds[name] = time.monotonic() - started
        before, how = contents(), rng.choice([signal.SIGKILL, signal.SIGINT])
        run, deadline = start(command), time.monotonic() + seconds[name] * rng.uniform(0.3, 1.1)
        while run.poll() is None and time.monotonic() < deadline - seconds[name] / 2:
            time.sleep(0.005)
        aims = trial % 2
        while run.poll() is None and not (is_writing() if aims else time.monotonic() > deadline):
            time.sleep(0.0005)
        run.send_signal(how)
        said = run.communicate()[1]
        leftovers = list(Path().glob(".*.tmp"))
        for leftover in leftovers:
            leftover.unlink()
        after = contents()
        is_whole = abs(len(after[name]) - len(before[name])) <= 60 * name.endswith(
            (".fit", ".html", ".xml", ".nc")
        )
        is_clean = how == signal.SIGKILL or not (leftovers or "internal error" in said)
        others = all(after[path] == content for path, content in before.items() if path != name)
        if not (is_whole and is_clean and others):
            print(f"{name}, {how.name}: status {run.returncode}, {leftovers}\n{said}")
            tally["wrong"] += 1
        tally[f"{how.name}, status {run.returncode}" + ", amid a write" * bool(leftovers)] += 1
    print(dict(tally))
    return not tally["wrong"]


def cache(count: int) -> bool:
    answers, is_once = set(), True
    for state in ("empty", "damaged"):
        for entry in Path("cache").glob("*"):
            entry.write_bytes(entry.read_bytes()[::-1])
        command = ["pooled.ppl", "--data", "rows.csv", "--seed", "1", "--json"]
        said = [r.communicate() for r in [start(command, PPLC_CACHE="cache") for _ in range(count)]]
        answers |= {json.dumps(json.loads(out)["variables"]) for out, _ in said}
        builds = sum(messages.count("Building") for _, messages in said)
        libraries = len(list(Path("cache").glob("runtime-*")))
        print(f"{state}: {count} runs, {builds} builds of {libraries} libraries")
        is_once &= builds == libraries
    print(f"{len(answers)} distinct answer")
    return is_once and len(answers) == 1


def loop(count: int) -> bool:
    model, objects = ppl.load("model.ppl"), []
    for seed in range(count + 1):
        fit = model.fit("rows.csv", method="nuts", draws=100, warmup=100, seed=seed, threads=1)
        fit.predict("new.csv", seed=seed).to_dict()
        if seed and seed % (count // 5) == 0:
            gc.collect()
            objects.append(len(gc.get_objects()))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"after {seed}: {objects[-1]:,} objects, peak memory {peak:,} KB")
    return objects[-1] - objects[0] < count // 2


if __name__ == "__main__":
    trials = {"stops": stops, "cache": cache, "loop": loop}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_project(Path())
        sys.exit(not trials[options.trial](options.count))
