"""The state beside the coordinates: its updates, and whether it has settled."""

import math

from ppl.runtime.chain import DIVERGED, SAMPLING, WARMUP_LIMIT
from ppl.runtime.chain_random import random_key
from ppl.runtime.hamiltonian import evaluate, position_of, usable, whiten_gradient
from ppl.runtime.interop import State, call_model
from ppl.runtime.jit import kernel
from ppl.runtime.vectors import exchange, scale

FEWEST_SWEEPS = 200
# Without coordinates, warm-up reads the density about this often in each window.
_READINGS = 32


@kernel
def update_state(chain: State, function: int, warming: bool) -> None:
    """Leaves the old state in `spare_state`."""
    scale(chain.sweep_input, 1.0, position_of(chain, chain.current), chain.width)
    chain.sweep_input[chain.dimension] = random_key(chain)
    chain.sweep_input[chain.dimension + 1] = 1.0 if warming else 0.0
    call_model(function, chain.sweep_workspace, chain.sweep_input, chain.spare_state)
    exchange(chain.state, chain.spare_state, chain.state_size)


@kernel
def sweep(chain: State, warming: bool) -> None:
    """Also brings the current point up to date, if a transition will start from it."""
    update_state(chain, chain.sweep_function, warming)
    if chain.dimension == 0:
        return
    if not usable(chain):
        # No trajectory could leave this point, so the arithmetic's failure counts as a divergence.
        exchange(chain.state, chain.spare_state, chain.state_size)
        evaluate(chain, chain.current)
        chain.ending = DIVERGED
    whiten_gradient(chain, chain.current)


@kernel
def read_level(chain: State, log_density: float) -> None:
    chain.readings += 1
    gap = log_density - chain.reading_mean
    chain.reading_mean += gap / chain.readings
    chain.reading_squares += gap * (log_density - chain.reading_mean)


@kernel
def close_readings(chain: State) -> None:
    """Notes whether the log density has moved since the last window, by its spread in this one.

    A steady climb moves it by three standard deviations. A state that mixes slowly fails the test
    too, until the windows are several times as long as its memory.
    """
    deviation = math.sqrt(chain.reading_squares / chain.readings)
    chain.drifting = abs(chain.reading_mean - chain.last_reading_mean) > 0.5 * deviation + 0.1
    chain.last_reading_mean = chain.reading_mean
    chain.readings, chain.reading_mean, chain.reading_squares = 0, 0.0, 0.0


@kernel
def open_sweep_window(chain: State) -> None:
    """The warm-up of a chain without coordinates."""
    chain.window_done, chain.window_length = 0, 50 + chain.iterations // 2
    if chain.fixed_warmup >= 0:
        chain.window_length = chain.fixed_warmup - chain.iterations
    elif chain.iterations >= FEWEST_SWEEPS and not chain.drifting:
        chain.window_length = 0
    else:
        chain.window_length = min(chain.window_length, WARMUP_LIMIT - chain.iterations)
    if chain.window_length == 0:
        chain.phase = SAMPLING


@kernel
def learn_from_sweep(chain: State) -> None:
    chain.iterations += 1
    chain.window_done += 1
    if chain.window_done % max(chain.window_length // _READINGS, 1) == 0:
        read_level(chain, evaluate(chain, chain.current))
    if chain.window_done == chain.window_length:
        close_readings(chain)
        open_sweep_window(chain)
