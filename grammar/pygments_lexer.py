"""Highlighting for Pygments, and so for Sphinx, MkDocs and Jupyter's exports."""

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from ppl.syntax.tokens import NUMBER_PATTERN, RESERVED

_NAME = r"[^\W\d][\w\u0300-\u036f]*"
_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_TYPES = (
    "real", "int", "bool", "date", "key", "list", "positive", "nonnegative", "unit", "count",
    "interval", "integers", "above", "ordered", "simplex", "zero_sum", "correlation", "covariance",
    "distribution", "dimension", "function",
)  # fmt: skip
_SORTER = bygroups(Whitespace, Keyword, Whitespace, Name.Attribute)


class PplLexer(RegexLexer):  # type: ignore[misc]
    name = "pplc model"
    aliases: ClassVar = ["ppl", "pplc"]
    filenames: ClassVar = ["*.ppl"]

    tokens: ClassVar = {
        "root": [
            (r"#.*", Comment.Single),
            (_STRING, String.Double),
            (NUMBER_PATTERN, Number),
            (r"\.\.|=>|[=!<>]=|[-+*/%@^<>=~]", Operator),
            (rf"(\.)( *)({_NAME})", bygroups(Punctuation, Whitespace, Name.Attribute)),
            (rf"{_NAME}(?= *:)", Name.Attribute),
            (rf"(?<=\}})( *)(by)( +)({_NAME})(?= +order\b)", _SORTER, "order"),
            (rf"(?<=\}})( *)(by|order)( +)({_NAME})", _SORTER),
            (r"(?<=\))( *)(on)\b", bygroups(Whitespace, Keyword)),
            (r'from(?= *")', Keyword),
            (
                rf"(import)\b( *)(?:({_STRING})|({_NAME}))( *)(as)\b",
                bygroups(Keyword, Whitespace, String.Double, Name.Namespace, Whitespace, Keyword),
            ),
            (rf"(decide)( +)({_NAME})", bygroups(Keyword, Whitespace, Name), "decision"),
            (words(_TYPES, prefix=r"(?:(?<=:)|(?<=: )|(?<=\bon ))", suffix=r"\b"), Keyword.Type),
            (r"(?:true|false)\b", Keyword.Constant),
            (words(sorted(RESERVED), suffix=r"\b"), Keyword),
            (r"[A-Z]\w*(?= *\()", Name.Class),
            (rf"{_NAME}(?= *\()", Name.Function),
            (_NAME, Name),
            (r"[.,:;()\[\]{}]", Punctuation),
            (r"\s+", Whitespace),
        ],
        "order": [(rf"( +)(order)( *)({_NAME})?", _SORTER, "#pop")],
        "decision": [(r"(given)\b|(?=[;\n])", bygroups(Keyword), "#pop"), include("root")],
    }
