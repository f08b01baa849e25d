"""What this process has loaded of OpenCL. Nothing here makes an OpenCL call, or loads a library."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

if sys.platform == "win32":
    from ._windows import loaded_libraries
else:
    from ._linux import loaded_libraries

_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class Layer:
    """clstash's loader layer."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def outcomes(self) -> list[dict[str, Any]]:
        answers: list[bytes] = []
        self._library.clstashOutcomes(_Receiver(answers.append))
        return [row for answer in answers for row in json.loads(answer)]

    def wait(self) -> None:
        self._library.clstashWait()


def layer() -> Layer | None:
    """The layer, once a loader has taken it."""
    libraries = loaded_libraries().values()
    return next((Layer(it) for it in libraries if _is_active_layer(it)), None)


def _is_active_layer(library: ctypes.CDLL) -> bool:
    """Of several copies, only one acts."""
    return hasattr(library, "clstashOutcomes") and not (
        hasattr(library, "clstashIsSpare") and library.clstashIsSpare()
    )


def loaders() -> list[str]:
    """The paths of the OpenCL loaders."""
    return [path for path in loaded_libraries() if _is_loader(path)]


def has_driver() -> bool:
    """Whether a driver is loaded. Loaders load them all at their first call."""
    of_loaders: set[int | None] = set()
    of_others: set[int | None] = set()
    for path, library in loaded_libraries().items():
        # Every driver has this function. What is linked to a loader shows the loader's.
        function = getattr(library, "clGetExtensionFunctionAddress", None)
        if function is not None:
            address = ctypes.cast(function, ctypes.c_void_p).value
            (of_loaders if _is_loader(path) else of_others).add(address)
    return bool(of_others - of_loaders)


def _is_loader(path: str) -> bool:
    return os.path.normcase(Path(path).name).startswith(("libOpenCL", "opencl.dll"))
