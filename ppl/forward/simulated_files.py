"""Simulated datasets as files that `pplc run` reads, with the true values beside them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ppl.data.formats import file_title, is_data_file
from ppl.data.headers import folded
from ppl.data.labels import EMPTY_MARKS
from ppl.diagnostics import Diagnostic, PplError
from ppl.forward.simulation import Simulated
from ppl.forward.tables import with_joined_lists
from ppl.ir.schema import Schema
from ppl.results.output import check_writable, refuse_overwriting, writing

_FORMATS = (".csv", ".parquet")
# What a spreadsheet would run, and what a text file's reader would take for the end of the data.
_UNSAFE_TEXT = (
    r"(?i)^\s*[-=+@]|[\t\r\n]|^((grand|sub|overall)[ -]?)?(total|sum|average|avg|mean|gesamt)"
)


class Destination:
    """A folder, with one inside it for each of several datasets. A path that ends in a table's
    format is the file of the one table of one dataset, and the other files go beside it.

    It replaces only the files of an earlier simulation, which it knows by their true values.
    """

    def __init__(
        self, path: Path, schema: Schema, count: int, format: str, inputs: Sequence[Path | int]
    ) -> None:
        self._path, self._schema, self._count, self._suffix = path, schema, count, f".{format}"
        self._is_file = path.suffix.lower() in _FORMATS and not path.is_dir()
        if self._suffix not in _FORMATS:
            raise PplError(Diagnostic("E0703", f"the format is csv or parquet, not `{format}`"))
        if self._is_file and (count > 1 or len(schema.tables) != 1):
            message = f"`{path}` can hold only one table of one dataset"
            raise PplError(Diagnostic("E0744", message, hint="name a folder"))
        if path.exists() and not (self._is_file or path.is_dir()):
            raise PplError(Diagnostic("E0744", f"`{path}` is a file", hint="name a folder"))
        check_writable(self._beside(0, "truth") if count == 1 and path.is_dir() else self._probe())
        for number in range(count):
            truth = self._beside(number, "truth")
            for existing in self._earlier(number):
                refuse_overwriting(existing, inputs)
                if not truth.exists():
                    message = f"`{existing}` exists, and is not from an earlier simulation"
                    raise PplError(Diagnostic("E0744", message, hint="name a new place"))

    def _probe(self) -> Path:
        return self._path / "truth.json" if self._path.is_dir() else self._path

    def _folder(self, number: int) -> Path:
        return (
            self._path / str(number + 1).zfill(len(str(self._count)))
            if self._count > 1
            else self._path
        )

    def _beside(self, number: int, name: str) -> Path:
        if self._is_file:
            return self._path.with_suffix(f".{name}.json")
        tables = set(map(folded, self._schema.tables))
        while name != "data" and folded(name) in tables:
            name += "-values"
        return self._folder(number) / f"{name}.json"

    def _earlier(self, number: int) -> list[Path]:
        """The files that would be replaced, or be read along with the new ones."""
        found = [self._beside(number, name) for name in ("data", "truth")]
        if self._is_file:
            found.append(self._path)
        elif (folder := self._folder(number)).is_dir():
            tables = set(map(folded, self._schema.tables))
            found += [
                p for p in folder.iterdir() if is_data_file(p) and folded(file_title(p)) in tables
            ]
        return [path for path in found if os.path.lexists(path)]

    def write(self, number: int, simulated: Simulated) -> list[Path]:
        data, written = simulated.data, []
        earlier = self._earlier(number)
        try:
            self._beside(number, "truth").parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make the folder `{error.filename}`: {str(error.strerror).lower()}"
            raise PplError(Diagnostic("E0704", message)) from None
        for name in self._schema.tables:
            path = self._path if self._is_file else self._folder(number) / f"{name}{self._suffix}"
            if path.suffix.lower() == ".csv" and not _survives_as_text(data[name]):
                if self._is_file:
                    message = f"some labels of `{name}` would not be read back from a text file"
                    raise PplError(Diagnostic("E0744", message, hint="end the name in .parquet"))
                path = path.with_suffix(".parquet")
            written.append(_write_table(path, data[name]))
        if values := {name: data[name] for name in self._schema.values}:
            written.append(_write_json(self._beside(number, "data"), values))
        written.append(_write_json(self._beside(number, "truth"), simulated.finite_truth))
        for stale in earlier:
            if stale not in written and stale.suffix in _FORMATS and not self._is_file:
                stale.unlink()
        return written


def _write_json(path: Path, document: dict[str, Any]) -> Path:
    with writing(path) as temporary:
        temporary.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n", "utf-8")
    return path


def _write_table(path: Path, frame: pl.DataFrame) -> Path:
    with writing(path) as temporary:
        if path.suffix.lower() == ".csv":
            with_joined_lists(frame).write_csv(temporary, null_value="NA" * (frame.width == 1))
        else:
            frame.write_parquet(temporary)
    return path


def _survives_as_text(frame: pl.DataFrame) -> bool:
    """Whether each label would be read back as it is, and stay text in a spreadsheet."""
    texts = [pl.Series(frame.columns)]
    for column in frame:
        if column.dtype == pl.List(pl.String):
            words = column.explode().drop_nulls().unique()
            if words.str.contains(r"\s").any() or (column.list.len() == 0).any():
                return False
            texts.append(words)
        elif column.dtype == pl.String:
            texts.append(column.unique().drop_nulls())
    labels = pl.concat(texts[1:]) if texts[1:] else pl.Series(dtype=pl.String)
    labels = labels.filter(
        labels.cast(pl.Float64, strict=False).is_null() | labels.is_in(EMPTY_MARKS)
    )
    is_unsafe = labels.str.contains(_UNSAFE_TEXT) | labels.is_in(EMPTY_MARKS)
    return not (is_unsafe.any() or texts[0].str.contains(r"^\s*[-=+@]").any())
