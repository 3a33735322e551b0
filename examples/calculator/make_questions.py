"""Writes questions for the calculator: python make_questions.py FOLDER

train.csv and test.csv share no program with two operators, and no question at all. answers.csv has
the questions of train.csv without their programs.
"""

import csv
import itertools
import operator
import random
import sys
from pathlib import Path

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "avg": lambda a, b: (a + b) / 2,
}
OPENINGS = ["what is", "how much is", "compute", "tell me"]
NOUNS = {"+": "sum", "-": "difference", "*": "product", "avg": "average"}
INFIXES = {"+": "plus", "-": "minus", "*": "times"}
TEST_SHARE = 0.1


def tokens(tree):
    return [str(tree)] if isinstance(tree, int) else [tree[0], *tokens(tree[1]), *tokens(tree[2])]


def value(tree):
    return tree if isinstance(tree, int) else OPERATIONS[tree[0]](value(tree[1]), value(tree[2]))


def wordings(tree):
    """Only plain numbers stand on either side of an infix, so no wording has two meanings."""
    if isinstance(tree, int):
        return [NUMBERS[tree]]
    sign, left, right = tree
    pairs = list(itertools.product(wordings(left), wordings(right)))
    found = [f"the {NOUNS[sign]} of {a} and {b}" for a, b in pairs]
    if sign in INFIXES and isinstance(left, int) and isinstance(right, int):
        found += [f"{a} {INFIXES[sign]} {b}" for a, b in pairs]
    return found


def questions(trees):
    return [
        (f"{opening} {wording}", " ".join(tokens(tree)), value(tree))
        for tree in trees
        for wording in wordings(tree)
        for opening in OPENINGS
    ]


def main(folder, count=10_000):
    chance, digits = random.Random(1), range(10)
    simple = list(itertools.product(OPERATIONS, digits, digits))
    nested = [
        tree
        for sign, inner, digit in itertools.product(OPERATIONS, simple, digits)
        for tree in ((sign, inner, digit), (sign, digit, inner))
    ]
    short = questions([*digits, *simple])
    chance.shuffle(short)
    chance.shuffle(nested)
    tables = {}
    for name, part in (("test", slice(0, 1)), ("train", slice(1, 10))):
        own_short = [row for k, row in enumerate(short) if k % 10 in range(10)[part]]
        own_trees = [tree for k, tree in enumerate(nested) if k % 10 in range(10)[part]]
        size = count if name == "train" else round(count * TEST_SHARE)
        rows = own_short[: size // 4]
        rows += [chance.choice(questions([tree])) for tree in own_trees[: size - len(rows)]]
        chance.shuffle(rows)
        tables[name] = rows
    tables["answers"] = [(text, "", answer) for text, _, answer in tables["train"]]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (Path(folder) / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "program", "answer"), *rows])


if __name__ == "__main__":
    main(sys.argv[1])
