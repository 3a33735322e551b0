"""The PyTorch side of training.py: python training_torch.py MODEL DATA BATCH EPOCHS

For each way of training, it prints the seconds of the fastest epoch and the last one's mean log
probability. Reals have PyTorch's usual 32 bits, where pplc's have 64. Batches are put together
before the clock starts.
"""

import csv
import itertools
import json
import os
import random
import sys
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_sequence, pad_sequence

RATE = 0.01
TOKENS = [*"0123456789", "+", "-", "*", "avg"]
DIGITS, PADDING = 10, -100
NO_OPERATOR = torch.tensor([0.0] * DIGITS + [-torch.inf] * 4)
# Row by row it is so slow that an epoch is judged by its first batches.
BATCHES_ROW_BY_ROW = 20


def numbered(texts):
    words = {}
    return [torch.tensor([words.setdefault(w, len(words)) for w in t.split()]) for t in texts], len(
        words
    )


def bags(rows):
    starts = [0, *itertools.accumulate(len(words) for words, _ in rows)][:-1]
    return torch.cat([words for words, _ in rows]), torch.tensor(starts)


def room(words):
    return min((len(words) + 1) // 5, 2)


class Sentiment(nn.Module):
    def __init__(self, vocabulary, sparse):
        super().__init__()
        self.vectors = nn.EmbeddingBag(vocabulary, 32, mode="mean", sparse=sparse)
        self.dense = nn.Linear(32, 5)
        nn.init.zeros_(self.vectors.weight)
        nn.init.normal_(self.dense.weight, std=0.1)

    @staticmethod
    def batch(rows):
        scales = torch.tensor([[len(words) ** 0.5 / 20] for words, _ in rows])
        return bags(rows), scales, torch.tensor([label for _, label in rows])

    def forward(self, bag, scales, labels):
        return cross_entropy(self.dense(self.vectors(*bag) * scales), labels)


class Calculator(nn.Module):
    """With the programs fed in, a batch runs through PyTorch's own LSTM with no recursion."""

    def __init__(self, vocabulary):
        super().__init__()
        self.words, self.tokens = nn.Embedding(vocabulary, 16), nn.Embedding(len(TOKENS) + 1, 16)
        self.reader, self.writer = nn.LSTM(16, 32), nn.LSTM(16, 32)
        self.scores = nn.Linear(32, len(TOKENS), bias=False)
        self.hints = nn.EmbeddingBag(vocabulary, len(TOKENS), mode="sum")
        nn.init.zeros_(self.hints.weight)

    @staticmethod
    def batch(rows):
        targets = pad_sequence([program for _, program in rows], padding_value=PADDING)
        inputs = torch.cat([torch.full_like(targets[:1], len(TOKENS)), targets[:-1].clamp(min=0)])
        is_operator = (targets >= DIGITS).long()
        is_full = is_operator.cumsum(0) - is_operator >= torch.tensor([room(w) for w, _ in rows])
        mask = torch.where(is_full[..., None], NO_OPERATOR, 0.0)
        return Calculator.questions(rows), bags(rows), inputs, mask, targets

    @staticmethod
    def questions(rows):
        return pack_sequence([words for words, _ in rows], enforce_sorted=False)

    def read(self, words):
        return self.reader(words._replace(data=self.words(words.data)))[1]

    def forward(self, words, bag, inputs, mask, targets):
        mask = mask + 10 * self.hints(*bag)
        logits = self.scores(self.writer(self.tokens(inputs), self.read(words))[0]) + mask
        total = cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")
        return total / targets.shape[1]


class PaddedCalculator(Calculator):
    """The reader also reads padding. That is not quite the model, but it gets a fused kernel."""

    @staticmethod
    def batch(rows):
        words = pad_sequence([words + 1 for words, _ in rows], padding_side="left")
        return words, *Calculator.batch(rows)[1:]

    def read(self, words):
        return self.reader(self.words(words))[1]


class RecursiveCalculator(Calculator):
    """The generator as the model writes it, one question at a time."""

    @staticmethod
    def batch(rows):
        return (rows,)

    def expression(self, state, before, hint, free, known):
        output, state = self.writer(self.tokens(before).view(1, -1), state)
        token = next(known)
        loss = cross_entropy(self.scores(output[0]) + hint + (0 if free else NO_OPERATOR), token)
        if token < DIGITS:
            return loss, state, token, free
        left, state, last, free = self.expression(state, token, hint, free - 1, known)
        right, state, last, free = self.expression(state, last, hint, free, known)
        return loss + left + right, state, last, free

    def question(self, words, program):
        state, hint = self.reader(self.words(words))[1], 10 * self.hints(words[None])[0]
        return self.expression(state, torch.tensor(len(TOKENS)), hint, room(words), iter(program))[
            0
        ]

    def forward(self, rows):
        return sum(itertools.starmap(self.question, rows)) / len(rows)


def timed(model, rows, size, epochs, most_batches=None):
    sparse = [m.weight for m in model.modules() if getattr(m, "sparse", False)]
    dense = [p for p in model.parameters() if all(p is not other for other in sparse)]
    optimisers = [torch.optim.Adam(dense, RATE, fused=True)]
    optimisers += [torch.optim.SparseAdam(sparse, RATE)] if sparse else []
    seconds = []
    for _ in range(1 if most_batches else epochs):
        random.shuffle(rows)
        starts = range(0, len(rows), size)
        batches = [model.batch(rows[start : start + size]) for start in starts[:most_batches]]
        started, total = time.perf_counter(), 0.0
        for batch in batches:
            loss = model(*batch)
            loss.backward()
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
            total -= loss.item()
        seconds.append((time.perf_counter() - started) * len(starts) / len(batches))
    return min(seconds), total / len(batches)


def main(name, path, size, epochs):
    with open(path, newline="", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    words, vocabulary = numbered(
        row["sentence" if name == "sentiment" else "text"] for row in table
    )
    if name == "sentiment":
        targets = [int(row["label"]) for row in table]
        ways = {
            "sparse": lambda: Sentiment(vocabulary, True),
            "dense": lambda: Sentiment(vocabulary, False),
        }
    else:
        targets = [torch.tensor([TOKENS.index(t) for t in row["program"].split()]) for row in table]
        ways = {
            "packed batches": lambda: Calculator(vocabulary),
            "padded batches": lambda: PaddedCalculator(vocabulary + 1),
            "recursive": lambda: RecursiveCalculator(vocabulary),
        }
    rows, found = list(zip(words, targets, strict=True)), {}
    for threads, (way, make) in itertools.product({1, os.cpu_count()}, ways.items()):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        most = BATCHES_ROW_BY_ROW if way == "recursive" else None
        found[f"{way}, {threads} thread{'s' * (threads > 1)}"] = timed(
            make(), rows, size, epochs, most
        )
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
