"""Labels, keys, links, groups, lists and the order of rows."""

import random
import re

import numpy as np
import polars as pl
import pytest
from support.schemas import bind, error_of, plain

FOUND = "dim G; data t { g: G }"
LINKED = "data stores { id: key, size: int } order size; data sales { store: stores }"


@pytest.mark.parametrize(
    "labels",
    [
        ["a2", "a10", "B1", "b02x", "c"],
        ["-2", "-1", "0.25", "0.5", "007", "10"],
        ["1", "2", "10", "None", "null"],
        ["9007199254740992", "9007199254740993", "10000000000000000000001"],
    ],
)
def test_found_labels_are_in_natural_order(labels):
    dataset = bind(FOUND, {"g": labels[::-1]})
    assert list(dataset.labels["G"]) == labels
    assert dataset.arrays["t.g"].tolist() == list(range(len(labels)))[::-1]


def test_natural_order_against_a_plain_python_key():
    draw = random.Random(2)
    parts = [(draw.choice("abc"), draw.randrange(10 ** draw.randrange(1, 25))) for _ in range(400)]
    labels = [f"{a}{n}{b}{m}" for (a, n), (b, m) in zip(parts[::2], parts[1::2], strict=True)]

    def key(label):
        return [int(run) if run.isdigit() else run for run in re.split(r"(\d+)", label)]

    assert list(bind(FOUND, {"g": labels}).labels["G"]) == sorted(set(labels), key=key)


def test_tables_share_labels_whatever_their_types(save):
    data = {"a": save("g\n1\n2\n"), "b": pl.DataFrame({"g": [2.0, 1.0, 3.0, None]})}
    dataset = bind("dim G; data a { g: G }; data b { g: G }", data)
    assert dataset.labels["G"] == ("1", "2", "3")
    (warning,) = dataset.warnings
    assert (warning.code, warning.message) == ("W0421", "only `b` has 1 label of G: `3`")


@pytest.mark.parametrize("cells", [["Oslo", "Oslo", "oslo"], ["1", "1", "1.0"]])
def test_lookalike_labels(cells):
    error = error_of(FOUND, {"g": cells})
    assert (error.code, error.place) == ("E0310", "data, g[2]")
    assert plain(bind(f"dim G = {cells[1:]}; data t {{ g: G }}", {"g": cells}))["t.g"] == [0, 0, 1]


def test_na_is_a_label_only_where_the_dimension_has_it(save):
    codes = save("g\nNA\nZA\n")
    dataset = bind(FOUND, codes)
    assert (plain(dataset)["t.g#missing"], dataset.warnings[0].code) == ([1, 0], "W0302")
    assert plain(bind('dim G = ["ZA", "NA"]; data t { g: G }', codes))["t.g"] == [1, 0]
    assert bind(FOUND, {"g": ["NA", "ZA"]}).labels["G"] == ("NA", "ZA")
    assert bind(FOUND, {"g": ["NA", "Oslo"]}).labels["G"] == ("Oslo",)
    linked = bind("data a { g: key }; data b { g: a }", {"a": codes, "b": codes})
    assert plain(linked)["b.g"] == [0, 1]


@pytest.mark.parametrize(
    ("model", "cells", "code", "says"),
    [
        ('dim G = ["test"]; data t { g: G }', ["test", "Test"], "E0427", "did you mean `test`"),
        ("dim G = 2; data t { g: G }", [1, 2], "E0428", "count from 1"),
        ("dim G = 2; data t { g: G }", [1, -1], "E0428", "0 to 1"),
        ("dim G = 2; data t { g: G }", [1, 0.5], "E0307", "positions"),
        ("data t { g: t }", [0, 2], "E0428", "`key`"),
        ("data t { g: key }", ["a", "a "], "E0429", "g[0]"),
        ("data t { g: key }", ["a", None], "E0430", "key"),
        ("data t { g: int } order g", [1, None], "E0430", "sorts"),
        ("data t { g: int } by g", [1, None], "E0430", "sorts"),
        ("data t { g: real } order g", [0.0, -0.0], "E0431", "g[0]"),
        ("data t { g: key } order g", ["1", "01"], "E0431", "g[0]"),
        (FOUND, [1.0, 2.0**60], "E0311", "lost digits"),
    ],
)
def test_the_second_cell_is_refused(model, cells, code, says):
    error = error_of(model, {"g": cells})
    assert (error.code, error.place) == (code, "data, g[1]")
    assert says in str(error)


def test_dimensions_without_elements():
    assert error_of(FOUND, {"g": [None]}).code == "E0433"
    assert error_of("dim G").code == "E0433"
    assert error_of("dim G = n; data n: int", n=-1).code == "E0434"


def test_links_follow_their_rows_through_sorting():
    stores = {"id": ["a", "b", "c"], "size": [30, 10, 20]}
    dataset = plain(bind(LINKED, {"stores": stores, "sales": {"store": ["a", None, "c"]}}))
    assert (dataset["stores#labels"], dataset["stores.id"]) == (["b", "c", "a"], [0, 1, 2])
    assert (dataset["sales.store"], dataset["sales.store#missing"]) == ([2, 0, 1], [0, 1, 0])
    assert error_of(LINKED, {"stores": stores, "sales": {"store": ["d"]}}).code == "E0427"
    keyless = bind("data t { y: int, next: t } order y", {"y": [3, 1, 2], "next": [1, 2, 0]})
    assert plain(keyless)["t.next"] == [1, 2, 0]


def test_order_by_a_link_is_the_linked_order():
    model = LINKED + " order store"
    data = {"stores": {"id": [1, 2], "size": [9, 8]}, "sales": {"store": [1, 2]}}
    assert bind(model, data).locate_row("sales", 0) == "data, sales, index 1"


def test_by_and_order_against_sorted():
    draw = random.Random(3)
    rows = draw.sample([(g, t) for g in range(12) for t in range(-9, 9)], 150)
    data = {"g": [f"g{g}" for g, _ in rows], "t": [t for _, t in rows], "row": range(150)}
    model = "dim G; data s { g: G, t: int, row: int } by g"
    for sorting, key in ((" order t", rows.__getitem__), ("", lambda i: rows[i][0])):
        dataset = plain(bind(model + sorting, data))
        expected = sorted(range(150), key=key)
        assert dataset["s.row"] == expected
        groups = [None] + [rows[i][0] for i in expected]
        assert dataset["s#first"] == [groups[i] != groups[i + 1] for i in range(150)]


@pytest.mark.parametrize(
    "keys",
    [
        ["-10", "-2", "1.25", "1.5"],
        ["31/12/2023", "01/02/2024", "15/02/2024"],
        ["2024-01-01 9:00", "2024-01-01 10:00"],
        ["Dec 2023", "Jan 2024", "Apr 2024"],
        ["w2", "w10"],
    ],
)
def test_keys_order_as_what_they_spell(keys):
    assert list(bind("data t { k: key } order k", {"k": keys[::-1]}).labels["t"]) == keys


def test_keys_with_no_clear_order():
    model = "data t { k: key } order k"
    assert error_of(model, {"k": ["Jan", "Feb"]}).code == "E0432"
    assert error_of(model, {"k": ["01/02/2024", "02/01/2024"]}).code == "E0309"
    assert error_of(model, {"k": ["2024-01-01", "2024-01-02", "soon"]}).code == "E0307"


def test_column_groups(save):
    name = save("x_10,x_total,X 2,y\n1,9,2,5\n3,9,,4\n")
    dataset = bind('dim F; data t { x: real[F] from "x_*", x_total: int, y: int } order y', name)
    assert dataset.labels["F"] == ("2", "10")
    assert plain(dataset)["t.x"] == [[None, 3], [2, 1]]
    assert plain(dataset)["t.x#missing"] == [[1, 0], [0, 0]]
    assert dataset.locate("t.x", (0, 0)) == "data.csv, row 3, column X 2"
    error = error_of('dim F = ["a", "b"]; data t { x: real[F] from "x_*" }', {"x_b": [1]})
    assert (error.code, "`a`" in error.message) == ("E0426", True)


def test_a_group_as_one_matrix():
    model = 'dim F; data t { x: int[F] from "x_*" }'
    rows = [[1, 2, 3], [4, 5, 6]]
    for matrix in (rows, np.array(rows), np.asfortranarray(rows), pl.Series(rows)):
        dataset = bind(model, {"x": matrix})
        assert (plain(dataset)["t.x"], dataset.labels["F"]) == (rows, ("0", "1", "2"))
    assert plain(bind(model, {"x": rows, "F": ["c", "b", "a"]}))["t.x"] == [[3, 2, 1], [6, 5, 4]]
    assert error_of(model, {"x": [[1, 2], [3]]}).code == "E0426"


def test_lists(save):
    model = "dim W; data t { n: int, text: list[W] } order n"
    arrays = {"n": [3, 2, 1], "text": [["the", "NA", "The"], [], ["cat"]]}
    for data in (arrays, pl.DataFrame(arrays), save("n,text\n3, the  NA The\n2,\n1,cat\n")):
        dataset = bind(model, data)
        assert dataset.labels["W"] == ("cat", "NA", "The", "the")
        assert plain(dataset)["t.text"] == [0, 3, 1, 2]
        assert plain(dataset)["t.text#starts"] == [0, 1, 1, 4]
    assert dataset.locate("t.text", (1,)) == "data.csv, row 2, column text"
    error = error_of("dim S = 3; data t { x: list[S] }", {"x": ["0 1", "", "2 7"]})
    assert (error.code, error.place) == ("E0428", "data, x[2]")
    assert error_of("dim W; data t { x: list[W] }", {"x": pl.Series([[[1]]])}).code == "E0426"
