"""Modes that a chain visited in warm-up: those that the draws leave out, and minor ones."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from ppl.runtime.chain import LANDMARKS
from ppl.sampling.chain_memory import ChainMemory
from ppl.sampling.convergence import Mask
from ppl.sampling.target import Floats, Target

_Density = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
# In log units: about 2% of the mass of the place where the chains settled.
NEGLIGIBLE_MASS = -4.0
# A mode this far down cannot matter. The estimates' noise is allowed for on top.
_MINOR_MASS = 12.0
_VALLEY_DEPTH = 3.0
# As a share of the range of the draws.
FAR = 0.4


def weighty_landmarks(members: Sequence[ChainMemory]) -> Floats:
    """The points where chains stayed in warm-up, if the mass around them may matter."""
    masses = [m.values("landmark_masses")[: m.state.landmark_count] for m in members]
    latest = [_latest_mass(member) for member in members if member.state.landmark_count]
    # Not the least: a chain may end warm-up in a minor mode, and leave it with its first draws.
    level = sorted(latest)[(len(latest) - 1) // 2] if latest else 0.0
    weighty = np.concatenate(masses) - level > NEGLIGIBLE_MASS
    return np.concatenate([member.landmarks for member in members]).compress(weighty, axis=0)


def in_minor_modes(members: Sequence[ChainMemory]) -> list[int]:
    """The chains that have ended warm-up far below another, both in density and in mass."""
    chains = [member.state for member in members]
    if not all(chain.landmark_count and chain.window_length for chain in chains):
        return []
    levels = [chain.window_log_density / chain.window_length for chain in chains]
    masses = [_latest_mass(member) for member in members]
    best = masses.index(max(masses))
    gap = _MINOR_MASS + 3 * math.sqrt(chains[0].dimension)
    return [
        k
        for k in range(len(chains))
        if min(levels[best] - levels[k], masses[best] - masses[k]) > gap
    ]


def _latest_mass(member: ChainMemory) -> float:
    return float(member.values("landmark_masses")[(member.state.landmark_count - 1) % LANDMARKS])


def _beyond(points: Floats, lowest: Floats, highest: Floats) -> Floats:
    return np.asarray(np.maximum(points - highest, lowest - points) / (highest - lowest))


def outlying(points: Floats, draws: Floats) -> Mask:
    """Which of the points lie far outside the range of the draws (chain, draw, element)."""
    beyond = _beyond(points, draws.min(axis=(0, 1)), draws.max(axis=(0, 1)))
    return np.asarray((beyond > FAR).any(axis=1))


def abandoned_mode(target: Target, landmarks: Floats, positions: Floats) -> Floats | None:
    """A landmark far from every draw, with a valley between. A long tail has no valley."""
    ends = np.array(
        [(rows.min(axis=0), rows.max(axis=0)) for rows in map(target.canonical, positions)]
    )
    lowest, highest = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    density, workspace = _Density(target.address), target.new_workspace()
    gradient = np.empty(target.dimension)
    for landmark in target.canonical(landmarks):
        beyond = _beyond(landmark, lowest, highest)
        if not (beyond > FAR).any():
            continue
        way = np.where(beyond > 0, (lowest + highest) / 2 - landmark, 0.0)
        path = (landmark + share * way for share in np.linspace(0, 1, 17))
        heights = [
            density(workspace.ctypes.data, x.ctypes.data, gradient.ctypes.data) for x in path
        ]
        if min(heights) < min(heights[0], heights[-1]) - _VALLEY_DEPTH:
            return np.asarray(landmark)
    return None
