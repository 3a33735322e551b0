"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.schemas import bind, error_of, errors_of, plain

from ppl.data import formats
from ppl.diagnostics import PplError

MODEL = "dim City; data t { city: City, unit_price: real, n: int }"
CLEAN = "city,unit_price,n\nZürich,1234.5,3\nKöln,-0.25,1200\nZürich,,0\n"
COLUMNS = {"city": ["Zürich", "Köln", "Zürich"], "unit_price": [1234.5, -0.25, None]}
COLUMNS["n"] = [3, 1200, 0]
EXPECTED = {
    "t#size": 3,
    "City#size": 2,
    "t.city": [1, 0, 1],
    "t.unit_price": [1234.5, -0.25, None],
    "t.unit_price#missing": [0, 0, 1],
    "t.n": [3, 1200, 0],
    "t#labels": [0, 1, 2],
    "City#labels": ["Köln", "Zürich"],
}
SAVED = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "point groups": "city;unit_price;n\nZürich;1.234,5;3\nKöln;-0,25;1.200\nZürich;;0\n",
    "comma groups": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "space groups": CLEAN.replace("1234", "1\u202f234").replace("1200", "1'200"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("1200\n", "1200\r"),
    "title": 'Prices, 2025\n"as of May\n\n' + CLEAN,
    "blank rows": CLEAN.replace("3\n", "3\n\n,,\n  \n") + ",,\n\n",
    "header spelling": CLEAN.replace("unit_price", "Unit Price").replace("city", "CITY"),
    "header on two lines": CLEAN.replace("unit_price", '"Unit\nPrice"'),
    "spaces": CLEAN.replace(",", " , ").replace("Köln", ' "Köln"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "unicode minus": CLEAN.replace("-", "−"),
    "n/a": CLEAN.replace(",,", ",n/a,"),
    "whole reals": CLEAN.replace(",3\n", ",3.0\n"),
    "row names": '"",' + CLEAN.replace("\n", '\n"r",', 3),
    "gzip": gzip.compress(CLEAN.encode()),
}
quick = settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(save, form):
    assert plain(bind(MODEL, save(SAVED[form]))) == EXPECTED


def test_parquet_json_and_standard_input(save, monkeypatch):
    pl.DataFrame(COLUMNS).write_parquet("t.parquet")
    records = pl.DataFrame(COLUMNS).to_dicts()
    documents = [COLUMNS | {"N": 3}, {"t": COLUMNS}, {"t": records}, records]
    files = [save(json.dumps(d), f"{i}.json") for i, d in enumerate(documents)]
    for name in ["t.parquet", save(CLEAN), *files]:
        dataset = bind(MODEL, name)
        assert (plain(dataset), dataset.paths) == (EXPECTED, (Path(name),))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
        dataset = bind(MODEL, "-")
        assert (plain(dataset), dataset.paths) == (EXPECTED, ())


def test_places_count_every_line(save):
    text = 'Title\n\nid,note,Y\nb,"two\nlines",1\n\n,,\na,,2\n'
    dataset = bind("data t { id: key, y: real } order id", save(text))
    assert dataset.locate("t.y", (0,)) == "data.csv, row 8, column Y"
    assert dataset.locate_row("t", 1) == "data.csv, row 4"
    assert [(w.code, w.place) for w in dataset.warnings] == [("W0301", "data.csv, row 7")]


@pytest.mark.parametrize(
    ("text", "code", "place"),
    [
        ("g,y\na,1\nb\nc,3\n", "E0303", "data.csv, row 3"),
        ("g,y\na,1,5\nc,3\n", "E0303", "data.csv, row 2"),
        ("g,y,z\na,1,5,6\nc,3\n", "E0303", "data.csv, row 2"),
        ('g,y\na,1\n"b,2\nc,3\n', "E0302", "data.csv, row 3"),
        ("g,y,y\na,1,2\n", "E0304", "data.csv, row 1"),
        ("g,y\na,1\ng,y\nb,2\n", "E0304", "data.csv, row 3"),
        ("g,y\na,1\nb,2\nTotal,3\n", "E0306", "data.csv, row 4, column g"),
        ("g,y\nTotal,7\na,1\nb,2\nc,4\n", "E0306", "data.csv, row 2, column g"),
        ("g,y\na,1\nb,2\nc,4\n,7\n", "E0306", "data.csv, row 5, column g"),
        ("g,y\na,1\nb,2\nc,6\nAverage,3\n", "E0306", "data.csv, row 5, column g"),
        ("id,g,y\n1,a,1\n2,b,2\nTOTAL:,,3\n", "E0306", "data.csv, row 4, column id"),
        ("g,y\na,1\n,\nSource: survey,\n", "E0306", "data.csv, row 4"),
        ("", "E0302", "data.csv"),
        (b"\x89PNG\r\n\x1a\n\0\0", "E0302", "data.csv"),
        (gzip.compress(b"g,y\na,1\n", mtime=0)[:-9], "E0302", "data.csv"),
        (b"PAR1....PAR1", "E0302", "data.csv"),
        (b"PK\x03\x04....", "E0302", "data.csv"),
    ],
)
def test_refused_files(save, text, code, place):
    error = errors_of("dim G; data t { g: G, y: real }", save(text))[0]
    assert (error.code, error.place) == (code, place)


@pytest.mark.parametrize("rows", ["total,1\na,5\ntotal,2", "poor,1\ngood,5\nfair,4\naverage,2"])
def test_labels_that_only_sound_like_summaries(save, rows):
    dataset = bind("dim G; data t { g: G, y: real }", save("g,y\n" + rows))
    assert dataset.arrays["t.y"][-1] == 2


def test_a_file_of_one_column(save):
    model = "data t { y: real }"
    assert plain(bind(model, save('y\n1,5\n""\nNA\n2\n\n\n')))["t.y"] == [1.5, None, None, 2]
    for blank in ("", "  "):
        error = error_of(model, save(f"y\n1\n{blank}\n2\n"))
        assert (error.code, error.place) == ("E0305", "data.csv, row 3")


def test_a_row_with_only_undeclared_values_is_kept(save):
    dataset = bind("data t { y: real }", save("a,b,y\n,x,\n,,2\n"))
    assert plain(dataset)["t.y"] == [None, 2]


def test_a_header_alone_is_an_empty_table(save):
    model = "dim G; data t { k: key, g: G, w: list[G], d: date, b: bool, n: int } by g order d"
    dataset = bind(model, save("k,g,w,d,b,n\n"))
    assert dataset.arrays["t#size"] == 0
    assert dataset.arrays["t.w#starts"].tolist() == [0]
    assert [w.code for w in dataset.warnings] == ["W0305"]


def test_missing_things_get_suggestions(save):
    error = error_of("data t { flor: real, y: real }", save("Title\nfloor,y\n1,2\n"))
    assert (error.code, error.place) == ("E0425", "data.csv, row 2")
    assert "`floor`" in error.hint
    error = error_of("data t { y: real }", "date.csv")
    assert (error.code, error.hint) == ("E0301", "did you mean `data.csv`?")


def test_exact_names_win(save):
    dataset = plain(bind('data t { x: real, X: real, z: real from "A b" }', save("X,x,a_b\n1,2,3")))
    assert (dataset["t.x"], dataset["t.X"], dataset["t.z"]) == ([2], [1], [3])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('{"y": [1,]}', "E0302"),
        ("[1]", "E0302"),
        ('{"y": 1, "y": 1}', "E0422"),
        ("[" * 10**5, "E0313"),
    ],
    ids=range(4),
)
def test_refused_json(save, text, code):
    assert error_of("data t { y: real }", save(text, "d.json")).code == code


def test_size_limit_applies_after_decompression(save, monkeypatch):
    monkeypatch.setattr(formats, "MOST_BYTES", 1000)
    name = save(gzip.compress(b'{"y": [1' + b",1" * 1000 + b"]}"), "d.json.gz")
    assert error_of("data t { y: real }", name).code == "E0313"


def workbook(**sheets):
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row, 1):
                    if str(cell).startswith("#"):
                        sheet.write_formula(r, c, "=1/0", None, cell)
                    else:
                        sheet.write(r, c, cell)
    return "book.xlsx"


def test_sheets_keep_digits_labels_dates_and_row_numbers(save):
    day = datetime.date(1970, 2, 3)
    rows = [
        [],
        ["Title"],
        ["G", "y", "d", "b"],
        [1.0, 1 / 3, day, True],
        [],
        ["007", 1e-12, day, 0],
    ]
    model = "dim G; data t { g: G, y: real, d: date, b: bool }"
    dataset = bind(model, workbook(notes=[["nothing"]], empty=[], numbers=rows))
    assert dataset.labels["G"] == ("1", "007")
    assert dataset.arrays["t.y"].tolist() == [1 / 3, 1e-12]
    assert (plain(dataset)["t.d"], plain(dataset)["t.b"]) == ([33, 33], [1, 0])
    assert dataset.locate("t.y", (1,)) == "book.xlsx, sheet numbers, row 6, column y"


def test_sheets_are_matched_by_name_and_never_picked_at_random(save):
    name = workbook(a=[["y"], [1]], b=[["y"], [2]])
    both = plain(bind("data b { y: real }; data a { y: real }", name))
    assert (both["a.y"], both["b.y"]) == ([1], [2])
    assert plain(bind("data b { y: real }", name))["b.y"] == [2]
    assert error_of("data t { y: real }", name).code == "E0422"
    assert error_of("data t { y: real }", {"t": name}).code == "E0422"


def test_failed_formulas_are_not_missing_values(save):
    name = workbook(s=[["id", "x", "y"], [1, "#N/A", 2], [2, 1, "#DIV/0!"]])
    assert plain(bind("data t { x: real }", name))["t.x"] == [None, 1]
    error = error_of("data t { y: real }", name)
    assert (error.code, error.place) == ("E0307", "book.xlsx, sheet s, row 3, column y")
    with zipfile.ZipFile(name) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for member in old.namelist():
            content = old.read(member).replace(b' t="e"', b"").replace(b"<v>#N/A</v>", b"<v/>")
            new.writestr(member, content.replace(b"#DIV/0!", b"0"))
    assert "formula with no result" in error_of("data t { x: real }", "new.xlsx").message


@quick
@given(
    rows=st.lists(
        st.tuples(
            st.text('ab ,;"\n\té', min_size=1, max_size=6).filter(str.strip),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
        max_size=6,
    ),
    separator=st.sampled_from(",\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(save, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("g", "y"), *rows])
    dataset = bind("dim G; data t { g: G, y: real }", save(text.getvalue()))
    labels = [dataset.labels["G"][i] for i in dataset.arrays["t.g"]]
    assert list(zip(labels, dataset.arrays["t.y"], strict=True)) == [
        (g.strip(), y) for g, y in rows
    ]


PIECES = [*'01,,,;"\n\n\r .-é', "NA", "a", "Total", "1e999", "2020-01-02", "1/2/03", " 25:00"]


@quick
@given(
    cells=st.lists(st.lists(st.sampled_from(PIECES), max_size=2).map("".join), max_size=8),
    kind=st.sampled_from(
        ["real", "int", "bool", "date", "key", "G", "S", "t", "list[G]", "list[S]"]
    ),
    sorting=st.sampled_from(["", " order x", " by x", " by y order x"]),
)
def test_any_text_gives_an_error_or_positions_within_bounds(save, cells, kind, sorting):
    text = "x,y\n" + "".join(f"{cell},{i % 2}\n" for i, cell in enumerate(cells))
    model = f"dim G; dim S = 2; data t {{ x: {kind}, y: G }}{sorting}"
    try:
        arrays = bind(model, save(text)).arrays
    except PplError as error:
        assert all(d.place or d.span for d in error.diagnostics)
        return
    size = arrays.get(kind.removeprefix("list[").rstrip("]") + "#size")
    assert size is None or all(0 <= position < size for position in arrays["t.x"])
