"""Which entries of a folder, or matches of a pattern, are a model's tables."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ppl.data import formats, parts
from ppl.data.headers import folded
from ppl.data.problems import Code, listed, refusal
from ppl.ir.schema import Schema, Table

_VALUES = "data.json"


def table_titled(schema: Schema, title: str | None) -> Table | None:
    tables = schema.tables
    alike = (table for name, table in tables.items() if title and folded(name) == folded(title))
    return tables.get(title or "") or next(alike, None)


def _names_table(schema: Schema, path: Path) -> bool:
    return table_titled(schema, formats.file_title(path)) is not None


def are_whole_tables(schema: Schema, paths: Sequence[Path]) -> bool:
    """Whether they are named as the entries of a folder with one for each table are."""
    titles = set(map(formats.file_title, paths))
    named = all(path.name == _VALUES or _names_table(schema, path) for path in paths)
    return named and len(titles) == len(paths) and not parts.partition(paths[0])


def members(schema: Schema, folder: Path) -> list[Path]:
    """The files, and the folders of parts, that hold data. It may be such a folder itself."""
    files, tables = parts.files_in(folder), schema.tables
    entries = sorted(p for p in folder.iterdir() if formats.is_data_file(p) or p.is_dir())
    wanted = [path for path in entries if _names_table(schema, path)]
    # A folder beside a file of its name is more likely that file's notes than a rival.
    titles = {formats.file_title(path) for path in wanted if not path.is_dir()}
    wanted = [p for p in wanted if not p.is_dir() or formats.file_title(p) not in titles]
    values = [path for path in entries if path.name == _VALUES and path not in wanted]
    if not wanted and files and tables:
        if len(files) == 1 and files[0].parent == folder:
            wanted = [files[0]]
        elif parts.look_like_parts(folder, files) or _names_table(schema, folder):
            wanted = [folder]
    if not wanted and not values:
        message = "no file in the folder is named after a table of the model"
        hint = f"the tables are {listed(tables, len(tables))}" if tables else None
        if hint and len(files) > 1:
            hint += f"; if the files are parts of one, give `{folder}/*{files[0].suffix}`"
        raise refusal(Code.WHICH_TABLE, message, str(folder), hint)
    return wanted + values
