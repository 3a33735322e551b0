"""A program as machine code, bound to its data."""

import copy
import ctypes
import functools
import math
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from ppl import ir
from ppl.analysis.sizes import Sizes
from ppl.backend import memory
from ppl.backend.lowering import Lowered, lower
from ppl.cache import cached
from ppl.diagnostics import Diagnostic, PplError
from ppl.native import crew, machine
from ppl.native.library import load_library

Floats = NDArray[np.float64]

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int64
_SETUP = ctypes.CFUNCTYPE(ctypes.c_double, _POINTER)
_RUN = ctypes.CFUNCTYPE(ctypes.c_double, _POINTER, _POINTER, _POINTER)
_RUN_EACH = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _POINTER, _INT, _INT, _INT)
_free = ctypes.CDLL(None).free
_free.argtypes, _free.restype = [_POINTER], None
_CODE_KEPT_IN_MEMORY = 64


class Inputs:
    """Data as kernels read it: padded and aligned. Kernels of one model share the copies."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays = arrays
        self._base: Inputs | None = None
        self._added: dict[str, NDArray[Any]] = {}
        self._padded: dict[str, NDArray[Any]] = {}
        self._extremes: dict[str, tuple[float, float]] = {}
        self.sizes = {k: int(a) for k, a in arrays.items() if a.ndim == 0 and a.dtype.kind == "i"}

    def extended(self) -> "Inputs":
        """The same data, to which one run can `add` arrays of its own."""
        other = Inputs({})
        other._base, other.sizes = self, dict(self.sizes)
        return other

    def add(self, key: str, array: NDArray[Any]) -> None:
        self._added[key] = array
        self._extremes.pop(key, None)
        if array.ndim == 0 and array.dtype.kind == "i":
            self.sizes[key] = int(array)

    def array(self, key: str) -> NDArray[Any]:
        if key in self._added:
            return self._added[key]
        return self._base.array(key) if self._base else self._arrays[key]

    def extremes(self, key: str) -> tuple[float, float]:
        """Both are NaN if a value is, or if there is none."""
        if self._base and key not in self._added:
            return self._base.extremes(key)
        if key not in self._extremes:
            values = self.array(key)
            ends = (values.min().item(), values.max().item()) if values.size else (np.nan, np.nan)
            self._extremes[key] = ends
        return self._extremes[key]

    def slot_value(self, key: str) -> int:
        """A scalar's bits, or an array's address."""
        if self._base and key not in self._added:
            return self._base.slot_value(key)
        given = self.array(key)
        if given.ndim == 0:
            return int(given.view(np.int64))
        if key not in self._padded:
            self._padded.setdefault(key, as_padded(given))
        return self._padded[key].ctypes.data


def as_padded(array: NDArray[Any]) -> NDArray[Any]:
    """A padded copy, or the array itself if it is one."""
    room = array.base
    if isinstance(room, np.ndarray) and room.shape == (array.size + 2 * memory.PADDING,):
        start = -room.ctypes.data % 64 // 8
        is_placed = array.flags.c_contiguous and array.ctypes.data == room[start:].ctypes.data
        if is_placed and not room[start + array.size :].any():
            return array
    made = padded(array.shape, array.dtype)
    made[...] = array
    return made


def padded(shape: Sequence[int], dtype: Any = np.float64) -> NDArray[Any]:
    room = np.zeros(math.prod(max(size, 1) for size in shape) + 2 * memory.PADDING, dtype)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + math.prod(shape)].reshape(shape)


def _load(text: str, libraries: tuple[str, ...], effort: int, refresh: bool) -> machine.LoadedCode:
    def build() -> bytes:
        with machine.LOCK:
            return machine.object_code(llvm.parse_assembly(text), effort, optimise=False)

    code = cached("model", [text, str(effort), *machine.fingerprint()], build, refresh=refresh)
    imports = {name: at for lib in libraries for name, at in load_library(lib).symbols.items()}
    return machine.LoadedCode(code, imports)


_load_once = functools.lru_cache(_CODE_KEPT_IN_MEMORY)(_load)


class Effort(NamedTuple):
    """Which of a kernel's two functions are worth vector code and the code generator's time."""

    setup: bool
    run: bool


class Compiled:
    """A module that is loaded. Its frame is set up once it is bound to data."""

    def __init__(self, lowered: Lowered, *, optimise: bool, cache: bool) -> None:
        self._lowered = lowered
        load = _load_once if cache else _load
        self._code = load(lowered.text, tuple(lowered.libraries), 2 if optimise else 0, not cache)

    def _bind(self, inputs: Inputs) -> None:
        self._inputs, lowered = inputs, self._lowered
        self._frame = _owning_buffers(lowered.frame).view(np.int64)
        self._frame[memory.BOARD_SLOT] = crew.BOARD.ctypes.data
        slots = lowered.frame.values
        for node, slot in slots.items():
            if node.op == "input" and node.attr.role == "data":
                self._frame[slot] = inputs.slot_value(node.attr.key)
        setup, started = _SETUP(self._code.address("setup")), time.perf_counter()
        setup(self._frame.ctypes.data)
        self.setup_seconds = time.perf_counter() - started
        check_memory(self._frame)

    def new_workspace(self, state: Floats | None = None) -> Floats:
        """The caller keeps the `state`, with its padding, for as long as the workspace."""
        workspace = _owning_buffers(self._lowered.workspace)
        if state is not None:
            workspace.view(np.int64)[memory.STATE_SLOT] = state.ctypes.data
        workspace.view(np.int64)[memory.FRAME_SLOT] = self._frame.ctypes.data
        return workspace


class Kernel(Compiled):
    def __init__(
        self,
        program: ir.Program,
        inputs: Inputs,
        effort: Effort,
        *,
        cache: bool = True,
        start: ir.Program | None = None,
        sizes: Sizes | None = None,
    ) -> None:
        """Given `sizes`, its long loops are cut into parts that spare threads can share."""
        setup_lanes, run_lanes = (machine.lanes() if is_worth else 1 for is_worth in effort)
        lowered = lower(program, setup_lanes, run_lanes, start, sizes)
        self.is_shared = "crew" in lowered.libraries
        self.program, self.text = program, lowered.text
        super().__init__(lowered, optimise=any(effort), cache=cache)
        self.address = self._code.address("run")
        self.start_address = self._code.address("start") if start else 0
        self._run = _RUN(self.address)
        self._run_each = _RUN_EACH(self._code.address("run_each"))
        self._bind(inputs)

    def with_data(self, inputs: Inputs) -> "Kernel":
        """The same code, bound to other data."""
        other = copy.copy(self)
        other._bind(inputs)
        return other

    def without_data(self) -> "Kernel":
        """A copy that keeps no data alive, and is good only for `with_data`."""
        other = copy.copy(self)
        del other._inputs, other._frame
        return other

    def _bind(self, inputs: Inputs) -> None:
        super()._bind(inputs)
        program, slots = self.program, self._lowered.frame.values
        self.argument_shapes = [self._shape(node) for node in program.arguments]
        self.output_shapes = [self._shape(node) for node in program.outputs]
        self.input_size = sum(map(math.prod, self.argument_shapes))
        self.output_size = sum(map(math.prod, self.output_shapes))
        self._settings = {
            node.attr.key: (slot, bool(node.shape))
            for node, slot in slots.items()
            if node.op == "input" and node.attr.role == "setting"
        }
        self._kept: dict[str, Floats] = {}

    def _shape(self, node: ir.Node) -> tuple[int, ...]:
        return tuple(
            max(0, int(self._frame[self._lowered.frame.values[size]])) for size in node.shape
        )

    def configure(self, settings: Mapping[str, Floats]) -> None:
        """Sets the values of the settings. No call may be under way."""
        for key, (slot, is_array) in self._settings.items():
            value = self._kept[key] = padded(settings[key].shape)
            value[...] = settings[key]
            self._frame[slot] = value.ctypes.data if is_array else value.view(np.int64)

    def run(self, x: Floats, workspace: Floats | None = None) -> tuple[float, Floats]:
        """The result, and the outputs end to end."""
        workspace = self.new_workspace() if workspace is None else workspace
        x, out = self._checked(x), np.empty(self.output_size)
        result = self._run(workspace.ctypes.data, x.ctypes.data, out.ctypes.data)
        check_memory(workspace)
        return result, out

    def run_each(self, rows: Floats, threads: int = 1) -> Floats:
        """The outputs for each row: (..., input) to (..., output)."""
        rows, count = self._checked(rows), math.prod(rows.shape[:-1])
        out = np.empty((*rows.shape[:-1], self.output_size))

        def run(start: int, end: int) -> None:
            workspace = self.new_workspace()
            source = rows.ctypes.data + 8 * start * self.input_size
            target = out.ctypes.data + 8 * start * self.output_size
            if start < end:
                self._run_each(
                    workspace.ctypes.data,
                    source,
                    target,
                    self.input_size,
                    self.output_size,
                    end - start,
                )
            check_memory(workspace)

        if threads == 1:
            run(0, count)
            return out
        # Many short stretches, so that Ctrl-C need not wait for long.
        ends = [count * k // (4 * threads) for k in range(4 * threads + 1)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, ends, ends[1:]))
        return out

    def split(self, outputs: Floats) -> list[Floats]:
        """Each output in its own shape, behind any leading axes."""
        return unpack(outputs, self.output_shapes)

    def _checked(self, x: Floats) -> Floats:
        if x.shape[-1:] != (self.input_size,):
            raise ValueError(f"expected {self.input_size} coordinates, but the shape is {x.shape}")
        return np.ascontiguousarray(x, np.float64)


def unpack(packed: Floats, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    """Views of the arrays that lie end to end along the last axis."""
    parts, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        parts.append(packed[..., start:end].reshape((*packed.shape[:-1], *shape)))
        start = end
    return parts


def _owning_buffers(slots: memory.Slots) -> Floats:
    """Slots whose buffers are freed along with them."""
    raw = (_INT * (slots.count + memory.PADDING))()
    # A view keeps this array alive, but no view between the two.
    base = np.ctypeslib.as_array(raw)
    weakref.finalize(base, _release, raw, list(slots.buffers)).atexit = False
    return base.view(np.float64)


def _release(raw: Any, buffers: list[int]) -> None:
    for buffer in buffers:
        _free(raw[buffer + memory.ALLOCATION])


def check_memory(slots: NDArray[Any]) -> None:
    if slots.view(np.int64)[memory.FAILED_SLOT]:
        message = "the model needs an array that does not fit in memory"
        hint = "look for an array over two large dimensions"
        raise PplError(Diagnostic("E0411", message, hint=hint))
