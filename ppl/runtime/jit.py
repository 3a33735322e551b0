"""The decorators that every kernel uses."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba

# A `CPointer`: it can be indexed, but has no length and no bounds check.
Pointer: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Without Numba's runtime, a kernel that allocates fails to compile.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Strict floating point; dividing by zero gives infinity or NaN."""
    return cast(_Function, numba.njit(fastmath=False, **_OPTIONS)(function))


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be reordered and fused, so that its loops vectorise."""
    return cast(_Function, numba.njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM instructions, which only kernels can call."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
