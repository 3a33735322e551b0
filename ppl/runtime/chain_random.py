"""A chain's random numbers: xoshiro256++, and normals from a ziggurat."""

import math

from numba import int64, uint64

from ppl.runtime.interop import State
from ppl.runtime.jit import Pointer, kernel
from ppl.runtime.splitmix import STEP, mixed

# Where the tail begins, and the area of each layer, for a ziggurat of 256 layers.
_TAIL = 3.6541528853610088
_AREA = 0.00492867323399


@kernel
def _bits(chain: State) -> int:
    a, b = uint64(chain.random_0), uint64(chain.random_1)
    c, d = uint64(chain.random_2) ^ a, uint64(chain.random_3) ^ b
    both = a + uint64(chain.random_3)
    chain.random_0, chain.random_1 = a ^ d, b ^ c
    chain.random_2, chain.random_3 = c ^ (b << 17), (d << 45) | (d >> 19)
    result: int = int64(((both << 23) | (both >> 41)) + a)
    return result


@kernel
def uniform(chain: State) -> float:
    """Strictly between 0 and 1."""
    return ((_bits(chain) >> 12) + (2.0**51 + 0.5)) * 2.0**-52


@kernel
def random_key(chain: State) -> float:
    """A whole number from 0 to 2^52 - 1."""
    return (_bits(chain) >> 12) + 2.0**51


@kernel
def keyed_uniform(key: int) -> float:
    """Between -1 and 1, and a function of `key` alone: SplitMix64."""
    result: float = int64(mixed(uint64(key) * STEP)) * 2.0**-63
    return result


@kernel
def build_ziggurat(edges: Pointer) -> None:
    edges[0], edges[1], edges[256] = _AREA / math.exp(-0.5 * _TAIL * _TAIL), _TAIL, 0.0
    for layer in range(1, 255):
        edge = edges[layer]
        edges[layer + 1] = math.sqrt(-2.0 * math.log(_AREA / edge + math.exp(-0.5 * edge * edge)))


@kernel
def fill_normal(chain: State, out: Pointer, count: int) -> None:
    edges = chain.ziggurat
    filled = 0
    while filled < count:
        bits = _bits(chain)
        outer, inner = edges[bits & 255], edges[(bits & 255) + 1]
        x = ((bits >> 12) + 0.5) * 2.0**-51 * outer
        if abs(x) >= inner:
            if bits & 255:
                low, high = math.exp(-0.5 * outer * outer), math.exp(-0.5 * inner * inner)
                if low + uniform(chain) * (high - low) >= math.exp(-0.5 * x * x):
                    continue
            else:
                while True:
                    beyond = -math.log(uniform(chain)) / _TAIL
                    if -2.0 * math.log(uniform(chain)) >= beyond * beyond:
                        break
                x = math.copysign(_TAIL + beyond, x)
        out[filled] = x
        filled += 1
