"""The course of warm-up: growing windows, each ending in a new metric, until that settles.

A closing window then tunes the step size alone.

With sweeps, a transition has only to cross the distribution given the state, which may be far
narrower than the draws. So the metric is fitted to how position and gradient change within single
transitions, where the state is fixed.
"""

import math

from ppl.runtime.chain import (
    DENSE,
    HALTED,
    HMC,
    LANDMARKS,
    MALA,
    MAX_DEPTH,
    METROPOLIS,
    POINTS,
    SAMPLING,
    STOP,
    WARMUP_LIMIT,
)
from ppl.runtime.hamiltonian import evaluate, position_of
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.metric_fit import can_fit_dense, dense_is_cheap, fit_metric
from ppl.runtime.rotation import choose_rotation
from ppl.runtime.step_size import restart_step_size, tune_step_size
from ppl.runtime.sweeps import FEWEST_SWEEPS, close_readings, read_level
from ppl.runtime.vectors import add_multiple, scale

_MAX_AGE = 700
_DEAR_NANOSECONDS, _DEAR_AGE = 2e7, 100.0
_MANY_SCALES, _SMALL_CHANGE = 1000, 0.2
_FEWEST_TO_JUDGE = 20
# Up to this level a random walk has no metric yet, and moves one coordinate at a time.
_EXPLORING_LEVELS = 4


@kernel
def exploring(chain: State) -> bool:
    return bool(
        chain.method == METROPOLIS and chain.level < _EXPLORING_LEVELS and not chain.closing
    )


@kernel
def _depth_to_allow(chain: State) -> int:
    """Among thousands of coordinates the slow ones now and then hide the turn of all the rest, and
    the trajectory goes round and round. So it may be only twice as long as the window's usual one.
    """
    if chain.dimension < _MANY_SCALES or chain.window_done < _FEWEST_TO_JUDGE:
        return MAX_DEPTH
    usual = int(chain.window_doublings / chain.window_done + 0.5)
    return usual + 1 if usual < chain.max_depth else MAX_DEPTH


@kernel
def open_window(chain: State, settled: bool) -> None:
    length = int(4.0 * 1.5 ** float(chain.level) + 0.5)
    # A step that must seldom fail takes longer to measure.
    closing_length = min(max(chain.age // 3, int(7.0 / (1.0 - chain.target_accept))), 200)
    if chain.fixed_warmup >= 0:
        closing_length = chain.fixed_warmup - chain.iterations
        left = closing_length - min(max(chain.fixed_warmup // 4, 10), 200)
        settled = left <= 0
        length = length if 2 * length <= left else left
    chain.closing, chain.rotation_steps = settled, 0
    chain.window_length = closing_length if settled else length
    # Gradients teach the metric its shape long before trajectories cross the posterior.
    depth = MAX_DEPTH if settled else 3 + (3 * chain.level + 2) // 4
    chain.max_depth = min(depth, _depth_to_allow(chain))
    chain.window_done, chain.window_steps, chain.window_log_density = 0, 0.0, 0.0
    chain.window_doublings = 0.0
    restart_step_size(chain)
    if chain.halt_age and (chain.age >= chain.halt_age or chain.closing):
        chain.phase = HALTED
    elif chain.window_length == 0:
        chain.phase = SAMPLING


@kernel
def _leave_landmark(chain: State, mean_log_density: float) -> None:
    """Notes where the chain is, and the log mass of a Gaussian like this neighbourhood."""
    mass = mean_log_density
    for i in range(chain.dimension):
        mass += math.log(chain.scales[i])
    for k in range(chain.rank):
        mass += math.log1p(chain.stretches[k])
    place = chain.landmark_count % LANDMARKS
    position = position_of(chain, chain.current)
    scale(advance(chain.landmarks, place * chain.width), 1.0, position, chain.width)
    chain.landmark_masses[place] = mass
    chain.landmark_count += 1


@kernel
def _has_settled(chain: State, effort: float) -> bool:
    if chain.iterations >= WARMUP_LIMIT:
        return True
    if chain.age < chain.minimum_age or chain.halt_age:
        return False
    if chain.metric == DENSE and chain.rank < chain.dimension > 1:
        return False
    if chain.sweep_function and (chain.age < FEWEST_SWEEPS or chain.drifting):
        return False
    if chain.age >= _MAX_AGE:
        return True
    if effort > 0.8 and dense_is_cheap(chain) and not can_fit_dense(chain):
        return False
    change = squares = 0.0
    for i in range(chain.dimension):
        own = abs(math.log(chain.scales[i] / chain.old_scales[i]))
        change, squares = max(change, own), squares + own * own
    # Among thousands of scales, a few long tails will always have moved by chance.
    if chain.dimension >= _MANY_SCALES and squares < _SMALL_CHANGE**2 * chain.dimension:
        change *= 0.7
    # The more a draw costs, the more a better metric can save.
    enough = 70.0 * effort
    # A dear run takes only a few hundred draws, which cannot repay a long warm-up.
    if chain.gradient_cost * chain.window_steps > _DEAR_NANOSECONDS * chain.window_length:
        enough = min(enough, _DEAR_AGE)
    if chain.method in (MALA, METROPOLIS):
        enough = 450.0
    return bool(chain.age >= enough and change < 0.3 + 0.08 * math.log(chain.dimension))


@kernel
def _close_window(chain: State) -> None:
    length, dimension = chain.window_length, chain.dimension
    mean_log_density, steps = chain.window_log_density / length, chain.window_steps / length
    chain.travelling = mean_log_density > chain.best_log_density + 2.0 + math.sqrt(dimension)
    chain.best_log_density = max(chain.best_log_density, mean_log_density)
    close_readings(chain)
    if chain.travelling:
        chain.travels += 1
        chain.age = min(chain.age, 30)
        chain.recent = min(length, chain.capacity)
    else:
        chain.age += length
        chain.recent = min(chain.recent, (5 * length + 1) // 3)

    ideal_steps = 3.5 * dimension**0.25 * math.sqrt(0.2 / (1.0 - chain.target_accept))
    effort = 2.0 if chain.method in (MALA, METROPOLIS) else steps / ideal_steps
    if chain.method == HMC:
        chain.duration = 0.35 * steps * chain.step_size
    scale(chain.old_scales, 1.0, chain.scales, chain.width)
    if not exploring(chain):
        fit_metric(chain)
        # A point means nothing without the state that went with it.
        if chain.age > length and not (chain.travelling or chain.sweep_function):
            _leave_landmark(chain, mean_log_density)
    # Short windows let the metric keep up with a travelling chain; a long road needs longer ones.
    if not chain.travelling or (chain.travels % 4 == 0 and chain.level < 7):
        chain.level += 1
    open_window(chain, _has_settled(chain, effort))


@kernel
def note_departure(chain: State) -> None:
    """With sweeps, before each transition."""
    width, position = chain.width, position_of(chain, chain.current)
    row = chain.iterations % chain.capacity * width
    scale(advance(chain.fit_positions, row), 1.0, position, width)
    scale(advance(chain.fit_gradients, row), 1.0, advance(position, width), width)


@kernel
def _note_change(out: Pointer, before: Pointer, after: Pointer, width: int) -> None:
    """Scaled so that, between independent draws, it varies as much as they do."""
    scale(out, -math.sqrt(0.5), before, width)
    add_multiple(out, math.sqrt(0.5), after, width)


@kernel
def _note_changes(chain: State, row: int, positions: Pointer, gradients: Pointer) -> None:
    """From this position and gradient to the past ones at `row`."""
    width = chain.width
    _note_change(
        advance(chain.fit_positions, row), positions, advance(chain.past_positions, row), width
    )
    _note_change(
        advance(chain.fit_gradients, row), gradients, advance(chain.past_gradients, row), width
    )


@kernel
def learn(chain: State) -> None:
    """From the transition just made."""
    width, position = chain.width, position_of(chain, chain.current)
    row = chain.iterations % chain.capacity * width
    scale(advance(chain.past_positions, row), 1.0, position, width)
    scale(advance(chain.past_gradients, row), 1.0, advance(position, width), width)
    if chain.sweep_function:
        _note_changes(
            chain, row, advance(chain.fit_positions, row), advance(chain.fit_gradients, row)
        )
    chain.iterations += 1
    chain.recent = min(chain.recent + 1, chain.capacity)
    chain.window_done += 1
    chain.window_steps += chain.steps
    chain.window_doublings += math.log2(chain.steps + 1.0)
    chain.window_log_density += chain.log_densities[chain.current]
    read_level(chain, chain.log_densities[chain.current])
    if not exploring(chain):
        tune_step_size(chain)
    if chain.window_done == chain.window_length:
        if chain.closing:
            chain.phase, chain.max_depth = SAMPLING, _depth_to_allow(chain)
            choose_rotation(chain)
        else:
            _close_window(chain)


@kernel
def relearn(chain: State) -> None:
    """The driver has put the current point and the recent draws into new coordinates."""
    width, point = chain.width, (chain.current + 1) % POINTS
    position = position_of(chain, point)
    for back in range(chain.recent):
        row = (chain.iterations - 1 - back) % chain.capacity * width
        scale(position, 1.0, advance(chain.past_positions, row), width)
        if signal(chain) == STOP or not math.isfinite(evaluate(chain, point)):
            chain.recent = back
            break
        scale(advance(chain.past_gradients, row), 1.0, advance(position, width), width)
        if chain.sweep_function and back:
            # All these gradients are at the present state, so their differences can stand in.
            later = (chain.iterations - back) % chain.capacity * width
            _note_changes(chain, later, position, advance(position, width))
    if chain.sweep_function:
        chain.recent = max(chain.recent - 1, 0)
    fit_metric(chain)
    # The density has another level here, which is no sign of travel.
    chain.best_log_density = math.inf
