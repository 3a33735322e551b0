"""A normal distribution whose covariance is a diagonal one, stretched along some directions."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl.sampling.target import Floats


@dataclass(frozen=True)
class Normal:
    """x = mean + scale * (z stretched along the orthonormal rows of `directions`).

    With as many directions as coordinates it can be any normal. Methods take rows of vectors too.
    """

    mean: Floats
    scale: Floats
    directions: Floats
    stretches: Floats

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

    def colour(self, z: Floats) -> Floats:
        """From standard normal vectors to deviations from the mean."""
        return self.scale * self._stretched(z, self.stretches)

    def whiten(self, deviations: Floats) -> Floats:
        return self._stretched(deviations / self.scale, 1 / self.stretches)

    def pull_back(self, gradients: Floats) -> Floats:
        """From gradients in x to gradients in z."""
        return self._stretched(self.scale * gradients, self.stretches)

    def covariance_times(self, vectors: Floats) -> Floats:
        return self.scale * self._stretched(self.scale * vectors, self.stretches**2)

    @cached_property
    def sd(self) -> Floats:
        shares = self.directions**2
        rest = np.maximum(1 - shares.sum(axis=0), 0) * (len(shares) < len(self.mean))
        return np.asarray(self.scale * np.sqrt(rest + self.stretches**2 @ shares))

    @cached_property
    def log_volume(self) -> float:
        """Minus the log density at the mean."""
        determinant = np.log(self.scale).sum() + np.log(self.stretches).sum()
        return float(determinant) + len(self.mean) * math.log(2 * math.pi) / 2
