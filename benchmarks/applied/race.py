#!/usr/bin/env python3
"""Race pplc against CmdStan on the twelve applied models. ../README.md says what is measured."""

import argparse
import json
import os
import shutil
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "peers"))

import harness  # noqa: E402
from chains import compile_stan  # noqa: E402
from tables import Run  # noqa: E402


class Model(NamedTuple):
    counted: str  # the variables that both programs report, with their dimensions
    metric: str = "diag_e"  # Stan's
    accept: float = 0.8  # Stan's adapt_delta


MODELS = {
    "slopes": Model("mu[term] tau[term] rho effect[school,term] b_female sigma"),
    "poisson_mixed": Model("intercept b[feature] sd_site sd_year by_site[site] by_year[year]"),
    "negbin_mixed": Model("intercept b[feature] sd_clinic by_clinic[clinic] phi"),
    "robust": Model("intercept b[feature] sigma nu", "dense_e"),
    "ordinal": Model("b[feature] cut[cut]", "dense_e"),
    "survival": Model("intercept b[feature] shape", "dense_e"),
    "volatility": Model("mu phi sigma h[day]"),
    "horseshoe": Model("intercept sigma tau slab_var lambda[feature] b[feature]", accept=0.99),
    "bradley_terry": Model("advantage spread strength[team]"),
    # Stan sums the points' clusters out, so they do not count.
    "mv_mixture": Model(
        "weight[cluster] east[cluster] north[cluster] spread[cluster,axis] rho[cluster]", "dense_e"
    ),
    # Stan integrates the curve out, so it does not count, though pplc has to draw it.
    "gp_regression": Model("length amplitude sigma", "dense_e"),
    "logistic": Model("intercept b[feature]"),
}
SYSTEMS = ["stan", "pplc"]  # in this order, since pplc is checked against Stan


def compile_seconds(case: str, env: Path, folder: Path) -> float:
    """Compile the Stan program, unless `folder` has it. Returns what that took, now or earlier.

    The compiler uses one core, so its processor time is its wall time on an idle machine.
    """
    source, record = (HERE / case / "model.stan").read_text(), folder / "compiled.json"
    if not record.exists() or json.loads(record.read_text())["source"] != source:
        (folder / "model.stan").write_text(source)
        before = os.times()
        compile_stan(env, folder / "model", harness.peer_variables(env, folder))
        after = os.times()
        seconds = after.children_user + after.children_system
        seconds -= before.children_user + before.children_system
        record.write_text(json.dumps({"seconds": seconds, "source": source}))
    return json.loads(record.read_text())["seconds"]


def measure(system: str, case: str, seed: int, args: argparse.Namespace, work: Path) -> Run:
    import make_data
    import score

    model, folder = MODELS[case], args.build / case
    names = score.scalar_names(model.counted, make_data.write(case, folder).labels)
    # Stan's latest answer for this program and data.
    problem = (HERE / case / "model.stan").read_bytes() + (folder / "data.csv").read_bytes()
    reference = folder / f"posterior-{zlib.crc32(problem):08x}.json"

    def read_pplc() -> Run:
        draws, report = score.read_pplc(work)
        return report | score.judge(draws, names, reference, complete=True)

    if system == "pplc":
        return harness.attempt(harness.pplc_command(folder, work), seed, work, args.cap, read_pplc)

    compiled = {"compile_s": compile_seconds(case, args.env, folder)}

    def read_stan() -> Run:
        draws, report = score.read_peer(work, names)
        reference.unlink(missing_ok=True)
        verdict = score.judge(draws, names, reference, complete=False)
        reference.write_text(json.dumps({"variables": score.summarise(draws).to_dict("index")}))
        return compiled | report | verdict

    script = [sys.executable, HERE / "run_stan.py", folder / "model", work]
    command = [*script, str(model.accept), model.metric], harness.peer_variables(args.env, work)
    return harness.attempt(command, seed, work, args.cap, read_stan)


def main() -> None:
    parser = harness.options(__doc__, cap=300)
    parser.add_argument(
        "--build", type=harness.folder, required=True, help="keeps Stan's binaries and answers"
    )
    args = parser.parse_args()
    harness.use_env(args.env)
    chosen, systems = args.cases or list(MODELS), args.systems or SYSTEMS
    if set(chosen) - set(MODELS):
        parser.error(f"the cases are: {', '.join(MODELS)}")
    if set(systems) - set(SYSTEMS):
        parser.error(f"the systems are: {', '.join(SYSTEMS)}")
    if "pplc" in systems and not shutil.which("pplc"):
        parser.error("pplc is not on PATH")
    entries = [(case, system) for case in chosen for system in SYSTEMS if system in systems]
    harness.race(entries, measure, args)


if __name__ == "__main__":
    main()
