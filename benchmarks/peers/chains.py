"""The size of every run, and how chains that are processes of their own are run."""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHAINS, CORES, DRAWS, WARMUP = 4, 2, 1000, 1000


def on_each_core(run_chain: Callable[[int], float]) -> float:
    """Run the chains, one for each core at a time. Returns the seconds of the busiest core."""
    waiting = iter(range(1, CHAINS + 1))
    with ThreadPoolExecutor(CORES) as pool:
        return max(pool.map(lambda _: sum(map(run_chain, waiting)), range(CORES)))


def compile_stan(env: Path, program: Path, variables: dict[str, str] | None = None) -> None:
    command = ["make", "-s", "-C", env / "conda/bin/cmdstan", program]
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)


def run_stan(
    program: Path, work: Path, chain: int, seed: int, accept: float, metric: str, draws: int = DRAWS
) -> Path:
    """One chain, on the JSON files beside the program. Returns the file of its draws."""
    output = work / f"chain{chain}.csv"
    arguments = (
        f"id={chain} random seed={seed} data file=stan.json init=inits.json sample"
        f" num_warmup={WARMUP} num_samples={draws} adapt delta={accept}"
        f" algorithm=hmc metric={metric} output refresh=0"
    )
    subprocess.run([program, *arguments.split(), f"file={output}"], cwd=program.parent, check=True)
    return output
