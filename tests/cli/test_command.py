"""The command, run as users run it."""

import json
import os
import select
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from ppl.version import VERSION

MODEL = """
data rows { y: real }
data prior_sd: real = 10
mu ~ Normal(0, prior_sd)
for r in rows { r.y ~ Normal(mu, 1) }
"""
COMMAND = [sys.executable, "-m", "ppl"]
RUN = ["model.ppl", "--data", "rows.csv", "--seed", "1", "--method", "nuts"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PPLC_DEBUG", raising=False)
    (tmp_path / "model.ppl").write_text(MODEL)
    (tmp_path / "rows.csv").write_text("y\n1\n2\n3\n")
    return tmp_path


def pplc(*arguments, status=0, before="", **options):
    """`before` is Python to run first, in the same process."""
    program = f"{before}\nfrom ppl.cli import main\nmain()"
    command = [sys.executable, "-c", program] if before else COMMAND
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "PPLC_DEBUG" in options["env"]
    return done


def test_json_holds_the_closed_form_posterior(folder):
    done = pplc(*RUN, "--set", "prior_sd=1", "--query", "mu > 1.5", "--json", "--out", "d.parquet")
    result = json.loads(done.stdout)
    mu = result["variables"]["mu"]
    assert mu["mean"] == pytest.approx(1.5, abs=5 * mu["mcse_mean"])
    assert mu["sd"] == pytest.approx(0.5, abs=0.05)
    assert result["variables"]["mu > 1.5"]["probs"]["true"] == pytest.approx(0.5, abs=0.06)
    seconds = result["seconds"]
    assert seconds["total"] > seconds["compile"] + seconds["inference"]
    assert "Verdict" in done.stderr
    assert pl.read_parquet(folder / "d.parquet")["mu"].mean() == pytest.approx(mu["mean"])


def test_a_summary_in_ascii_from_standard_input():
    options = {"input": "y\n1\n2\n3\n", "env": os.environ | {"PYTHONIOENCODING": "ascii"}}
    done = pplc("run", "model.ppl", "--data", "rows=-", "--seed", "1", **options)
    assert "seed 1" in done.stdout
    assert "computed exactly" in done.stdout
    assert done.stderr == ""


def test_a_failed_check_exits_1_unless_the_run_is_untrusted(folder):
    (folder / "model.ppl").write_text(MODEL + "check posterior.mean(mu) > 5")
    assert "FAILED" in pplc(*RUN, status=1).stdout
    assert "do not trust" in pplc(*RUN, "--draws", "10", status=3).stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "Usage"),
        (["chekc", "model.ppl"], "did you mean `check`?"),
        (["modle.ppl"], "did you mean `model.ppl`?"),
        (["model.ppl", "--chians", "2"], "--chains"),
        (["model.ppl", "--seed", "-1"], "E0701"),
        (["model.ppl", "--set", "x"], "NAME=VALUE"),
        (["model.ppl", "--set", "x=1", "--set", "x=2"], "set twice"),
        (["model.ppl", "--data", "rows="], "empty"),
        (["model.ppl", "--out", "d.txt"], "E0703"),
        (["model.ppl", "--out", "missing/d.csv"], "E0704"),
        ([*RUN, "--method", "nust"], "nuts"),
        ([*RUN, "--method", "smc", "--save", "m.fit"], "cannot be saved"),
    ],
)
def test_a_wrong_call_exits_2(arguments, says):
    done = pplc(*arguments, status=2)
    assert says in done.stderr
    assert done.stdout == ""


def test_an_output_never_overwrites_an_input(folder):
    assert "E0705" in pplc(*RUN, "--out", str(folder / "rows.csv"), status=2).stderr
    with open("rows.csv") as rows:
        done = pplc("model.ppl", "--data", "-", "--out", "rows.csv", stdin=rows, status=2)
    assert "E0705" in done.stderr
    assert (folder / "rows.csv").read_text() == "y\n1\n2\n3\n"


def test_check_goes_through_every_model(folder):
    (folder / "bad.ppl").write_text("x = 1")
    done = pplc("check", "bad.ppl", "model.ppl", status=2)
    assert "bad.ppl:1:3" in done.stderr
    assert done.stdout == "model.ppl: no errors\n"


def test_check_reads_a_path_that_holds_an_equals_sign(folder):
    (folder / "year=2024").mkdir()
    (folder / "year=2024/rows.csv").write_text("y\n1\noops\n")
    for data in ("year=2024/rows.csv", "rows=year=2024/rows.csv"):
        assert "oops" in pplc("check", "model.ppl", "--data", data, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [(["check", "model.ppl"], {"numpy", "llvmlite", "polars"}), (RUN, {"arviz", "pandas", "rich"})],
)
def test_heavy_imports_are_left_out(arguments, heavy):
    done = pplc(
        *arguments, before="import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    )
    loaded = set(done.stdout.split())
    assert "click" in loaded
    assert not heavy & loaded


def test_explain():
    assert "hmc: asked for" in pplc("explain", *RUN[:3], "--method", "hmc").stdout
    assert "define " in pplc("explain", *RUN[:3], "--emit", "llvm").stdout


def test_version():
    assert pplc("--version").stdout == f"pplc {VERSION}\n"


def test_a_fault_of_our_own_exits_4():
    fault = "import ppl; ppl.load = lambda path, **_: 1 / 0"
    done = pplc("model.ppl", before=fault, status=4, env=os.environ)
    assert "a fault in pplc" in done.stderr
    debugging = os.environ | {"PPLC_DEBUG": "1"}
    assert "Traceback" in pplc("model.ppl", before=fault, status=4, env=debugging).stderr


@posix_only
@pytest.mark.parametrize("arguments", [["--help"], [*RUN, "--out", "d.csv"]])
def test_a_closed_pipe_is_quiet(folder, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (folder / "d.csv").exists() == ("--out" in arguments)


@posix_only
def test_ctrl_c_before_sampling():
    press = "import ppl, signal; ppl.load = lambda path, **_: signal.raise_signal(signal.SIGINT)"
    assert pplc("model.ppl", before=press, status=130).stderr == "Interrupted.\n"


@posix_only
def test_ctrl_c_while_writing_lets_the_results_out(folder):
    press = (
        "import signal; from ppl.fit import Fit; draws = Fit.draws\n"
        "Fit.draws = lambda fit: signal.raise_signal(signal.SIGINT) or draws(fit)"
    )
    assert "Verdict" in pplc(*RUN, "--out", "d.csv", before=press, status=130).stdout
    assert pl.read_csv(folder / "d.csv").height >= 4000


@posix_only
def test_ctrl_c_while_sampling_keeps_the_draws(folder):
    (folder / "rows.csv").write_text("y\n" + "".join(f"{i / 9999}\n" for i in range(20_000)))
    (folder / "model.ppl").write_text(MODEL.replace("Normal(mu, 1)", "Logistic(mu, 1)"))
    screen, terminal = os.openpty()
    arguments = [*RUN, "--draws", "2000000", "--chains", "2", "--json", "--out", "d.csv"]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=terminal) as run:
        try:
            seen, deadline = b"", time.monotonic() + 120
            while seen.count(b"sampling  [") < 2:
                assert run.poll() is None, seen
                assert time.monotonic() < deadline, seen
                if select.select([screen], [], [], 0.1)[0]:
                    seen += os.read(screen, 4096)
            run.send_signal(signal.SIGINT)
            output, _ = run.communicate(timeout=60)
        finally:
            run.kill()
            os.close(screen)
            os.close(terminal)
    result, draws = json.loads(output), pl.read_csv(folder / "d.csv")
    assert run.returncode == 130
    assert not result["diagnostics"]["ok"]
    assert 0 < draws.height < 4_000_000
    assert result["variables"]["mu"]["mean"] == pytest.approx(draws["mu"].mean())
