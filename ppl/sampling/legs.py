"""A stretch of one chain, in a form that another process can run."""

import threading
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.native.library import load_library
from ppl.runtime.chain import REPORT_COLUMNS, RUN, YIELD
from ppl.sampling.chain_memory import ChainMemory
from ppl.sampling.settings import Settings
from ppl.sampling.target import Floats, Target

# What a worker's death can cost, and how long the caller may go without news.
_LONGEST_SECONDS = 10.0


class Leg(NamedTuple):
    """`rows` and `reports` begin at the first draw that the chain had not finished."""

    contents: list[NDArray[Any]]
    rows: Floats
    reports: Floats
    has_work_left: bool = True


def setting_out(target: Target, member: ChainMemory, rows: Floats, reports: Floats) -> Leg:
    contents = [array.copy() for array in chain(target.tuning(), member.contents())]
    return Leg(contents, rows[:1], reports[:1])


def advance(target: Target, settings: Settings, leg: Leg) -> Leg:
    """It leaves `leg` as it was, so running it again does no harm."""
    member = ChainMemory(target, settings, 0)
    _fill(chain(target.tuning(), member.contents()), leg)
    state, first = member.state, member.state.drawn
    room = max(state.wanted - first, 0)
    rows, reports = np.zeros((room, len(member.row))), np.zeros((room, REPORT_COLUMNS))
    for name, own, begun in (("positions", rows, leg.rows), ("reports", reports, leg.reports)):
        own[: len(begun)] = begun[:room]
        setattr(state, name, own.ctypes.data - first * 8 * own.shape[1])
    state.signal = RUN
    timer = threading.Timer(_LONGEST_SECONDS, setattr, (state, "signal", YIELD))
    timer.start()
    has_work_left = bool(load_library("sampler").function("run")(member.address))
    timer.cancel()
    end = state.drawn - first + 1
    return Leg([a.copy() for a in member.contents()], rows[:end], reports[:end], has_work_left)


def arrive(leg: Leg, member: ChainMemory, rows: Floats, reports: Floats) -> None:
    _fill(member.contents(), leg)
    rows[: len(leg.rows)], reports[: len(leg.reports)] = leg.rows, leg.reports


def _fill(arrays: Iterator[NDArray[Any]], leg: Leg) -> None:
    for array, sent in zip(arrays, leg.contents, strict=True):
        array[...] = sent
