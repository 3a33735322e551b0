"""Fitting, to warm-up draws, the normal observation that stands in for the rest of the model."""

import numpy as np

from ppl.sampling.target import Floats

# A stand-in further away than this, in its own standard deviations, is an artefact of noise.
_FURTHEST = 6.0


def fitted_guess(x: Floats, pull: Floats) -> tuple[Floats, Floats]:
    """r and y (see transform/centring.py): a normal's slope is the line -r^2 (x - y).

    Both arrays have the draws first.
    """
    centre, mean_pull = x.mean(axis=0), pull.mean(axis=0)
    offsets = x - centre
    slope = np.einsum("i...,i...", offsets, pull - mean_pull) / np.einsum(
        "i...,i...", offsets, offsets
    )
    usable = np.isfinite(slope) & (slope < 0)
    sharpness = np.sqrt(np.where(usable, -slope, 0.0))
    distance = np.clip(mean_pull / sharpness, -_FURTHEST, _FURTHEST) / sharpness
    return sharpness, np.where(usable, centre + distance, 0.0)
