"""Runtime libraries: Numba modules that are built once and then loaded without Numba.

The library `name` is the module `ppl.runtime.<name>`. It declares, for instance,
`EXPORTS = {"scale": (scale, "void(f8*,i8,f8)")}`.
"""

import ctypes
import functools
import json
import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppl.cache import cached
from ppl.diagnostics import CompilerBug
from ppl.native import machine
from ppl.progress import announce

RUNTIME = Path(__file__).parent.parent / "runtime"
_BUILDER = Path(__file__).with_name("library_build.py")

_SCALARS: dict[str, Any] = {
    "f8": ctypes.c_double,
    "i8": ctypes.c_int64,
    "u8": ctypes.c_uint64,
    "u4": ctypes.c_uint32,
}
_IMPORT = re.compile(r"^\s*(?:from|import) ppl\.runtime\b([^\n(]*(?:\([^)]*)?)", re.MULTILINE)


def symbol_name(library: str, function: str) -> str:
    return f"pplc_{library}_{function}"


def parse_signature(signature: str) -> tuple[str, list[str]]:
    """`"f8(i8,f8*)"` gives `("f8", ["i8", "f8*"])`."""
    result, *arguments = re.findall(r"\w+\*?", signature)
    return result, arguments


class Library:
    def __init__(self, name: str, built: bytes) -> None:
        header, _, code = built.partition(b"\n")
        self._name = name
        self._signatures: dict[str, str] = json.loads(header)
        self._code = machine.LoadedCode(code)
        names = [symbol_name(name, function) for function in self._signatures]
        self.symbols = {symbol: self._code.address(symbol) for symbol in names}

    def address(self, function: str) -> int:
        return self.symbols[symbol_name(self._name, function)]

    def function(self, function: str) -> Callable[..., Any]:
        """It releases the GIL. A pointer is given as a contiguous NumPy array or an address."""
        result, arguments = parse_signature(self._signatures[function])
        prototype = ctypes.CFUNCTYPE(
            None if result == "void" else _SCALARS[result],
            *(_pointer(a[:-1]) if a.endswith("*") else _SCALARS[a] for a in arguments),  # type: ignore[arg-type]
        )
        return prototype(self.address(function))


class _Pointer:
    def __init__(self, element: str) -> None:
        self._element = element

    def from_param(self, value: Any) -> Any:
        if hasattr(value, "dtype"):
            if value.dtype != self._element or not value.flags.c_contiguous:
                raise TypeError(f"expected a contiguous array of {self._element}")
            value = value.ctypes.data
        return ctypes.c_void_p.from_param(value)


# One for each type, since ctypes keeps for ever each prototype that it has not seen before.
_pointer = functools.cache(_Pointer)
_loaded: dict[str, Library] = {}
_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)


def load_library(name: str) -> Library:
    with _locks[name]:
        if name not in _loaded:
            key = [name, *_sources(name), _BUILDER.read_text("utf-8"), *machine.fingerprint()]
            _loaded[name] = Library(name, cached(f"runtime-{name}", key, lambda: _build(name)))
        return _loaded[name]


def _sources(name: str) -> list[str]:
    """The text of a runtime module and of those that it imports, however indirectly."""
    texts: dict[str, str] = {}
    pending = [name]
    while pending:
        module = pending.pop()
        if module not in texts:
            texts[module] = (RUNTIME / f"{module}.py").read_text(encoding="utf-8")
            words = re.findall(r"\w+", " ".join(_IMPORT.findall(texts[module])))
            pending += [word for word in words if (RUNTIME / f"{word}.py").exists()]
    return [texts[module] for module in sorted(texts)]


def _build(name: str) -> bytes:
    """In a process of its own, because Numba's settings are global and may be the user's too."""
    import subprocess

    announce(f"Building pplc's {name} library for this machine. This is done once.")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    # Numba would optimise each function again inside every caller. Once, after linking, is enough.
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", str(_BUILDER), name, str(RUNTIME / f"{name}.py")]
    builder = subprocess.run(command, env=environment, capture_output=True, check=False)
    if builder.returncode:
        raise CompilerBug(
            f"the {name} library did not build:\n{builder.stderr.decode(errors='replace')}"
        )
    return builder.stdout
