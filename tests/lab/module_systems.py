"""The real Lmod and Environment Modules, from conda-forge."""

from .tools import conda_env

# Name -> the package, and its program that prints a shell's commands.
SYSTEMS = {"lmod": ("lmod", "lmod/lmod/libexec/lmod"), "modules": ("environment-modules", "bin/modulecmd")}


def _environment(name):
    package, _program = SYSTEMS[name]
    return conda_env(package, [package])


def program(name):
    return _environment(name) / SYSTEMS[name][1]


def search_path(name):
    """Return a PATH that has the system's own Tcl."""
    return f"{_environment(name)}/bin:/usr/bin:/bin"


def build():
    for name in SYSTEMS:
        _environment(name)
