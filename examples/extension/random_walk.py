"""A method from outside pplc: random-walk Metropolis, which learns its steps in warm-up."""

import numpy as np

import ppl


class RandomWalk:
    name, kind = "random-walk", "chains"

    def run(self, density: ppl.LogDensity, request: ppl.Request) -> ppl.Draws:
        random, size = request.random, density.dimension
        warmup = 1000 if request.warmup is None else request.warmup
        length = warmup + (request.draws or 4000)
        x = np.array([density.start(random) for _ in range(request.chains)])
        log_density, _ = density.each(x)
        path, root = np.empty((request.chains, length, size)), 0.1 * np.eye(size)
        for step in range(length):
            proposed = x + random.standard_normal(x.shape) @ root.T
            tried, _ = density.each(proposed)
            accepted = np.log(random.random(len(x))) < tried - log_density
            x[accepted], log_density[accepted] = proposed[accepted], tried[accepted]
            path[:, step] = x
            if step < warmup and step % 100 == 99:
                recent = path[:, step // 2 : step].reshape(-1, size)
                covariance = np.cov(recent.T) + 1e-12 * np.eye(size)
                root = 2.38 / np.sqrt(size) * np.linalg.cholesky(covariance)
            request.progress.update("walking", step, length)
        return ppl.Draws(path[:, warmup:])
