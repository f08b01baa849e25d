"""Runs the `clstash` executable."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any


class Error(RuntimeError):
    """The `clstash` executable is missing, or could not do what was asked."""


def ask(*command: str) -> dict[str, Any]:
    """The command's JSON output."""
    line = [_executable(), *command, "--json"]
    try:
        ran = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise Error(f"can't run {line[0]}: {error.strerror}") from error
    if ran.returncode != 0:
        said = ran.stderr.decode(errors="replace").strip().removeprefix("clstash: ")
        raise Error(said or f"{line[0]} ended with status {ran.returncode}")
    answer: dict[str, Any] = json.loads(ran.stdout)
    return answer


def _executable() -> str:
    """The one that was installed with this module. Notebooks often lack it in their PATH."""
    site = Path(__file__).parent.parent
    dirs = []
    for wheel in metadata.distributions(name="clstash", path=[str(site)]):
        dirs += [(site / file).parent for file in wheel.files or [] if file.stem == "clstash"]
        # `pip install --target` moves the executable here, and leaves the record as it was.
        dirs.append(site / "bin")
    found = shutil.which("clstash", path=os.pathsep.join([*map(str, dirs), *os.get_exec_path()]))
    if found is None:
        raise Error("the clstash executable is neither installed with this module nor in PATH")
    return found
