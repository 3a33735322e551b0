"""Draws and summaries as Polars frames."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ppl.files import TABLE, FilePath, writing
from ppl.results.elements import ALL_CATEGORIES, STATISTICS, Elements, unused

_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"
_SIGNED_NUMBER = r"^[-+][0-9]+(\.[0-9]+)?$"
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_PIECE_ROWS = 50_000


def summary_frame(variables: Sequence[Elements], probabilities: bool = False) -> pl.DataFrame:
    """With `probabilities`, a finite variable also fills `p[VALUE]`, and a labelled one `mode`."""
    empty = pl.DataFrame(schema={"variable": pl.String} | dict.fromkeys(STATISTICS, pl.Float64))
    frames = [_summary(elements, probabilities) for elements in variables]
    return pl.concat([empty, *frames], how="diagonal", rechunk=False).fill_nan(None)


def _summary(elements: Elements, probabilities: bool) -> pl.DataFrame:
    columns = [pl.Series("variable", elements.names, pl.String)]
    columns += [pl.Series(name, elements.statistics[name]) for name in STATISTICS]
    if probabilities and (table := elements.probability_table()) is not None:
        labels = pl.Series("mode", list(map(str, elements.categories or ())))
        if elements.variable.kind == "label":
            is_known = pl.Series(np.isfinite(table[:, 0]))
            columns.append(labels.gather(table.argmax(axis=1)).set(~is_known, None))
            columns.append(pl.Series("p_mode", table.max(axis=1)))
        if len(labels) <= ALL_CATEGORIES:
            columns += [pl.Series(f"p[{x}]", p) for x, p in zip(labels, table.T, strict=True)]
    return pl.DataFrame(columns)


def json_members(elements: Elements) -> Iterator[str]:
    """The members `"name":{...}` of a long array, in pieces that commas must join."""
    numbers = [pl.Series(name, elements.statistics[name]) for name in STATISTICS]
    frame = pl.DataFrame([pl.Series("k", elements.names, pl.String), *numbers])
    record = list(map(pl.col, STATISTICS))
    if (table := elements.probability_table()) is not None:
        shares = pl.DataFrame(table, list(map(str, elements.categories or ())), orient="row")
        is_known = pl.Series("known", np.isfinite(table[:, 0]))
        frame = frame.with_columns(shares.to_struct("probs"), is_known)
        record.append(pl.when("known").then("probs"))
    key = pl.struct("k").struct.json_encode().str.strip_prefix('{"k":').str.strip_suffix("}")
    member = pl.concat_str(key, pl.struct(record).struct.json_encode(), separator=":")
    for piece in frame.iter_slices(_PIECE_ROWS):
        text = piece.select(member.str.join(",")).item()
        yield text if text.isascii() else _NOT_ASCII.sub(lambda c: json.dumps(c[0])[1:-1], text)


def draws_frame(variables: Sequence[Elements]) -> pl.DataFrame:
    chains, length = variables[0].draws.shape[:2] if variables else (0, 0)
    columns: dict[str, pl.Series] = {}
    for elements in variables:
        values = elements.typed(elements.draws).reshape(chains * length, len(elements))
        for name, column in zip(elements.names, np.ascontiguousarray(values.T), strict=True):
            columns[name] = pl.Series(name, column)
    taken = {"chain", "draw", *columns}
    return pl.DataFrame(
        [
            pl.Series("chain", np.repeat(np.arange(chains), length)),
            pl.Series("draw", np.tile(np.arange(length), chains)),
            *(
                column.alias(unused(name, taken)) if name in ("chain", "draw") else column
                for name, column in columns.items()
            ),
        ]
    )


def write_table(frame: pl.DataFrame, path: FilePath, inputs: Iterable[Path]) -> None:
    with writing(path, TABLE, inputs) as temporary:
        if Path(path).suffix.lower() == ".csv":
            _for_spreadsheets(frame).write_csv(temporary)
        else:
            frame.write_parquet(temporary, compression="lz4", statistics=False)


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before any text that a spreadsheet would run. `-1` is only a number."""

    def as_text(cell: pl.Expr) -> pl.Expr:
        is_number = cell.str.contains(_SIGNED_NUMBER)
        return pl.when(is_number).then(cell).otherwise(cell.str.replace(_FORMULA_START, "'${1}"))

    header = pl.select(as_text(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    frame = frame.with_columns(as_text(pl.col(pl.String)))
    frame.columns = header.to_list()
    return frame
