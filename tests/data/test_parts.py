"""One table in several files."""

from pathlib import Path

import click
import polars as pl
import pytest
from support.schemas import bind, error_of

from ppl.cli.inputs import data_option, with_globs_gathered

SCHEMA = "dim G; data t { g: G, y: real }"


def write(name, **columns):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(pl.DataFrame(columns), f"write_{path.suffix[1:]}")(path)


def rows(dataset):
    labels = [dataset.labels["G"][code] for code in dataset.arrays["t.g"]]
    return list(zip(labels, dataset.arrays["t.y"].tolist(), strict=True))


@pytest.fixture(params=["parquet", "csv"])
def suffix(request, save):
    write(f"out/part-10.{request.param}", y=[4.5], g=["a"], extra=[0])
    write(f"out/part-2.{request.param}", g=["b", "a"], y=[1, 2])
    write(f"out/_temporary/part-3.{request.param}", g=["x"], y=[9])
    write(f"out/.part-4.{request.param}", g=["x"], y=[9])
    save("", "out/_SUCCESS")
    return request.param


@pytest.mark.parametrize("data", ["out", "out/*", "out/part-*.{}", "**/*.{}"])
def test_parts_are_read_in_natural_order(suffix, data):
    for given in (data.format(suffix), {"t": data.format(suffix)}):
        dataset = bind(SCHEMA, given)
        assert rows(dataset) == [("b", 1), ("a", 2), ("a", 4.5)]
        assert dataset.paths == (Path(f"out/part-2.{suffix}"), Path(f"out/part-10.{suffix}"))


def test_a_bad_cell_is_placed_in_its_part(suffix):
    write(f"out/part-5.{suffix}", g=["a", "a"], y=["3", "many"])
    row = {"csv": "3", "parquet": "1 (from 0)"}[suffix]
    assert error_of(SCHEMA, "out").place == f"out/part-5.{suffix}, row {row}, column y"


def test_a_part_that_lacks_a_column_is_named(suffix):
    write(f"out/part-5.{suffix}", g=["a"], z=[1])
    error = error_of(SCHEMA, "out")
    assert error.code == "E0425"
    assert error.place.startswith(f"out/part-5.{suffix}")


def test_parts_of_two_formats_are_refused(suffix):
    write("out/part-7." + {"csv": "parquet", "parquet": "csv"}[suffix], g=["a"], y=[1])
    assert error_of(SCHEMA, "out").code == "E0314"


def test_a_shell_may_expand_the_glob(suffix):
    command = click.command()(click.argument("model")(data_option(lambda model, data: data)))
    names = sorted(map(str, Path("out").glob("[!.]*")))
    Path("m.ppl").touch()
    data = command.main(with_globs_gathered(["--data", *names, "m.ppl"]), standalone_mode=False)
    assert rows(bind(SCHEMA, data)) == [("b", 1), ("a", 2), ("a", 4.5)]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_folders_named_key_equals_value_give_columns(save, kind):
    write(f"t/g=New%20York/year=2024/0.{kind}", y=[1.5, 2.5])
    write(f"t/g=Oslo/year=__HIVE_DEFAULT_PARTITION__/0.{kind}", y=[3.5])
    write(f"t/g=Oslo/year=2025/0.{kind}", y=[4.5], g=["Bergen"])
    dataset = bind("dim G; data t { g: G, y: real, year: int }", "t")
    assert rows(dataset) == [("New York", 1.5), ("New York", 2.5), ("Bergen", 4.5), ("Oslo", 3.5)]
    assert dataset.arrays["t.year"].tolist() == [2024, 2024, 2025, 0]
    assert dataset.arrays["t.year#missing"].tolist() == [0, 0, 0, 1]


def test_a_folder_of_tables_may_hold_folders_of_parts(save):
    write("data/t/jan.csv", store=["s2"])
    write("data/t/mar.csv", store=["s1"])
    write("data/stores.parquet", id=["s1", "s2"])
    for data in ("data", "data/*"):
        dataset = bind("data stores { id: key }; data t { store: stores }", data)
        assert dataset.arrays["t.store"].tolist() == [1, 0]


def test_unrelated_text_files_do_not_become_one_table_unasked(save):
    write("d/train.csv", g=["a"], y=[1])
    write("d/test.csv", g=["b"], y=[2])
    error = error_of(SCHEMA, "d")
    assert error.code == "E0424"
    assert "`d/*.csv`" in error.hint
    assert rows(bind(SCHEMA, "d/*.csv")) == [("b", 2), ("a", 1)]


def test_a_key_may_not_recur_in_another_part(save):
    write("p/0.parquet", id=[1, 2])
    write("p/1.parquet", id=[3, 2])
    error = error_of("data t { id: key }", "p")
    assert error.place == "p/1.parquet, row 1 (from 0), column id"
    assert "p/0.parquet, row 1 (from 0)" in error.message


def test_a_pattern_must_match_and_a_file_of_that_name_wins(save):
    assert error_of(SCHEMA, "nothing/*.csv").code == "E0301"
    write("a[1].parquet", g=["a"], y=[1])
    write("a1.parquet", g=["b"], y=[2])
    assert rows(bind(SCHEMA, "a[1].parquet")) == [("a", 1)]
