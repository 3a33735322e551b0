"""An allocator that puts an unreadable page on both sides of every array.

It serves NumPy, and so the data and all that the runtime's libraries work on, and also the buffers
of generated code. An array lies flush against the page after it, or the one before it, so that
a stray read or write on that side ends the process with a segmentation fault.
"""

import ctypes
import functools
import mmap

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath

from ppl.backend import kernel
from ppl.native import machine

_PAGE = mmap.PAGESIZE
_SET_HANDLER = 304  # Its place in NumPy's table of C functions.
_CAPSULE_NAME = b"mem_handler"
# A mapping holds a page with the sizes, a guard, the array's pages, and another guard.
_TEXT = f"""
@at_end = global i64 0
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare i64 @llvm.umin.i64(i64, i64)

define ptr @guarded_calloc(i64 %count, i64 %each) {{
  %asked = mul i64 %count, %each
  %asked.up = add i64 %asked, 7
  %size = and i64 %asked.up, -8
  %size.up = add i64 %size, {_PAGE - 1}
  %room = and i64 %size.up, -{_PAGE}
  %whole = add i64 %room, {3 * _PAGE}
  %base = call ptr @mmap(ptr null, i64 %whole, i32 3,
                         i32 {mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS}, i32 -1, i64 0)
  %failed = icmp eq ptr %base, inttoptr (i64 -1 to ptr)
  br i1 %failed, label %none, label %guard
none:
  ret ptr null
guard:
  store i64 %whole, ptr %base
  %second = getelementptr i64, ptr %base, i64 1
  store i64 %size, ptr %second
  %before = getelementptr i8, ptr %base, i64 {_PAGE}
  %pages = getelementptr i8, ptr %before, i64 {_PAGE}
  %after = getelementptr i8, ptr %pages, i64 %room
  call i32 @mprotect(ptr %before, i64 {_PAGE}, i32 0)
  call i32 @mprotect(ptr %after, i64 {_PAGE}, i32 0)
  %slack = sub i64 %room, %size
  %at_end = load i64, ptr @at_end
  %skipped = mul i64 %slack, %at_end
  %array = getelementptr i8, ptr %pages, i64 %skipped
  ret ptr %array
}}

define ptr @base_of(ptr %array) {{
  %address = ptrtoint ptr %array to i64
  %pages = and i64 %address, -{_PAGE}
  %start = sub i64 %pages, {2 * _PAGE}
  %base = inttoptr i64 %start to ptr
  ret ptr %base
}}

define void @guarded_free(ptr %array) {{
  %is_null = icmp eq ptr %array, null
  br i1 %is_null, label %done, label %unmap
unmap:
  %base = call ptr @base_of(ptr %array)
  %whole = load i64, ptr %base
  call i32 @munmap(ptr %base, i64 %whole)
  br label %done
done:
  ret void
}}

define ptr @numpy_malloc(ptr %context, i64 %size) {{
  %array = call ptr @guarded_calloc(i64 %size, i64 1)
  ret ptr %array
}}

define ptr @numpy_calloc(ptr %context, i64 %count, i64 %each) {{
  %array = call ptr @guarded_calloc(i64 %count, i64 %each)
  ret ptr %array
}}

define ptr @numpy_realloc(ptr %context, ptr %old, i64 %size) {{
  %array = call ptr @guarded_calloc(i64 %size, i64 1)
  %base = call ptr @base_of(ptr %old)
  %second = getelementptr i64, ptr %base, i64 1
  %old.size = load i64, ptr %second
  %kept = call i64 @llvm.umin.i64(i64 %old.size, i64 %size)
  call ptr @memcpy(ptr %array, ptr %old, i64 %kept)
  call void @guarded_free(ptr %old)
  ret ptr %array
}}

define void @numpy_free(ptr %context, ptr %array, i64 %size) {{
  call void @guarded_free(ptr %array)
  ret void
}}

define void @place(i64 %at_end) {{
  store i64 %at_end, ptr @at_end
  ret void
}}
"""


class _Handler(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", ctypes.c_void_p),
        ("functions", ctypes.c_void_p * 4),
    ]


def _python(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@functools.cache
def _allocator():
    """The code, and NumPy's handler. Arrays that outlive the interpreter's modules need both."""
    code = machine.LoadedCode(machine.object_code(llvm.parse_assembly(_TEXT), 0, optimise=False))
    functions = [code.address(f"numpy_{name}") for name in ("malloc", "calloc", "realloc", "free")]
    handler = _Handler(b"guard pages", 1, None, (ctypes.c_void_p * 4)(*functions))
    _python("Py_IncRef", None, ctypes.py_object)((code, handler, _CAPSULE_NAME))
    pointer = ctypes.c_void_p
    wrap = _python("PyCapsule_New", ctypes.py_object, pointer, ctypes.c_char_p, pointer)
    return code, wrap(ctypes.addressof(handler), _CAPSULE_NAME, None)


def _set_handler(capsule):
    unwrap = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = ctypes.cast(unwrap(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_void_p))
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(table[_SET_HANDLER])(capsule)


def place(*, at_end):
    """Says against which of its guards each new array lies."""
    ctypes.CFUNCTYPE(None, ctypes.c_int64)(_allocator()[0].address("place"))(at_end)


def install():
    """For the rest of the process's life, since a buffer must be freed as it was allocated."""
    code, capsule = _allocator()
    for name in ("guarded_calloc", "guarded_free"):
        llvm.add_symbol(name, code.address(name))

    def load(text, *others, original=kernel._load):
        text = text.replace("@calloc(", "@guarded_calloc(").replace("@free(", "@guarded_free(")
        return original(text, *others)

    kernel._load, kernel._load_once = load, functools.lru_cache(8)(load)
    kernel._free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("guarded_free"))
    _set_handler(capsule)
