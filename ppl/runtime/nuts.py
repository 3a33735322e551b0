"""The multinomial no-U-turn transition, without recursion and without copying points."""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from ppl.runtime.chain import BLOCK, COMPLETE, HIT_WALL, MAX_DEPTH, SAMPLING, STOP, TOO_DEEP
from ppl.runtime.chain_random import uniform
from ppl.runtime.finer_steps import is_decided, step_finely
from ppl.runtime.hamiltonian import ending_of, leapfrog, refresh_momentum, tally
from ppl.runtime.interop import State, signal
from ppl.runtime.jit import Pointer, advance, kernel
from ppl.runtime.vectors import load, scale, spread, store, total

# Trajectories reach a wall whatever the step size, so the tuner counts it as only half a failure.
_WALL_CREDIT = 0.5


@kernel
def _leaf_momentum(chain: State, leaf: int) -> Pointer:
    """Where a leaf's momentum stays for as long as it is the end of an unfinished span.

    An even leaf begins, and an odd one ends, spans up to a size that its low bits tell. Leaves
    alike in that are too far apart to be needed together. Rows 0 and 1 are never given.
    """
    row = 2 * trailing_zeros((leaf + 1) & ~1 | 1 << MAX_DEPTH) + (leaf & 1)
    return advance(chain.momenta, row * chain.width)


@kernel
def _join(
    old_sum: Pointer,
    old_first: Pointer,
    old_last: Pointer,
    new_sum: Pointer,
    new_first: Pointer,
    new_last: Pointer,
    out: Pointer,
    width: int,
) -> bool:
    """Sums two spans' momenta. False if both turn, or either with the other's nearest leaf."""
    a = b = c = d = e = f = spread(0.0)
    for i in range(width // BLOCK):
        old, new = load(old_sum, i), load(new_sum, i)
        first, last = load(old_first, i), load(new_last, i)
        before_seam, after_seam = load(old_last, i), load(new_first, i)
        whole, early, late = old + new, old + after_seam, new + before_seam
        store(out, i, whole)
        a, b = a + whole * first, b + whole * last
        c, d = c + early * first, d + early * after_seam
        e, f = e + late * before_seam, f + late * last
    least: float = min(total(a), total(b), total(c), total(d), total(e), total(f))
    return least > 0.0


@kernel
def _join_finished_spans(chain: State, leaf: int) -> tuple[Pointer, bool]:
    """Gives the momentum sum of the largest span that ends at `leaf`, and whether all are sound."""
    width, levels = chain.width, trailing_zeros(~leaf)
    last = span = _leaf_momentum(chain, leaf)
    out = advance(chain.momentum_sums, levels * width)
    for level in range(levels):
        seam = leaf - (1 << level)
        first = _leaf_momentum(chain, seam + 1 - (1 << level))
        waiting = advance(chain.momentum_sums, level * width) if level else first
        before_seam, after_seam = _leaf_momentum(chain, seam), _leaf_momentum(chain, seam + 1)
        if not _join(waiting, first, before_seam, span, after_seam, last, out, width):
            return out, False
        span = out
    return span, True


@kernel
def nuts_transition(chain: State, step: float) -> None:
    width, whole = chain.width, chain.momentum_sums
    near_momentum, far_momentum = chain.momenta, advance(chain.momenta, width)
    chain.energy = initial = candidate_energy = refresh_momentum(chain, whole)
    scale(near_momentum, 1.0, whole, width)
    scale(far_momentum, 1.0, whole, width)
    near = far = candidate = chain.current
    # A point weighs exp(base - energy). The base moves only where that would overflow.
    weight, base = 1.0, initial
    energy = far_energy = initial

    for depth in range(chain.max_depth):
        if uniform(chain) < 0.5:
            near, far, near_momentum, far_momentum = far, near, far_momentum, near_momentum
            energy, far_energy, step = far_energy, energy, -step
        new_weight, momentum, span = 0.0, near_momentum, near_momentum
        for leaf in range(1 << depth):
            point = trailing_zeros(~(1 << near | 1 << far | 1 << candidate | 1 << chain.current))
            after = _leaf_momentum(chain, leaf)
            start, energy = energy, leapfrog(chain, near, point, momentum, after, step)
            leaf_weight = math.exp(initial - energy)
            # The tuner judges the plain step.
            if math.isfinite(energy):
                tally(chain, leaf_weight)
            reversible = True
            if chain.phase == SAMPLING and not is_decided(chain, point, energy - start):
                energy, reversible = step_finely(chain, near, point, momentum, after, step, start)
                leaf_weight = math.exp(initial - energy)
            near, momentum = point, after
            chain.steps += 1
            chain.ending = ending_of(chain, point, energy - initial)
            if chain.ending == HIT_WALL:
                tally(chain, _WALL_CREDIT)
            if chain.ending != COMPLETE or not reversible or signal(chain) == STOP:
                return
            if base - energy > 300.0:
                shrink, base = math.exp(energy - base), energy
                weight, new_weight = weight * shrink, new_weight * shrink
            if base != initial:
                leaf_weight = math.exp(base - energy)
            new_weight += leaf_weight
            if uniform(chain) * new_weight <= leaf_weight:
                candidate, candidate_energy = point, energy
            span, sound = _join_finished_spans(chain, leaf)
            if not sound:
                return
        chain.depth = depth + 1
        if uniform(chain) * weight < new_weight:
            chain.current, chain.energy = candidate, candidate_energy
        weight += new_weight
        first = _leaf_momentum(chain, 0)
        if not _join(whole, far_momentum, near_momentum, span, first, momentum, whole, width):
            return
        scale(near_momentum, 1.0, momentum, width)
    chain.ending = TOO_DEEP if chain.max_depth == MAX_DEPTH else COMPLETE
