"""The grammar's LALR tables as plain data.

Lark builds them once. Running them needs no Lark, whose import takes longer than any usual parse.
"""

import marshal
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from ppl.cache import cached

if TYPE_CHECKING:
    from lark.grammar import Rule as LarkRule

STARTS = ["program", "columns", "arms"]
END = "$END"
PASS = "pass"
SPLICE = "splice"

# Its name, its length, its builder (or PASS or SPLICE), and the builder's arguments. Each of
# those is a position in the rule (None for an absent optional part), and whether it is spliced.
Rule = tuple[str, int, str, tuple[tuple[int | None, bool], ...]]


class Tables(NamedTuple):
    """An action is the state to go to, or the complement (`~`) of the rule to reduce by."""

    actions: list[dict[str, int]]
    rules: list[Rule]
    starts: dict[str, tuple[int, int]]
    terminals: frozenset[str]


@cache
def fingerprint() -> tuple[bytes, ...]:
    """The text of everything that decides what tree a source gives."""
    modules = sorted(files("ppl.syntax").iterdir(), key=lambda entry: entry.name)
    texts = [entry.read_bytes() for entry in modules if entry.name.endswith(".py")]
    return (_grammar().encode(), *texts)


@cache
def load_tables() -> Tables:
    stored = cached("grammar", fingerprint(), lambda: marshal.dumps(tuple(build_tables())))
    return Tables(*marshal.loads(stored))


def build_tables() -> Tables:
    from lark import Lark
    from lark.common import ParserConf
    from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

    grammar = Lark(_grammar(), parser=None, lexer="basic", start=STARTS)
    analyzer: Any = LALR_Analyzer(ParserConf(grammar.rules, {}, STARTS), strict=True)
    analyzer.compute_lalr()
    table = analyzer.parse_table

    spelling = {terminal.name: terminal.pattern.value for terminal in grammar.terminals}
    numbers = {rule: number for number, rule in enumerate(grammar.rules)}
    # Rule names are bracketed to keep them apart from keywords.
    symbols = {rule.origin.name: f"<{rule.origin.name}>" for rule in grammar.rules} | spelling
    actions = [
        {
            symbols.get(symbol, str(symbol)): target if action is Shift else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    return Tables(
        actions,
        [_plain_rule(rule) for rule in grammar.rules],
        {start: (table.start_states[start], table.end_states[start]) for start in STARTS},
        frozenset([*spelling.values(), "NAME", "NUMBER", "STRING", "_NEWLINE", END]),
    )


def _grammar() -> str:
    return files("ppl.grammar").joinpath("ppl.lark").read_text(encoding="utf-8")


def _plain_rule(rule: "LarkRule") -> Rule:
    name, options = str(rule.origin.name), rule.options
    symbols = enumerate(rule.expansion)
    arguments: list[tuple[int | None, bool]] = []
    for absent in options.empty_indices or [False] * len(rule.expansion):
        if absent:
            arguments.append((None, False))
            continue
        position, symbol = next(symbols)
        hidden = symbol.name.startswith("_")
        if not symbol.is_term:
            arguments.append((position, hidden))
        elif options.keep_all_tokens or not (hidden or getattr(symbol, "filter_out", False)):
            arguments.append((position, False))
    if name.startswith("_"):
        builder = SPLICE
    elif options.expand1 and not rule.alias:
        builder = PASS
    else:
        builder = str(rule.alias or name)
    return f"<{name}>", len(rule.expansion), builder, tuple(arguments)
