"""Which names a module may put on PATH. The builder and the launcher go by the same rule."""

from __future__ import annotations

import shutil

# Every build has these, and they are what the module is loaded for. No other name may hide a program of the system.
ALWAYS = ("python", "python3", "pip", "pip3", "torchrun")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"


def system_program(name: str) -> str | None:
    return shutil.which(name, path=SYSTEM_PATH)
