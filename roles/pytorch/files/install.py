"""Adds packages to this Python, or to a folder beside it, without replacing its torch or numpy.

Usage: python3 install.py '{"tool": "pip", "arguments": ["matplotlib"], "into": "/folder"}'
With "verb": "uninstall" it removes them from that folder. Without "into" it installs in place.
With the tool "conda" it always does, by the program in $SOLVER.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import re
import shlex
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

# Compiled against each other, so none can be replaced alone.
KEPT = ("torch", "numpy", "torchvision", "torchaudio", "triton")
LOCK = "requirements.txt"
COMMAND = """#!/bin/sh
# Written by Torchyard, for a command of your extra packages.
exec pytorch-run -- {name} "$@"
"""


def versions() -> dict[str, str]:
    """Return name -> version for the KEPT packages that are installed. Of two copies, the first on sys.path counts."""
    found: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        found.setdefault(str(distribution.metadata["Name"]).lower(), distribution.version)
    return {name: found[name] for name in KEPT if name in found}


def link_to_image(packages: Path) -> None:
    """Let a venv's folder of packages see this Python's too."""
    (packages / "image.pth").write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()))


def overlay(folder: Path) -> str:
    """Create a venv that sees this Python's packages, and return its python.

    pip counts those packages as installed, and will not remove what is outside its venv.
    """
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    link_to_image(packages)
    if not (folder / "site").is_symlink():
        (folder / "site").symlink_to(packages.relative_to(folder))
    return str(folder / "bin/python")


def pip_install(python: str, arguments: list[str], kept: dict[str, str]) -> int:
    """Install with pip, constrained to the kept versions. Returns its exit status."""
    with tempfile.NamedTemporaryFile("w", prefix="constraints-", suffix=".txt") as constraints:
        constraints.writelines(f"{name}=={version}\n" for name, version in kept.items())
        constraints.flush()
        argv = [python, "-m", "pip", "install", "--no-warn-script-location", "--constraint", constraints.name, *arguments]
        child = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        output = ""
        for line in child.stdout or []:
            print(line, end="", flush=True)
            output += line
    status = child.wait()
    clash = [f"{name} {version}" for name, version in kept.items() if re.search(rf"\(constraint\) {name}==", output)]
    if status != 0 and clash:
        advice = "Choose versions that accept it, or ask the admin for another image."
        print(f"Nothing was installed: these packages cannot work with the image's {' and '.join(clash)}. {advice}", file=sys.stderr)
    return status


def names_in(folders: list[str]) -> set[str]:
    return {plain_name(str(each.metadata["Name"])) for each in importlib.metadata.distributions(path=folders)}


def plain_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def pip_uninstall(python: str, arguments: list[str]) -> int:
    """Remove packages from python's venv. For one of the image's own, pip would do nothing and report success."""
    added = [str(path) for path in Path(python).parents[1].glob("lib/python*/site-packages")]
    only_in_image = names_in(site.getsitepackages()) - names_in(added)
    refused = [word for word in arguments if plain_name(word) in only_in_image]
    if refused:
        sys.exit(f"Nothing was removed: {', '.join(refused)} came with the image, and you can remove only what you have added.")
    return subprocess.call([python, "-m", "pip", "uninstall", *arguments])


def write_lock(python: str, folder: Path) -> None:
    """List the folder's packages with their versions, in the form that pip's -r reads."""
    pins = subprocess.check_output([python, "-m", "pip", "freeze", "--all", "--path", str(folder / "site")], text=True)
    release = os.environ.get("PYTORCH_RELEASE")
    rebuild = f"pytorch-run {f'--use {shlex.quote(release)} ' if release else ''}--install -r {LOCK}"
    (folder / LOCK).write_text(f"# To get the same packages again: {rebuild}\n{pins}", encoding="utf-8")


def mark_settled(folder: Path) -> None:
    """Note the other builds whose packages this one now has too, added or in its image. The launcher then stops naming them."""
    present = names_in([str(folder / "site"), *site.getsitepackages()])
    for other in folder.parent.glob("*/site"):
        distributions = importlib.metadata.distributions(path=[str(other)])
        wanted = {plain_name(str(each.metadata["Name"])) for each in distributions if each.read_text("REQUESTED") is not None}
        if other.parent != folder and wanted <= present:
            (folder.parent / f"settled-{other.parent.name}-{folder.name}").touch()


def offer_commands(commands: Path) -> None:
    """Keep a script in commands for each command that the extra packages of any build have, so that the host can start it by name."""
    programs = [path.name for folder in commands.parent.glob("*/site") for path in folder.parent.glob("bin/*") if os.access(path, os.X_OK)]
    names = {name for name in programs if not re.fullmatch(r"(python|pip)[0-9.]*|[Aa]ctivate(\..*)?|.thon", name)}
    commands.mkdir(exist_ok=True)
    for path in commands.iterdir():
        if path.name not in names and path.is_file() and path.read_bytes() == COMMAND.format(name=shlex.quote(path.name)).encode():
            path.unlink()
    for name in names:
        if not os.path.lexists(commands / name):
            (commands / name).write_text(COMMAND.format(name=shlex.quote(name)), encoding="utf-8")
            (commands / name).chmod(0o755)


def with_pip(verb: str, arguments: list[str], into: str | None) -> int:
    """Install or uninstall: in the user's active venv, or else in the folder into, or else in place. Returns pip's exit status."""
    if not importlib.util.find_spec("pip"):
        sys.exit("This image has no pip.")
    os.environ.update(PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_BREAK_SYSTEM_PACKAGES="1", PIP_NO_CACHE_DIR="1", PIP_USER="0")
    users_venv = os.environ.get("TORCHYARD_VENV")
    if into:
        os.environ.pop("PYTHONPATH", None)  # pip would take what it finds there for installed, and the lock would lack it.
    if users_venv:
        python = f"{users_venv}/bin/python"
    elif into:
        python = overlay(Path(into))
    else:
        python = sys.executable
    status = pip_install(python, arguments, versions()) if verb == "install" else pip_uninstall(python, arguments)
    if status != 0 or users_venv or not into or "--dry-run" in arguments:
        return status

    write_lock(python, Path(into))
    mark_settled(Path(into))
    if "TORCHYARD_COMMANDS" in os.environ:
        offer_commands(Path(os.environ["TORCHYARD_COMMANDS"]))
    if verb == "install":
        print(f"pytorch-run now finds these packages in {into}, whenever it runs this image. {LOCK} there lists them.")
    return 0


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
        try:
            sys.exit(with_pip(asked.get("verb", "install"), asked["arguments"], asked.get("into")))
        except OSError as error:
            sys.exit(f"pytorch-run: {error.filename}: {error.strerror}. PYTORCH_RUN_PACKAGES can name another folder for your packages.")
    sys.exit(with_conda(os.environ["SOLVER"], asked["arguments"], versions()))
