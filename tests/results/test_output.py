import csv
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ppl.diagnostics import PplError
from ppl.results.posterior import Axis, Variable

ONES = np.ones((2, 200))


@pytest.mark.parametrize(("name", "read"), [("d.csv", pl.read_csv), ("d.PARQUET", pl.read_parquet)])
def test_files_hold_the_draws_exactly(make_fit, variables, tmp_path, name, read):
    fit = make_fit(*variables)
    fit.write(tmp_path / name)
    assert_frame_equal(read(tmp_path / name), fit.draws(), check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_csv_text_is_never_a_formula(make_fit, tmp_path):
    labels = ["=1+1", "+a", "-b", "@c", "-1.5", 'plain, "quoted"']
    make_fit(
        Variable("pick", "label", (), np.arange(6.0)[None], categories=labels),
        Variable("-x", "real", (), np.full((1, 6), -1.5)),
    ).write(tmp_path / "d.csv")
    with open(tmp_path / "d.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["chain", "draw", "pick", "'-x"]
    assert [row[2] for row in rows] == ["'=1+1", "'+a", "'-b", "'@c", *labels[-2:]]
    assert rows[0][3] == "-1.5"


def test_variables_named_chain_and_draw_are_kept(make_fit):
    names = ["chain", "chain_", "draw"]
    fit = make_fit(*(Variable(name, "real", (), ONES * (5 + i)) for i, name in enumerate(names)))
    assert fit.draws().row(0, named=True) == {
        "chain": 0, "draw": 0, "chain__": 5, "chain_": 6, "draw_": 7,
    }  # fmt: skip
    posterior = fit.to_arviz().posterior
    assert {name: array.values[0, 0] for name, array in posterior.items()} == {
        "chain__": 5, "chain_": 6, "draw_": 7,
    }  # fmt: skip


def test_netcdf_reads_back_in_arviz(make_fit, variables, tmp_path):
    awkward = (
        Variable("a / b", "real", (), ONES),
        Variable("School", "real", (Axis("State", range(1)),), ONES[..., None]),
        Variable("-x", "real", (), ONES),
    )
    fit = make_fit(*variables, *awkward, sampler_statistics={"diverging": ONES > 0})
    fit.write(tmp_path / "d.nc")
    data = sys.modules["arviz"].from_netcdf(tmp_path / "d.nc")
    posterior = data.posterior
    assert len(posterior.data_vars) == len(variables) + len(awkward)
    np.testing.assert_array_equal(posterior["theta"].sel(School_="B"), fit["theta[B]"])
    assert posterior["move"].dims == ("chain", "draw", "State", "State_2")
    assert list(posterior["oil"].attrs["labels"]) == ["dry", "wet", "soaking"]
    assert np.isnan(posterior["y"][..., :2]).all()
    assert data.sample_stats["diverging"].all()


def test_without_arviz(make_fit, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(PplError, match=r"(?s)E0706.*pplc\[arviz\]"):
        make_fit().write(tmp_path / "d.nc")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("d.txt", "E0703"),
        ("no/d.csv", "E0704"),
        ("folder.csv", "E0704"),
        ("d" * 300 + ".csv", "E0704"),
    ],
    ids=["format", "no folder", "a folder", "long name"],
)
def test_bad_destinations(make_fit, tmp_path, name, code):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(PplError, match=code):
        make_fit().write(tmp_path / name)


def test_a_failed_write_leaves_the_old_file(make_fit, variables, tmp_path, monkeypatch):
    def fill_the_disk(_frame, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_csv", fill_the_disk)
    (tmp_path / "d.csv").write_text("old")
    with pytest.raises(PplError, match="no space left"):
        make_fit(*variables).write(tmp_path / "d.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
