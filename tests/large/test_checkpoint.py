import _thread
import errno
import json
import os
import shutil
import subprocess
import sys
import time
import zipfile

import numpy as np
import polars as pl
import pytest
from support.commands import pplc

import ppl
from ppl.diagnostics import PplError
from ppl.sampling import turns
from ppl.sampling.checkpoint import Checkpoint, read_header

FUNNEL = "v ~ Normal(0, 3)\ndim D = 4\nx[D] ~ Normal(0, 10)\nfactor sum(-x^2 * exp(-v) / 2 - v / 2)"
MIXTURE = """
dim K = 2
data t { y: real }
centre[K] ~ Normal(0, 5)
for r in t { z[r] ~ Categorical(fill(1, K)); r.y ~ StudentT(9, centre[z[r]], 1) }
"""


def outcome(fit):
    return fit.to_dict() | {"seconds": None}


def assert_resumes_from_anywhere(bound, tmp_path, monkeypatch, **options):
    """The chains are paused all the time, and a few of the files saved then are resumed."""
    path, copies, save = tmp_path / "run", [], Checkpoint.save
    plain = bound.fit(seed=3, **options)

    def save_a_copy(self, course, arrays):
        save(self, course, arrays)
        copies.append(shutil.copy(path, tmp_path / f"copy{len(copies)}"))
        self._due = time.monotonic() + 1e-4 * (1.25 ** len(copies) - 2)

    with monkeypatch.context() as patch:
        patch.setattr(turns, "_POLL_SECONDS", 1e-4)
        patch.setattr(Checkpoint, "save", save_a_copy)
        assert outcome(bound.fit(seed=3, checkpoint=path, **options)) == outcome(plain)
    assert len(copies) >= 4
    for copy in [*copies[:: len(copies) // 4], *copies[-2:]]:
        resumed = bound.fit(checkpoint=copy, threads=1, **options)
        assert outcome(resumed) == outcome(plain)
        assert resumed.draws().equals(plain.draws())


@pytest.mark.parametrize(
    "options", [{}, {"method": "mala", "memory": 0.0012}, {"memory": 0.0002, "draws": 600}]
)
def test_recentred_thinned_and_streamed_runs_resume(groups, tmp_path, monkeypatch, options):
    assert_resumes_from_anywhere(groups, tmp_path, monkeypatch, **options)


def test_sweeps_resume(labelers, tmp_path, monkeypatch):
    assert_resumes_from_anywhere(labelers, tmp_path, monkeypatch, method="gibbs", memory=0.002)


def test_retries_resume(tmp_path, monkeypatch):
    bound = ppl.compile(FUNNEL).bind()
    assert "started again" in repr(bound.fit(seed=3, draws=1000, method="hmc"))
    assert_resumes_from_anywhere(bound, tmp_path, monkeypatch, draws=1000, method="hmc")


def test_switched_labels_resume(tmp_path, monkeypatch):
    bound = ppl.compile(MIXTURE).bind({"y": np.r_[np.linspace(-5, -3, 50), np.linspace(3, 5, 50)]})
    assert_resumes_from_anywhere(bound, tmp_path, monkeypatch)
    assert read_header(tmp_path / "run")["course"]["relabelled"]


def test_ctrl_c_saves_the_run(groups, tmp_path, monkeypatch):
    class Impatient:
        def update(self, stage, done, total, detail=""):
            if stage == "sampling":
                _thread.interrupt_main()

    monkeypatch.setattr(turns, "_POLL_SECONDS", 0.002)
    cut = groups.fit(draws=3000, checkpoint=tmp_path / "run", progress=Impatient())
    assert cut.posterior.interrupted
    assert read_header(tmp_path / "run")["course"]["length"]
    resumed = groups.fit(draws=3000, checkpoint=tmp_path / "run")
    assert resumed.draws().equals(groups.fit(draws=3000, seed=cut.posterior.seed).draws())


def test_a_killed_command_goes_on_to_the_same_draws(groups_source, rows, tmp_path):
    (tmp_path / "model.ppl").write_text(groups_source)
    pl.DataFrame(rows).write_csv(tmp_path / "rows.csv")
    run = [
        tmp_path / "model.ppl",
        "--data",
        tmp_path / "rows.csv",
        "--warmup",
        6000,
        "--draws",
        4000,
    ]
    path = tmp_path / "run"
    eager = (
        "from ppl.sampling import turns, checkpoint as c; turns._POLL_SECONDS = 0.01;"
        "c._INTERVAL_SECONDS = c._PATIENCE = 0; import ppl.__main__"
    )
    command = [sys.executable, "-c", eager, *map(str, run), "--checkpoint", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not ((header := read_header(path)) and header["course"]["warmup"]["retunes"] == 2):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert read_header(path)["course"]["first"] is None
    resumed = pplc(*run, "--checkpoint", path, "--json", "--out", tmp_path / "resumed.csv")
    pplc(*run, "--seed", json.loads(resumed)["seed"], "--out", tmp_path / "plain.csv")
    assert (tmp_path / "resumed.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_another_run_is_refused_and_its_file_is_left_alone(groups, groups_source, rows, tmp_path):
    path = tmp_path / "run"
    groups.fit(seed=1, draws=10, checkpoint=path)
    saved = path.read_bytes()
    others = {
        "model": (ppl.compile(groups_source.replace("(0, 5)", "(0, 6)")).bind(rows), {}),
        "data": (ppl.compile(groups_source).bind(rows | {"y": rows["y"] + 1e-9}), {}),
        "`seed`": (groups, {"seed": 2}),
        "`chains`": (groups, {"chains": 2}),
    }
    for what, (bound, options) in others.items():
        with pytest.raises(PplError, match=f"E0656.*its {what} differs"):
            bound.fit(draws=10, checkpoint=path, **options)
    assert path.read_bytes() == saved


def test_damaged_foreign_and_newer_files_are_refused(groups, tmp_path):
    path = tmp_path / "run"
    groups.fit(seed=1, draws=10, checkpoint=path)
    saved = path.read_bytes()
    flipped = saved[: len(saved) // 2] + b"damage" * 200 + saved[len(saved) // 2 + 1200 :]
    for content in (saved[:-100], flipped, b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(PplError, match="E0655"):
            groups.fit(draws=10, checkpoint=path)
        assert path.read_bytes() == content
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("run.json", '{"format": "pplc checkpoint", "version": 2}')
    with pytest.raises(PplError, match="another version"):
        groups.fit(checkpoint=path)
    with pytest.raises(PplError, match="E0704"):
        groups.fit(checkpoint=tmp_path / "nowhere" / "run")


def test_outputs_cannot_share_a_file(tmp_path):
    (tmp_path / "m.ppl").write_text("x ~ Normal(0, 1)")
    same = tmp_path / "a.csv"
    assert "E0705" in pplc(tmp_path / "m.ppl", "--out", same, "--summary", same, status=2)
    assert "E0703" in pplc(tmp_path / "m.ppl", "--summary", tmp_path / "a.nc", status=2)
    assert "No checkpoint was used" in pplc(tmp_path / "m.ppl", "--checkpoint", same)


def test_a_full_disk_does_not_end_the_run(groups, tmp_path, monkeypatch, capsys):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert groups.fit(seed=1, checkpoint=tmp_path / "run").ok
    assert "no space left" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert read_header(tmp_path / "run")["course"]["first"] is None
