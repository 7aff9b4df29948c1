"""Adds packages to this Python, or to a folder beside it, without replacing its torch or numpy.

Usage: python3 install.py '{"tool": "pip", "arguments": ["matplotlib"], "into": "/folder"}'
Without "into" it installs in place. With the tool "conda" it always does, by the program in $SOLVER.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import re
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

# Compiled against each other, so none can be replaced alone.
KEPT = ("torch", "numpy", "torchvision", "torchaudio", "triton")


def versions() -> dict[str, str]:
    """Return name -> version for the KEPT packages that are installed. Of two copies, the first on sys.path counts."""
    found: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        found.setdefault(str(distribution.metadata["Name"]).lower(), distribution.version)
    return {name: found[name] for name in KEPT if name in found}


def overlay(folder: Path) -> str:
    """Create a venv that sees this Python's packages, and return its python.

    pip counts those packages as installed, and will not remove what is outside its venv.
    """
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "image.pth").write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()))
    if not (folder / "site").is_symlink():
        (folder / "site").symlink_to(packages.relative_to(folder))
    return str(folder / "bin/python")


def with_pip(arguments: list[str], into: str | None, kept: dict[str, str]) -> int:
    """Install with pip, constrained to the kept versions. Returns its exit status."""
    if not importlib.util.find_spec("pip"):
        sys.exit("This image has no pip.")
    python = overlay(Path(into)) if into else sys.executable
    env = {**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_NO_CACHE_DIR": "1", "PIP_USER": "0"}
    with tempfile.NamedTemporaryFile("w", prefix="constraints-", suffix=".txt") as constraints:
        constraints.writelines(f"{name}=={version}\n" for name, version in kept.items())
        constraints.flush()
        argv = [python, "-m", "pip", "install", "--no-warn-script-location", "--constraint", constraints.name, *arguments]
        child = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        output = ""
        for line in child.stdout or []:
            print(line, end="", flush=True)
            output += line
    status = child.wait()
    clash = [f"{name} {version}" for name, version in kept.items() if re.search(rf"\(constraint\) {name}==", output)]
    if status != 0 and clash:
        advice = "Choose versions that accept it, or ask the admin for another image."
        print(f"Nothing was installed: these packages cannot work with the image's {' and '.join(clash)}. {advice}", file=sys.stderr)
    elif status == 0 and into:
        print(f"pytorch-run now finds these packages in {into}, whenever it runs this image.")
    return status


def conda_packages(records: Path) -> list[list[str]]:
    """Return the name, version and build of each package that conda has installed."""
    return [path.stem.rsplit("-", 2) for path in records.glob("*.json")]


def with_conda(solver: str, arguments: list[str], kept: dict[str, str]) -> int:
    """Install with conda, with Python and the kept packages pinned. Returns its exit status."""
    records = Path(sys.prefix, "conda-meta")
    if not records.is_dir():
        sys.exit("The base image's Python is not conda's. List these packages under pip, or add pytorch=VERSION for a new environment.")
    installed = conda_packages(records)
    with open(records / "pinned", "a", encoding="utf-8") as pinned:
        pinned.writelines(f"\n{name}=={version}" for name, version, _build in installed if name in ("python", "pytorch", *KEPT))
    status = subprocess.call([solver, "install", "--yes", "--prefix", sys.prefix, *arguments])
    # conda knows nothing of what pip installed, and may have put its own beside it.
    added = [package for package in conda_packages(records) if package not in installed]
    for name, version, _build in added:
        pip_name = "torch" if name == "pytorch" else name
        if pip_name in kept and kept[pip_name] != version:
            sys.exit(f"conda put {name} {version} over the base image's. List the package that needs it under pip.")
    return status


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    if asked["tool"] == "pip":
        sys.exit(with_pip(asked["arguments"], asked.get("into"), versions()))
    sys.exit(with_conda(os.environ["SOLVER"], asked["arguments"], versions()))
