"""The stated limits on a model's text."""

from ppl.diagnostics import Diagnostic, Span

SOURCE_BYTES = 16_000_000
TOKEN_CHARACTERS = 1_000
NESTING = 100
TREE_DEPTH = 5_000
ERRORS_SHOWN = 100


def past_limit(message: str, span: Span | None = None, hint: str | None = None) -> Diagnostic:
    return Diagnostic("E0110", message, span, hint)


def too_large(name: str) -> Diagnostic:
    return past_limit(
        f"`{name}` is larger than a model may be ({SOURCE_BYTES // 1_000_000} MB)",
        hint="keep data in files of its own, and pass them with `--data`",
    )
