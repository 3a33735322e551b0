"""SplitMix64, which turns a counter into random bits."""

import numpy as np

from ppl.runtime.jit import kernel

STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIX = np.uint64(0x94D049BB133111EB)


@kernel
def mixed(counter: np.uint64) -> np.uint64:
    bits = (counter ^ (counter >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))
