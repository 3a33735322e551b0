"""LLVM for this machine: text to object code, and object code to addresses."""

import functools
import os
import threading
from collections.abc import Mapping
from typing import Any

import llvmlite
import llvmlite.binding as llvm

# LLVM's global context is not safe to use from two threads.
LOCK = threading.RLock()


@functools.cache
def processor() -> tuple[str, str]:
    """The name and features of the CPU to compile for. `PPLC_CPU` names one other than the host."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if name := os.environ.get("PPLC_CPU"):
        return name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def fingerprint() -> list[str]:
    """What object code depends on, besides its source."""
    return [llvmlite.__version__, llvm.get_process_triple(), *processor()]


def lanes() -> int:
    """How many doubles a vector register holds."""
    features = processor()[1].split(",")
    return 8 if "+avx512dq" in features else 4 if "+avx2" in features else 2


def target_machine(level: int) -> Any:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=level, codemodel="jitdefault", jit=True)


def object_code(module: Any, level: int, *, optimise: bool) -> bytes:
    """`level` is the code generator's effort. `optimise` runs LLVM's passes before it."""
    with LOCK:
        machine = target_machine(level)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if optimise:
            tuning = llvm.create_pipeline_tuning_options(speed_level=level)
            builder = llvm.create_pass_builder(machine, tuning)
            builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


class LoadedCode:
    """Object code in memory. Its addresses are valid for as long as this object lives."""

    def __init__(self, code: bytes, imports: Mapping[str, int] | None = None) -> None:
        with LOCK:
            for name, address in (imports or {}).items():
                llvm.add_symbol(name, address)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with LOCK:
            found: int = self._engine.get_function_address(name)
        if not found:
            raise KeyError(name)
        return found
