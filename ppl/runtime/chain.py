"""The state of one Markov chain, as the driver and the kernels both see it. Loads no Numba."""

import ctypes
from typing import Any, NewType

# Vectors are padded with zeros to whole blocks of this many doubles, which is one cache line.
BLOCK = 8
MAX_DEPTH = 10
# A trajectory holds its two ends, its choice so far, a new candidate and the point being made.
# One more, at the number `POINTS`, is for trying the way back.
POINTS = 5

NUTS, HMC, MALA, METROPOLIS = range(4)
AUTO, DIAGONAL, LOW_RANK, DENSE = range(4)
# `HALTED` waits for new coordinates and `MOVED` has them. `REOPENED` goes back to warm-up.
STARTING, ADAPTING, HALTED, MOVED, REOPENED, SAMPLING, FAILED = range(7)
# `YIELD` returns after the transition, and `STOP` abandons it.
RUN, YIELD, STOP = range(3)
COMPLETE, DIVERGED, HIT_WALL, TOO_DEEP = range(4)
LOG_DENSITY, ENERGY, ENDING, STEPS, DEPTH, STEP_SIZE, ACCEPTANCE, REPORT_COLUMNS = range(8)
LANDMARKS = 8
# In iterations. Adaptation opens no window after it but the closing one.
WARMUP_LIMIT = 3000

# The address of an array of doubles. Kernels see it as a pointer.
Doubles = NewType("Doubles", int)


class Chain(ctypes.Structure):
    """A C structure with these fields, in this order."""

    # The job.
    model: int
    workspace: Doubles
    dimension: int
    width: int  # the dimension, padded
    gradient_cost: float  # in nanoseconds, and zero if unknown
    method: int
    metric: int
    proposals: int  # to one draw, for the methods that take a single step
    target_accept: float
    fixed_warmup: int  # negative when the chain decides
    minimum_age: int
    halt_age: int  # zero for never
    wanted: int
    divergence_limit: int
    signal: int
    phase: int

    # The state that sweeps update. Without one, `sweep_function` is zero.
    start_function: int
    sweep_function: int
    sweep_workspace: Doubles
    sweep_input: Doubles
    state_size: int
    recorded: int
    state: Doubles
    spare_state: Doubles

    # The generator.
    random_0: int
    random_1: int
    random_2: int
    random_3: int
    start_seed: int
    start_sign: float
    ziggurat: Doubles

    # Points are rows of position, gradient and whitened gradient.
    current: int
    points: Doubles
    log_densities: Doubles
    momenta: Doubles
    momentum_sums: Doubles
    trial_momentum: Doubles
    spare: Doubles

    # A whitened step p moves the position by scales * (I + directions' stretches directions) p.
    scales: Doubles
    rank: int
    max_rank: int
    directions: Doubles
    stretches: Doubles
    loadings: Doubles
    use_matrix: int
    matrix: Doubles  # the bracket multiplied out, when that is cheaper
    step_size: float
    max_depth: int
    duration: float  # of a trajectory of plain HMC

    # Zero unless the posterior is nearly normal. Its centre is a whitened step from the origin.
    rotation_steps: int
    origin: Doubles
    centre: Doubles

    # The last transition.
    energy: float
    ending: int
    steps: int
    depth: int
    acceptance: float
    balance: float  # like `acceptance`, but a gain in energy counts like a loss

    # Warm-up. `age` counts its iterations, less those spent travelling to the posterior.
    iterations: int
    age: int
    gradients: int
    level: int
    travels: int
    travelling: int
    closing: int
    window_length: int
    window_done: int
    window_steps: float
    window_doublings: float
    window_log_density: float
    best_log_density: float
    reversals: int
    last_error: float
    capacity: int  # of the ring of past draws
    recent: int  # how many of them describe the posterior
    past_positions: Doubles
    past_gradients: Doubles
    # What the metric is fitted to: the two rings above or, with sweeps, rings of their changes.
    fit_positions: Doubles
    fit_gradients: Doubles
    old_scales: Doubles
    fit_scratch: Doubles
    misfit: float
    landmark_count: int
    landmarks: Doubles  # a ring of the last points of windows
    landmark_masses: Doubles

    # Readings of the log density, which show whether the state has settled.
    readings: int
    reading_mean: float
    reading_squares: float
    last_reading_mean: float
    drifting: int

    # Sampling.
    thinning: int  # iterations to one draw
    since_draw: int
    diverged_since_draw: int
    drawn: int
    divergences: int
    positions: Doubles
    reports: Doubles


FIELDS: dict[str, Any] = dict(Chain.__annotations__)
Chain._fields_ = [
    (name, ctypes.c_double if kind is float else ctypes.c_int64) for name, kind in FIELDS.items()
]


def padded(count: int) -> int:
    return (count + BLOCK - 1) // BLOCK * BLOCK
