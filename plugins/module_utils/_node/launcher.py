"""Installs and removes pytorch-run and its library, and makes sure that it starts."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from .._health import findings
from .._problems import Failure, problem
from .._system import archive, fileio, process
from .._system.caller import Caller
from .._system.diagnosis import last_words
from .._system.host import Host, launcher_python
from .._types import Deployment, Problem
from . import open_findings
from .state import UNNAMED, NodeState, build_of, is_environment

LAUNCHER = "/usr/local/bin/pytorch-run"
LINK = "/usr/bin/pytorch-run"  # only where sudo does not look in /usr/local/bin, as on RHEL
LIBRARY = "/usr/local/lib/torchyard"
# Stands for the node's Python in the script that the controller sends, since only the node knows which that is.
PYTHON_PLACEHOLDER = "@PYTHON@"


def _link_for_sudo(state: NodeState, check: bool) -> bool:
    """Let "sudo pytorch-run" find the launcher. Return whether the link was missing. Somebody else's file there stays."""
    if os.path.lexists(LINK) or not os.access(os.path.dirname(LINK), os.W_OK):
        return False
    secure_path = re.search(r"override user's \$PATH with: (.*)", process.run(["sudo", "--version"], 30).stdout)
    if not secure_path or os.path.dirname(LAUNCHER) in secure_path[1].split(":"):
        return False
    state["files"].append(LINK)
    if not check:
        os.symlink(LAUNCHER, LINK)
    return True


def _libraries() -> list[str]:
    """Return the folders of the launcher's versions. Anything else there is somebody else's."""
    return [f"{LIBRARY}/{name}" for name in Host().names(LIBRARY, "[0-9a-f]{12}")]


def install(files: dict[str, str], state: NodeState, check: bool) -> bool:
    """Write the files (path -> text), and list them in state. Return whether any of them differed."""
    outgoing = Host().read(LAUNCHER)
    if outgoing and "Torchyard" not in outgoing:
        raise Failure("bad_file", f"{LAUNCHER} is somebody else's file", "Move it away.")
    python = launcher_python()
    script = files[LAUNCHER].replace(PYTHON_PLACEHOLDER, python, 1)

    changed = False
    for path, text in files.items():
        if path.endswith(archive.NAME):
            changed |= archive.write(Path(path), text, python, check)
        elif path != LAUNCHER:
            changed |= fileio.write(Path(path), text, 0o644, check)
    changed |= fileio.write(Path(LAUNCHER), script, 0o755, check)  # last, so that its library is whole

    if changed and not check:
        for folder in _libraries():
            # The outgoing version stays, for the jobs that it has started and for a launcher that is starting just now.
            if folder not in outgoing and folder not in script:
                shutil.rmtree(folder)
    state["files"] = [path for path in state["files"] if not path.startswith(LIBRARY)] + list(files)
    return _link_for_sudo(state, check) or changed


def is_its_path(path: str) -> bool:
    return path in (LAUNCHER, LINK) or path.startswith(f"{LIBRARY}/")


def remove(check: bool) -> list[str]:
    """Remove pytorch-run, its link and its library, and return which were there. Ours are known by sight, as the state may be lost."""
    host = Host()
    is_ours = not os.path.islink(LAUNCHER) and "Written by Torchyard" in host.read(LAUNCHER)
    files = [LAUNCHER] if is_ours else []
    if host.link(LINK) == LAUNCHER and (is_ours or not os.path.lexists(LAUNCHER)):
        files.append(LINK)
    versions = _libraries()
    is_all_ours = os.path.isdir(LIBRARY) and len(versions) == len(host.names(LIBRARY))
    folders = [LIBRARY] if is_all_ours else versions
    if not check:
        for path in files:
            os.unlink(path)
        for folder in folders:
            shutil.rmtree(folder)
    return files + folders


def _has_no_device_to_give(deployment: Deployment) -> bool:
    """Tell whether pytorch-run is right to refuse everybody, as it does where the CPU has computed wrongly."""
    spec, open_now = deployment["spec"], open_findings.load()["findings"]
    return spec["backend"] == "cpu" and any(findings.against(unit, open_now, build_of(deployment["image"])) for unit in spec["units"])


def failure_of(path: str, deployment: Deployment, version: str = UNNAMED, who: Caller | None = None) -> Problem | None:
    """Start a pytorch-run as a user would, and say why it would not run this deployment, if it would not."""
    argv, env = [path, "--dry-run", *([f"--use={version}"] if version else [])], {"SUDO_UID": "0", "PYTORCH_RELEASE": ""}
    outcome = process.run_as(who, argv, 60, env)
    image = deployment["image"]
    if not outcome.ok and _has_no_device_to_give(deployment):
        return None
    if outcome.ok and (is_environment(image) or image["local_reference"] in outcome.stdout):
        return None
    why = "it does not start the node's image" if outcome.ok else last_words(outcome.output) or "it gave no answer"
    return problem("launcher_broken", f"{path} does not work{f' for {who.name}' if who else ''}: {why}")


def summarised(fingerprints: dict[str, str]) -> dict[str, str]:
    """Give each version of the library one fingerprint, in place of one for each of its many files."""
    summary: dict[str, str] = {}
    libraries: dict[str, list[str]] = {}
    for path, fingerprint in sorted(fingerprints.items()):
        if path.startswith(f"{LIBRARY}/"):
            version = path.removeprefix(f"{LIBRARY}/").partition("/")[0]
            libraries.setdefault(f"{LIBRARY}/{version}", []).append(f"{path} {fingerprint}")
        else:
            summary[path] = fingerprint
    return {**summary, **{folder: fileio.fingerprint("\n".join(lines)) for folder, lines in libraries.items()}}
