"""Tuning the step size."""

import math

from ppl.runtime.chain import METROPOLIS, POINTS, STOP
from ppl.runtime.hamiltonian import leapfrog, refresh_momentum, whiten_gradient
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import kernel

# In whitened coordinates a longer step means that the scales are too small, and they will grow.
_LONGEST = 4.0
_SHORTEST = 1e-100


@kernel
def _trial_error(chain: State, step: float) -> float:
    initial = refresh_momentum(chain, chain.momenta)
    point = (chain.current + 1) % POINTS
    return leapfrog(chain, chain.current, point, chain.momenta, chain.momenta, step) - initial


@kernel
def restart_step_size(chain: State) -> None:
    """After a change of metric. Single steps correct a size that is far out."""
    chain.reversals, chain.last_error = 0, 0.0
    if chain.method == METROPOLIS:
        return
    whiten_gradient(chain, chain.current)
    # A step tuned under a metric much like this one is better than what single trials can find.
    if chain.closing and chain.iterations:
        chain.reversals = 1
        return
    step = chain.step_size
    while step < 0.25 * _LONGEST and signal(chain) != STOP:
        if not _trial_error(chain, 4.0 * step) < 1.0 - chain.target_accept:
            break
        step *= 2.0
    while step > _SHORTEST and signal(chain) != STOP and not _trial_error(chain, step) < 2.0:
        step *= 0.5
    chain.step_size = step


@kernel
def tune_step_size(chain: State) -> None:
    """Stochastic approximation on the logarithm, with a gain that falls as the error changes sign.

    It stays quick for as long as the size is wrong, and then converges on the target itself.
    """
    # The symmetric statistic is less noisy, but has the same mean only in equilibrium.
    symmetric = chain.age > 0 and not chain.travelling and chain.method != METROPOLIS
    error = (chain.balance if symmetric else chain.acceptance) - chain.target_accept
    # Near a high target the errors are lopsided, and change sign too seldom to be a clock.
    if error * chain.last_error < 0.0 or chain.reversals > 3:
        chain.reversals += 1
    chain.last_error = error
    slope = 2.0 * chain.target_accept * (1.0 - chain.target_accept)
    change = 1.2 * error / (slope * (chain.reversals + 2.0))
    step = chain.step_size * math.exp(min(max(change, -0.7), 0.7))
    chain.step_size = min(max(step, _SHORTEST), _LONGEST)
