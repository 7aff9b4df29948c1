"""Leaves the system's own programs to the system, although a module's links come first on PATH."""

from __future__ import annotations

import os
import re
import shutil

from .._hub.command_names import ALWAYS, system_program

SYSTEM_FOLDERS = ("/usr/", "/bin/", "/sbin/", "/lib/", "/etc/")


def _interpreter_of_tool(script: str) -> str | None:
    """Return the Python that a tool of the system asks env(1) for, or None if script is no such tool.

    A tool is a program of root's, in a system folder or on PATH. It needs the host's packages and files, and not PyTorch.
    """
    is_installed = script.startswith(SYSTEM_FOLDERS) or os.path.dirname(script) in os.get_exec_path()
    if not os.path.isabs(script) or not is_installed or not os.access(script, os.X_OK):
        return None
    try:
        with open(script, "rb") as stream:
            is_roots, line = os.fstat(stream.fileno()).st_uid == 0, stream.readline(200)
    except OSError:
        return None
    found = re.match(rb"#! ?\S*/env +(?:-S +)?(python3?)\s", line)
    return found[1].decode() if found and is_roots else None


def of_the_system(called_as: str, words: list[str], hub: str) -> str | None:
    """Return the host's program that is meant by this start of one of a release's links, if any is."""
    if called_as not in ALWAYS:
        return system_program(called_as)  # This node has it, although the builder has not.
    script = next((word for word in words if not word.startswith("-")), "")
    name = _interpreter_of_tool(script) if called_as.startswith("python") and not {"-m", "-c"} & set(words[:1]) else None
    if not name:
        return None
    return shutil.which(name, path=os.pathsep.join(folder for folder in os.get_exec_path() if not folder.startswith(f"{hub}/")))
