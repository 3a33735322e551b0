"""A table read in batches is the table read whole, with the same messages."""

import gzip
import random

import polars as pl
import pytest
from support.schemas import bind, error_of, plain

from ppl.data import grid, stacking, text
from ppl.data.batches import column_names, open_table, parts_of, typed_batches
from ppl.diagnostics import PplError

SCHEMA = "dim G; data t { g: G, y: real, n: int, ok: bool }"
ODD_LINES = [
    "",
    ",,,,",
    'a,"1,5",2,true,x',
    'a,1.5,"1,000",true,x',
    'b,2.5,3,no,"two\nlines\nand, ""more"""',
    'b,2.5,3,no,5" pipe',
    "b,NA,,,x",
    "b,inf,3,no,x",
    "b,1e999,3,no,x",
    "b,oops,3,no,x",
    "b,2.5,3.50,no,x",
    "b,2.5,3,maybe,x",
    "B,2.5,3,no,x",
    "é,2.5,3,no,x",
    "b,2.5",
    "b,2.5,3,no,x,7",
    "g,y,n,ok,note",
    'b,2.5,3,no,"never closed',
]


@pytest.fixture
def small_batches(monkeypatch):
    def shrink(size=200):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        monkeypatch.setattr(grid, "BATCH_CELLS", size // 5)

    return shrink


def outcome(name):
    try:
        dataset = bind(SCHEMA, name)
    except PplError as error:
        return str(error)
    places = [dataset.locate("t.y", (row,)) for row in range(len(dataset.arrays["t.y"]))]
    return repr(plain(dataset)), places, list(map(str, dataset.warnings))


@pytest.mark.parametrize("seed", range(60))
def test_blocks_change_nothing(save, small_batches, seed):
    rng = random.Random(seed)
    lines = [f"{rng.choice('abc')},{rng.random():.2f},{k},{k % 2},x" for k in range(60)]
    for odd in rng.choices([ODD_LINES[seed % len(ODD_LINES)]], k=rng.randint(1, 5)):
        lines.insert(rng.randrange(len(lines) + 1), odd)
    content = "\n".join(["a title", "g,y,n,ok,note", *lines]) + rng.choice(["", "\n", "\n\n"])
    content = content.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    raw = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    name = save(gzip.compress(raw) if seed % 7 == 0 else raw)
    whole = outcome(name)
    small_batches(rng.randrange(150, 400, 2))
    assert outcome(name) == whole


@pytest.mark.parametrize(("last", "refused"), [(",4950", True), (",4000", False)])
def test_a_totals_row_is_compared_with_every_batch(save, small_batches, last, refused):
    name = save("g,y\n" + "".join(f"a,{k}\n" for k in range(100)) + last)
    small_batches(100)
    if refused:
        error = error_of("dim G; data t { g: G, y: real }", name)
        assert (error.code, error.place) == ("E0306", "data.csv, row 102, column g")
    else:
        assert bind("dim G; data t { g: G, y: real }", name).arrays["t.y"].sum() == 8950


def test_a_table_that_cannot_fit_in_memory_is_refused(save, small_batches, monkeypatch):
    small_batches()
    monkeypatch.setattr(stacking, "_MEMORY_BYTES", 8000)
    assert error_of("data t { y: real }", save("y\n" + "1\n" * 1000)).code == "E0313"


def collected(name, columns):
    return pl.concat(batch.frame for batch in typed_batches(open_table(name), columns))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_typed_batches(save, small_batches, suffix):
    frame = pl.DataFrame(
        {
            "id": [f"u{k}" for k in range(200)],
            "Total Spend": [None if k == 7 else k / 4 for k in range(200)],
            "kept": [k % 3 == 0 for k in range(200)],
        }
    )
    name = save("", f"users.{suffix}")
    getattr(frame, f"write_{suffix}")(name)
    small_batches()
    table = open_table(name)
    assert column_names(table, ["id"]) == frame.columns
    batches = list(typed_batches(table, {"id": "label", "total_spend": "real", "kept": "number"}))
    assert len(batches) > 5
    assert pl.concat(batch.frame for batch in batches).rows() == frame.rows()
    last = batches[-1].locate(batches[-1].frame.height - 1)
    assert last == f"{name}, row " + {"csv": "201", "parquet": "199 (from 0)"}[suffix]


def test_earlier_batches_settle_the_decimal_mark(save, small_batches):
    small_batches(100)
    name = save("y;z\n" + "0,5;1\n" * 30 + "1.234;1\n" * 40)
    assert collected(name, {"y": "real"})["y"].to_list() == [0.5] * 30 + [1234] * 40


@pytest.mark.parametrize(
    ("early", "late", "kind", "code"),
    [("1.234", '"0,5"', "real", "E0308"), ("13/04/2025", "04/13/2025", "date", "E0307")],
)
def test_batches_may_not_disagree(save, small_batches, early, late, kind, code):
    small_batches(100)
    name = save("y,z\n" + f"{early},1\n" * 30 + "NA,1\n" * 50 + f"{late},1\n" * 30)
    with pytest.raises(PplError) as raised:
        collected(name, {"y": kind})
    error = raised.value.diagnostics[0]
    assert (error.code, error.place) == (code, "data.csv, row 82, column y")


def test_each_file_of_a_table_can_be_read_by_itself(save):
    names = [save("y\n1\n2\n", "arm=a/0.csv"), save("y\n3\n", "arm=b/0.csv")]
    found = [
        [row for b in typed_batches(part, {"arm": "label", "y": "int"}) for row in b.frame.rows()]
        for part in parts_of(open_table(names))
    ]
    assert found == [[("a", 1), ("a", 2)], [("b", 3)]]
