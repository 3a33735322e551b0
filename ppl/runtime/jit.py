"""The decorators that every kernel uses, and pointer arithmetic."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

# A `CPointer`: it can be indexed, but has no length and no bounds check.
Pointer: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Without Numba's runtime, a kernel that allocates fails to compile.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile a kernel again for each constant that a caller passes."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def kernel(function: _Function) -> _Function:
    """Strict floating point; dividing by zero gives infinity or NaN."""
    return _compile_on_use(function, fastmath=False)


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be reordered and fused, so that its loops vectorise."""
    return _compile_on_use(function, fastmath={"reassoc", "contract"})


def _compile_on_use(function: _Function, fastmath: object) -> _Function:
    options = {"nopython": True, "fastmath": fastmath, **OPTIONS}
    return cast(_Function, _Kernel(function, targetoptions=options))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM instructions, which only kernels can call."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, numba.types.int64), emit
