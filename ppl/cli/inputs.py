"""The `--data` and `--set` options, which several commands share."""

import glob
import os
from pathlib import Path

import click

from ppl.data.expanded import Expanded

Data = list[Path | Expanded | dict[str, Path]]
_JOINT = "\0"  # which no argument can hold


def with_globs_gathered(arguments: list[str]) -> list[str]:
    """A shell turns `--data parts/*.csv` into several arguments. This makes them one again."""
    gathered: list[str] = []
    for argument in arguments:
        follows = gathered[-2:-1] == ["--data"] and os.path.exists(
            gathered[-1].partition(_JOINT)[0]
        )
        if (
            follows
            and not argument.endswith(".ppl")
            and os.path.exists(argument)
            and _are_alike(gathered[-1], argument)
        ):
            gathered[-1] += _JOINT + argument
        else:
            gathered.append(argument)
    return gathered


def _are_alike(earlier: str, path: str) -> bool:
    """A folder of models may follow the data too."""
    from ppl.data.formats import is_data_file

    first, other = Path(earlier.partition(_JOINT)[0]), Path(path)
    if other.is_dir():
        return first.parent == other.parent and not any(other.rglob("*.ppl"))
    return is_data_file(other) or other.name.startswith("_")


def sources(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> Data | None:
    return [_source(text) for text in texts] or None


def _source(text: str) -> Path | Expanded | dict[str, Path]:
    """A path that exists wins over TABLE=PATH, so `year=2024/sales.csv` is a file."""
    if _JOINT in text:
        return Expanded(tuple(map(Path, text.split(_JOINT))))
    table, equals, path = text.partition("=")
    names_table = (
        bool(equals) and table.isidentifier() and not glob.glob(text) and not os.path.exists(text)
    )
    if not (path if names_table else text):
        raise click.BadParameter("the path is empty")
    return {table: Path(os.path.expanduser(path))} if names_table else Path(text)


def assignments(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    scalars: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise click.BadParameter(f"`{text}` is not NAME=VALUE")
        if name in scalars:
            raise click.BadParameter(f"`{name}` is set twice")
        scalars[name] = value
    return scalars


data_option = click.option(
    "--data",
    multiple=True,
    metavar="[TABLE=]PATH",
    callback=sources,
    help="CSV, TSV, Parquet, xlsx, JSON, a folder, a glob, or - for standard input. Repeatable.",
)
set_option = click.option(
    "--set",
    "scalars",
    multiple=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="The value of a `data` scalar. Repeatable.",
)


def _rows(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, int] | int | None:
    is_bare = len(texts) == 1 and "=" not in texts[0]
    given = {"": texts[0]} if is_bare else assignments(context, option, texts)
    counts = {table: click.INT(text, option, context) for table, text in given.items()}
    return counts[""] if is_bare else counts or None


rows_option = click.option(
    "--rows",
    multiple=True,
    metavar="[TABLE=]N",
    callback=_rows,
    help="Makes up so many rows of a table whose columns the model draws. Repeatable.",
)
