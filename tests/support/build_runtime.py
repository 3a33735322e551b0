"""Builds each runtime library that is not yet in the cache."""

import os
from concurrent.futures import ThreadPoolExecutor

from ppl.native.library import RUNTIME, load_library

if __name__ == "__main__":
    names = [path.stem for path in RUNTIME.glob("*.py") if "\nEXPORTS" in path.read_text("utf-8")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(load_library, names))
