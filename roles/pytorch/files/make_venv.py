"""python -m venv, for a venv that sees the image's packages and that can be activated on the host.

It takes venv's own arguments.
"""

from __future__ import annotations

import os
import shlex
import sys
import types
import venv
from pathlib import Path

sys.path.insert(0, os.path.dirname(__file__))  # which -I leaves out
from install import link_to_image
from search_paths import MADE_WITH, OWN_FOLDER

IN_IMAGE = "python-in-image"
STARTER = """#!/bin/sh
# Written by Torchyard. This venv's Python is in an image, so on the host it starts through pytorch-run.
if [ -d /.torchyard ]; then exec {python} "$@"; fi
VIRTUAL_ENV={folder} exec {launcher} -- {python} "$@"
"""


def start_through_launcher(folder: Path, packages: Path, release: str) -> None:
    """Put a script in the place of bin/python, whose link would lead nowhere on the host, or to the host's own Python."""
    programs = folder / "bin"
    aliases = ["python3", f"python3.{sys.version_info[1]}"]
    for name in (IN_IMAGE, "python", *aliases):
        (programs / name).unlink(missing_ok=True)
    (programs / IN_IMAGE).symlink_to(os.path.realpath(sys.executable))
    paths = {"python": str(programs / IN_IMAGE), "folder": str(folder), "launcher": f"{release}/bin/pytorch-run"}
    (programs / "python").write_text(STARTER.format(**{name: shlex.quote(path) for name, path in paths.items()}), encoding="utf-8")
    (programs / "python").chmod(0o755)
    for name in aliases:
        (programs / name).symlink_to("python")
    # pip and ipykernel write this path into the commands and kernels that they install.
    (packages / "torchyard.pth").write_text(f"import sys; sys.executable = {str(programs / 'python')!a}\n", encoding="utf-8")


def finish(builder: venv.EnvBuilder, context: types.SimpleNamespace) -> None:
    folder = Path(context.env_dir)
    packages = folder / f"lib/python3.{sys.version_info[1]}/site-packages"
    (folder / MADE_WITH).write_text(OWN_FOLDER, encoding="utf-8")
    if builder.system_site_packages and sys.prefix != sys.base_prefix:  # That flag gives only the packages of the Python below.
        link_to_image(packages)
    release = os.environ.get("TORCHYARD_RELEASE")
    if release and os.path.isdir("/.torchyard"):
        start_through_launcher(folder, packages, release)


if __name__ == "__main__":
    venv.EnvBuilder.post_setup = finish  # type: ignore[method-assign, assignment]
    sys.argv[0] = "venv"
    try:
        venv.main()
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
