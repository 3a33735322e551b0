"""A normal distribution whose covariance is block diagonal, and stretched along some directions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.sampling.target import Floats


class Groups(NamedTuple):
    """Small sets of coordinates, `members` (group, k), each mixed by its symmetric matrix."""

    members: NDArray[np.intp]
    matrices: Floats
    inverses: Floats


@dataclass(frozen=True)
class Normal:
    """x = mean + scale * (z stretched along the orthonormal `directions`, then mixed by `groups`).

    With as many directions as coordinates it can be any normal. Methods take rows of vectors too.
    """

    mean: Floats
    scale: Floats
    directions: Floats
    stretches: Floats
    groups: tuple[Groups, ...] = ()

    @classmethod
    def diagonal(cls, mean: Floats, scale: Floats) -> "Normal":
        return cls(mean, scale, np.empty((0, len(mean))), np.empty(0))

    def _stretched(self, z: Floats, factors: Floats) -> Floats:
        if not len(factors):
            return z
        along = z @ self.directions.T
        if len(factors) == len(self.mean):
            return (along * factors) @ self.directions
        return z + (along * (factors - 1)) @ self.directions

    def _mixed(self, z: Floats, *, back: bool = False) -> Floats:
        mixed = z.copy() if self.groups else z
        for members, matrices, inverses in self.groups:
            chosen = inverses if back else matrices
            mixed[..., members] = np.einsum("gij,...gj->...gi", chosen, z[..., members])
        return mixed

    def colour(self, z: Floats) -> Floats:
        """From standard normal vectors to deviations from the mean."""
        return self.scale * self._mixed(self._stretched(z, self.stretches))

    def whiten(self, deviations: Floats) -> Floats:
        return self._stretched(self._mixed(deviations / self.scale, back=True), 1 / self.stretches)

    def pull_back(self, gradients: Floats) -> Floats:
        """From gradients in x to gradients in z."""
        return self._stretched(self._mixed(self.scale * gradients), self.stretches)

    def covariance_times(self, vectors: Floats) -> Floats:
        return self.colour(self.pull_back(vectors))

    @cached_property
    def sd(self) -> Floats:
        shares, plain = self._mixed(self.directions) ** 2, np.ones(len(self.mean))
        for members, matrices, _ in self.groups:
            plain[members] = (matrices**2).sum(axis=-1)
        rest = np.maximum(plain - shares.sum(axis=0), 0) * (len(shares) < len(self.mean))
        return np.asarray(self.scale * np.sqrt(rest + self.stretches**2 @ shares))

    @cached_property
    def log_volume(self) -> float:
        """Minus the log density at the mean."""
        determinant = np.log(self.scale).sum() + np.log(self.stretches).sum()
        determinant += sum(np.linalg.slogdet(g.matrices).logabsdet.sum() for g in self.groups)
        return float(determinant) + len(self.mean) * math.log(2 * math.pi) / 2
