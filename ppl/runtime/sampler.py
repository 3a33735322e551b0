"""The sampler library: takes a chain from its start, through warm-up, to its draws."""

import math

from ppl.runtime.chain import (
    ACCEPTANCE,
    ADAPTING,
    DEPTH,
    DIVERGED,
    ENDING,
    ENERGY,
    FAILED,
    LOG_DENSITY,
    METROPOLIS,
    MOVED,
    POINTS,
    REOPENED,
    REPORT_COLUMNS,
    RUN,
    SAMPLING,
    STARTING,
    STEP_SIZE,
    STEPS,
    STOP,
)
from ppl.runtime.chain_random import build_ziggurat, fill_normal, keyed_uniform
from ppl.runtime.hamiltonian import evaluate, position_of, usable
from ppl.runtime.interop import State, chain_at, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.sweeps import learn_from_sweep, open_sweep_window, sweep, update_state
from ppl.runtime.transitions import explore_coordinates, transition
from ppl.runtime.vectors import scale
from ppl.runtime.warmup import exploring, learn, note_departure, open_window, relearn

# Starts are tried in this order: in (-2, 2), ever closer to zero, at zero, ever further out.
_USUAL, _CLOSER, _ATTEMPTS = 50, 70, 330
_SWEEPS_TO_START = 4
# No normal density falls more than 9 times as far in the outer half of a line as in either inner
# quarter. A fall of less than `_HIGH_CLIFF` in the log density is soon climbed in any case.
_STEEP_CLIFF, _HIGH_CLIFF = 10.0, 1000.0


@kernel
def _propose_start(chain: State, attempt: int) -> None:
    radius = 2.0
    if attempt > _CLOSER:
        radius *= math.exp(0.08 * (attempt - _CLOSER))
    elif attempt >= _USUAL:
        radius *= math.exp(0.25 * (_USUAL - attempt)) if attempt < _CLOSER else 0.0
    position = position_of(chain, chain.current)
    for i in range(chain.dimension):
        x = keyed_uniform(chain.start_seed + attempt * chain.dimension + i)
        # Chance alone would never put many coordinates on the same side of a wall.
        if attempt >= _USUAL and attempt % 4 < 2:
            x = (0.5 + 0.5 * abs(x)) * (1.0 if attempt % 4 else -1.0)
        position[i] = radius * chain.start_sign * x


@kernel
def _try_start(chain: State, attempt: int) -> bool:
    _propose_start(chain, attempt)
    if not chain.sweep_function:
        return usable(chain)
    update_state(chain, chain.start_function, True)
    for _ in range(_SWEEPS_TO_START):
        if usable(chain):
            return True
        if chain.log_densities[chain.current] != -math.inf or signal(chain) == STOP:
            return False
        update_state(chain, chain.sweep_function, True)
    return usable(chain)


@kernel
def _density_nearer(chain: State, share: float) -> float:
    point = (chain.current + 1) % POINTS
    scale(position_of(chain, point), share, position_of(chain, chain.current), chain.width)
    return evaluate(chain, point)


@kernel
def _leave_cliff(chain: State) -> None:
    """Halves a start at which the density falls off far faster than a normal one would.

    A large scale times a large deviation, inside an exponential, gives values in the thousands. The
    density there is all creases, and a chain may need 100,000 steps to come back.
    """
    position, centre = position_of(chain, chain.current), _density_nearer(chain, 0.0)
    for _ in range(3):
        half, quarter = _density_nearer(chain, 0.5), _density_nearer(chain, 0.25)
        fall = half - chain.log_densities[chain.current]
        inner = max(abs(quarter - half), abs(centre - quarter))
        if not (fall > _HIGH_CLIFF and fall > _STEEP_CLIFF * inner):
            return
        scale(position, 0.5, position, chain.width)
        if not usable(chain):
            scale(position, 2.0, position, chain.width)
            evaluate(chain, chain.current)
            return


@kernel
def _start(chain: State) -> bool:
    """It ends on the first coordinates again, so that a failure leaves those to be explained."""
    for attempt in range(_ATTEMPTS + 1):
        if _try_start(chain, attempt % _ATTEMPTS):
            if chain.dimension and signal(chain) != STOP:
                _leave_cliff(chain)
            return True
        if signal(chain) == STOP:
            break
    return False


@kernel
def _guess_scales(chain: State) -> None:
    gradient = advance(position_of(chain, chain.current), chain.width)
    for i in range(chain.dimension):
        informative = chain.method != METROPOLIS and 1e-100 < abs(gradient[i]) < 1e100
        chain.scales[i] = 1.0 / math.sqrt(abs(gradient[i])) if informative else 1.0


@kernel
def _enter_warmup(chain: State) -> None:
    if chain.phase == STARTING:
        build_ziggurat(chain.ziggurat)
    if not ((chain.phase != STARTING and usable(chain)) or _start(chain)):
        chain.phase = FAILED
        return
    if chain.iterations == 0:
        _guess_scales(chain)
    elif chain.phase == MOVED:
        relearn(chain)
    chain.phase = ADAPTING
    if chain.dimension:
        open_window(chain, False)
    else:
        open_sweep_window(chain)


@kernel
def _keep(chain: State) -> None:
    """One iteration in `thinning` is a draw, and it answers for the divergences of the others."""
    chain.since_draw += 1
    chain.diverged_since_draw |= chain.ending == DIVERGED
    if chain.since_draw < chain.thinning:
        return
    if chain.diverged_since_draw:
        chain.ending = DIVERGED
    chain.since_draw = chain.diverged_since_draw = 0
    if chain.dimension == 0:
        evaluate(chain, chain.current)
    position = position_of(chain, chain.current)
    out = advance(chain.positions, chain.drawn * (chain.dimension + chain.recorded))
    for i in range(chain.dimension):
        out[i] = position[i]
    for i in range(chain.recorded):
        out[chain.dimension + i] = chain.state[i]
    report = advance(chain.reports, chain.drawn * REPORT_COLUMNS)
    report[LOG_DENSITY] = chain.log_densities[chain.current]
    report[ENERGY], report[ENDING], report[STEPS] = chain.energy, chain.ending, chain.steps
    report[DEPTH], report[STEP_SIZE] = chain.depth, chain.step_size
    report[ACCEPTANCE] = chain.acceptance
    chain.divergences += chain.ending == DIVERGED
    chain.drawn += 1


@kernel
def _has_work(chain: State) -> bool:
    if chain.phase == SAMPLING:
        return bool(chain.drawn < chain.wanted and chain.divergences <= chain.divergence_limit)
    return bool(chain.phase == ADAPTING)


@kernel
def _move_coordinates(chain: State, warming: bool) -> None:
    if warming and chain.sweep_function:
        note_departure(chain)
    if exploring(chain):
        explore_coordinates(chain)
    else:
        transition(chain)
    if warming and signal(chain) != STOP:
        learn(chain)


@kernel
def run(address: int) -> int:
    """Goes on until there is a signal, or no work left. Gives 1 if there is work left."""
    chain = chain_at(address)
    if chain.phase in (STARTING, MOVED, REOPENED):
        _enter_warmup(chain)
    while _has_work(chain):
        if signal(chain) != RUN:
            return 1
        warming = chain.phase != SAMPLING
        if chain.dimension:
            _move_coordinates(chain, warming)
        if signal(chain) == STOP:
            return 1
        if chain.sweep_function:
            sweep(chain, warming)
        if not warming:
            _keep(chain)
        elif chain.dimension == 0:
            learn_from_sweep(chain)
    return 0


@kernel
def normals(address: int, out: Pointer, count: int) -> None:
    """The generator on its own, so that it can be tested."""
    chain = chain_at(address)
    build_ziggurat(chain.ziggurat)
    fill_normal(chain, out, count)


EXPORTS = {"run": (run, "i8(i8)"), "normals": (normals, "void(i8,f8*,i8)")}
