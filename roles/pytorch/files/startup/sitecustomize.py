"""Runs at the start of every Python under pytorch-run: adds the user's extra packages, and steers pip, venv and ipykernel.

A folder on PYTHONPATH would not do for the packages, since Python reads no .pth file there, and editable installs are such
files. It is done here and not in the launcher so that it holds in a shell and in a notebook too. Any Python 3 of the host may
come by, so this file uses nothing recent, and leaves those alone.
"""

import os
import site
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
SCRIPTS = os.path.dirname(HERE)
PYTHON = os.environ.get("TORCHYARD_PYTHON", "")  # the image's
PACKAGES = os.environ.get("TORCHYARD_PACKAGES", "")
RELEASE = os.environ.get("TORCHYARD_RELEASE", "")
VENV = os.environ.get("TORCHYARD_VENV", "")


def runs_from(folder: str) -> bool:
    """Tell whether this is the image's Python, started by a name in that folder."""
    is_there = os.path.realpath(os.path.dirname(sys.executable)) == os.path.realpath(folder)
    return is_there and os.path.realpath(sys.executable) == os.path.realpath(PYTHON)


def add_packages() -> None:
    """Put the extra packages, and what their .pth files name, after the standard library and before the image's packages."""
    folder = os.path.join(PACKAGES, "site")
    if not os.path.isdir(folder):
        return
    before = list(sys.path)
    sys.path.append(folder)
    for name in sorted(os.listdir(folder)):
        if name.endswith(".pth") and name != "image.pth":  # which only leads back to the image's packages
            site.addpackage(folder, name, set(sys.path))
    added = [path for path in sys.path if path not in before]
    of_image = site.getsitepackages()
    place = next((number for number, path in enumerate(before) if path in of_image), len(before))
    sys.path[:] = before[:place] + added + before[place:]


def program() -> str:
    """Return the name of the script or the module that is about to run. For a module, sys.argv has only "-m" so far."""
    if sys.argv[0] != "-m":
        return os.path.basename(sys.argv[0])
    with open("/proc/self/cmdline", "rb") as stream:
        word = os.fsdecode(stream.read().split(b"\0")[-1 - len(sys.argv)])
    return word.partition("m")[2] if word.startswith("-") else word


def run_instead(script: str, *arguments: str) -> None:
    os.execv(PYTHON, [PYTHON, "-I", os.path.join(SCRIPTS, script), *arguments])


def steer_pip() -> None:
    """Make pip work on the extra packages, since the image cannot be written to. A destination of the user's own is left alone."""
    words = sys.argv[1:]
    verb = next((word for word in words if word in ("install", "uninstall", "freeze", "list", "show", "help", "config", "cache")), "")
    flags = {word.partition("=")[0] for word in words}
    if verb in ("install", "uninstall") and not flags & {"-t", "--target", "--prefix", "--root", "--python", "-h", "--help"}:
        import json

        words.remove(verb)
        arguments = [word for word in words if word != "--user"]
        run_instead("install.py", json.dumps({"tool": "pip", "verb": verb, "into": PACKAGES, "arguments": arguments}))
    own = {"-l", "--local", "--user"}
    if verb in ("freeze", "list") and flags & own:
        sys.argv[1:] = [word for word in words if word not in own] + ["--path", os.path.join(PACKAGES, "site")]


def adapt() -> None:
    is_of_image = runs_from(os.path.dirname(PYTHON))
    is_ours = is_of_image or runs_from(os.path.join(PACKAGES, "bin"))  # The extra packages' commands start the latter.
    if is_of_image:
        add_packages()
    name, words = program(), sys.argv[1:]
    if name == "venv" and sys.argv[0] == "-m" and (is_ours or (VENV and sys.prefix == VENV)):
        run_instead("make_venv.py", *words)
    if is_ours and name.rstrip("0123456789.") == "pip":
        steer_pip()
    makes_kernel = (name, words[:1]) == ("ipykernel", ["install"]) or (name.startswith("ipython") and words[:2] == ["kernel", "install"])
    if is_ours and RELEASE and makes_kernel:
        sys.executable = os.path.join(RELEASE, "bin/python")  # goes into kernel.json, and starts on the host too


def run_hidden_one() -> None:
    """Run the sitecustomize that this one hides, if the user or the image has one."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


sys.path[:] = [path for path in sys.path if os.path.abspath(path) != HERE]
if PYTHON and PACKAGES and hasattr(sys, "argv"):
    adapt()
run_hidden_one()
