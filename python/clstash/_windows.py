"""Lists a Windows process's libraries."""

from __future__ import annotations

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_THIS_PROCESS = wintypes.HANDLE(-1)
_MOST_LIBRARIES = 8192
_LONGEST_PATH = 32768


def loaded_libraries() -> dict[str, ctypes.CDLL]:
    """Each DLL that is loaded, by its path."""
    kernel32 = ctypes.WinDLL("kernel32")
    handles = (wintypes.HMODULE * _MOST_LIBRARIES)()
    size = wintypes.DWORD()
    kernel32.K32EnumProcessModules(
        _THIS_PROCESS, handles, ctypes.sizeof(handles), ctypes.byref(size)
    )
    libraries = {}
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    for handle in filter(None, handles):
        if kernel32.GetModuleFileNameW(wintypes.HMODULE(handle), path, _LONGEST_PATH):
            libraries[path.value] = ctypes.CDLL(path.value, handle=handle)
    return libraries
