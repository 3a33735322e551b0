"""What could be misread, wherever in a table it lies."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ppl
from ppl.data import grid, text
from ppl.data.batches import open_table, typed_batches
from ppl.data.binding import load
from ppl.streaming import bound_data

SALES = "dim Store; data t { store: Store, y: real }"


def read(data, source=SALES):
    if isinstance(data, str | bytes):
        Path("t.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        data = "t.csv"
    return load(ppl.compile(source).schema, data)


def refused(data, pattern, source=SALES):
    with pytest.raises(ppl.PplError, match=pattern):
        read(data, source)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    monkeypatch.setattr(grid, "BATCH_CELLS", 40)
    monkeypatch.setattr(bound_data, "LARGE_BYTES", 0)


@pytest.mark.parametrize(
    ("early", "late", "x", "stays_in_batches"),
    [
        ("1.234\t7", "5\t2,5", 1234, False),
        ("1.234\t7", "1.234.567\t2", 1234, False),
        ("1.234\t7", "5\t2.5", 1.234, True),
        ("1,234\t7", "5\t2,5", 1.234, True),
        ("1,234\t7", "5\t2.5", 1234, True),
    ],
)
def test_a_late_row_settles_the_early_ones(small_batches, early, late, x, stays_in_batches):
    Path("t.tsv").write_text("x\tz\n" + f"{early}\n" * 99 + late)
    model = ppl.compile("data t { x: real, z: real }; m ~ Flat(); t.x ~ Normal(m, 1)")
    last = float(late.split()[0].replace(".", ""))
    bound = model.bind("t.tsv")
    assert bound.log_density_gradient([0])[1][0] == pytest.approx(99 * x + last)
    assert any("in batches" in note for note in bound.explain().notes) == stays_in_batches


def test_a_late_row_settles_day_and_month_in_batches(small_batches):
    Path("t.csv").write_text("day,y\n" + "01/02/1970,1\n" * 99 + "01/13/1970,1\n")
    batches = typed_batches(open_table("t.csv"), {"day": "date"})
    assert pl.concat(batch.frame["day"] for batch in batches).to_list() == [1] * 99 + [12]


def test_points_that_may_group_thousands(small_batches):
    refused("store\ty\n" + "a\t2.500\nb\t750\n" * 40, r"E0308.*2.5 or 2500.*\n.*row 2")
    refused("n\n1.000\n500\n", "E0308", "data t { n: int }")
    assert read("store\ty\na\t2.5000\nb\t750\nc\t1.250\n").arrays["t.y"].tolist() == [
        2.5,
        750,
        1.25,
    ]
    assert read("store\ty\na\t2.500\nb\t750.000\n").arrays["t.y"].tolist() == [2.5, 750]


def test_text_in_a_sheet_or_frame_is_not_settled_by_true_numbers():
    two = "data t { x: real, y: real }"
    refused({"x": ["2.685", "12"], "y": ["1.870,47", "3"]}, "E0308", two)
    refused({"x": ["1.5", "2"], "y": ["1,234", "3"]}, "E0308", two)
    arrays = read({"x": ["2.685", "1.5"], "y": ["1,5", "3"]}, two).arrays
    assert [*arrays["t.x"], *arrays["t.y"]] == [2.685, 1.5, 1.5, 3]


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
@pytest.mark.parametrize("rows", [1, 99])
def test_two_encodings_do_not_make_two_labels(small_batches, encodings, rows):
    early, late = (("Malmö,1\n" * rows).encode(encoding) for encoding in encodings)
    row = 2 if encodings[0] == "cp1252" else rows + 2
    refused(b"store,y\n" + early + late, rf"E0302.*\n.*row {row}\b")


@pytest.mark.parametrize("other", ["O'Hare  Field", "O’Hare Field", "O'Hare\u200b Field"])
def test_labels_that_differ_invisibly(other):
    refused({"store": ["O'Hare Field", other], "y": [1, 2]}, "E0310")


def test_files_joined_end_to_end_in_a_table_of_labels():
    part = "\ufeffitem,vote\n1,a\n"
    refused(part * 2, r"E0304.*\n.*row 3", "dim I; dim V; data t { item: I, vote: V }")


@pytest.mark.parametrize("name", ["Oslo Total", "Total", "Subtotal", "Total Oslo"])
def test_subtotals_among_the_rows(name):
    rows = f"store,y\na,1\na,2\na,4\n{name},7\nb,5\nb,6\n"
    refused(rows, r"E0306.*\n.*row 5, column store")
    declared = SALES.replace("dim Store", f'dim Store = ["a", "b", "{name}"]')
    assert len(read(rows, declared).arrays["t.y"]) == 6


def test_a_label_that_only_sounds_like_a_total():
    assert len(read("store,y\n" + "Esso,1\nBP,2\nAgip,4\nTotal,5\n" * 9).arrays["t.y"]) == 36


def test_totals_in_frames_and_parquet(small_batches):
    frame = pd.DataFrame({"store": list("abcd") * 9, "y": np.arange(36.0)})
    margins = frame.pivot_table("y", "store", aggfunc="sum", margins=True)
    refused(margins, r"E0306.*`All`")
    numbers = frame[["y"]]
    numbers.loc["Total"] = numbers.sum()
    refused(numbers, r"E0306.*\n.*row 36", "data t { y: real }")
    pl.DataFrame({"store": [*frame.store, "Total"], "y": numbers.y.tolist()}).write_parquet("t.pq")
    with pytest.raises(ppl.PplError, match="E0306"):
        ppl.compile(SALES + "; m ~ Flat(); t.y ~ Normal(m, 1)").bind("t.pq")


FRAME = pd.DataFrame(
    {"store": ["Å", "b", "Å"], "day": pd.date_range("1970-01-02", periods=3), "y": [1, None, 3]}
)
FORMS = {
    "an index": lambda: FRAME.set_index(["store", "day"]),
    "categoricals": lambda: FRAME.astype("category"),
    "nullable types": FRAME.convert_dtypes,
    "a zone": lambda: FRAME.assign(day=FRAME.day.dt.tz_localize("Asia/Tokyo")),
    "periods": lambda: FRAME.assign(day=FRAME.day.dt.to_period("D")),
    "levels of names": lambda: FRAME.set_axis(pd.MultiIndex.from_product([FRAME, [""]]), axis=1),
    "records": lambda: FRAME.to_dict("records"),
    "a structured array": FRAME.to_records,
    "series": lambda: dict(FRAME),
    "bytes": lambda: dict(FRAME) | {"store": np.array([s.encode() for s in FRAME.store])},
    "a lazy enum": lambda: pl.LazyFrame(FRAME.to_dict("list"), {
        "store": pl.Enum(["x", "Å", "b"]), "day": pl.Datetime, "y": pl.Float32
    }),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_frames_as_people_have_them(form):
    found = read(FORMS[form](), SALES.replace("y: real", "day: date, y: real"))
    assert [found.labels["Store"][code] for code in found.arrays["t.store"]] == ["Å", "b", "Å"]
    assert found.arrays["t.day"].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(found.arrays["t.y"], [1, np.nan, 3])


def test_frames_that_cannot_be_read():
    refused({"store": FRAME.store, "y": FRAME.y[::-1]}, "E0432")
    refused(pl.LazyFrame({"store": ["a"], "y": ["b"]}).cast({"y": pl.Int64}), "E0301")
