"""A real Dask scheduler, and two worker processes on loopback."""

import logging
import os
import signal
import socket

import numpy as np
import pytest

import ppl
from ppl.groups import cluster as on_dask
from ppl.groups import fitting
from ppl.groups.executor import executor
from ppl.streaming import bound_data
from ppl.testing.suite import run_tests

distributed = pytest.importorskip("distributed")

SCHOOLS = """
data schools { y: real, se: real }
mu ~ StudentT(3, 0, 5); tau ~ HalfCauchy(5)
theta[schools] ~ StudentT(5, mu, tau)
for s in schools { s.y ~ Normal(theta[s], s.se) }
"""
SCHOOL_DATA = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as started:
        yield started


class Killer:
    """Kills one of the cluster's workers at the `turn`th report of progress."""

    def __init__(self, cluster, turn):
        with distributed.Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
            self.victim = min(client.run(os.getpid).values())
        self.turns_left = turn

    def update(self, stage, done, total, detail=""):
        self.turns_left -= 1
        if self.turns_left == 0:
            os.kill(self.victim, signal.SIGKILL)


def without_times(fits):
    return {label: result | {"seconds": None} for label, result in fits.items()}


def test_groups_are_as_in_process_though_a_worker_is_killed(cluster, logistic, visits):
    killer = Killer(cluster, turn=5)
    options = {"seed": 1, "cluster": cluster.scheduler_address, "progress": killer}
    spread = logistic.fit_by("store", visits, **options)
    assert killer.turns_left < 0
    assert not spread.errors
    assert without_times(spread) == without_times(logistic.fit_by("store", visits, seed=1))


def test_chains_are_as_in_process_though_a_worker_is_killed(cluster):
    model, killer = ppl.compile(SCHOOLS), Killer(cluster, turn=6)
    spread = model.fit(SCHOOL_DATA, seed=1, cluster=cluster.scheduler_address, progress=killer)
    assert killer.turns_left < 0
    assert spread.draws().equals(model.fit(SCHOOL_DATA, seed=1).draws())


@pytest.mark.parametrize("options", [{"method": "slice"}, {"memory": 1e-5}, {"method": "mala"}])
def test_other_ways_to_run_chains(cluster, options):
    bound = ppl.compile(SCHOOLS).bind(SCHOOL_DATA)
    spread = bound.fit(seed=2, draws=300, cluster=cluster.scheduler_address, **options)
    assert spread.summary().equals(bound.fit(seed=2, draws=300, **options).summary())


def test_workers_get_the_texts_of_imports_and_read_large_tables(cluster, tmp_path, monkeypatch):
    (tmp_path / "lib.ppl").write_text("fn prior() { return Cauchy(0, 1) }")
    (tmp_path / "m.ppl").write_text(
        'import "lib.ppl"; data t { y: real }; m ~ lib.prior(); t.y ~ Normal(m, 1)'
    )
    (tmp_path / "t.csv").write_text("y\n" + "1.5\n2.25\n" * 100)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bound_data, "LARGE_BYTES", 0)
    bound = ppl.load("m.ppl", given=["m > -9"]).bind("t.csv")
    (tmp_path / "lib.ppl").unlink()
    spread = bound.fit(seed=1, cluster=cluster.scheduler_address)
    assert np.array_equal(spread["m"], bound.fit(seed=1)["m"])


def test_a_group_that_ends_its_workers_loses_no_other(cluster, logistic, visits, monkeypatch):
    class Deadly(fitting._Task):
        def _fit(self, group):
            if group.label == "s3":
                os.kill(os.getpid(), signal.SIGKILL)
            return super()._fit(group)

    monkeypatch.setattr(fitting, "_Task", Deadly)
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    fits = logistic.fit_by("store", visits, draws=50, cluster=cluster.scheduler_address)
    assert {g: error.diagnostics[0].code for g, error in fits.errors.items()} == {"s3": "E0733"}


def test_local_starts_other_processes_and_ends_them():
    with executor("local", 1) as pool:
        ((worker, square),) = pool.map(lambda x: (os.getpid(), x * x), [7])
    assert square == 49
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr(on_dask, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ppl.PplError, match="E0732"), executor(address):
            pass


def test_calibration_has_the_ranks_of_one_process(cluster, tmp_path):
    (tmp_path / "m.ppl").write_text(
        "data t { y: real }; m ~ Normal(0, 1); s ~ LogNormal(0, 0.3); t.y ~ StudentT(5, m, s)"
    )

    def cases(**options):
        found = run_tests(tmp_path, {"y": [None] * 6}, calibrate=True, replications=20, **options)
        return found.models[0].cases

    spread = cases(cluster=cluster.scheduler_address)
    assert [case.outcome for case in spread] == ["passed", "passed"]
    assert spread == cases()


@pytest.fixture
def parts(cluster, visits, tmp_path, monkeypatch):
    """Its path is relative, and the workers were started in another folder."""
    monkeypatch.chdir(tmp_path)
    row = np.arange(len(visits))
    rows = visits.with_columns(user=row % 700, arm=row % 2, day=row % 3)
    rows.write_parquet("log", partition_by="day")
    return "log"


@pytest.mark.parametrize("unit", [None, "user"])
def test_workers_compress_the_files_of_an_experiment(cluster, parts, unit):
    def analysed(**options):
        return ppl.analyse_experiment(parts, arm="arm", unit=unit, seed=1, **options).to_dict()

    spread, here = analysed(cluster=cluster.scheduler_address), analysed()
    assert sum(spread["units"].values()) == (700 if unit else 2000)
    assert spread["variables"] == here["variables"]


def test_workers_read_the_folders_of_groups(cluster, logistic, parts):
    spread = logistic.fit_by("day", parts, seed=1, cluster=cluster.scheduler_address)
    assert not spread.errors
    assert without_times(spread) == without_times(logistic.fit_by("day", parts, seed=1))
