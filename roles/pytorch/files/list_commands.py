"""Prints the names of the commands that this Python's packages have installed, as one marked line of JSON."""

from __future__ import annotations

import json
import os
import sysconfig
from pathlib import Path


def is_python_script(path: Path) -> bool:
    """Tell whether a file is a program for Python. pip names an interpreter with a long path in the second line."""
    if not path.is_file() or not os.access(path, os.R_OK | os.X_OK):
        return False
    with open(path, "rb") as stream:
        first, second = stream.readline(1024), stream.readline(1024)
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))


if __name__ == "__main__":
    names = [path.name for path in Path(sysconfig.get_path("scripts")).glob("*") if is_python_script(path)]
    print(f"\nTORCHYARD-RESULT {json.dumps({'commands': sorted(names)})}")
