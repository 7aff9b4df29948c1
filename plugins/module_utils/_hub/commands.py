"""Links the commands of a release's builds to its pytorch-run, so that they run by name once its module is loaded."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._engines.apptainer import Apptainer
from .._engines.base import Container, EngineOptions
from .._problems import Failure
from .._system import fileio, probing, process
from .._vendors.base import new_spec
from . import layout, privileges
from .command_names import ALWAYS, system_program
from .records import CommandSources, ImageCommands

LAUNCHER = "pytorch-run"
SCRIPTS = (LAUNCHER, "python")  # in bin beside the links
# The user's own must stay in reach, and an image's could change nothing.
PACKAGE_MANAGERS = re.compile(r"(conda|mamba|micromamba)(-.*)?|(de)?activate")
# An environment has these for torch.compile. On PATH they would hide those of the site's modules.
COMPILERS = re.compile(r"cc|cpp|[cg]\+\+|gcc(-.*)?|gcov(-.*)?|\w+-conda(_cos\d)?-linux-gnu-.*")


def _ask_image(path: str, sources: CommandSources) -> list[str] | None:
    """Return the Python commands in a SIF file, or None if this host cannot run it."""
    if not os.path.exists(path):
        return None
    try:
        engine = Apptainer.discover(EngineOptions(apptainer_program=process.which(sources["site"]["engine"]["path"])))
    except Failure:
        return None
    spec = new_spec("cpu")
    spec["engine_args"] = sources["site"]["options"]["engine_args"]
    argv = engine.run_argv(spec, Container(path, ["python3", "-I", "-c", sources["script"]]))
    answers = probing.parse(privileges.examine(path, argv, 120, engine.helpers({"PATH": process.search_path()})).stdout)
    return list(answers[0]["commands"]) if answers else None


def _of_images(record: Path, sources: CommandSources, check: bool) -> set[str]:
    """Return the commands of the release's SIF files. Each is asked once, and the record keeps its answer."""
    stored: ImageCommands | None = layout.read(record)
    before = stored["builds"] if stored else {}
    known = {}
    for build, path in sources["images"].items():
        names = before.get(build)
        if names is None and not check:
            names = _ask_image(path, sources)
        if names is not None:
            known[build] = names
    if known != before:
        fileio.write(record, layout.text({"builds": known}), check=check)
    return {name for names in known.values() for name in names}


def link(folder: Path, sources: CommandSources, check: bool) -> bool:
    """Make a release's bin hold these links, and no others of ours. Returns whether that is a change."""
    found = {*sources["programs"], *_of_images(folder.with_name("commands.json"), sources, check)}
    harmless = {name for name in found if "/" not in name and not system_program(name) and not PACKAGE_MANAGERS.fullmatch(name)}
    wanted = {*ALWAYS, *(name for name in harmless if not COMPILERS.fullmatch(name))} - set(SCRIPTS)
    present = {path.name for path in folder.glob("*") if path.is_symlink() and os.readlink(path) == LAUNCHER}
    missing = {name for name in wanted if not os.path.lexists(folder / name)}
    if not check:
        for name in present - wanted:
            (folder / name).unlink()
        for name in missing:
            (folder / name).symlink_to(LAUNCHER)
    return bool(missing or present - wanted)
