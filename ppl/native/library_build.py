"""Compiles a runtime library with Numba. `library.py` runs this file as a script."""

import json
import runpy
import sys
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
import numba

from ppl.diagnostics import CompilerBug
from ppl.native import machine
from ppl.native.library import parse_signature, symbol_name

# What every process can supply. Any other symbol would load silently and crash when called.
_C_LIBRARY = {
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign"),
    *("cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1", "fabs", "floor", "fma", "fmax"),
    *("fmin", "fmod", "frexp", "hypot", "ldexp", "lgamma", "log", "log10", "log1p", "log2"),
    *("nextafter", "pow", "rint", "round", "sin", "sinh", "sqrt", "tan", "tanh", "tgamma"),
    *("trunc", "bcmp", "memcmp", "memcpy", "memmove", "memset", "sched_yield", "usleep"),
}


def build(name: str, exports: Mapping[str, tuple[Any, str]]) -> bytes:
    """A line of JSON with the signatures, then the object code."""
    module = llvm.parse_assembly("")
    for export, (function, signature) in exports.items():
        module.link_in(_entry_point(symbol_name(name, export), function, signature))
    entries = {symbol_name(name, export) for export in exports}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in entries:
            value.linkage = "internal"
    _optimise(module)
    if unresolved := _unresolved(module):
        raise CompilerBug(
            f"it needs {', '.join(unresolved)}; kernels must neither raise nor allocate"
        )
    signatures = {export: signature for export, (_, signature) in exports.items()}
    return json.dumps(signatures).encode() + b"\n" + machine.object_code(module, 3, optimise=False)


def _optimise(module: Any) -> None:
    target = machine.target_machine(3)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=3))
    passes = builder.getModulePassManager()
    # That a kernel never fails can come to light late. Then its caller's call to Python is dead.
    for _ in range(3):
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)


def _entry_point(symbol: str, function: Any, signature: str) -> Any:
    result, arguments = parse_signature(signature)
    options = {"error_model": "numpy", "_nrt": False}
    if fastmath := getattr(function, "targetoptions", {}).get("fastmath"):
        options["fastmath"] = fastmath
    compiled = numba.cfunc(_numba_type(result)(*map(_numba_type, arguments)), **options)(
        getattr(function, "py_func", function)
    )
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = symbol
    return module


def _numba_type(name: str) -> Any:
    if name.endswith("*"):
        return numba.types.CPointer(_numba_type(name[:-1]))
    return getattr(numba.types, name)


def _unresolved(module: Any) -> list[str]:
    declared = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    # Of LLVM's intrinsics, `powi` alone becomes a call into the C compiler's own library.
    return [
        name
        for name in declared
        if name not in _C_LIBRARY and (not name.startswith("llvm.") or name.startswith("llvm.powi"))
    ]


if __name__ == "__main__":
    library, path = sys.argv[1:]
    declarations = runpy.run_path(path, run_name=f"ppl.runtime.{library}")
    sys.stdout.buffer.write(build(library, declarations["EXPORTS"]))
