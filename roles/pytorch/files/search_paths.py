"""Sets PATH and PYTHONPATH for a user's command, and finds that command. Only the container knows the image's own values.

The launcher says what it wants in variables, which _launcher/variables.py describes.
"""

from __future__ import annotations

import os
import sys

SCRIPTS = os.path.dirname(os.path.abspath(__file__))
OWN_FOLDER = os.path.dirname(sys.executable)
OWN_FAILURE = 125
MADE_WITH = ".torchyard-python"  # in a venv from make_venv.py: the OWN_FOLDER of that time


def folders_in(value: str | None) -> list[str]:
    return value.split(os.pathsep) if value else []


def set_folders(variable: str, folders: list[str]) -> None:
    os.environ[variable] = os.pathsep.join(dict.fromkeys(folders))


def why_unusable(venv: str) -> str | None:
    """Say why a venv cannot be used with this image, or return None if it can."""
    try:
        with open(f"{venv}/pyvenv.cfg", encoding="utf-8") as stream:
            settings = {key.strip(): value.strip() for key, _equals, value in (line.partition("=") for line in stream)}
    except OSError as error:
        return f"its pyvenv.cfg cannot be read here ({error.strerror})"
    version = ".".join((settings.get("version") or settings.get("version_info", "")).split(".")[:2])
    own_version = f"{sys.version_info[0]}.{sys.version_info[1]}"
    if version != own_version:
        return f"it is for Python {version}, and this build has {own_version}"
    if os.path.exists(f"{venv}/{MADE_WITH}"):
        with open(f"{venv}/{MADE_WITH}", encoding="utf-8") as stream:
            maker = stream.read()
        return None if maker == OWN_FOLDER else f"it was made with the Python in {maker}"
    if os.path.realpath(f"{venv}/bin/python") != os.path.realpath(sys.executable) or os.path.exists(f"{OWN_FOLDER}/../pyvenv.cfg"):
        return f"it was made with the Python in {settings.get('home')}"
    if settings.get("include-system-site-packages") != "true":
        return "it was made without --system-site-packages"
    return None


def usable_venv(program: str) -> str | None:
    """Return the user's active venv if it can be used, and else say why not. One of its own programs cannot run without it."""
    venv = os.environ.pop("TORCHYARD_VENV", None)
    if not venv:
        return None
    reason = why_unusable(venv)
    if not reason:
        os.environ["TORCHYARD_VENV"] = os.environ["VIRTUAL_ENV"] = venv
        return venv
    advice = "To make one for this build: pytorch-run python -m venv --system-site-packages FOLDER"
    print(f"pytorch-run: the venv {venv} is not used, since {reason}. {advice}", file=sys.stderr, flush=True)
    if program.startswith(f"{venv}/"):
        sys.exit(OWN_FAILURE)
    return None


def find(program: str, folders: list[str]) -> str | None:
    if "/" in program:
        return program
    paths = (os.path.join(folder, program) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def is_python_command(path: str) -> bool:
    """Tell whether a file is a script for the image's own Python, as torchrun is."""
    try:
        with open(path, "rb") as stream:
            start = stream.read(1024)
    except OSError:
        return False
    # pip names an interpreter with a long path in the second line.
    return start.startswith(b"#!") and os.fsencode(f"{OWN_FOLDER}/python") in b" ".join(start.split(b"\n")[:2])


def prepare(command: list[str]) -> list[str]:
    """Set the variables, and return the command with the path of its program."""
    os.environ["TORCHYARD_PYTHON"] = sys.executable
    users, images = os.environ.pop("TORCHYARD_PYTHONPATH", None), os.environ.get("PYTHONPATH")
    set_folders("PYTHONPATH", [f"{SCRIPTS}/startup", *folders_in(users), *folders_in(images)])

    venv = usable_venv(command[0])
    packages = os.environ.get("TORCHYARD_PACKAGES")
    first = [f"{venv}/bin"] if venv else []
    extra = [f"{packages}/bin"] if packages and not venv else []
    path = folders_in(os.environ.get("PATH", os.defpath))
    launchers = os.environ.pop("TORCHYARD_LAUNCHERS", None)
    if launchers:
        # An environment has its own openssl, tput and more. They are for the user who asks for them, and come last for a program.
        of_host = [folder for folder in path if folder != OWN_FOLDER]
        searched = [*first, OWN_FOLDER, *extra, *of_host]
        set_folders("PATH", [*first, launchers, *extra, *of_host, OWN_FOLDER])
    else:
        searched = [*first, *path, *extra]
        if "TORCHYARD_SCONTROL" in os.environ:
            searched.append("/.torchyard-host")  # last, since a site may have given the image a real scontrol
        set_folders("PATH", searched)

    program = find(command[0], searched)
    if not program:
        print(f"pytorch-run: {command[0]}: No such file or directory", file=sys.stderr)
        sys.exit(127)
    if venv and is_python_command(program):
        return [f"{venv}/bin/python", program, *command[1:]]
    return [program, *command[1:]]
