"""Choosing, from warm-up draws, how far to centre each element (see transform/centring.py)."""

from typing import NamedTuple

import numpy as np

from ppl.inference.target import Floats

_CANDIDATES = np.linspace(0, 1, 11)


class Setting(NamedTuple):
    """c and log s0, for each element."""

    centring: Floats
    log_scale: Floats

    def stretch(self, log_scale: Floats) -> Floats:
        return np.exp((1 - self.centring) * (log_scale - self.log_scale))


def converted(v: Floats, location: Floats, log_scale: Floats, old: Setting, new: Setting) -> Floats:
    """The same points in the new coordinates."""
    ratio = old.stretch(log_scale) / new.stretch(log_scale)
    return (v - old.centring * location) * ratio + new.centring * location


def best(v: Floats, gradient: Floats, location: Floats, log_scale: Floats, old: Setting) -> Setting:
    """A coordinate that is normal and independent of the rest is a line in its own gradient, so
    the best centring is the one that correlates the two most closely. Draws come first in each array.
    """
    typical = log_scale.mean(axis=0)
    spread = log_scale - typical
    with np.errstate(all="ignore"):
        stretch = old.stretch(log_scale)
        deviation, slope = (v - old.centring * location) * stretch, gradient / stretch
        scores = []
        for c in _CANDIDATES:
            stretch = np.exp((1 - c) * spread)
            scores.append(_correlation(deviation / stretch + c * location, slope * stretch))
    usable = np.where(np.isfinite(scores), scores, np.inf)
    found = np.isfinite(usable.min(axis=0)) & np.isfinite(typical)
    centring = np.where(found, _CANDIDATES[usable.argmin(axis=0)], old.centring)
    return Setting(centring, np.where(found, typical, old.log_scale))


def _correlation(a: Floats, b: Floats) -> Floats:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    spread = np.sqrt(np.einsum("i...,i...", a, a) * np.einsum("i...,i...", b, b))
    return np.asarray(np.einsum("i...,i...", a, b) / spread)
