"""`pplc lsp`."""

import click

from ppl.cli.process import Status
from ppl.files import require_extra
from ppl.recursion import deep_recursion


@click.command("lsp")
@click.option(
    "--stdio",
    is_flag=True,
    expose_value=False,
    help="Talks on standard input and output, as it always does.",
)
def command() -> Status:
    """Serve an editor, by the Language Server Protocol."""
    require_extra("lsp")
    from ppl.lsp.server import server

    with deep_recursion():
        server.start_io()
    return Status.FINE if server.was_shut_down else Status.CHECK_FAILED  # as the protocol says
