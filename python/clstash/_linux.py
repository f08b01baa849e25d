"""Lists a Linux process's libraries."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys

assert sys.platform != "win32"


def loaded_libraries() -> dict[str, ctypes.CDLL]:
    """Each shared library that is loaded, by its path."""
    with open("/proc/self/maps", "rb") as mappings:
        columns = [line.rstrip(b"\n").split(maxsplit=5) for line in mappings]
    paths = {os.fsdecode(it[5]) for it in columns if len(it) == 6 and b"x" in it[1]}
    # A layer's file may be in memory, or gone, and is then known only by this name.
    paths.update(filter(None, os.environ.get("OPENCL_LAYERS", "").split(":")))
    libraries = {}
    for path in sorted(paths):
        # Not all executable memory is a library's.
        with contextlib.suppress(OSError):
            libraries[path] = ctypes.CDLL(path, os.RTLD_NOLOAD)
    return libraries
