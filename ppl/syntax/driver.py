"""Runs the LALR tables over tokens, building the tree as it goes, with no recursion."""

from typing import Any

from ppl.diagnostics import Source, Span
from ppl.syntax.build import BUILDERS
from ppl.syntax.tables import END, PASS, SPLICE, load_tables
from ppl.syntax.tokens import NAME, NUMBER, STRING, Token

_CONTEXTUAL = frozenset({"by", "order", "from", "as", "on", "given"})


class Stuck(Exception):
    """The token at `index` cannot follow those before it."""

    def __init__(self, index: int) -> None:
        self.index = index


def run(source: Source, tokens: list[Token], start: str) -> Any:
    """The value of the rule `start`. Raises Stuck, or the PplError of a builder."""
    actions, rules, starts, _ = load_tables()
    state, accepting = starts[start]
    states = [state]
    values: list[Any] = []
    offsets: list[int] = []
    end = 0
    last = tokens[-1].end if tokens else 0
    for index, (kind, begin, token_end, value) in enumerate([*tokens, Token(END, last, last)]):
        while True:
            action = actions[state].get(kind)
            if action is None and kind == NAME and value.name in _CONTEXTUAL:
                action = actions[state].get(value.name)
            if action is None:
                raise Stuck(index)
            if action >= 0:
                break
            rule, length, builder, arguments = rules[~action]
            if builder != PASS or length > 1:
                base = len(values) - length
                offset = offsets[base] if length else end
                parts = _parts(values, base, arguments)
                if builder == PASS:
                    built = parts[0]
                elif builder == SPLICE:
                    built = parts
                else:
                    built = BUILDERS[builder](Span(source, offset, end), *parts)
                values[base:] = (built,)
                offsets[base:] = (offset,)
                del states[base + 1 :]
            else:
                states.pop()
            state = actions[states[-1]][rule]
            states.append(state)
            if kind == END and state == accepting:
                return values[0]
        state, end = action, token_end
        states.append(state)
        values.append(value if kind in (NAME, NUMBER, STRING) else kind)
        offsets.append(begin)
    raise AssertionError("the end of the text is either accepted or refused")


def expected_after(tokens: list[Token], start: str) -> set[str]:
    """The kinds of token that could follow `tokens`, which must be a valid beginning."""
    tables = load_tables()
    initial, accepting = tables.starts[start]

    def advance(states: list[int], kind: str, word: str = "") -> bool:
        while action := tables.actions[states[-1]].keys() & {kind, word}:
            target = tables.actions[states[-1]][kind if kind in action else word]
            if target >= 0:
                states.append(target)
                return True
            rule, length, _, _ = tables.rules[~target]
            del states[len(states) - length :]
            states.append(tables.actions[states[-1]][rule])
            if kind == END and states[-1] == accepting:
                return True
        return False

    states = [initial]
    for token in tokens:
        advance(states, token.kind, token.value.name if token.kind == NAME else "")
    return {kind for kind in tables.terminals if advance(states.copy(), kind)}


def _parts(
    values: list[Any], base: int, arguments: tuple[tuple[int | None, bool], ...]
) -> list[Any]:
    parts: list[Any] = []
    for position, spliced in arguments:
        value = None if position is None else values[base + position]
        if not spliced:
            parts.append(value)
        elif parts:
            parts += value or ()
        else:
            parts = value or []  # Growing the list in place keeps long sequences linear.
    return parts
