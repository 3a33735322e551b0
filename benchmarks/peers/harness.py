"""What the two races share: their options, how a run is timed and judged, and the results file.

It needs only the standard library, because it runs before the switch to the peers' Python.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import tables
from chains import CHAINS, CORES, DRAWS
from tables import Run

FAILED_DIAGNOSTICS = 3  # pplc's exit status when it finished but does not trust its draws

Command = tuple[list[Any], dict[str, str]]  # the arguments, and the environment
Measure = Callable[[str, str, int, argparse.Namespace, Path], Run]


def timed(command: list[Any], env: dict[str, str], work: Path, cap: float) -> tuple[int, float]:
    """Run a command in a process group of its own. Returns its exit status and its seconds."""
    with (work / "stdout").open("w") as out, (work / "stderr").open("w") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=out, stderr=err, process_group=0)
    waiter = threading.Thread(target=process.wait)  # wait(timeout) polls, which would blur the time
    waiter.start()
    try:
        waiter.join(cap)
        if (work / "draws.npz").exists():  # NumPyro has answered, and is timing its second run
            waiter.join(cap)
        seconds = time.perf_counter() - start
    finally:
        if waiter.is_alive():
            os.killpg(process.pid, signal.SIGKILL)
    return process.wait(), seconds


def pplc_command(folder: Path, work: Path) -> Command:
    data = folder / "data" if (folder / "data").is_dir() else folder / "data.csv"
    options = f"--chains {CHAINS} --draws {DRAWS} --no-cache --json".split()
    files = [folder / "model.ppl", "--data", data, "--out", work / "draws.parquet"]
    return ["pplc", *files, *options], dict(os.environ)


def peer_variables(env: Path, work: Path) -> dict[str, str]:
    return {
        "PATH": f"{env}/conda/bin:/usr/bin:/bin",
        "HOME": str(work),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTENSOR_FLAGS": f"base_compiledir={work}/pytensor",
        "OMP_NUM_THREADS": "1",  # the chains already fill the cores
        "OPENBLAS_NUM_THREADS": "1",
    }


def attempt(command: Command, seed: int, work: Path, cap: float, read: Callable[[], Run]) -> Run:
    """Time a command, `read` its figures from what it wrote, and decide whether the run counts."""
    arguments, env = command
    code, seconds = timed([*arguments, "--seed", str(seed)], env, work, cap)
    if code == -signal.SIGKILL and seconds >= cap:
        return {"status": "over the cap", "cap_s": cap}
    if code not in (0, FAILED_DIAGNOSTICS):
        print((work / "stderr").read_text()[-2000:], file=sys.stderr)
        return {"status": "crashed", "exit_status": code}
    try:
        figures = read()
    except (OSError, KeyError, ValueError) as error:
        print(repr(error), file=sys.stderr)
        return {"status": "unreadable output"}

    seconds += figures.get("compile_s", 0) - figures.pop("repeat_s", 0)
    run = {"answer_s": seconds} | figures
    run["ess_per_s"] = run["ess"] / run["sampling_s"]
    if "gradients" in run and run["ess"]:
        run["gradients_per_ess"] = run["gradients"] / run["ess"]
    faults = {
        "disagrees": run["agrees"] is False,
        "high R-hat": run["rhat"] > 1.05,
        "divergent": run.get("divergences", 0) > 0.01 * CHAINS * DRAWS,
        "failed diagnostics": code == FAILED_DIAGNOSTICS,
    }
    run["status"] = next((fault for fault, found in faults.items() if found), "ok")
    return {key: float(f"{x:.5g}") if isinstance(x, float) else x for key, x in run.items()}


def setting(env: Path) -> dict[str, Any]:
    packages = ("pymc", "pytensor", "nutpie", "numba", "numpyro", "jax", "arviz")
    versions = {name: metadata.version(name) for name in packages}
    for name in ("cmdstan", "jags", "gxx_impl_*"):
        record = json.loads(next((env / "conda/conda-meta").glob(f"{name}-[0-9]*")).read_text())
        versions[name.partition("_")[0]] = record["version"]
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": cpu[0] if cpu else "unknown", "cores": CORES, "versions": versions}


def save(path: Path, head: dict[str, Any], runs: list[Run]) -> None:
    """JSON with one line for each run."""
    text = json.dumps(head | {"best": tables.winners(runs)}, indent=1).removesuffix("\n}")
    lines = ",\n".join(f"  {json.dumps(run)}" for run in runs)
    path.write_text(f'{text},\n "runs": [\n{lines}\n ]\n}}\n')


def use_env(env: Path) -> None:
    """Start again under the Python that install.sh made, unless this is it."""
    python = env / "venv/bin/python"
    if not python.exists():
        sys.exit(f"no peers in {env}: run install.sh first")
    if Path(sys.prefix).resolve() != (env / "venv").resolve():
        os.execv(python, [python, "-B", *sys.argv])


def folder(text: str) -> Path:
    return Path(text).resolve()


def options(description: str | None, cap: float) -> argparse.ArgumentParser:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--env", type=folder, required=True, help="the DIR given to install.sh")
    parser.add_argument("--cases", type=words, help="with commas between; default: all")
    parser.add_argument("--systems", type=words, help="with commas between; default: all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cap", type=float, default=cap, help="seconds for each run")
    parser.add_argument("--out", type=Path, help="write every run to this JSON file")
    parser.add_argument("--resume", action="store_true", help="keep the runs already in --out")
    parser.add_argument("--details", action="store_true", help="print every system's figures too")
    return parser


def race(entries: Iterable[tuple[str, str]], measure: Measure, args: argparse.Namespace) -> None:
    """Run each (case, system) on each seed, saving as it goes, and print the tables."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    resuming = args.resume and args.out and args.out.exists()
    runs: list[Run] = json.loads(args.out.read_text())["runs"] if resuming else []
    for case, system in entries:
        for seed in range(1, args.seeds + 1):
            run: Run = {"case": case, "system": system, "seed": seed}
            if any(run.items() <= done.items() for done in runs):
                continue
            with tempfile.TemporaryDirectory() as work:
                runs.append(run | measure(system, case, seed, args, Path(work)))
            print(json.dumps(runs[-1]), file=sys.stderr)
            if args.out:
                save(args.out, setting(args.env), runs)
    if args.details:
        print(tables.details(runs), end="\n\n")
    print(tables.summary(runs))
