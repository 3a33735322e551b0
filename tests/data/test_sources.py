"""Which source is which table or value; frames, arrays and scalars."""

import datetime
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.schemas import bind, error_of, errors_of, plain

TWO = "data a { x: real }; data b { x: real, y: real }"
CITIES = "dim City; data distance: real[City, City]"


def test_tables_are_matched_by_name_or_by_columns(save):
    a, b = save("x\n1\n", "in/A.csv"), save("x,y\n2,3\n", "in/b.tsv")
    save("z\n1\n", "in/other.csv")
    one, two = save("x\n1\n", "one.csv"), save("x,y\n2,3\n", "two.csv")
    for data in (
        "in",
        [Path(b), a],
        [two, one],
        [{"a": one}, two],
        [{"b": two}, {"x": [1]}],
        {"a": pl.LazyFrame({"x": [1]}), "b": {"x": [2], "y": [3]}},
    ):
        dataset = plain(bind(TWO, data))
        assert (dataset["a.x"], dataset["b.x"]) == ([1], [2])
    assert bind(TWO, "in").paths == (Path(a), Path(b))


def test_mistakes_in_what_is_given(save):
    one, two = save("x\n1\n", "one.csv"), save("x,y\n2,3\n", "two.csv")
    assert [e.code for e in errors_of(TWO + "; data n: int")] == ["E0421"] * 3
    assert error_of(TWO, two).code == "E0424"
    assert error_of(TWO, ".").code == "E0424"
    assert error_of("data a { x: real }", [one, two]).code == "E0422"
    assert error_of("data a { x: real }", [one, {"a": two}]).code == "E0422"
    assert error_of("data a { x: real }", [one, {"x": [1]}]).code == "E0422"
    assert error_of("data n: int", [{"n": 1}, {"n": 1}]).code == "E0422"
    assert error_of("", one).code == "E0423"
    assert error_of("data a { x: real }", [one, {"n": 1}]).code == "E0423"
    assert error_of("data homes { x: real }", {"home": one}).hint == "did you mean `homes`?"
    assert error_of("data a { x: real }", 5).code == "E0301"
    assert error_of("data a { x: real, y: real }", {"x": [1], "y": [1, 2]}).code == "E0426"


def test_text_in_json_is_never_opened_as_a_file(save):
    name = save(json.dumps({"t": save("x\n1\n")}), "d.json")
    assert error_of("data t { x: real }", name).code == "E0425"


def test_settings_override_json_which_overrides_defaults(save):
    model = "data topics: int = 20; dim Topic = topics"
    name = save('{"topics": 5}', "d.json")
    assert bind(model).labels["Topic"] == range(20)
    assert bind(model, name).labels["Topic"] == range(5)
    for value in ("7", 7, 7.0, np.int32(7), np.array(7)):
        assert plain(bind(model, name, topics=value))["Topic#size"] == 7
    assert error_of(model, topcs=1).hint == "did you mean `topics`?"
    assert error_of(model, topics="2.5").place == "--set topics"
    assert error_of(model, topics="").code == "E0430"
    assert error_of(model, topics=[1]).code == "E0426"
    assert error_of(model + "; data t { y: real }", {"y": [1], "topcs": 3}).code == "E0423"


def test_scalars_of_every_type():
    model = 'dim A = ["x", "y"]; data a: A = "y"; data b: bool = False; data d: date; data r: real'
    dataset = bind(model, d=datetime.date(1970, 1, 5), r="−1e-3")
    assert [plain(dataset)[name] for name in "abdr"] == [1, 0, 4, -0.001]
    assert dataset.locate("r", ()) == "--set r"


def test_arrays_over_a_found_dimension():
    matrix = [[0, 1], [2, 3]]
    alone = bind(CITIES, {"distance": matrix, "N": 2})
    assert (plain(alone)["distance"], alone.labels["City"]) == (matrix, ("0", "1"))
    for data in (
        {"distance": np.array(matrix), "City": ["b", "a"]},
        {"distance": {"b": {"b": 0, "a": 1}, "a": {"a": 3, "b": 2}}},
        {"distance": pd.DataFrame(matrix, index=["b", "a"], columns=["b", "a"])},
    ):
        dataset = bind(CITIES, data)
        assert (plain(dataset)["distance"], dataset.labels["City"]) == (
            [[3, 2], [1, 0]],
            ("a", "b"),
        )
    assert dataset.locate("distance", (0, 1)) == "data, distance[a][b]"


def test_a_plain_array_needs_a_known_order():
    model = "dim G; data t { g: G }; data u: real[G]"
    assert plain(bind(model, {"g": [2, 1], "u": [5, None]}))["u#missing"] == [0, 1]
    assert error_of(model, {"g": ["b", "a"], "u": [5, 6]}).code == "E0432"
    rows = bind("data t { y: int } order y; data u: int[t]", {"y": [2, 1], "u": [20, 10]})
    assert plain(rows)["u"] == [10, 20]


@pytest.mark.parametrize(
    "value", [1, [1, 2], [[1, 2], [3]], [[1, 2]], [[[1], [2]], [[3], [4]]], np.ones((2, 2, 1))]
)
def test_arrays_of_the_wrong_shape(value):
    assert error_of("dim D = 2; data m: real[D, D]", {"m": value}).code == "E0426"


def test_frames_agree_and_arrays_are_as_native_code_needs_them():
    model = "dim G; data t { id: key, g: G, y: real, n: int, b: bool, d: date }"
    columns = {
        "id": [7, 8],
        "g": ["x", None],
        "y": [0.5, float("nan")],
        "n": [None, 3],
        "b": [True, None],
        "d": [datetime.datetime(1970, 1, 3), None],
    }
    pandas, polars = pd.DataFrame(columns), pl.DataFrame(columns)
    expected = plain(bind(model, columns))
    assert [expected[f"t.{name}"][0] for name in columns] == [0, 0, 0.5, 0, 1, 2]
    for frame in (
        polars,
        polars.cast({"g": pl.Categorical, "y": pl.Float32, "n": pl.UInt8, "d": pl.Date}),
        polars.with_columns(pl.col("d").dt.replace_time_zone("Asia/Tokyo")),
        pandas,
        pandas.convert_dtypes(),
        pandas.astype({"g": "category"}).set_index("id"),
        pandas.assign(d=pandas["d"].dt.tz_localize("UTC")),
        columns | {"y": np.ma.array([0.5, 9], mask=[0, 1]), "n": ["NA", np.int8(3)]},
    ):
        dataset = bind(model, frame)
        assert plain(dataset) == expected
        for key, array in dataset.arrays.items():
            assert array.dtype == (np.float64 if key == "t.y" else np.int64)
            assert array.flags.c_contiguous
    restored = pickle.loads(pickle.dumps(bind(model, polars)))
    assert restored.locate("t.y", (1,)) == "data frame, row 1 (from 0), column y"


def test_the_dataset_does_not_share_the_callers_memory():
    y = np.arange(3.0)
    dataset = bind("data t { y: real }; data u: real[t]", {"y": y, "u": y})
    y[:] = 9
    assert plain(dataset)["t.y"] == plain(dataset)["u"] == [0, 1, 2]


def test_only_what_is_needed_is_imported():
    script = """if True:
        import sys
        from support.schemas import bind
        assert bind("dim D = 3").arrays["D#size"] == 3 and "polars" not in sys.modules
        bind("data t { y: real }", {"y": [1]})
        assert not {"pandas", "pyarrow", "fastexcel", "charset_normalizer"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)
