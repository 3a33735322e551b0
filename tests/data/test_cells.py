"""Cells are converted by their declared type."""

import datetime
import math
import random

import pytest
from support.schemas import bind, error_of, errors_of, plain


@pytest.fixture
def column(save):
    def write(cells, separator=","):
        rows = (f'{i}{separator}"{cell}"\n' for i, cell in enumerate(cells))
        return save(f"row{separator}x\n" + "".join(rows))

    return write


@pytest.mark.parametrize(
    ("kind", "separator", "cells", "expected"),
    [
        (
            "real",
            ",",
            ["1.234", "+2", ".5", "1E3", "NaN", "NULL"],
            [1.234, 2, 0.5, 1e3, None, None],
        ),
        ("real", ",", ["1,234", "2.5"], [1234, 2.5]),
        ("real", ",", ["1,234", "2,5"], [1.234, 2.5]),
        ("real", ",", ["1,234", "1,234,567", "12,34,567"], [1234, 1234567, 1234567]),
        ("real", ";", ["1.234", "0.567"], [1.234, 0.567]),
        ("real", ";", ["1.234", "0,567", "1,5e-3"], [1234, 0.567, 0.0015]),
        ("real", "\t", ["1.234"], [1.234]),
        ("int", ",", ["1,234", "3.0", "1e3", "9007199254740991"], [1234, 3, 1000, 2**53 - 1]),
        ("bool", ",", ["Yes", " no", "TRUE", "1.0", "0,0", "F"], [1, 0, 1, 1, 0, 0]),
    ],
)
def test_numbers(column, kind, separator, cells, expected):
    assert plain(bind(f"data t {{ x: {kind} }}", column(cells, separator)))["t.x"] == expected


@pytest.mark.parametrize(
    ("kind", "separator", "cells", "code"),
    [
        ("real", ",", ["1", "1,234"], "E0308"),
        ("real", ";", ["1", "1,234"], "E0308"),
        ("real", ";", ["1", "1.234"], "E0308"),
        ("int", ";", ["1", "1.234"], "E0308"),
        ("real", ",", ["1.5", "2.5", "3,5"], "E0308"),
        ("real", ",", ["1", "12%"], "E0307"),
        ("real", ",", ["1", "1 2"], "E0307"),
        ("real", ",", ["1", "1,2,3"], "E0307"),
        ("real", ",", ["1", "-"], "E0307"),
        ("real", ",", ["1", "1e999"], "E0311"),
        ("int", ",", ["1", "2.7"], "E0307"),
        ("int", ",", ["1", "inf"], "E0311"),
        ("int", ",", ["1", "9007199254740993"], "E0311"),
        ("bool", ",", ["1", "2"], "E0307"),
        ("bool", ",", ["1", "maybe"], "E0307"),
        ("date", ",", ["01/01/2025", "03/04/2025"], "E0309"),
        ("date", ",", ["2025-01-01", "3 May 55"], "E0309"),
        ("date", ",", ["2025-01-01", "2025-02-30"], "E0307"),
        ("date", ",", ["13/01/2025", "14/01/2025", "01/15/2025"], "E0307"),
        ("date", ",", ["2025-01-01", "45306"], "E0307"),
        ("date", ",", ["2025-01-01", "2025-01-01 25:00"], "E0307"),
        ("date", ",", ["2025-01-01", "2025-01-01 10:30"], "E0312"),
    ],
)
def test_the_last_cell_is_refused(column, kind, separator, cells, code):
    error = error_of(f"data t {{ x: {kind} }}", column(cells, separator))
    assert (error.code, error.place) == (code, f"data.csv, row {len(cells) + 1}, column x")
    assert f"`{cells[-1]}`" in error.message
    assert error.span.text == f"x: {kind}"


def test_another_column_can_settle_the_decimal_mark(save):
    dataset = plain(bind("data t { x: real, y: real }", save("x\ty\n1.234\t0,5\n")))
    assert (dataset["t.x"], dataset["t.y"]) == ([1234], [0.5])


def test_infinity_is_kept_and_pointed_out(column):
    dataset = bind("data t { x: real }", column(["1", "-Inf"]))
    assert dataset.arrays["t.x"].tolist() == [1, -math.inf]
    assert [w.code for w in dataset.warnings] == ["W0303"]


def test_empty_cells_hold_zero_and_are_marked(save):
    model = "dim G; data t { n: int, b: bool, d: date, g: G, y: real }"
    dataset = plain(bind(model, save("n,b,d,g,y\n5,1,1970-01-09,b,1\nNA,NA,NA,NA,2\n5,1,,a,3\n")))
    assert [dataset[f"t.{c}"][:2] for c in "nbdg"] == [[5, 0], [1, 0], [8, 0], [1, 0]]
    assert [dataset[f"t.{c}#missing"][:2] for c in "nbdg"] == [[0, 1]] * 4
    assert "t.y#missing" not in dataset


def test_independent_errors_come_together_with_a_count(save):
    errors = errors_of("data t { x: real, y: int }", save("x,y\n" + "a,1\n" * 9 + "1,b\n"))
    assert [e.place.removeprefix("data.csv, row ") for e in errors] == [
        *("2, column x", "3, column x", "4, column x", "11, column y")
    ]
    assert "6 more" in errors[2].message


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y"),
        *("%m/%d/%y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y"),
        *("%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00:00 AM"),
    ],
)
def test_dates_against_strftime(column, form):
    days = random.Random(1).sample(range(25_000), 200)
    cells = [(datetime.date(1970, 1, 1) + datetime.timedelta(d)).strftime(form) for d in days]
    assert bind("data t { x: date }", column(cells)).arrays["t.x"].tolist() == days


def test_times_of_day_order_the_rows(column):
    cells = ["1970-01-02 1:00 PM", "1970-01-02T12:30:00Z", "1970-01-02 14:00+05:00", "1970-01-01"]
    dataset = bind("data t { row: int, x: date } order x", column(cells))
    assert (plain(dataset)["t.row"], plain(dataset)["t.x"]) == ([3, 2, 1, 0], [0, 1, 1, 1])
    assert [w.code for w in dataset.warnings] == ["W0304"]
