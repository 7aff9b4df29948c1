"""python -m venv, for a venv that sees the image's packages and that can be activated on the host.

It takes venv's own arguments.
"""

from __future__ import annotations

import os
import shlex
import sys
import venv
from pathlib import Path
from typing import Any

sys.path.insert(0, os.path.dirname(__file__))  # which -I leaves out
from install import link_to_image
from search_paths import MADE_WITH, OWN_FOLDER

DIRECT = "python-direct"
NODES_LAUNCHER = "/usr/local/bin/pytorch-run"
# Its last line is also the venv's record of the build that made it, which _launcher/venvs.py reads.
STARTER = """#!/bin/sh
# Written by Torchyard. This venv's Python starts through pytorch-run, unless that has been done.
if [ -d /.torchyard ] || [ "${{TORCHYARD_VENV-}}" = {folder} ]; then exec {python} "$@"; fi
VIRTUAL_ENV={folder} exec {launcher} -- {python} "$@"
"""


def start_through_launcher(folder: Path, packages: Path) -> None:
    """Put a script in the place of bin/python.

    On the host, its link into a SIF would lead nowhere or to the host's own Python. One into an environment would run the
    login node's CPU build on a GPU node, in silence.
    """
    programs = folder / "bin"
    aliases = ["python3", f"python3.{sys.version_info[1]}"]
    for name in (DIRECT, "python", *aliases):
        (programs / name).unlink(missing_ok=True)
    (programs / DIRECT).symlink_to(os.path.realpath(sys.executable))
    release = os.environ.get("TORCHYARD_RELEASE")
    launcher = [f"{release}/bin/pytorch-run"] if release else [NODES_LAUNCHER, f"--use={os.environ['PYTORCH_RELEASE']}"]
    words = {"python": shlex.quote(str(programs / DIRECT)), "folder": shlex.quote(str(folder)), "launcher": shlex.join(launcher)}
    (programs / "python").write_text(STARTER.format(**words), encoding="utf-8")
    (programs / "python").chmod(0o755)
    for name in aliases:
        (programs / name).symlink_to("python")
    # pip and ipykernel write this path into the commands and kernels that they install.
    (packages / "torchyard.pth").write_text(f"import sys; sys.executable = {str(programs / 'python')!a}\n", encoding="utf-8")


class Builder(venv.EnvBuilder):
    def create(self, env_dir: Any) -> None:
        super().create(env_dir)
        folder = Path(os.path.abspath(env_dir))
        packages = folder / f"lib/python3.{sys.version_info[1]}/site-packages"
        (folder / MADE_WITH).write_text(OWN_FOLDER, encoding="utf-8")
        if self.system_site_packages and sys.prefix != sys.base_prefix:  # That flag gives only the packages of the Python below.
            link_to_image(packages)
        start_through_launcher(folder, packages)


if __name__ == "__main__":
    venv.EnvBuilder = Builder  # type: ignore[misc]
    sys.argv[0] = "venv"
    try:
        venv.main()
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
