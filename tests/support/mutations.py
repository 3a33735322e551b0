"""Seeded damage to texts and to data."""

import re

import numpy as np

_TOKEN = re.compile(r'"[^"\n]*"|\d+\.?\d*(?:e-?\d+)?|\w+|\s+|[=!<>]=|=>|\.\.|//|.', re.S)
NUMBERS = [
    *("0", "1", "2", "(-1)", "0.0", "0.5", "1e-320", "1e-200", "1e200", "1e308", "inf", "(-inf)"),
    *("800", "(-800)", "4294967296", "9223372036854775807", "(-9223372036854775807)", "(0 / 0)"),
]
_ODD_VALUES = ["[]", "[[]]", "(1, 2)", '""', '"a"', "true", "0..0", "[1, 2]", "Normal(0, 1)", "exp"]
_ODD_TEXT = [
    *"()[]{},;:.~=|_^%@#\\\"'\n\r\t\0\ufeff\u2028\u201c\u2212\u00b2\u0663\U0001f600",
    *("/*", "//", "1e999", "9" * 30, "nan", "..", "=>", "-"),
    *("if", "else", "for", "in", "where", "let", "fn", "return", "data", "dim", "dist", "import"),
    *("match", "observe", "factor", "check", "param", "decide", "utility", "given", "not"),
]
_OPERATORS = ["+", "-", "*", "/", "//", "%", "^", "@", "<", "==", "!=", ">=", ".."]
_REALS = [0.0, -0.0, -1.0, 5e-324, 1e-200, 1e200, -1e308, np.inf, -np.inf, np.nan]
_INTS = [0, -1, 7, 2**31, 2**53 + 1, 2**63 - 1, -(2**63) + 1]


def _is_name(token):
    return token[0].isalpha() and token not in _ODD_TEXT


def damaged(text, donor, rng):
    """Most changes swap like for like, so that many texts get past the parser."""
    tokens, foreign = _TOKEN.findall(text), _TOKEN.findall(donor)

    def swap(is_wanted, options):
        places = [k for k, token in enumerate(tokens) if is_wanted(token)]
        if places and options:
            tokens[rng.choice(places)] = rng.choice(options)

    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        at, start = rng.randrange(len(tokens) + 1), rng.randrange(len(foreign))
        match rng.randrange(12):
            case 0 | 1 | 2:
                swap(_is_name, list(filter(_is_name, tokens)))
            case 3:
                swap(_is_name, list(filter(_is_name, foreign)) + _ODD_VALUES)
            case 4 | 5:
                swap(lambda token: token[0].isdigit(), NUMBERS + _ODD_VALUES)
            case 6:
                swap(_OPERATORS.__contains__, _OPERATORS)
            case 7:
                tokens[at : at + rng.randrange(2)] = [rng.choice(_ODD_TEXT)]
            case 8:
                del tokens[at : at + rng.choice([1, 1, 3, 10, len(tokens)])]
            case 9:
                tokens[at:at] = foreign[start : start + rng.randint(1, 12)]
            case _:
                lines = "".join(tokens).split("\n")
                line = rng.choice(rng.choice([lines, donor.split("\n")]))
                at = rng.randrange(len(lines))
                lines[at : at + rng.randrange(2)] = [line] * rng.randrange(2)
                tokens = _TOKEN.findall("\n".join(lines))
    return "".join(tokens)


def with_extreme_number(text, rng):
    """One number outside the declarations becomes an extreme one."""
    found = [
        number
        for number in re.finditer(r"(?<![\w.])\d+(\.\d+)?(?![\w.])", text)
        if not text.startswith(("dim", "data", "fn"), text.rfind("\n", 0, number.start()) + 1)
    ]
    start, end = rng.choice(found).span()
    return text[:start] + rng.choice(NUMBERS) + text[end:]


def with_extreme_cells(tables, rng):
    """A few cells, or a whole column, become extreme numbers."""
    tables = {name: dict(table) for name, table in tables.items()}
    for _ in range(rng.randint(1, 3)):
        table = rng.choice(list(tables.values()))
        name = rng.choice(list(table))
        cells = np.array(table[name])
        if cells.size and cells.dtype.kind in "fi":
            at = slice(None) if rng.random() < 0.2 else rng.randrange(cells.size)
            cells[at] = rng.choice(_REALS if cells.dtype.kind == "f" else _INTS)
            table[name] = cells
    return tables


def extreme_point(size, rng):
    share = rng.choice([0.1, 0.5, 1])
    values = [*_REALS, 800.0, -800.0, 40.0, 1e19, -1e19]
    return np.array(
        [rng.choice(values) if rng.random() < share else rng.gauss(0, 1) for _ in range(size)]
    )
