"""The `--data` and `--set` options, which several commands share."""

import os
from pathlib import Path

import click

Data = list[Path | dict[str, Path]]


def _data(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Data | None:
    return [_source(text) for text in texts] or None


def _source(text: str) -> Path | dict[str, Path]:
    """A path that exists wins over TABLE=PATH, so `year=2024/sales.csv` is a file."""
    table, equals, path = text.partition("=")
    names_table = bool(equals) and table.isidentifier() and not os.path.exists(text)
    if not (path if names_table else text):
        raise click.BadParameter("the path is empty")
    return {table: Path(os.path.expanduser(path))} if names_table else Path(text)


def _scalars(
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
    callback=_data,
    help="CSV, TSV, Parquet, xlsx, JSON, a folder, or - for standard input. Repeatable.",
)
set_option = click.option(
    "--set",
    "scalars",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_scalars,
    help="The value of a `data` scalar. Repeatable.",
)
