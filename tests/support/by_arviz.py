"""ArviZ as an oracle. Python 3.11 gets its version 0, and later Pythons its version 1."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz

IS_VERSION_0 = arviz.__version__.startswith("0.")
if IS_VERSION_0:
    arviz.Numba.numba_flag = False  # Compiling would take longer than the tests.


def psis(log_weights):
    """Along the last axis: the smoothed and normalised log weights, and k."""
    if IS_VERSION_0:
        return arviz.psislw(log_weights.copy())
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights, axis=-1)
