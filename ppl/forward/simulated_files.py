"""Simulated datasets as files that `pplc run` reads, with the true values beside them."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from ppl.data.formats import file_title, is_data_file
from ppl.data.headers import folded
from ppl.data.labels import EMPTY_MARKS
from ppl.diagnostics import Diagnostic, PplError
from ppl.files import ANY, Outputs, refuse_overwriting, writing
from ppl.forward.simulation import Simulated
from ppl.forward.tables import with_joined_lists
from ppl.ir.schema import Schema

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
        self, path: Path, schema: Schema, count: int, format: str, inputs: Sequence[Path]
    ) -> None:
        self._path, self._schema, self._count, self._suffix = path, schema, count, f".{format}"
        self._is_file = path.suffix.lower() in _FORMATS and not os.path.isdir(path)
        if self._suffix not in _FORMATS:
            raise PplError(Diagnostic("E0703", f"the format is csv or parquet, not `{format}`"))
        if self._is_file and (count > 1 or len(schema.tables) != 1):
            message = f"`{path}` can hold only one table of one dataset"
            raise PplError(Diagnostic("E0744", message, hint="name a folder"))
        if os.path.exists(path) and not (self._is_file or os.path.isdir(path)):
            raise PplError(Diagnostic("E0744", f"`{path}` is a file", hint="name a folder"))
        probe = self._beside(0, "truth") if count == 1 else path / "truth.json"
        Outputs((probe if os.path.isdir(path) else path, ANY))
        for number in range(count):
            truth = self._beside(number, "truth")
            for existing in self._earlier(number):
                refuse_overwriting(existing, inputs)
                if not truth.exists():
                    message = f"`{existing}` exists, and is not from an earlier simulation"
                    raise PplError(Diagnostic("E0744", message, hint="name a new place"))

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
        data = simulated.data
        contents: dict[Path, Any] = {}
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
            contents[path] = data[name]
        if values := {name: data[name] for name in self._schema.values}:
            contents[self._beside(number, "data")] = values
        contents[self._beside(number, "truth")] = simulated.finite_truth
        # No file is replaced until all are written, or tables would stand beside another's truth.
        with ExitStack() as stack:
            for path, content in contents.items():
                _write(stack.enter_context(writing(path)), path.suffix.lower(), content)
        for stale in earlier:
            if stale not in contents and stale.suffix in _FORMATS and not self._is_file:
                stale.unlink()
        return list(contents)


def _write(path: Path, suffix: str, content: Any) -> None:
    if suffix == ".json":
        path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")
    elif suffix == ".csv":
        with_joined_lists(content).write_csv(path, null_value="NA" * (content.width == 1))
    else:
        content.write_parquet(path)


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
