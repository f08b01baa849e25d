"""Caches the OpenCL programs that this process compiles.

    import clstash
    clstash.enable()    # before the first OpenCL call

The `CLSTASH_*` variables and the configuration file apply as they do to the `clstash` command.
"""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from . import _command, _process
from ._command import Error

__all__ = ["Error", "Outcome", "Stats", "enable", "outcomes", "stats", "wait"]


@dataclass(frozen=True)
class Outcome:
    """How one build went on one device."""

    name: str
    """The program's name, which is taken from its kernels."""
    device: str
    outcome: Literal["hit", "miss", "bypass", "failed"]
    reason: str | None
    """Why it was not a hit, such as "kernels/common.h changed"."""
    key: str | None
    """The entry's key, unless the program can't be cached."""
    millis: float
    """How long the build took."""


@dataclass(frozen=True)
class Stats:
    """The cache's contents, and the builds of all processes that have used it. Sizes are bytes."""

    dir: Path
    entries: int
    recipes: int
    size: int
    max_size: int
    hits: int
    misses: int
    bypassed: int
    hits_by_tier: dict[str, int]
    misses_by_reason: dict[str, int]
    bypassed_by_reason: dict[str, int]
    saved_millis: float
    """The compile time that hits have saved."""


def enable() -> bool:
    """Turns caching on for this process and those that it starts. Returns whether it is on.

    OpenCL takes layers only as it starts, so call this before the first OpenCL call. Importing
    PyOpenCL is not such a call. Where it is too late, or anything else keeps the cache from
    working, this gives a `RuntimeWarning` with the cause, and programs are built as before.
    """
    if _process.layer() is not None:
        return True
    try:
        _prepare_for_the_layer()
    except Error as error:
        warnings.warn(f"clstash caches nothing: {error}", RuntimeWarning, stacklevel=2)
        return False
    return True


def _prepare_for_the_layer() -> None:
    if _process.has_driver():
        raise Error(
            "OpenCL has already started in this process. Restart it, or the notebook's kernel, "
            "and call clstash.enable() before the first OpenCL call"
        )
    # A conda environment's packages use its own loader, which knows its own drivers.
    own = Path(sys.prefix, "lib", "libOpenCL.so.1")
    is_conda = Path(sys.prefix, "conda-meta").is_dir() and own.exists()
    needs = _command.ask("env", *(["--loader", str(own)] if is_conda else []))
    if needs["loader"] is not None:
        _replace_loader(needs["loader"])
    os.environ.update(needs["variables"])


def _replace_loader(capable: str) -> None:
    """Has later imports get the loader `capable`, since the system's first takes no layers."""
    # A loader that a package bundles has a name of its own, and is left alone.
    loaded = [Path(it) for it in _process.loaders() if Path(it).name.startswith("libOpenCL.so")]
    if any(path != Path(capable).resolve() for path in loaded):
        raise Error(
            "this process has loaded an OpenCL loader that takes no layers. "
            "Call clstash.enable() before importing anything that uses OpenCL"
        )
    ctypes.CDLL(capable)


def outcomes() -> list[Outcome]:
    """This process's builds, oldest first, up to the last 4,096. Empty while caching is off."""
    layer = _process.layer()
    if layer is None:
        return []
    names = [field.name for field in fields(Outcome)]
    return [Outcome(**{name: row[name] for name in names}) for row in layer.outcomes()]


def stats() -> Stats:
    """What `clstash cache stats` shows. Raises `Error` if the cache can't be read."""
    answer = _command.ask("cache", "stats")
    answer["dir"] = Path(answer["dir"])
    return Stats(**{field.name: answer[field.name] for field in fields(Stats)})


def wait() -> None:
    """Finishes the entries for this process's builds.

    Most are finished as the process goes. This starts workers for any that are not, such as on
    NVIDIA with its cache off, and returns once they have ended.
    """
    layer = _process.layer()
    if layer is not None:
        layer.wait()
