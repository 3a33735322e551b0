"""Turns a Bayesian network in the Bayesian Interchange Format (BIF) into a model."""

import gzip
import heapq
import math
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import NamedTuple, TypeAlias

from ppl.check.modules import prelude
from ppl.diagnostics import Diagnostic, PplError, Source, Span, did_you_mean, printable
from ppl.syntax.limits import SOURCE_BYTES
from ppl.syntax.tokens import RESERVED

UNREADABLE, SYNTAX, UNKNOWN_VARIABLE, UNKNOWN_LABEL = "E0720", "E0721", "E0722", "E0723"
MISSING, WRONG_LENGTH, NOT_PROBABILITIES, CYCLE = "E0724", "E0725", "E0726", "E0727"
REPEATED, PAST_LIMIT = "E0728", "E0729"

_SUM_TOLERANCE = 0.02
# Even with every character escaped, a label then fits in one of a model's tokens.
_LONGEST_NAME = 400
_LONGEST_DIMENSION_NAME = 24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

_TOKEN = re.compile(
    r"""(?:\s|//[^\n]*|/\*(?s:.*?)\*/)*+
    ( "[^"\n]*" | (?:(?!//|/\*)[^\s{}()\[\]|,;"])++ | /\* | . | \Z )""",
    re.VERBOSE,
)
_NO_WORDS = frozenset({*'{}()[]|,;"', "/*", ""})
_PROPERTY = re.compile(r'(?:"[^"\n]*"|[^;])*+')
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

# The probabilities for each combination of the parents' labels; None stands for all the others.
_Rows: TypeAlias = dict[tuple[str, ...] | None, list[float]]


def to_model(path: str | os.PathLike[str]) -> str:
    """The text of a model with the network's variables. Raises PplError if the file is broken."""
    name = os.fspath(path)
    parser = _Parser(_read(name))
    parser.read_file()
    variables = _connect(parser.variables, parser.blocks)
    lines, size = [], 0
    for line in _lines(os.path.basename(name), _parents_first(variables)):
        lines.append(line)
        size += len(line.encode()) + 1
        if size > SOURCE_BYTES:
            raise _too_large("its model would be", name)
    return "\n".join(lines) + "\n"


def _error(code: str, message: str, span: Span, hint: str | None = None) -> PplError:
    return PplError(Diagnostic(code, message, span, hint))


def _too_large(what: str, name: str) -> PplError:
    message = f"{what} larger than {SOURCE_BYTES // 1_000_000} MB"
    return PplError(Diagnostic(PAST_LIMIT, message, place=name))


def _read(name: str) -> Source:
    from charset_normalizer import from_bytes

    try:
        with (gzip.open if name.lower().endswith(".gz") else open)(name, "rb") as file:
            content = file.read(SOURCE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        message = f"cannot read the network: {getattr(error, 'strerror', None) or error}"
        raise PplError(Diagnostic(UNREADABLE, message, place=name)) from None
    if len(content) > SOURCE_BYTES:
        raise _too_large("the network is", name)
    readings = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if best is None:
        message = "this is not text in UTF-8, UTF-16 or Windows-1252"
        raise PplError(Diagnostic(UNREADABLE, message, place=name))
    return Source(name, re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", str(best))))


class _Word(NamedTuple):
    text: str
    span: Span


class _Entry(NamedTuple):
    """A statement of a `probability` block. Its kind is `table`, `default` or `(`."""

    kind: str
    span: Span
    labels: list[list[_Word]]
    numbers: list[float]


class _Block(NamedTuple):
    child: _Word
    parents: list[_Word]
    entries: list[_Entry]


@dataclass(eq=False)
class _Variable:
    name: _Word
    labels: dict[str, _Word]
    block: _Block | None = None
    parents: list["_Variable"] = field(default_factory=list)
    rows: _Rows = field(default_factory=dict)


class _Parser:
    def __init__(self, source: Source) -> None:
        self.variables: list[_Variable] = []
        self.blocks: list[_Block] = []
        self._source = source
        self._move_to(0)

    def read_file(self) -> None:
        while self._next or not self.variables:
            match self._expect("network", "variable", "probability"):
                case "network":
                    self._words("{")
                    list(self._statements())
                case "variable":
                    self._variable()
                case _:
                    self._probability()
            self._accept(";")

    def _variable(self) -> None:
        name, found = self._word("a variable's name"), []
        self._expect("{")
        for _ in self._statements("type"):
            self._expect("discrete")
            self._expect("[")
            if not re.fullmatch("0*[1-9][0-9]{0,8}", self._next):
                raise self._unexpected("the number of labels")
            count = self._word("the number of labels")
            self._expect("]")
            self._accept("=")
            self._expect("{")
            labels = _split(self._words("}"), int(count.text))
            self._accept(";")
            if len(labels) != int(count.text):
                message = f"`{name.text}` should have {count.text} labels, but lists {len(labels)}"
                raise _error(WRONG_LENGTH, message, count.span)
            found.append(_by_text(labels, "the label"))
        if len(found) != 1:
            code, amount = (REPEATED, "more than one") if found else (MISSING, "no")
            raise _error(code, f"`{name.text}` has {amount} `type`", name.span)
        self.variables.append(_Variable(name, found[0]))

    def _probability(self) -> None:
        self._expect("(")
        child = self._word("a variable's name")
        self._accept("|")
        block = _Block(child, [word for run in self._words(")") for word in run], [])
        self._expect("{")
        for kind, span in self._statements("table", "default", "("):
            labels, numbers = self._words(")") if kind == "(" else [], []
            while not self._accept(";"):
                if not _NUMBER.fullmatch(self._next):
                    raise self._unexpected("a number or `;`")
                numbers.append(float(self._next))
                self._move_to(self._end)
                self._accept(",")
            block.entries.append(_Entry(kind, span, labels, numbers))
        self.blocks.append(block)

    def _statements(self, *starts: str) -> Iterator[tuple[str, Span]]:
        """How each statement starts, up to the closing brace. Properties are skipped."""
        while True:
            span = self._span()
            kind = self._expect(*starts, "property", "}")
            if kind == "}":
                return
            if kind == "property":
                text = _PROPERTY.match(self._source.text, span.end)
                assert text
                self._move_to(text.end())
                self._expect(";")
            else:
                yield kind, span

    def _words(self, closer: str) -> list[list[_Word]]:
        """The runs of words between commas."""
        runs: list[list[_Word]] = [[]]
        while not self._accept(closer):
            runs[-1].append(self._word(f"a name or `{closer}`"))
            if self._accept(","):
                runs.append([])
        return [run for run in runs if run]

    def _word(self, wanted: str) -> _Word:
        if self._next in _NO_WORDS:
            raise self._unexpected(wanted)
        word = _checked(_Word(self._next.strip('"'), self._span()))
        self._move_to(self._end)
        return word

    def _accept(self, token: str) -> bool:
        if found := self._next.lower() == token:
            self._move_to(self._end)
        return found

    def _expect(self, *tokens: str) -> str:
        for token in tokens:
            if self._accept(token):
                return token
        raise self._unexpected(" or ".join(f"`{token}`" for token in tokens))

    def _unexpected(self, wanted: str) -> PplError:
        special = {"": "the end of the file", '"': "an unclosed quote", "/*": "an unclosed comment"}
        found = special.get(self._next, f"`{self._next[:40]}`")
        is_xml = self._source.text.lstrip().startswith("<")
        hint = "this looks like XMLBIF; save the network as plain BIF" if is_xml else None
        return _error(SYNTAX, f"expected {wanted}, but found {found}", self._span(), hint)

    def _move_to(self, position: int) -> None:
        token = _TOKEN.match(self._source.text, position)
        assert token
        self._next, self._end = token[1], token.end()

    def _span(self) -> Span:
        return Span(self._source, self._end - len(self._next), self._end)


def _checked(word: _Word) -> _Word:
    if len(word.text) > _LONGEST_NAME:
        message = f"a name or label may have at most {_LONGEST_NAME} characters"
        raise _error(PAST_LIMIT, message, word.span)
    if not word.text.isprintable():
        raise _error(SYNTAX, f"`{word.text}` holds an unprintable character", word.span)
    return word


def _split(runs: list[list[_Word]], count: int) -> list[_Word]:
    """Commas are optional, but some tools rely on them to write `very high` without quotes."""
    bare = all(word.text == word.span.text for run in runs if len(run) > 1 for word in run)
    if len(runs) != count or not bare:
        return [word for run in runs for word in run]
    return [_checked(_Word(" ".join(word.text for word in run), run[0].span)) for run in runs]


def _by_text(words: Iterable[_Word], what: str) -> dict[str, _Word]:
    found: dict[str, _Word] = {}
    for word in words:
        if found.setdefault(word.text, word) is not word:
            raise _error(REPEATED, f"{what} `{word.text}` appears twice", word.span)
    return found


def _connect(variables: list[_Variable], blocks: list[_Block]) -> list[_Variable]:
    _by_text((variable.name for variable in variables), "the variable")
    _by_text((block.child for block in blocks), "the `probability` of")
    named = {variable.name.text: variable for variable in variables}
    for block in blocks:
        for word in (block.child, *_by_text(block.parents, "the parent").values()):
            if word.text not in named:
                message = f"no variable `{word.text}` is declared"
                raise _error(UNKNOWN_VARIABLE, message, word.span, did_you_mean(word.text, named))
        variable = named[block.child.text]
        variable.block, variable.parents = block, [named[word.text] for word in block.parents]
        variable.rows = _rows(variable, block)
    for variable in variables:
        if not variable.block:
            message = f"`{variable.name.text}` has no `probability` block"
            raise _error(MISSING, message, variable.name.span)
    return variables


def _rows(variable: _Variable, block: _Block) -> _Rows:
    given: _Rows = {}
    for entry in block.entries:
        for case, row in _entry_rows(variable, entry):
            if case in given:
                raise _error(REPEATED, f"{_row_name(variable, case)} is given twice", entry.span)
            if min(row) < 0 or abs(sum(row) - 1) > _SUM_TOLERANCE:
                fault = (
                    "has a negative number" if min(row) < 0 else f"sums to {sum(row):.6g}, not 1"
                )
                layout = "a `table` gives the first label's probability in every row, then the next"
                hint = layout if entry.kind == "table" and variable.parents else None
                message = f"{_row_name(variable, case)} {fault}"
                raise _error(NOT_PROBABILITIES, message, entry.span, hint)
            given[case] = row
    gap = next((case for case in _cases(variable) if case not in given), None)
    if gap is None:
        given.pop(None, None)
    elif None in given:
        given[None] = given.pop(None)  # It must be the last arm.
    else:
        raise _error(MISSING, f"{_row_name(variable, gap)} is missing", block.child.span)
    return given


def _cases(variable: _Variable) -> Iterator[tuple[str, ...]]:
    return product(*(parent.labels for parent in variable.parents))


def _entry_rows(
    variable: _Variable, entry: _Entry
) -> Iterable[tuple[tuple[str, ...] | None, list[float]]]:
    parents, numbers, name = variable.parents, entry.numbers, variable.name.text
    rows = math.prod(len(parent.labels) for parent in parents) if entry.kind == "table" else 1
    if rows > SOURCE_BYTES:
        raise _error(PAST_LIMIT, f"a `table` for `{name}` needs too many numbers", entry.span)
    if len(numbers) != (wanted := rows * len(variable.labels)):
        message = f"`{name}` needs {wanted:,} numbers here, not {len(numbers):,}"
        raise _error(WRONG_LENGTH, message, entry.span)
    if entry.kind == "table":
        return ((case, numbers[i::rows]) for i, case in enumerate(_cases(variable)))
    if entry.kind == "default":
        return [(None, numbers)]
    labels = _split(entry.labels, len(parents))
    if len(labels) != len(parents):
        message = f"this row needs a label for each parent: {len(parents)}, not {len(labels)}"
        raise _error(WRONG_LENGTH, message, entry.span)
    for label, parent in zip(labels, parents, strict=True):
        if label.text not in parent.labels:
            message = f"`{label.text}` is not a label of `{parent.name.text}`"
            hint = did_you_mean(label.text, parent.labels)
            raise _error(UNKNOWN_LABEL, message, label.span, hint)
    return [(tuple(label.text for label in labels), numbers)]


def _row_name(variable: _Variable, case: tuple[str, ...] | None) -> str:
    row = "`default`" if case is None else f"row ({', '.join(case)})" if case else "table"
    return f"the {row} of `{variable.name.text}`"


def _parents_first(variables: list[_Variable]) -> list[_Variable]:
    """In the file's order, as far as that is possible."""
    places = {variable: place for place, variable in enumerate(variables)}
    sorter = TopologicalSorter({variable: variable.parents for variable in variables})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(variable.name.text for variable in cycle)
        raise _error(CYCLE, f"the network has a cycle: {path}", cycle[0].block.child.span) from None
    ordered: list[_Variable] = []
    ready: list[int] = []
    while sorter.is_active():
        for variable in sorter.get_ready():
            heapq.heappush(ready, places[variable])
        ordered.append(variables[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def _lines(file_name: str, variables: list[_Variable]) -> Iterator[str]:
    names = _variable_names(variables)
    yield f"# A Bayesian network, imported from {printable(file_name)}."
    taken = dict.fromkeys([*names.values(), *prelude()[1].names], 1)
    declared: set[frozenset[str]] = set()
    for variable in variables:
        if (labels := frozenset(variable.labels)) not in declared:
            declared.add(labels)
            dimension = _claim(_dimension_name(names[variable], variable.labels), taken)
            yield f"dim {dimension} = [{', '.join(map(_quoted, variable.labels))}]"
    for variable in variables:
        yield ""
        if names[variable] != variable.name.text:
            yield f"# Named {_quoted(variable.name.text)} in the network."
        labels_shown = [_quoted(label) for label in variable.labels]
        if not variable.parents:
            (row,) = variable.rows.values()
            yield f"{names[variable]} ~ Categorical({_array(labels_shown, row)})"
            continue
        subject = _tuple([names[parent] for parent in variable.parents])
        yield f"{names[variable]} ~ Categorical(match {subject} {{"
        for case, row in variable.rows.items():
            pattern = "_" if case is None else _tuple(list(map(_quoted, case)))
            yield f"  {pattern} => {_array(labels_shown, row)}"
        yield "})"


def _variable_names(variables: list[_Variable]) -> dict[_Variable, str]:
    """A name that needs no change is never taken by one that does."""
    names = {variable: _usable(variable.name.text) for variable in variables}
    taken = {name: 1 for variable, name in names.items() if name == variable.name.text}
    return {v: name if name == v.name.text else _claim(name, taken) for v, name in names.items()}


def _usable(text: str) -> str:
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text).lstrip("_")
    name = unicodedata.normalize("NFC", name if name.isidentifier() else f"v{name}")
    return f"{name}_" if name in RESERVED or name == "Categorical" else name


def _dimension_name(variable: str, labels: Iterable[str]) -> str:
    """`YesNo` where the labels spell a short name, and otherwise after the first variable."""
    name = _camel_case(" ".join(labels))
    if not name[:1].isalpha() or len(name) > _LONGEST_DIMENSION_NAME:
        name = f"{_camel_case(variable)}Value"
    return _usable(name)


def _camel_case(text: str) -> str:
    words = (word.lower() if word.isupper() else word for word in re.findall(r"[^\W_]+", text))
    return "".join(word[0].upper() + word[1:] for word in words)


def _claim(stem: str, taken: dict[str, int]) -> str:
    """`taken` holds the last number that was tried after each name."""
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem.rstrip('_')}_{taken[stem]}"
    taken[name] = 1
    return name


def _quoted(text: str) -> str:
    """BIF has no way to put a quote in a name."""
    return '"' + text.replace("\\", "\\\\") + '"'


def _tuple(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"({', '.join(items)})"


def _array(labels: list[str], row: list[float]) -> str:
    return f"[{', '.join(f'{label}: {abs(p)!r}' for label, p in zip(labels, row, strict=True))}]"
