"""pytorch-run's command line."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field

from .._engines.base import Mount
from . import binds

OWN_FAILURE = 125  # as with docker run, so that it cannot be taken for the command's 1 or 2


@dataclass(frozen=True)
class Options:
    command: list[str]
    use: str | None = None  # the name of a version
    host: str | None = None  # whose build of it is to run here
    list_versions: bool = False
    check: bool = False
    level: str = "full"  # of the check
    has_level: bool = False  # whether --level was given
    json: bool = False
    all_devices: bool = False
    install: list[str] = field(default_factory=list)  # pip's arguments; empty without --install
    uninstall: list[str] = field(default_factory=list)
    binds: list[Mount] = field(default_factory=list)
    dry_run: bool = False
    env: dict[str, str | None] = field(default_factory=dict)  # None passes the caller's value on

    @property
    def changes_packages(self) -> bool:
        return bool(self.install or self.uninstall)

    @property
    def installs(self) -> bool:
        """Whether it changes the extra packages, also as "pip install" or "python -m pip install"."""
        words = self.command
        return self.changes_packages or ("install" in words and (words[0] in ("pip", "pip3") or words[1:3] == ["-m", "pip"]))


def is_sif(use: str) -> bool:
    """Tell whether the value of --use is a file's path. That of a module, such as pytorch/2.13, is not."""
    return use.endswith(".sif") or use.startswith(("/", "./", "../"))


def _parser() -> argparse.ArgumentParser:
    epilog = f"The exit status is the command's, or {OWN_FAILURE} if pytorch-run itself fails. "
    epilog += "That of --check is 0 without an error, 1 with one, and 3 if every device was busy. "
    epilog += "Example: pytorch-run python train.py"
    parser = argparse.ArgumentParser(
        prog="pytorch-run",
        usage="%(prog)s [-h] [--use NAME] [--dry-run] [-e NAME[=VALUE]] [-B PATH] [COMMAND ...]\n"
        "       %(prog)s [--use NAME] (--install | --uninstall) PACKAGE ...\n"
        "       %(prog)s --check [--level=health|smoke|full] [--json] [--all-devices]\n"
        "       %(prog)s --list",
        description="Run a command, or a Python prompt, in this node's verified PyTorch image. "
        "It sees your folders and variables, and the devices that the scheduler granted.",
        epilog=epilog,
        allow_abbrev=False,
    )
    add = parser.add_argument
    names = "a version, a release, 'previous', the start of a digest, or a SIF file; with NAME@NODE or @NODE, the build of that node"
    add("--use", metavar="NAME", help=f"what to run: {names}")
    add("--list", action="store_true", help="show the versions that this host has")
    add("--check", action="store_true", help="test the granted devices and show versions and rates")
    levels = "how deep to check; health only asks the drivers (default: full, and outside a job without its sweep of the memory)"
    add("--level", choices=("health", "smoke", "full"), help=levels)
    add("--json", action="store_true", help="print the check's result as JSON")
    add("--all-devices", action="store_true", help="check all of the node's devices, but for those that are in use")
    add("--install", nargs=argparse.REMAINDER, help="add packages for yourself, outside the image; takes pip's arguments")
    add("--uninstall", nargs=argparse.REMAINDER, help="remove packages that you have added")
    add(
        "-B", dest="binds", action="append", default=[], metavar="PATH", help="mount a folder elsewhere, or read-only: SOURCE[:TARGET][:ro]"
    )
    add("--dry-run", action="store_true", help="print the engine's command instead of running it")
    add("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="set a variable, or pass yours on")
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="what to run; python3 if left out")
    return parser


def parse(words: list[str]) -> Options:
    """Read the words after the program's name. Prints the usage and exits if they are wrong."""
    if words[:1] == ["--"]:
        return Options(words[1:])
    if not words or not words[0].startswith("-"):  # Most starts have no option, and argparse is slow to load.
        return Options(words)
    parser = _parser()
    given = parser.parse_args(words)
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    has_work = bool(command) or given.install is not None or given.uninstall is not None
    if given.check and has_work:
        parser.error("--check takes no command")
    if not given.check and (given.level or given.json or given.all_devices):
        parser.error("--level, --json and --all-devices need --check")
    if given.dry_run and given.level == "health":
        parser.error("--level=health starts no container, so --dry-run has nothing to print")
    if given.list and (has_work or given.check):
        parser.error("--list takes no command")
    if given.install == []:
        parser.error("--install needs a package")
    if given.uninstall == []:
        parser.error("--uninstall needs a package")
    use, at, host = (given.use, "", "") if is_sif(given.use or "") else (given.use or "").partition("@")
    if at and not host:
        parser.error("--use needs a node's name after the @")
    if given.check and (host or given.binds):
        parser.error("--check tests this node as it is, and takes neither -B nor another node")
    try:
        mounts = [mount for text in given.binds for mount in binds.parse(text)]
    except (ValueError, OSError) as error:
        parser.error(str(error))
    env: dict[str, str | None] = {}
    for assignment in given.env:
        name, equals, value = assignment.partition("=")
        if not (name.isascii() and name.replace(".", "_").replace("-", "_").isidentifier()):
            parser.error(f"-e takes NAME or NAME=VALUE, and {name!r} is no name of a variable")
        env[name] = value if equals else None
    return Options(
        use=(use or None) if host else given.use,
        host=host or None,
        list_versions=given.list,
        check=given.check,
        level=given.level or "full",
        has_level=given.level is not None,
        json=given.json,
        all_devices=given.all_devices,
        install=given.install or [],
        uninstall=given.uninstall or [],
        binds=mounts,
        dry_run=given.dry_run,
        env=env,
        command=command,
    )
