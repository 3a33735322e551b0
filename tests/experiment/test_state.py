"""Incremental runs, against runs from scratch."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import ppl


def day(seed, count=1500):
    rng = np.random.default_rng(seed)
    ids = rng.choice(2500, count, replace=False)
    spent = np.where(rng.random(count) < 0.3, rng.lognormal(3, 1, count).round(2), 0)
    return pl.DataFrame({"user": ids, "arm": ids % 2, "spent": spent, "visits": 1 + ids % 3})


def run(data, state=None, **options):
    defaults = {"arm": "arm", "unit": "user", "ratios": "spent/visits", "quantiles": "spent:0.9"}
    return ppl.analyse_experiment(data, state=state, seed=1, **defaults | options).to_dict()


def assert_same(found, expected):
    assert found["units"] == expected["units"]
    assert found["variables"].keys() == expected["variables"].keys()
    for name, summary in expected["variables"].items():
        for key in ("q5", "q50", "q95"):
            assert found["variables"][name][key] == pytest.approx(summary[key], rel=1e-6)


@pytest.mark.parametrize("unit", ["user", None])
def test_days_one_by_one_equal_all_at_once(unit, tmp_path):
    days = [day(seed, count) for seed, count in enumerate([1500, 200, 1500, 300])]
    for frame in days:
        found = run(frame, tmp_path / "state", unit=unit)
    assert_same(found, run(pl.concat(days), unit=unit))
    assert_same(ppl.analyse_experiment(state=tmp_path / "state", seed=1).to_dict(), found)


def test_totals_can_replace_those_of_known_units(tmp_path):
    path, state = tmp_path / "totals.csv", tmp_path / "state"
    day(0).write_csv(path)
    run(path, state)
    day(1).write_csv(path)
    with pytest.raises(ppl.PplError, match="--known replace"):
        run(path, state)
    latest = pl.concat([day(0), day(1)]).unique("user", keep="last")
    assert_same(run(path, state, known="replace"), run(latest))


def test_rows_fed_again_in_any_form_count_once(tmp_path):
    state, log = tmp_path / "state", tmp_path / "log.csv"
    day(0).write_csv(log)
    first = run(log, state)
    day(0).reverse().write_parquet(tmp_path / "copy.parquet")
    for again in (log, tmp_path / "copy.parquet"):
        assert_same(run(again, state), first)
    run(day(1), state)
    grown = pl.concat([day(0), day(1), day(2)])
    grown.write_csv(log)
    assert_same(run(log, state), run(grown))


def test_batches_without_ids_that_merely_have_the_same_counts_both_count(tmp_path):
    batch = day(0).drop("user")
    for frame in (batch, batch.reverse(), batch):
        found = run(frame, tmp_path / "state", unit=None)
    assert sum(found["units"].values()) == 3000


KILLED = """
import os, signal, sys
import ppl
from ppl.experiment.state import State

def save(self, *arguments, save=State.save):
    self._sql("PRAGMA cache_size = 1")  # so that changed pages reach the file
    save(self, *arguments)
    os.kill(os.getpid(), signal.SIGKILL)

State.save = save
ppl.analyse_experiment(sys.argv[1], state=sys.argv[2])
"""


def test_a_kill_amid_writing_leaves_the_earlier_state(tmp_path):
    state, more = tmp_path / "state", tmp_path / "more.csv"
    before, stored = run(day(0), state), state.read_bytes()
    day(1).write_csv(more)
    child = subprocess.run([sys.executable, "-c", KILLED, more, state], check=False, timeout=120)
    assert child.returncode == -signal.SIGKILL
    assert state.read_bytes() != stored
    assert_same(run(None, state), before)
    assert_same(run(more, state), run(pl.concat([day(0), day(1)])))


def test_other_files_versions_and_layouts_are_refused_untouched(tmp_path):
    state, notes = tmp_path / "state", tmp_path / "notes.txt"
    notes.write_text("important " * 100)
    with pytest.raises(ppl.PplError, match="not a database"):
        run(day(0), notes)
    assert notes.read_text() == "important " * 100
    run(day(0), state)
    with pytest.raises(ppl.PplError, match="without the metric `p50"):
        run(day(1), state, quantiles="spent:0.5")
    for change, expected in (
        ("UPDATE units SET codes = x'00'", "damaged"),
        ("PRAGMA user_version = 99", "version 99"),
    ):
        with closing(sqlite3.connect(state, isolation_level=None)) as database:
            database.execute(change)
        with pytest.raises(ppl.PplError, match=expected):
            run(day(1), state)


def test_a_cluster_gives_the_same_results(tmp_path):
    for seed in range(3):
        day(seed).write_parquet(tmp_path / f"part-{seed}.parquet")
    assert_same(run(tmp_path, cluster="local"), run(tmp_path))


def test_overlapping_exports_are_not_counted_twice(tmp_path):
    rows, state = day(0), tmp_path / "state"
    run(rows[:1000], state)
    with pytest.raises(ppl.PplError, match="E0764"):
        run(rows[800:], state)
    assert_same(run(rows[800:], state, known="replace"), run(rows))
