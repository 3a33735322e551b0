"""No output is left broken, and none costs an earlier file or an input."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from safety.writers import POOLED, WRITERS, contents, make_project
from support.commands import pplc

import ppl
from ppl import files
from ppl.bound import BoundModel

TESTS = Path(__file__).parents[1]
QUICK = [name for name in WRITERS if name not in ("report.html", "draws.nc")]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_project(tmp_path)


@pytest.fixture
def no_fitting(monkeypatch):
    for work in ("fit", "train"):
        monkeypatch.setattr(BoundModel, work, lambda *_, **__: pytest.fail("the work was begun"))


def python(program, *arguments):
    """Under a limit on the size of files, Python would leave its bytecode cut short."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent)])}
    command = [sys.executable, "-B", "-c", program, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("name", WRITERS)
def test_a_bad_destination_is_found_before_the_work(name, no_fitting):
    command, suffix = WRITERS[name][:-1], Path(name).suffix
    os.mkfifo(f"pipe{suffix}")
    os.symlink(f"loop{suffix}", f"loop{suffix}")
    before = contents()
    for bad in (f"missing/{name}", f"pipe{suffix}", f"loop{suffix}", "n" * 300 + suffix):
        assert "E0704" in pplc(*command, bad, status=2)
    assert contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", WRITERS)
def test_an_input_is_never_overwritten(name, link, no_fitting):
    command = WRITERS[name]
    inputs = [word for word in command[:-1] if os.path.exists(word)]
    for source in inputs + ["prior.ppl"] * ("model.ppl" in inputs):
        link(source, name)
        before = contents()
        said = pplc(*command, status=2)
        assert "E0705" in said or "not a baseline" in said
        assert contents() == before
        os.unlink(name)


@pytest.mark.parametrize("data", ["parts", "parts/*.csv", "rows=parts"])
def test_a_part_of_a_table_is_never_overwritten(data, no_fitting):
    os.mkdir("parts")
    for number in (1, 2):
        shutil.copy("rows.csv", f"parts/part-{number}.csv")
    for more in (["--out"], ["--checkpoint"], ["--by", "shop", "--summary"]):
        assert "E0705" in pplc("pooled.ppl", "--data", data, *more, "parts/part-2.csv", status=2)


def test_one_output_never_overwrites_another(no_fitting):
    os.symlink("a.csv", "b.csv")
    for command in (
        [*WRITERS["draws.csv"][:-1], "a.csv", "--summary", "b.csv"],
        [*WRITERS["saved.fit"][:-1], "a.csv", "--checkpoint", "./a.csv"],
        [*WRITERS["table.csv"][:-1], "a.csv", "--out", "b.csv"],
        [*WRITERS["junit.xml"][:-1], "a.csv", "--record", "--baseline", "b.csv"],
        [*WRITERS["experiment.html"], "--state", "experiment.html"],
    ):
        assert "E0705" in pplc(*command, status=2)


def test_an_output_is_not_the_file_that_takes_the_printed_result():
    with open("draws.csv", "w") as printed:
        command = [sys.executable, "-m", "ppl", *WRITERS["draws.csv"]]
        done = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "standard output" in done.stderr) == (2, True)


def test_python_calls_spare_their_inputs_from_any_folder(tmp_path, monkeypatch):
    model = ppl.load("model.ppl")
    fit = model.fit("rows.csv", seed=1)
    fit.save("saved.fit")
    loaded, prediction = model.load_fit("saved.fit"), fit.predict("new.csv")
    groups = ppl.load("pooled.ppl").fit_by("shop", "rows.csv", with_draws=True)
    explanation, trained = model.explain("rows.csv"), ppl.load("trainable.ppl").train("rows.csv")
    os.symlink("prior.ppl", "prior.svg")
    os.symlink("model.ppl", "model.html")
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    for write, name in [
        (fit.write, "rows.csv"),
        (fit.write_summary, "rows.csv"),
        (fit.save, "prior.ppl"),
        (fit.report, "model.html"),
        (loaded.save, "model.ppl"),
        (prediction.write, "rows.csv"),
        (prediction.write_table, "new.csv"),
        (groups.write, "rows.csv"),
        (groups.write_summary, "rows.csv"),
        (explanation.draw, "prior.svg"),
        (trained.save, "rows.csv"),
    ]:
        with pytest.raises(ppl.PplError, match="E0705"):
            write(tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", QUICK)
def test_replacing_keeps_the_permissions_and_the_link(name):
    pplc(*WRITERS[name])
    real = Path(name).rename(f"real-{name}")
    os.symlink(real, name)
    real.chmod(0o640)
    before = real.stat()
    pplc(*WRITERS[name])
    assert Path(name).is_symlink()
    assert real.stat().st_ino != before.st_ino
    assert real.stat().st_mode == before.st_mode


def test_a_private_file_is_private_while_it_is_written():
    path = Path("n" * 255)
    path.touch(0o600)
    with files.writing(path) as temporary:
        pl.DataFrame({"x": [1]}).write_parquet(temporary)
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600


FULL_DISK = """
import json, resource
from safety.writers import WRITERS, contents
from support.commands import pplc

for name, command in WRITERS.items():
    pplc(*command)
    before, (usual, most) = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in [len(before[name]) // 2] if "html" in name else [0, len(before[name]) - 20]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
        said = pplc(*command, status=2)  # `test` prints a model's error as a result.
        resource.setrlimit(resource.RLIMIT_FSIZE, (usual, most))
        assert "file too large" in said.lower() or name == "baseline.json", (name, room, said)
        assert contents() == before, (name, room)

with open("pooled.ppl", "a") as model:
    model.write("let  unformatted=1\\n")
experiment = [*WRITERS["experiment.html"][:-2], "--state", "state.db"]
pplc(*experiment)
with open("more.csv", "w") as more:
    more.write("shop,y\\na,1\\nb,2\\n")
before = contents()
resource.setrlimit(resource.RLIMIT_FSIZE, (50, most))
assert "E0704" in pplc("fmt", "pooled.ppl", status=2)
assert "E0763" in pplc(*[word.replace("rows.csv", "more.csv") for word in experiment], status=2)
assert contents() == before
"""


def test_a_full_disk_leaves_every_earlier_file():
    done = python(FULL_DISK)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_dataset_is_replaced_whole_or_not_at_all(monkeypatch):
    command = ["simulate", "model.ppl", "--data", "rows.csv", "--out", "made"]
    pplc(*command, "--seed", "1")
    before = contents()

    def fill_the_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)  # The true values come last.
    assert "no space left" in pplc(*command, "--seed", "2", status=2)
    assert contents() == before


def test_a_kill_leaves_the_earlier_file_and_a_later_run_tidies_up():
    Path("draws.csv").write_text("earlier")
    killed = (
        "import os; from ppl.files import writing\n"
        "with writing('draws.csv') as file: file.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert python(killed).returncode == -signal.SIGKILL
    assert Path("draws.csv").read_text() == "earlier"
    (leftover,) = Path().glob(".draws.csv.*")
    files.Outputs(("draws.csv", files.ANY))
    assert leftover.exists(), "another run may still be writing it"
    os.utime(leftover, (0, 0))
    files.Outputs(("draws.csv", files.ANY))
    assert not leftover.exists()


def test_an_interrupted_run_goes_beside_the_earlier_files(monkeypatch):
    Path("pooled.ppl").write_text(POOLED.replace("Normal(mu, 1)", "Logistic(mu, 1)"))
    outputs = ["--out", "d.csv", "--summary", "s.csv", "--save", "f.fit"]
    command = ["pooled.ppl", "--data", "rows.csv", "--json", *outputs]
    pplc(*command)
    before = contents()

    def press(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ppl.inference.engine.run_checks", press)
    result = json.loads(pplc(*command, status=130))
    after = contents()
    assert after.keys() - before.keys() == {"d.interrupted.csv", "s.interrupted.csv"}
    assert before.items() <= after.items()
    mean = pl.read_csv("d.interrupted.csv")["mu"].mean()
    assert mean == pytest.approx(result["variables"]["mu"]["mean"])
