"""Measures `pplc experiment`: its bootstrap against SciPy's, its coverage, and its scale.

python benchmarks/experiment.py bootstrap users.csv --arm version
python benchmarks/experiment.py coverage
python benchmarks/experiment.py scale --users 10_000_000
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import ppl

USERS_A_PART = 1_000_000


def against_scipy(path: Path, arm: str) -> None:
    """Both start from a metric's values in memory, so pplc's time includes counting them."""
    from scipy import stats

    from ppl.experiment.bootstrap import RESAMPLES, bootstrap
    from ppl.experiment.layout import Metric
    from ppl.experiment.tally import Tally

    def ours(samples: list[np.ndarray]) -> np.ndarray:
        rng, resampled = np.random.default_rng(0), []
        for values in samples:
            tally = Tally()
            tally.add(values, np.zeros(len(values)))
            resampled.append(bootstrap(Metric("x"), tally, rng).resampled)
        return np.quantile(resampled[1] - resampled[0], [0.025, 0.975])

    def theirs(samples: list[np.ndarray]) -> np.ndarray:
        found = stats.bootstrap(
            samples,
            lambda a, b, axis: b.mean(axis) - a.mean(axis),
            n_resamples=RESAMPLES,
            batch=100,
            method="percentile",
            rng=0,
        )
        return np.array(found.confidence_interval)

    frame, result = pl.read_csv(path), ppl.analyse_experiment(path, arm=arm, seed=0)
    for name in result.to_dict()["metrics"]:
        groups = (frame.filter(pl.col(arm) == label) for label in list(result.units)[:2])
        samples = [group[name].cast(pl.Float64).to_numpy() for group in groups]
        seconds = []
        for label, method in (("pplc", ours), ("SciPy", theirs)):
            started = time.perf_counter()
            low, high = method(samples)
            seconds.append(time.perf_counter() - started)
            print(f"{name:16}{label:6} 95% [{low:.5f}, {high:.5f}]  {seconds[-1]:.4f} s")
        print(f"{name:16}{seconds[1] / seconds[0]:,.0f} times as fast")


def coverage(experiments: int, users: int, seed: int) -> None:
    """Each metric is an experiment of its own: 5% of users buy, and spend log-normal amounts."""
    rng, lift_sd, batch = np.random.default_rng(seed), 0.1, 250
    baseline = 0.05 * np.exp(3.5)
    ses = rng.uniform(0.05, 0.15, 5000)
    history = {"lift": rng.normal(0, np.hypot(lift_sd, ses)), "se": ses}
    hits: dict[str, list[bool]] = {}
    for start in range(0, experiments, batch):
        lifts = rng.normal(0, lift_sd, min(batch, experiments - start))
        data = {"arm": np.repeat(["a", "b"], users)}
        for k, lift in enumerate(lifts):
            buys = rng.random(2 * users) < np.repeat([0.05, 0.05 * (1 + lift)], users)
            data[f"m{k}"] = np.zeros(2 * users)
            data[f"m{k}"][buys] = rng.lognormal(3, 1, buys.sum()).round(2)
        for prior, past in (("learned prior", history), ("weak prior", None)):
            result = ppl.analyse_experiment(data, arm="arm", history=past, seed=seed + start)
            found = result.to_dict()["variables"]
            for kind, truths in (("difference", baseline * lifts), ("lift", lifts)):
                intervals = (found[f"{kind}[m{k},b]"] for k in range(len(lifts)))
                hits.setdefault(f"{kind}, {prior}", []).extend(
                    interval["q5"] <= truth <= interval["q95"]
                    for interval, truth in zip(intervals, truths, strict=True)
                )
    for name, covered in hits.items():
        print(f"{name:28}90% intervals cover {np.mean(covered):.1%} of {len(covered):,}")


def write_users(path: Path, ids: np.ndarray, dense: bool) -> None:
    """Five each of conversions, counts, zero-heavy revenues and times that are all distinct."""
    rng, count = np.random.default_rng(int(ids[-1])), len(ids)
    kinds = {
        "converted": lambda: rng.random(count) < 0.1,
        "sessions": lambda: rng.geometric(0.2, count),
        "revenue": lambda: (rng.random(count) < 0.05) * rng.lognormal(3, 1, count).round(2),
        "seconds": lambda: rng.lognormal(4, 1, count),
    }
    metrics = {f"{k}_{i}": kinds["seconds" if dense else k]() for k in kinds for i in range(5)}
    arms = pl.Series(["control", "test"]).gather(ids % 2)
    pl.DataFrame({"user": ids, "arm": arms, **metrics}).write_parquet(path)


def timed(label: str, *arguments: object) -> dict:
    command = [sys.executable, "-m", "ppl", "experiment", *map(str, arguments), "--json"]
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    assert status == 0, command
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{label:36}{seconds:6.2f} s ({cpu:.2f} of processor time), {peak:.2f} GB", flush=True)
    return json.loads(output)


def generate(folder: Path, users: int, dense: bool) -> None:
    """The further batch is 1% as large: half new users, and half known ones."""
    (folder / "users").mkdir()
    for start in range(0, users, USERS_A_PART):
        ids = np.arange(start, min(start + USERS_A_PART, users))
        write_users(folder / "users" / f"part-{start // USERS_A_PART}.parquet", ids, dense)
    known = np.random.default_rng(0).choice(users, users // 200, replace=False)
    write_users(folder / "more.parquet", np.append(known, users + np.arange(users // 200)), dense)


def scale(users: int, dense: bool) -> None:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), ("--arm", "arm", "--unit", "user", "--seed", 1)
        # Elsewhere, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(generate, folder, users, dense).result()
        parts, more, state = folder / "users", folder / "more.parquet", folder / "state"
        timed("the further 1% alone, to warm up", more, *options)
        scratch = timed("all, from scratch", parts / "*.parquet", more, *options)["variables"]
        timed(f"{users:,} users, into a state", parts, *options, "--state", state)
        added = timed("1% more, into the state", more, *options, "--state", state)["variables"]
        gap = max(
            abs(added[name][level] - found[level]) / found["sd"]
            for name, found in scratch.items()
            for level in ("q5", "q50", "q95")
        )
        print(f"the state takes {state.stat().st_size / 1e9:.2f} GB")
        print(f"its quantiles are within {gap:.2g} sd of those from scratch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("bootstrap")
    part.add_argument("path", type=Path)
    part.add_argument("--arm", default="version")
    part.set_defaults(run=against_scipy)
    part = parts.add_parser("coverage")
    for name, default in (("experiments", 2000), ("users", 20_000), ("seed", 1)):
        part.add_argument(f"--{name}", type=int, default=default)
    part.set_defaults(run=coverage)
    part = parts.add_parser("scale")
    part.add_argument("--users", type=int, default=10_000_000)
    part.add_argument("--dense", action="store_true", help="every value of every metric distinct")
    part.set_defaults(run=scale)
    options = vars(parser.parse_args())
    options.pop("run")(**options)


if __name__ == "__main__":
    main()
