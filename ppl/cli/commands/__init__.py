"""Each module here has one `command`, and is imported only when that command is wanted."""

import importlib
import os

import click

from ppl.version import VERSION

_MODULES = {
    file.removesuffix(".py").rstrip("_"): file.removesuffix(".py")
    for file in sorted(os.listdir(__path__[0]))
    if file.endswith(".py") and not file.startswith("_")
}
NAMES = list(_MODULES)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="pplc %(version)s")
def pplc() -> None:
    """A compiler for probabilistic programs.

    \b
    `pplc MODEL` is short for `pplc run MODEL`:
      pplc radon.ppl --data homes.csv

    \b
    Exit status:
      0    fine
      1    a check failed
      2    an error in the call, the model or the data
      3    finished, but the answer is not to be trusted
      4    a fault in pplc
      130  interrupted
    """
